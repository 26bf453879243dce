//! Sequences of requests, through the commands.

use logitmus::internal::planted;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_says, logitmus, read, record, write};

/// A request that begins with `b`, and has the stop string `ab`.
fn request() -> Value {
    json!({
        "op": "generate", "prompts": [[0]], "max_new_tokens": 1, "stop_strings": ["ab"], "vocabulary": ["78", "61", "62"],
        "model": {"vocab_size": 3, "rows": [{"history": [0], "logits": [0, 1, 5]}], "default": [0, 5, 1]},
    })
}

fn with_case(fields: &Value) -> TempDir {
    let mut case = json!({"id": "stop/own", "purpose": "A test.", "rules": ["request.independent"], "request": request()});
    case.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let folder = TempDir::new().unwrap();
    write(&folder, "own.json", &json!({"format": 1, "cases": [case]}).to_string());
    folder
}

fn with_a_leak() -> TempDir {
    with_case(&json!({"before": [{}, {"prompts[0][0]": 1}]}))
}

const LEAK: &str = "stop-text-outlives-its-request";

#[test]
fn a_file_of_replies_keeps_each_reply_in_its_place() {
    let folder = with_a_leak();
    let mut lines = record(&folder, "--fixtures own.json", &mut planted(LEAK).unwrap());
    assert_says(&read(&folder, "requests.jsonl"), &["stop/own#1@", "stop/own#2@", "stop/own#3@"]);
    lines.reverse();
    write(&folder, "replies.jsonl", &lines.join("\n"));
    let text = logitmus(&folder, "judge --fixtures own.json replies.jsonl", 1);
    assert_says(&text, &["rule request.independent", "request 3 of 3", "differs in prompts"]);

    lines = record(&folder, "--fixtures own.json", &mut planted(LEAK).unwrap().mended());
    logitmus(&folder, "judge --fixtures own.json replies.jsonl", 0);
    lines.remove(2);
    write(&folder, "replies.jsonl", &lines.join("\n"));
    assert_says(
        &logitmus(&folder, "judge --fixtures own.json replies.jsonl", 1),
        &["no usable reply", "request 2 of 3"],
    );
}

#[test]
fn an_earlier_request_may_be_whole() {
    let mut earlier = request();
    earlier["prompts"] = json!([[1]]);
    let folder = with_case(&json!({"before": [earlier]}));
    let text = logitmus(&folder, &format!("run --fixtures own.json --planted {LEAK}"), 1);
    assert_says(&text, &["rule request.independent", "it is right when sent again"]);
}

#[test]
fn a_fresh_process_shows_that_a_kept_constraint_is_the_cause() {
    let line = "run --filter mask/reuse/long-pattern -- @ serve --planted constraint-key-is-cut-short";
    let text = logitmus(&TempDir::new().unwrap(), line, 1);
    assert_says(&text, &["differs in constraint.pattern", "a fresh process gets request 2 right"]);
}

#[test]
fn each_request_can_be_explained_exported_and_reproduced() {
    let folder = with_a_leak();
    let on_it =
        |line: &str, status| logitmus(&folder, &line.replacen(' ', " --fixtures own.json ", 1), status);
    let order = ["request 1: as above", "request 2: with prompts: [[1]]", "request 3: as above"];
    assert_says(&on_it("explain stop/own", 0), &order);
    assert_says(&on_it("explain stop/own#2", 0), &["\n  prompts: [[1]]"]);
    assert_eq!(on_it("explain stop/own --request", 0).lines().count(), 3);
    on_it("explain stop/own#4", 2);
    on_it("export-model stop/own#2 --out model", 0);

    on_it(&format!("run --baseline b.toml --write-baseline --planted {LEAK}"), 0);
    let baseline = read(&folder, "b.toml").replace("bugs = []", "bugs = [\"leak\"]");
    write(&folder, "b.toml", &(baseline + "\n[bugs.leak]\ntitle = \"Leak\"\n"));
    on_it(&format!("reproduce --baseline b.toml --planted {LEAK}"), 0);
    assert_says(&read(&folder, "reproductions.md"), &order);
}

#[test]
fn a_bad_sequence_is_refused_with_its_place() {
    for (fields, cause) in [
        (
            json!({"before": [{}, {"prompts[3]": [1]}]}),
            "before[1].prompts[3]: the case's request has no such place",
        ),
        (json!({"before": [{"pad": null}]}), "no such place"),
        (json!({"before": [{"promts": [[1]]}]}), "promts"),
        (json!({"before": [{"prompts": [[9]]}]}), "before[0].prompts"),
        (json!({"before": [{"op": "hello", "protocol": 1}]}), "has a handshake"),
        (json!({"before": [{}], "relation": "alone"}), "can only be `again`"),
    ] {
        assert_says(&logitmus(&with_case(&fields), "list --fixtures own.json", 2), &[cause]);
    }
}
