//! `logitmus requests` and `logitmus judge`.

use logitmus::{Answer, Backend, Oracle, Reply, Request};
use logitmus_fixtures::profiles;
use serde_json::json;
use tempfile::TempDir;

use crate::{assert_says, logitmus, read, read_json, record, write};

const ROOTS: &str = "--filter tree/root/*";

/// Judges the oracle's replies to the root cases, once `spoil` has been at their lines.
fn judge_spoilt(options: &str, status: i32, spoil: impl FnOnce(&mut Vec<String>)) -> String {
    let folder = TempDir::new().unwrap();
    let mut lines = record(&folder, ROOTS, &mut Oracle::default());
    spoil(&mut lines);
    write(&folder, "replies.jsonl", &lines.join("\n"));
    logitmus(&folder, &format!("judge {ROOTS} {options} replies.jsonl"), status)
}

#[test]
fn replies_in_any_order_give_the_report_and_the_baseline_of_a_run() {
    let folder = TempDir::new().unwrap();
    let cases = "--filter beam/batch/* --filter tree/eos/* --filter */choices/* --filter verify/batch/*";
    let mut lines = record(&folder, cases, &mut Oracle::new(profiles::shipped("vllm").unwrap()));
    lines.reverse();
    write(&folder, "replies.jsonl", &lines.join("\r\n"));
    for (verb, engine) in [("run", "-- @ serve --backend oracle --profile vllm"), ("judge", "replies.jsonl")]
    {
        let files = format!("--report {verb}.json --baseline {verb}.toml --write-baseline");
        logitmus(&folder, &format!("{verb} {cases} --profile reference {files} {engine}"), 0);
    }
    let report = read_json(&folder, "run.json");
    assert!(["pass", "fail"].iter().all(|verdict| report["summary"][verdict].as_u64() > Some(9)));
    assert_eq!(report, read_json(&folder, "judge.json"));
    assert_eq!(read(&folder, "run.toml"), read(&folder, "judge.toml"));
    logitmus(&folder, &format!("judge {cases} --profile reference --baseline run.toml replies.jsonl"), 0);
    logitmus(&folder, &format!("judge {cases} --profile reference replies.jsonl"), 1);
    logitmus(&folder, &format!("judge {cases} replies.jsonl"), 0);
}

#[test]
fn a_fault_of_the_batch_is_named_as_one() {
    struct LosesTheLastPrompt;
    impl Backend for LosesTheLastPrompt {
        fn call(&mut self, request: &Request) -> Reply {
            let mut reply = Oracle::default().call(request);
            if let Reply::Result(Answer::BeamSearch(answer)) = &mut reply
                && let [_, .., last] = answer.outputs.as_mut_slice()
            {
                last.clear();
            }
            reply
        }
    }
    let (folder, filter) = (TempDir::new().unwrap(), "--filter beam/parent-switch/in-a-batch");
    record(&folder, filter, &mut LosesTheLastPrompt);
    assert_says(&logitmus(&folder, &format!("judge {filter} replies.jsonl"), 1), &["batch.independent"]);
}

#[test]
fn a_missing_reply_is_an_error_that_no_baseline_takes() {
    let lose_one = |lines: &mut Vec<String>| drop(lines.remove(1));
    assert_says(&judge_spoilt("", 1, lose_one), &["ERROR tree/root/", "no usable reply", " 1 errors"]);
    assert_says(
        &judge_spoilt("--baseline new.toml --write-baseline", 2, lose_one),
        &["no baseline is written"],
    );
}

#[test]
fn a_line_that_was_cut_short_costs_its_case() {
    let text = judge_spoilt("", 1, |lines| lines[2].truncate(60));
    assert_says(&text, &["Ignored unreadable line 3", " 1 errors"]);
}

#[test]
fn stray_lines_are_named_and_change_no_verdict() {
    let text = judge_spoilt("", 0, |lines| {
        let unknown = json!({"id": "tree/none@00", "result": {}}).to_string();
        let strays = [lines[0].clone(), "loading…".into(), String::new(), "[]".into(), unknown];
        lines.splice(1..1, strays);
    });
    assert_says(
        &text,
        &["repeated line 2", "unreadable line 3 and 1 more", "unknown line 6", "tree/none@00"],
    );
}

#[test]
fn two_different_replies_to_one_request_are_an_error() {
    let text =
        judge_spoilt("", 1, |lines| lines.insert(2, lines[1].replace("\"masks\":[", "\"masks\":[[0],")));
    assert_says(&text, &["lines 2 and 3 answer the same request differently", " 1 errors"]);
}

#[test]
fn without_a_greeting_or_any_reply_there_is_no_run() {
    assert_says(&judge_spoilt("", 2, |lines| drop(lines.remove(0))), &["no handshake"]);
    assert_says(&judge_spoilt("", 2, |lines| lines.truncate(1)), &["no line answers any"]);
}

#[test]
fn requests_from_another_corpus_are_noticed() {
    let folder = TempDir::new().unwrap();
    let corpus = |purpose: &str, logit: i32| {
        let request = json!({"op": "sample", "logits": [[0, logit]]});
        let case =
            json!({"id": "sample/own", "purpose": purpose, "rules": ["sample.greedy"], "request": request});
        write(&folder, "own.json", &json!({"format": 1, "cases": [case]}).to_string());
    };
    corpus("At first.", 1);
    record(&folder, "--fixtures own.json", &mut Oracle::default());
    assert_says(&logitmus(&folder, "judge replies.jsonl", 2), &["no line answers any", "sample/own"]);
    assert_says(&logitmus(&folder, "judge --fixtures own.json requests.jsonl", 2), &["line 1 is a request"]);
    corpus("Reworded.", 1);
    logitmus(&folder, "judge --fixtures own.json replies.jsonl", 0);
    corpus("Reworded.", 2);
    assert_says(
        &logitmus(&folder, "judge --fixtures own.json replies.jsonl", 2),
        &["line 2", "another corpus"],
    );
}
