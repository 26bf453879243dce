use logitmus_candle::candle_core::{DType, Tensor};
use logitmus_candle::{
    BeamSearch, BoxError, Chain, Constraint, ConstraintSpec, Finish, History, Hypothesis, Model, Processor,
    Token, from_fn,
};
use logitmus_oracle::internal::Script;
use logitmus_oracle::request::{self, Row, ScriptedModel};
use logitmus_oracle::{Answer, Oracle, Request};
use proptest::collection::vec;
use proptest::sample::select;

use crate::strategies::{beam_search, for_each, tokens};
use crate::{CPU, DTYPES, assert_fails, chain_of, zeros};

/// Like a real model, it takes only the newest token from a history, and the rest from its cache.
struct Cached<'a> {
    script: Script<'a>,
    dtype: DType,
    cache: Vec<Vec<Token>>,
    reorders: Vec<Vec<u32>>,
}

impl<'a> Cached<'a> {
    fn new(model: &'a ScriptedModel, dtype: DType) -> Self {
        Self { script: Script::new(model), dtype, cache: Vec::new(), reorders: Vec::new() }
    }
}

impl Model for Cached<'_> {
    fn forward(&mut self, histories: &[History]) -> Result<Tensor, BoxError> {
        if self.cache.is_empty() {
            self.cache = histories.iter().map(|history| history.prompt.to_vec()).collect();
        }
        self.cache
            .iter_mut()
            .zip(histories)
            .for_each(|(cached, history)| cached.extend(history.generated.last()));
        assert_eq!(
            self.cache,
            Vec::from_iter(histories.iter().map(|history| Vec::from_iter(history.tokens())))
        );
        let rows = Vec::from_iter(self.cache.iter().map(|cached| self.script.logits(cached)));
        Ok(Tensor::new(rows, CPU)?.to_dtype(self.dtype)?.unsqueeze(1)?)
    }

    fn reorder(&mut self, parents: &Tensor) -> Result<(), BoxError> {
        let parents: Vec<u32> = parents.to_vec1()?;
        self.cache = parents.iter().map(|&parent| self.cache[parent as usize].clone()).collect();
        self.reorders.push(parents);
        Ok(())
    }
}

/// Both survivors of step 2 descend from token 1000.
fn parent_switch() -> ScriptedModel {
    let after = |generated: &[Token]| [&[100, 200, 300], generated].concat();
    ScriptedModel::new(7000, Row::default())
        .with_row(after(&[]), Row::sparse(0.0, [(1000, 20.0), (2000, 18.0)]))
        .with_row(after(&[1000]), Row::sparse(0.0, [(3000, 20.0), (4000, 18.0)]))
        .with_row(after(&[1000, 3000]), Row::sparse(0.0, [(5000, 20.0)]))
        .with_row(after(&[1000, 4000]), Row::sparse(0.0, [(6000, 20.0)]))
}

fn endings(hypotheses: &[Hypothesis]) -> Vec<(&[Token], Finish)> {
    hypotheses.iter().map(|hypothesis| (hypothesis.tokens.as_slice(), hypothesis.finish)).collect()
}

#[test]
fn processors_and_the_cache_follow_a_parent_switch() {
    let (script, mut seen) = (parent_switch(), Vec::new());
    let mut model = Cached::new(&script, DType::F32);
    let watcher = from_fn("watcher", |rows, histories| {
        seen.push(Vec::from_iter(histories.iter().map(|history| history.generated.to_vec())));
        Ok(rows.clone())
    });
    let found = BeamSearch::new(2, 3)
        .run(&mut model, &mut Chain::new(7000).then(watcher), &[vec![100, 200, 300]])
        .unwrap();
    assert_eq!(seen, [vec![vec![]], vec![vec![1000], vec![2000]], vec![vec![1000, 3000], vec![1000, 4000]]]);
    assert_eq!(model.reorders, [[0, 0], [0, 0]]);
    assert_eq!(
        endings(&found[0]),
        [(&[1000, 3000, 5000][..], Finish::Length), (&[1000, 4000, 6000], Finish::Length)]
    );
}

#[test]
fn the_stop_callback_ends_one_beam_and_is_asked_no_more_than_needed() {
    let (script, mut asked) = (parent_switch(), Vec::new());
    let stop = |prompt, history: History| {
        assert_eq!((prompt, history.prompt), (0, &[100, 200, 300][..]));
        asked.push(history.generated.to_vec());
        Ok(history.generated == [1000, 3000])
    };
    let mut model = Cached::new(&script, DType::F32);
    let found = BeamSearch::new(2, 3)
        .run_until(&mut model, &mut Chain::new(7000), &[vec![100, 200, 300]], stop)
        .unwrap();
    assert_eq!(
        endings(&found[0]),
        [(&[1000, 3000][..], Finish::Stop), (&[1000, 4000, 6000], Finish::Length)]
    );
    let expected: [&[Token]; 7] =
        [&[1000], &[2000], &[1000, 3000], &[1000, 4000], &[2000, 0], &[1000, 4000, 6000], &[2000, 0, 0]];
    assert_eq!(asked, expected);
}

type Exact = Vec<Vec<(Vec<Token>, u32, Finish)>>;

fn by_the_oracle(request: request::BeamSearch) -> Exact {
    let Ok(Answer::BeamSearch(answer)) = Oracle::default().answer(&Request::BeamSearch(request)) else {
        panic!()
    };
    let exact =
        |it: logitmus_oracle::reply::Output| (it.tokens, it.score.unwrap().0.to_bits(), it.finish.unwrap());
    answer.outputs.into_iter().map(|outputs| outputs.into_iter().map(exact).collect()).collect()
}

fn exactly(found: Vec<Vec<Hypothesis>>) -> Exact {
    let exact = |it: Hypothesis| (it.tokens, it.score.to_bits(), it.finish);
    found.into_iter().map(|hypotheses| hypotheses.into_iter().map(exact).collect()).collect()
}

fn parameters<'a>(request: &request::BeamSearch, constraint: Option<&'a Constraint>) -> BeamSearch<'a> {
    let mut search = BeamSearch::new(request.beam_width, request.max_new_tokens);
    (search.num_return, search.min_new_tokens) = (request.num_return, request.min_new_tokens);
    (search.length_penalty, search.early_stopping) = (request.length_penalty, request.early_stopping);
    (search.eos, search.stop_sequences) = (request.eos.clone(), request.stop_sequences.clone());
    search.constraint = constraint;
    search
}

#[test]
fn searches_equal_the_oracle_bit_for_bit() {
    for_each(500, (beam_search(2..=12, 8), select(&DTYPES[..])), |(request, dtype)| {
        let constraint = request.validate().unwrap();
        let mut chain = chain_of(request.model.vocab_size, &request.processors);
        let search = parameters(&request, constraint.as_ref());
        let found =
            search.run(&mut Cached::new(&request.model, dtype), &mut chain, &request.prompts).unwrap();
        assert_eq!(exactly(found), by_the_oracle(request));
    });
}

#[test]
fn a_callback_and_a_users_processor_equal_the_rules_that_they_imitate() {
    for_each(500, (beam_search(9..=9, 6), vec(tokens(9, 1..=2), 0..14)), |(mut request, stops)| {
        let constraint = request.validate().unwrap();
        let doubling = from_fn("doubling", |rows, _| Ok((rows + rows)?));
        let mut chain = chain_of(9, &request.processors).then(doubling);
        let stop = |_, history: History| Ok(stops.iter().any(|stop| history.generated.ends_with(stop)));
        let mut model = Cached::new(&request.model, DType::F32);
        let found = parameters(&request, constraint.as_ref())
            .run_until(&mut model, &mut chain, &request.prompts, stop)
            .unwrap();
        request.processors.push(Processor::Temperature { value: 0.5 });
        request.stop_sequences.extend(stops);
        assert_eq!(exactly(found), by_the_oracle(request));
    });
}

#[test]
fn each_prompt_may_have_its_own_processors() {
    for_each(200, beam_search(4..=8, 6), |request| {
        let constraint = request.validate().unwrap();
        let last = request.prompts.len() - 1;
        let empty = Chain::new(request.model.vocab_size);
        let mut chain = request.processors.iter().fold(empty, |chain, it| chain.then_for(last, it.clone()));
        let mut model = Cached::new(&request.model, DType::F32);
        let found =
            parameters(&request, constraint.as_ref()).run(&mut model, &mut chain, &request.prompts).unwrap();
        let mut plain = request.clone();
        plain.processors.clear();
        let mut expected = by_the_oracle(plain);
        expected[last] = by_the_oracle(request).remove(last);
        assert_eq!(exactly(found), expected);
    });
}

/// Gives `[1, 4]` logits whatever it is asked, and may fail to reorder.
struct OneRow {
    can_reorder: bool,
}

impl Model for OneRow {
    fn forward(&mut self, _: &[History]) -> Result<Tensor, BoxError> {
        Ok(zeros(&[1, 4], DType::F32))
    }

    fn reorder(&mut self, _: &Tensor) -> Result<(), BoxError> {
        if self.can_reorder { Ok(()) } else { Err("the cache is full".into()) }
    }
}

#[test]
fn failures_name_their_source_and_step() {
    let (search, prompts, mut model) = (BeamSearch::new(2, 3), [vec![0]], OneRow { can_reorder: true });
    let mut run = |search: &BeamSearch, mut chain: Chain| search.run(&mut model, &mut chain, &prompts);
    assert_fails(
        run(&search, Chain::new(4)),
        "the model's output at step 2: the shape is [1, 4], but must be [2, 4]",
    );
    assert_fails(
        run(&search, Chain::new(5)),
        "the model's output at step 1: a row has 4 logits, but the vocabulary has 5",
    );
    assert_fails(
        run(&search, Chain::new(4).then(from_fn("broken", |_, _| Err("no grammar".into())))),
        "processor 0 (broken) failed: no grammar",
    );
    assert_fails(
        run(&search, Chain::new(4).then(Processor::TopK { k: 2 })),
        "invalid_request: processors[0]: top_k truncates, which beam search does not allow",
    );
    assert_fails(
        run(&BeamSearch::new(0, 3), Chain::new(4)),
        "invalid_request: beam_width: must not be empty or zero",
    );

    let constraint =
        Constraint::compile(&ConstraintSpec::Trie { sequences: Vec::new() }, 4, &[3], None).unwrap();
    let mut constrained = search.clone();
    constrained.constraint = Some(&constraint);
    assert_fails(
        run(&constrained, Chain::new(4)),
        "invalid_request: constraint: was compiled for 4 tokens and the EOS ids [3], but the search has 4 and []",
    );
    assert_fails(
        search.run_until(&mut model, &mut Chain::new(4), &prompts, |_, _| Err("cancelled".into())),
        "the stop callback failed at step 1: cancelled",
    );
    assert_fails(
        search.run(&mut OneRow { can_reorder: false }, &mut Chain::new(4), &prompts),
        "the model failed at step 2: the cache is full",
    );
}
