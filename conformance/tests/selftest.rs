//! `logitmus selftest`: the suite catches every planted fault and accuses no lawful engine, and would say if not.

use std::collections::BTreeSet;
use std::process::Command;

use logitmus::Backend;
use logitmus::internal::planted;
use logitmus_protocol::Rule;
use serde_json::{Value, json};

const LOGITMUS: &str = env!("CARGO_BIN_EXE_logitmus");

/// Gives standard output, then standard error.
#[track_caller]
fn logitmus(words: &[&str], status: i32, phrases: &[&str]) -> String {
    let output = Command::new(LOGITMUS).args(words).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in:\n{text}"));
    text
}

/// Runs `selftest` on a corpus of one case.
#[track_caller]
fn selftest_with(request: Value, words: &[&str], status: i32, phrases: &[&str]) -> String {
    let case = json!({"id": "sample/mine", "purpose": "A test.", "rules": ["protocol.reply-shape"], "request": request});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"format": 1, "cases": [case]}).to_string()).unwrap();
    logitmus(&[&["selftest", "--fixtures", file.path().to_str().unwrap()], words].concat(), status, phrases)
}

#[test]
fn every_fault_is_caught_and_no_lawful_engine_is_accused() {
    let phrases = ["caught beam-callback-slot-history", "lawful-bf16"];
    let text = logitmus(&["selftest", "--first"], 0, &phrases);
    let (_, share) = text.split_once("of those that catch a bug, ").unwrap();
    let percent: f64 = share.split(['(', '%']).nth(1).unwrap().parse().unwrap();
    assert!(percent >= 95.0, "the first rule named is too often a symptom:\n{text}");
}

#[test]
fn every_rule_has_a_fault() {
    let list = logitmus(&["selftest", "--list"], 0, &[]);
    let broken: BTreeSet<&str> = list.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
    assert_eq!(broken, Rule::ALL.iter().map(|rule| rule.id()).collect());
}

#[test]
fn every_variant_answers_some_case_in_its_own_way() {
    let cases = logitmus_fixtures::embedded().unwrap();
    let mut requests = Vec::from_iter(cases.iter().filter_map(|case| case.request.as_ref()));
    requests.sort_by_key(|request| request.op() != "draft_tree");
    let mut reference = planted("lawful-reference").unwrap();
    for name in logitmus(&["selftest", "--list", "--filter", "lawful-*"], 0, &[]).lines() {
        let mut variant = planted(name).unwrap();
        let differs = || requests.iter().any(|request| variant.call(request) != reference.call(request));
        assert!(name == "lawful-reference" || { differs }(), "{name} is the reference under another name");
    }
}

#[test]
fn a_fault_counts_as_caught_only_under_its_own_rule() {
    let top_k = json!([{"kind": "top_k", "k": 1}]);
    let only = ["--filter", "top-k-keeps-one-more"];
    let process = json!({"op": "process", "logits": [[0, 2, 1]], "histories": [[0]], "processors": top_k});
    let text = selftest_with(process, &[&only[..], &["--json"]].concat(), 0, &[]);
    assert_eq!(
        serde_json::from_str::<Value>(&text).unwrap()["faults"][0]["caught_by"],
        json!(["sample/mine"])
    );

    // It needs both penalties, so no smaller request shows which is at fault.
    let penalties =
        json!([{"kind": "frequency_penalty", "penalty": 0.25}, {"kind": "presence_penalty", "penalty": 3}]);
    let sample = json!({"op": "sample", "logits": [[0, 1, 2]], "histories": [[2]], "processors": penalties});
    let phrases = ["MISSED presence-lost-beside-frequency", "but sample/mine reports sample.greedy"];
    selftest_with(sample, &["--filter", "presence-lost-beside-frequency"], 1, &phrases);
    selftest_with(json!({"op": "sample", "logits": [[0, 2]]}), &only, 1, &["0 of 1 injected bugs caught"]);
}

#[test]
fn a_case_that_is_unfair_to_half_precision_is_a_false_accusation() {
    // In f16, both tokens are banned.
    let request = json!({"op": "sample", "logits": [[-1e9, -2e9]]});
    let phrases = ["WRONGLY FAILED lawful-f16", "--planted lawful-f16", "1 of 2 conforming variants passed"];
    selftest_with(request, &["--filter", "lawful-f16", "--filter", "lawful-bf16"], 1, &phrases);
}

#[test]
fn a_fault_can_be_run_and_served_by_name() {
    let (fault, run) =
        ("beam-callback-slot-history", ["run", "--filter", "beam/parent-switch/both-from-first"]);
    let phrases = ["rule beam.hook-sees-ancestry", "the slot's previous beam"];
    logitmus(&[&run[..], &["--planted", fault]].concat(), 1, &phrases);
    logitmus(&[&run[..], &["--", LOGITMUS, "serve", "--planted", fault]].concat(), 1, &phrases);
    logitmus(&["run", "--planted", "typo"], 2, &["no injected bug or conforming variant \"typo\""]);
    logitmus(
        &["selftest", "--filter", "typo"],
        2,
        &["no injected bug or conforming variant matches \"typo\""],
    );
}

#[test]
fn the_view_that_stays_with_its_slot_is_blamed_even_where_beams_swap() {
    let (hook, cache) = ("rule beam.hook-sees-ancestry", "rule beam.cache-follows-parent");
    for (fault, guilty, innocent) in
        [("beam-callback-slot-history", hook, cache), ("beam-cache-not-reordered", cache, hook)]
    {
        let text = logitmus(&["run", "--planted", fault, "--filter", "beam/parent-switch/*"], 1, &[guilty]);
        assert!(!text.contains(innocent), "{text}");
    }
}
