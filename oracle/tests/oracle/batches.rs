//! A request gives the same result alone and in a batch. `draft_tree` and `matcher` have no batch.

use logitmus_oracle::request::{
    ApplyMask, ConstraintSpec, Draft, Logits, Process, Random, Sample, Verify, VerifyTree,
};
use logitmus_oracle::{Code, Real, Request};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::strategies::{beam_search, chain, generation, logit, probability, seeded_model, shape, tokens};
use crate::{answer, check};

const VOCAB: usize = 5;
const BATCH: usize = 3;
/// The fields of any request that have one entry a batch row.
const BATCHED: [&str; 7] =
    ["/prompts", "/trees", "/logits", "/histories", "/row_processors", "/masks", "/random/draws"];

fn result(request: Value) -> Result<Value, Code> {
    let outcome = answer(serde_json::from_value(request).unwrap());
    outcome.map(|answer| json!(answer)).map_err(|refusal| refusal.code)
}

fn alone_equals_batched(request: Request, batch: usize) -> String {
    let request = json!(request);
    let alone = |row: usize| {
        let mut single = request.clone();
        for field in BATCHED {
            single.pointer_mut(field).into_iter().for_each(|entries| *entries = json!([entries[row]]));
        }
        if let Some(own) = single.as_object_mut().unwrap().remove("row_constraints") {
            single["constraint"] = own[row].clone();
        }
        result(single)
    };
    let (mut batched, singles) =
        (result(request.clone()), (0..batch).map(alone).collect::<Result<Vec<_>, _>>());
    assert_eq!(batched.as_ref().err(), singles.as_ref().err());
    let (Ok(Value::Object(fields)), Ok(singles)) = (&mut batched, singles) else {
        assert_eq!(batched, Err(Code::NoAllowedToken));
        return Code::NoAllowedToken.to_string();
    };
    for (name, rows) in fields.iter() {
        assert_eq!(*rows, Value::from_iter(singles.iter().map(|single| single[name][0].clone())), "{name}");
    }
    fields.remove("observed");
    json!(fields).to_string()
}

fn rows(count: usize) -> impl Strategy<Value = Vec<Vec<Real>>> {
    vec(vec(logit().prop_map(Real), VOCAB), count)
}

/// Given draws, since a seed gives each place in the batch its own stream.
fn draws(each: usize) -> impl Strategy<Value = Option<Vec<Vec<f64>>>> {
    option::weighted(0.8, vec(vec(probability().prop_map(|draw| draw.min(1.0_f64.next_down())), each), BATCH))
}

#[test]
fn of_beam_searches() {
    check("batched_beam_search", 200, beam_search(3..=6, 5), |search| {
        let batch = search.prompts.len();
        alone_equals_batched(Request::BeamSearch(search), batch)
    });
}

#[test]
fn of_generations() {
    let cases = (generation(VOCAB..=VOCAB, 5), draws(20), option::of((seeded_model(VOCAB), 1..4_usize)));
    check("batched_generate", 200, cases, |(mut generate, draws, draft)| {
        let batch = generate.prompts.len();
        generate.random = draws.map(|draws| Random::Draws(draws[..batch].to_vec()));
        (generate.count, generate.draft) = (2, draft.map(|(model, length)| Draft::new(model, length)));
        alone_equals_batched(Request::Generate(generate), batch)
    });
}

#[test]
fn of_verifications() {
    let trees = vec((tokens(VOCAB, 1..=3), shape(VOCAB, 10)), BATCH);
    let cases = (seeded_model(VOCAB), trees, vec(chain(VOCAB), BATCH), tokens(VOCAB, 0..=1), draws(40));
    check("batched_verify", 200, cases, |(model, trees, chains, eos, draws)| {
        let trees = trees
            .into_iter()
            .map(|(prompt, it)| VerifyTree::new(prompt, it.next_token, it.next_sibling, it.draft_tokens));
        let mut verify = Verify::new(model, trees.collect());
        (verify.row_processors, verify.eos, verify.random, verify.count) =
            (chains, eos, draws.map(Random::Draws), 2);
        alone_equals_batched(Request::Verify(verify), BATCH)
    });
}

#[test]
fn of_rows_with_constraints_of_their_own() {
    let constraint = prop_oneof![
        vec(tokens(VOCAB - 1, 0..=3), 1..6).prop_map(|sequences| ConstraintSpec::Trie { sequences }),
        select(&["[ab]*c", "d+"][..]).prop_map(|it| ConstraintSpec::Regex { pattern: it.into() }),
        Just(ConstraintSpec::Grammar { gbnf: "root ::= !<[1]>* <[1]> [cd]".into() }),
    ];
    let constraints = vec(option::weighted(0.7, constraint), BATCH);
    let cases = (seeded_model(VOCAB), constraints, vec(shape(VOCAB, 10), BATCH), draws(40));
    check("row_constraints", 200, cases, |(model, constraints, shapes, draws)| {
        let trees = shapes
            .into_iter()
            .map(|it| VerifyTree::new(vec![0], it.next_token, it.next_sibling, it.draft_tokens));
        let generate = json!({"op": "generate", "prompts": [[0], [1], [2]], "max_new_tokens": 5, "draft": {"model": model, "length": 2}});
        let answers = [generate, json!({"op": "verify", "trees": Vec::from_iter(trees)})].map(|mut request| {
            let shared = json!({
                "model": model, "eos": [VOCAB - 1], "vocabulary": ["61", "62", "63", "64", ""], "count": 2,
                "row_constraints": constraints, "random": draws.clone().map(Random::Draws),
            });
            request.as_object_mut().unwrap().extend(shared.as_object().unwrap().clone());
            alone_equals_batched(serde_json::from_value(request).unwrap(), BATCH)
        });
        answers[1].clone()
    });
}

#[test]
fn of_chains() {
    let logits =
        prop_oneof![rows(BATCH).prop_map(Logits::Rows), vec(rows(2), BATCH).prop_map(Logits::Positions)];
    let cases = (logits, vec(tokens(VOCAB, 0..=6), BATCH), vec(chain(VOCAB), BATCH));
    check("batched_process", 200, cases, |(logits, histories, chains)| {
        let mut process = Process::new(logits, histories, Vec::new());
        process.row_processors = chains;
        alone_equals_batched(Request::Process(process), BATCH)
    });
}

#[test]
fn of_samples() {
    let cases = (rows(BATCH), vec(tokens(VOCAB, 0..=6), BATCH), chain(VOCAB), draws(4));
    check("batched_sample", 200, cases, |(logits, histories, chain, draws)| {
        let mut sample = Sample::new(logits);
        (sample.histories, sample.processors, sample.random, sample.count) =
            (histories, chain, draws.map(Random::Draws), 4);
        alone_equals_batched(Request::Sample(sample), BATCH)
    });
}

#[test]
fn of_masks() {
    let cases = (rows(BATCH), vec(vec(any::<u32>(), 2), BATCH), option::of(1..=VOCAB));
    check("batched_apply_mask", 200, cases, |(logits, masks, columns)| {
        let mut apply = ApplyMask::new(logits, masks);
        apply.columns = columns;
        alone_equals_batched(Request::ApplyMask(apply), BATCH)
    });
}
