use logitmus_candle::candle_core::{DType, Tensor};
use logitmus_candle::{
    BeamConfig, BeamSearch, Chain, Constraint, ConstraintSpec, Finish, Hex, History, Processor, Profile,
    Token, from_fn,
};
use logitmus_oracle::request::{self, Row, ScriptedModel};
use proptest::collection::vec;
use proptest::sample::select;

use crate::common::beam::{
    Exact, assert_a_bad_logit_ends_only_its_prompt, assert_equals_the_oracle, by_the_oracle, config_of, run,
};
use crate::common::profiles;
use crate::strategies::{beam_search, for_each, tokens};
use crate::{CPU, DTYPES, assert_fails, chain_of, zeros};

fn on_cpu(config: BeamConfig) -> BeamSearch {
    BeamSearch::new(config, CPU).unwrap()
}

fn prepared(request: &request::BeamSearch) -> BeamSearch {
    on_cpu(config_of(request, &Profile::default()))
}

/// Both survivors of step 2 descend from token 1000.
fn parent_switch() -> request::BeamSearch {
    let after = |generated: &[Token]| [&[100, 200, 300], generated].concat();
    let model = ScriptedModel::new(7000, Row::default())
        .with_row(after(&[]), Row::sparse(0.0, [(1000, 20.0), (2000, 18.0)]))
        .with_row(after(&[1000]), Row::sparse(0.0, [(3000, 20.0), (4000, 18.0)]))
        .with_row(after(&[1000, 3000]), Row::sparse(0.0, [(5000, 20.0)]))
        .with_row(after(&[1000, 4000]), Row::sparse(0.0, [(6000, 20.0)]));
    request::BeamSearch::new(model, vec![after(&[])], 2, 3)
}

fn endings(found: Exact) -> Vec<(Vec<Token>, Finish)> {
    found.unwrap().remove(0).into_iter().map(|(tokens, _, finish)| (tokens, finish)).collect()
}

#[test]
fn searches_equal_the_oracle_bit_for_bit() {
    assert_equals_the_oracle(500, CPU, on_cpu);
}

#[test]
fn a_bad_logit_ends_only_its_prompt() {
    let (search, prompts) = (on_cpu(BeamConfig::new(3, 2, 1)), [vec![0], vec![0]]);
    assert_a_bad_logit_ends_only_its_prompt(search.start(&prompts).unwrap(), CPU);
    assert_a_bad_logit_ends_only_its_prompt(search.start_with(&prompts, Chain::new(3)).unwrap(), CPU);
}

#[test]
fn a_grammar_constrains_a_search() {
    let mut request =
        request::BeamSearch::new(ScriptedModel::new(4, Row::Seeded { seed: 1 }), vec![vec![0]], 3, 7);
    request.constraint = Some(ConstraintSpec::Grammar { gbnf: r#"root ::= "(" root ")" | "x""#.into() });
    request.vocabulary = Some(["(", ")", "x", ""].map(|text| Hex(text.into())).into());
    request.eos = vec![3];
    let found = run(prepared(&request).start(&request.prompts).unwrap(), &request, DType::F32, CPU);
    assert_eq!(found, by_the_oracle(&request, &Profile::default()));
    assert_eq!(endings(found).len(), 3);
}

#[test]
fn stop_strings_end_beams_with_or_without_a_chain() {
    let mut request =
        request::BeamSearch::new(ScriptedModel::new(3, Row::Seeded { seed: 2 }), vec![vec![0]], 4, 6);
    request.vocabulary = Some(["a", "b", "ba"].map(|text| Hex(text.into())).into());
    request.stop_strings = vec!["ab".into()];
    let (search, expected) = (prepared(&request), by_the_oracle(&request, &Profile::default()));
    for stepper in [search.start(&request.prompts), search.start_with(&request.prompts, Chain::new(3))] {
        assert_eq!(run(stepper.unwrap(), &request, DType::F32, CPU), expected);
    }
    assert!(endings(expected).iter().any(|(_, finish)| *finish == Finish::Stop));
}

#[test]
fn processors_and_the_cache_follow_a_parent_switch() {
    let (request, mut seen) = (parent_switch(), Vec::new());
    let watcher = from_fn("watcher", |rows, histories| {
        seen.push(Vec::from_iter(histories.iter().map(|history| history.generated.to_vec())));
        Ok(rows.clone())
    });
    let stepper = prepared(&request).start_with(&request.prompts, Chain::new(7000).then(watcher)).unwrap();
    assert_eq!(
        endings(run(stepper, &request, DType::F32, CPU)),
        [(vec![1000, 3000, 5000], Finish::Length), (vec![1000, 4000, 6000], Finish::Length)]
    );
    assert_eq!(seen, [vec![vec![]], vec![vec![1000], vec![2000]], vec![vec![1000, 3000], vec![1000, 4000]]]);
}

#[test]
fn the_stop_callback_ends_one_beam_and_is_asked_no_more_than_needed() {
    let (request, mut asked) = (parent_switch(), Vec::new());
    let stop = |prompt, history: History| {
        assert_eq!((prompt, history.prompt), (0, &[100, 200, 300][..]));
        asked.push(history.generated.to_vec());
        Ok(history.generated == [1000, 3000])
    };
    let stepper = prepared(&request).start_until(&request.prompts, Chain::new(7000), stop).unwrap();
    assert_eq!(
        endings(run(stepper, &request, DType::F32, CPU)),
        [(vec![1000, 3000], Finish::Stop), (vec![1000, 4000, 6000], Finish::Length)]
    );
    let expected: [&[Token]; 7] =
        [&[1000], &[2000], &[1000, 3000], &[1000, 4000], &[2000, 0], &[1000, 4000, 6000], &[2000, 0, 0]];
    assert_eq!(asked, expected);
}

#[test]
fn a_chain_runs_before_the_settings_processors_under_any_profile() {
    let mut profiles = profiles();
    profiles
        .push(serde_json::from_str(include_str!("../../../../fixtures/profiles/kept-slot.json")).unwrap());
    profiles.push(serde_json::from_str(r#"{"name": "test", "process": {"history": "generated"}}"#).unwrap());
    let cases = (beam_search(2..=12, 8), select(profiles), select(&DTYPES[..]));
    for_each(700, cases, |(request, profile, dtype)| {
        let mut config = config_of(&request, &profile);
        let first = Vec::from_iter(config.processors.drain(..request.processors.len().min(1)));
        let chain = chain_of(config.vocab_size, &first);
        let stepper = on_cpu(config).start_with(&request.prompts, chain).unwrap();
        assert_eq!(run(stepper, &request, dtype, CPU), by_the_oracle(&request, &profile));
    });
}

#[test]
fn a_callback_and_a_users_processor_equal_the_rules_that_they_imitate() {
    for_each(500, (beam_search(9..=9, 6), vec(tokens(9, 1..=2), 0..14)), |(mut request, stops)| {
        let chain = Chain::new(9).then(from_fn("doubling", |rows, _| Ok((rows + rows)?)));
        let stop = |_, history: History| Ok(stops.iter().any(|stop| history.generated.ends_with(stop)));
        let stepper = prepared(&request).start_until(&request.prompts, chain, stop).unwrap();
        let found = run(stepper, &request, DType::F32, CPU);
        request.processors.insert(0, Processor::Temperature { value: 0.5 });
        request.stop_sequences.extend(stops);
        assert_eq!(found, by_the_oracle(&request, &Profile::default()));
    });
}

#[test]
fn each_prompt_may_have_its_own_processors() {
    for_each(200, beam_search(4..=8, 6), |request| {
        let (last, mut plain) = (request.prompts.len() - 1, request.clone());
        let empty = Chain::new(request.model.vocab_size);
        let chain = plain.processors.drain(..).fold(empty, |chain, it| chain.then_for(last, it));
        let stepper = prepared(&plain).start_with(&request.prompts, chain).unwrap();
        let mut expected = by_the_oracle(&plain, &Profile::default()).unwrap();
        expected[last] = by_the_oracle(&request, &Profile::default()).unwrap().remove(last);
        assert_eq!(run(stepper, &request, DType::F32, CPU), Ok(expected));
    });
}

#[test]
fn logits_that_cannot_be_read_in_place_are_errors() {
    let unreadable = "but each row must be contiguous and no two may overlap";
    let table = [
        (zeros(&[1, 4], DType::F32), "the shape is [1, 4], but must be [2, 4]".into()),
        (zeros(&[2, 5], DType::F32), "a row has 5 logits, but the vocabulary has 4".into()),
        (zeros(&[2, 4], DType::F64), "the dtype is F64, but must be one of [F32, F16, BF16]".into()),
        (zeros(&[4, 2], DType::F32).t().unwrap(), format!("the strides are [1, 2], {unreadable}")),
        (zeros(&[4], DType::F32).broadcast_left(2).unwrap(), format!("the strides are [0, 1], {unreadable}")),
        (zeros(&[2, 4, 2], DType::F32).t().unwrap(), format!("the strides are [8, 1, 2], {unreadable}")),
    ];
    let mut stepper = on_cpu(BeamConfig::new(4, 2, 3)).start(&[vec![0]]).unwrap();
    for (logits, cause) in table {
        assert_fails(stepper.step(&logits), &format!("logits: {cause}"));
    }
}

#[test]
fn positions_may_be_the_outer_axis() {
    let by_position = Tensor::new(&[[[9.0_f32, 0.0], [9.0, 0.0]], [[0.0, 1.0], [1.0, 0.0]]], CPU).unwrap();
    let mut stepper = on_cpu(BeamConfig::new(2, 1, 3)).start(&[vec![0], vec![0]]).unwrap();
    let next = stepper.step(&by_position.transpose(0, 1).unwrap()).unwrap();
    assert_eq!(next.tokens.to_vec1::<Token>().unwrap(), [1, 0]);
}

#[test]
fn a_failing_hook_is_named_and_leaves_every_search_as_it_was() {
    let (search, prompts) = (on_cpu(BeamConfig::new(4, 1, 1)), [vec![0], vec![1]]);
    let logits = zeros(&[2, 4], DType::F32);
    let broken = Chain::new(4).then(from_fn("broken", |_, _| Err("no grammar".into())));
    assert_fails(
        search.start_with(&prompts, broken).unwrap().step(&logits),
        "processor 0 (broken) failed: no grammar",
    );

    let stop = |prompt, _: History| if prompt == 0 { Ok(false) } else { Err("cancelled".into()) };
    let mut stepper = search.start_until(&prompts, Chain::new(4), stop).unwrap();
    assert_fails(stepper.step(&logits), "the stop callback failed at step 1: cancelled");
    assert!(stepper.results().unwrap().into_iter().all(|found| found.unwrap().is_empty()));
}

#[test]
fn bad_settings_are_named() {
    let (mut config, prompts) = (BeamConfig::new(4, 2, 3), [vec![0]]);
    let with_chain = |chain| on_cpu(config.clone()).start_with(&prompts, chain).map(drop);
    assert_fails(
        with_chain(Chain::new(4).then(Processor::TopK { k: 2 })),
        "invalid_request: processors[0]: top_k truncates, which beam search does not allow",
    );
    assert_fails(with_chain(Chain::new(5)), "invalid_request: chain: is for 5 tokens, but the search has 4");
    assert_fails(
        on_cpu(config.clone()).start(&[vec![4]]).map(drop),
        "invalid_request: prompts[0][0]: token 4 is outside the vocabulary of 4",
    );

    config.profile = profiles().remove(1);
    assert_fails(
        on_cpu(config.clone()).start_until(&prompts, Chain::new(4), |_, _| Ok(false)).map(drop),
        "invalid_request: profile: a stop callback needs the reference beam and stop choices",
    );
    config.constraint =
        Constraint::compile(&ConstraintSpec::Trie { sequences: Vec::new() }, 4, &[3], None).ok();
    assert_fails(
        BeamSearch::new(config, CPU).map(drop),
        "invalid_request: constraint: was compiled for 4 tokens and the EOS ids [3], but the settings have 4 and []",
    );
}
