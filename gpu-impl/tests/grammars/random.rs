//! Random grammars, markers and stop strings give the oracle's bits: on the CPU, and on the device under
//! shuffled schedules.

use std::cell::Cell;
use std::fmt::Debug;

use logitmus_cpu::CpuBackend;
use logitmus_cuda::{CudaBackend, Dtype, OVER_A_LIMIT};
use logitmus_oracle::request::{ConstraintSpec, Hex};
use logitmus_oracle::{Backend, Constraint, Oracle, Reply, Request, Token};
use logitmus_protocol::profile::Minimum;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::common::strategies::{self, PLAIN_LOGITS, emulation};
use crate::common::{assert_agree, decoding, device, seeded};
use crate::spelled;

/// Mostly one warp a row, and sometimes several.
const VOCABS: &[usize] = &[8, 18, 18, 18, 40, 1100];
const EOS: Token = 0;

/// Repeats to any size. EOS has bytes, which a grammar must not read, and another token has none.
fn vocabulary(size: usize) -> Vec<Hex> {
    let words = [
        "c", "a", "b", "c", "ab", "", "ba", "bca", "aa", "bb", "cc", "ac", "cb", "abc", "aab", "bbc", "cab",
        "bbbb",
    ];
    spelled(&words).into_iter().cycle().take(size).collect()
}

/// Three rules that use each other freely, so that most are recursive, and many ambiguous or nullable.
fn grammar() -> impl Strategy<Value = Value> {
    let symbol = prop_oneof![
        12 => select(&["\"a\"", "\"b\"", "\"c\"", "\"ab\"", "[ab]", "[b-c]"][..]),
        8 => select(&["root", "x", "y"][..]),
        1 => select(&["<[5]>", "<[4]>", "!<[1]>"][..]),
    ];
    let repeat = prop_oneof![5 => Just(""), 1 => select(&["*", "+", "?", "{2}", "{0,2}"][..])];
    let sequence = vec((symbol, repeat).prop_map(|(symbol, repeat)| format!("{symbol}{repeat} ")), 0..=4);
    let rule = vec(sequence.prop_map(|symbols| symbols.concat()), 2..=3).prop_map(|rule| rule.join("| "));
    (vec(rule, 3), prop::option::weighted(0.15, vec(1..3_u32, 1..=2))).prop_map(|(rules, marker)| {
        let gbnf = format!("root ::= {}\nx ::= {}\ny ::= {}", rules[0], rules[1], rules[2]);
        let grammar = json!({"kind": "grammar", "gbnf": gbnf});
        marker.map_or(
            grammar.clone(),
            |marker| json!({"kind": "after", "marker": marker, "constraint": grammar}),
        )
    })
}

fn stop_strings() -> impl Strategy<Value = Vec<String>> {
    vec("[abc]{1,5}", 1..=3)
}

fn with(request: Request, size: usize, fields: Value) -> Value {
    let mut request = serde_json::to_value(request).unwrap();
    (request["vocabulary"], request["eos"]) = (json!(vocabulary(size)), json!([EOS]));
    fields.as_object().unwrap().iter().for_each(|(name, value)| request[name] = value.clone());
    request
}

/// Only a request that passes a limit may be declined, and most must be answered.
fn assert_mostly_answered<T: Debug>(
    cases: u32,
    inputs: impl Strategy<Value = T>,
    request: impl Fn(T) -> Value,
) {
    let (config, answered, declined) = (seeded(cases), Cell::new(0), Cell::new(0));
    let cases = config.cases;
    let schedule = any::<bool>().prop_flat_map(emulation);
    let minimum = select(&[Minimum::BansEos, Minimum::HoldsStops][..]);
    let inputs = (inputs, strategies::profile(), minimum, schedule);
    let outcome = TestRunner::new(config).run(&inputs, |(input, mut profile, minimum, emulation)| {
        let request = request(input);
        if request["stop_sequences"].as_array().is_none_or(Vec::is_empty) {
            profile.stop.minimum = minimum;
        }
        let request: Request = serde_json::from_value(request).unwrap();
        let seen = CudaBackend::new(device(emulation), profile.clone(), Dtype::F32).call(&request);
        let text = |reply: &Reply| serde_json::to_string(reply).unwrap();
        let expected = Oracle::new(profile.clone()).call(&request);
        match (CpuBackend::new(profile.clone(), Dtype::F32).own_reply(&request), &expected) {
            (Some(Reply::Rejected(own)), Reply::Rejected(due)) => assert_eq!(own.code, due.code),
            (Some(own), _) => assert_eq!(text(&own), text(&expected), "on the CPU"),
            (None, _) => assert!(
                !matches!(request, Request::DraftTree(_) | Request::Matcher(_))
                    || request.has_a_choice_before_marker(&profile)
            ),
        }
        if text(&seen).contains(OVER_A_LIMIT) {
            declined.set(declined.get() + 1);
        } else if text(&seen) != text(&expected) {
            // Refusals may differ in their words.
            assert_agree(&request, &profile, Dtype::F32, emulation);
        }
        answered.set(answered.get() + u32::from(matches!(seen, Reply::Result(_))));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    let (answered, declined) = (answered.get(), declined.get());
    println!("of {cases}, {answered} were answered and {declined} passed a limit");
    assert!(answered > cases / 2 && declined < cases / 10);
}

/// A token that the oracle allows after `path`, or now and then any.
fn draft(constraint: &Constraint, path: &[Token], choice: Index) -> Token {
    let state = constraint.accept(constraint.start(), "path", path);
    let mut allowed = state.map(|state| constraint.allowed(&state)).unwrap_or_default();
    allowed.retain(|&token| token != EOS);
    if allowed.is_empty() || choice.index(97).is_multiple_of(12) {
        return choice.index(constraint.vocab_size()) as Token;
    }
    *choice.get(&allowed)
}

fn compile(spec: &Value, size: usize) -> Constraint {
    let spec: ConstraintSpec = serde_json::from_value(spec.clone()).unwrap();
    Constraint::compile(&spec, size, &[EOS], Some(&vocabulary(size))).unwrap()
}

/// Each node hangs from one of the three before it.
fn tree(constraint: &Constraint, nodes: &[(usize, Index)]) -> Value {
    let (mut children, mut siblings) = (vec![-1; nodes.len() + 1], vec![-1; nodes.len() + 1]);
    let (mut paths, mut tokens) = (vec![Vec::new()], vec![0]);
    for (node, &(back, choice)) in (1_usize..).zip(nodes) {
        let parent = node.saturating_sub(back);
        tokens.push(draft(constraint, &paths[parent], choice));
        paths.push([&paths[parent][..], &tokens[node..]].concat());
        siblings[node] = std::mem::replace(&mut children[parent], node as i64);
    }
    json!({"next_token": children, "next_sibling": siblings, "draft_tokens": tokens})
}

fn nodes() -> impl Strategy<Value = Vec<(usize, Index)>> {
    vec((1..=3_usize, any::<Index>()), 1..12)
}

#[test]
fn trees() {
    assert_mostly_answered(200, (grammar(), select(VOCABS), nodes()), |(spec, size, nodes)| {
        let mut request = tree(&compile(&spec, size), &nodes);
        (request["op"], request["vocab_size"], request["constraint"]) =
            (json!("draft_tree"), json!(size), spec);
        (request["vocabulary"], request["eos"]) = (json!(vocabulary(size)), json!([EOS]));
        request
    });
}

#[test]
fn matchers() {
    let calls = vec((prop::bool::weighted(0.25), any::<Index>()), 1..10);
    assert_mostly_answered(150, (grammar(), select(VOCABS), calls), |(spec, size, calls)| {
        let (constraint, mut path, mut script) = (compile(&spec, size), Vec::new(), Vec::new());
        for (rolls_back, choice) in calls {
            if rolls_back && !path.is_empty() {
                let kept = choice.index(path.len());
                script.push(json!({"rollback": path.drain(kept..).count()}));
                continue;
            }
            path.push(draft(&constraint, &path, choice));
            script.push(json!({"accept": [path.last()]}));
            if path.ends_with(&[EOS]) {
                break;
            } else if constraint.accept(constraint.start(), "path", &path).is_err() {
                path.pop();
            }
        }
        json!({"op": "matcher", "vocab_size": size, "vocabulary": vocabulary(size), "eos": [EOS],
            "constraint": spec, "script": script})
    });
}

#[test]
fn beams() {
    let search = strategies::beam_search(VOCABS, &[1, 2, 3, 9], PLAIN_LOGITS);
    let inputs = (search, prop::option::weighted(0.8, grammar()), prop::option::of(stop_strings()));
    assert_mostly_answered(300, inputs, |(search, spec, strings)| {
        let size = search.model.vocab_size;
        let fields = json!({"constraint": spec, "stop_strings": strings.unwrap_or_default()});
        with(Request::BeamSearch(search), size, fields)
    });
}

#[test]
fn generation() {
    let inputs = (
        decoding::generate(VOCABS),
        prop::option::weighted(0.7, grammar()),
        prop::option::of(stop_strings()),
    );
    assert_mostly_answered(250, inputs, |(mut request, spec, strings)| {
        request.ignore_eos &= spec.is_none();
        let size = request.model.vocab_size;
        let fields = json!({"constraint": spec, "stop_strings": strings.unwrap_or_default()});
        with(Request::Generate(request), size, fields)
    });
}

#[test]
fn verification() {
    assert_mostly_answered(150, (decoding::verify(VOCABS), grammar(), nodes()), |(request, spec, nodes)| {
        let size = request.model.vocab_size;
        let mut drafts = tree(&compile(&spec, size), &nodes);
        drafts["prompt"] = json!([1]);
        let fields = json!({"constraint": spec, "trees": vec![drafts; request.trees.len()]});
        with(Request::Verify(request), size, fields)
    });
}
