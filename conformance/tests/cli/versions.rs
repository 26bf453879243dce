//! What users stored with a release opens, whole, and what is newer than us is refused by name.
//!
//! Never edit a file of `tests/frozen` to make a test pass: a new format gets a folder beside the old.

use std::collections::HashSet;
use std::path::Path;

use logitmus_protocol::Rule;
use serde_json::{Value, json};

use crate::{Desk, Ran, SWITCH};

crate::tests![
    frozen_requests_get_their_replies,
    frozen_cases_open_whole,
    a_frozen_profile_opens_whole,
    a_frozen_baseline_still_gates,
    a_frozen_report_opens_whole,
    released_ids_are_kept,
    a_newer_format_is_refused_by_name,
    a_newer_protocol_is_refused_by_name,
    a_report_names_the_suite_the_corpus_and_the_engine,
];

fn frozen(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen").join(name)).unwrap()
}

/// Copies a sample to the desk.
fn thaw(desk: &Desk, name: &str) -> String {
    let text = frozen(&format!("1/{name}"));
    desk.write(name, &text);
    text
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Later versions may add fields, and nothing else.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(key, then)| assert_holds(&now[key], then, &format!("{place}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        (Value::Number(now), Value::Number(then)) => assert_eq!(now.as_f64(), then.as_f64(), "{place}"),
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn serve(desk: &Desk, lines: &str) -> Ran {
    desk.write("lines", lines);
    let input = std::fs::File::open(desk.0.path().join("lines")).unwrap();
    desk.command(&["serve", "--backend", "oracle"]).stdin(input).output().unwrap().into()
}

fn frozen_requests_get_their_replies(desk: &Desk) {
    let conversation = frozen("1/protocol.jsonl");
    let requests = Vec::from_iter(conversation.lines().step_by(2));
    let ran = serve(desk, &requests.join("\n"));
    ran.assert(0, &[]);
    assert_eq!(ran.text.lines().count(), requests.len());
    for (now, then) in ran.text.lines().zip(conversation.lines().skip(1).step_by(2)) {
        assert_holds(&parse(now), &parse(then), then);
    }
}

fn frozen_cases_open_whole(desk: &Desk) {
    let stored = parse(&thaw(desk, "cases.json"));
    let cases = logitmus_fixtures::from_folder(&desk.0.path().join("cases.json")).unwrap();
    assert_holds(&json!(cases), &stored["cases"], "cases");
    desk.logitmus(&["run", "--backend", "oracle", "--scale", "--fixtures", "cases.json"])
        .assert(0, &[&format!("{} passed", cases.len())]);
}

fn a_frozen_profile_opens_whole(desk: &Desk) {
    let stored = parse(&thaw(desk, "profile.json"));
    let run =
        ["run", "--backend", "oracle", "--filter", SWITCH, "--profile", "profile.json", "--report", "r.json"];
    desk.logitmus(&run).assert(0, &["under the profile frozen"]);
    assert_holds(&desk.json("r.json")["judged_under"], &stored, "profile");
}

fn a_frozen_baseline_still_gates(desk: &Desk) {
    thaw(desk, "cases.json");
    let stored: toml::Table = thaw(desk, "baseline.toml").parse().unwrap();
    let gate = ["--fixtures", "cases.json", "--baseline", "baseline.toml"];
    desk.judge("a-bit-of-everything", &gate).assert(0, &["All is as baseline.toml says"]);
    desk.judge("none", &gate).assert(1, &["UNEXPECTED PASS"]);
    desk.judge("a-bit-of-everything", &[&gate[..], &["--write-baseline"]].concat()).assert(0, &[]);
    assert_holds(
        &json!(desk.read("baseline.toml").parse::<toml::Table>().unwrap()),
        &json!(stored),
        "baseline",
    );
}

fn a_frozen_report_opens_whole(desk: &Desk) {
    let mut stored = parse(&thaw(desk, "report.json"));
    desk.logitmus(&["diff", "report.json", "report.json"]).assert(0, &["0 worse"]);
    desk.logitmus(&["matrix", "report.json", "--output", "matrix.html"]).assert(0, &[]);
    assert!(desk.read("matrix.html").contains("<svg") && desk.read("matrix.html").contains("Reviewed."));
    desk.logitmus(&["merge", "report.json", "--report", "again.json"])
        .assert(1, &[&format!("FAIL {SWITCH}")]);
    // `merge` weighs each case afresh.
    for case in stored["cases"].as_array_mut().unwrap() {
        case.as_object_mut().unwrap().remove("baseline");
    }
    assert_holds(&desk.json("again.json"), &stored, "report");
}

fn released_ids_are_kept(_: &Desk) {
    let cases = logitmus_fixtures::embedded().unwrap();
    let rules = Rule::ALL.iter().map(|rule| rule.id());
    let known: HashSet<&str> = cases.iter().map(|case| &*case.id).chain(rules).collect();
    let released = frozen("ids.txt");
    let lost = Vec::from_iter(released.lines().filter(|id| !known.contains(id)));
    assert!(lost.is_empty(), "users' baselines and filters name {lost:?}");
}

fn a_newer_format_is_refused_by_name(desk: &Desk) {
    let run = ["run", "--backend", "oracle"];
    for (file, command) in [
        ("cases.json", [&run[..], &["--fixtures"]].concat()),
        ("profile.json", [&run[..], &["--profile"]].concat()),
        ("baseline.toml", [&run[..], &["--baseline"]].concat()),
        ("report.json", vec!["matrix"]),
    ] {
        let newer = r#"{"something_new": 1, "format": 2}"#;
        desk.write(file, if file.ends_with("toml") { "format = 2\nsomething_new = 1" } else { newer });
        let message = format!("{file}: line 1: format: format 2 is newer than this logitmus reads (up to 1)");
        desk.logitmus(&[&command[..], &[file]].concat()).assert(2, &[&message]);
    }
}

fn a_newer_protocol_is_refused_by_name(desk: &Desk) {
    serve(desk, r#"{"id":"0","op":"hello","something_new":1,"protocol":2}"#)
        .assert(0, &[r#""rejected""#, "protocol 2 is newer than this logitmus speaks (up to 1)"]);
}

fn a_report_names_the_suite_the_corpus_and_the_engine(desk: &Desk) {
    let report = |cases: &str| {
        desk.write("cases.json", cases);
        desk.judge(
            "a-bit-of-everything",
            &["--fixtures", "cases.json", "--filter", SWITCH, "--report", "r.json"],
        )
        .assert(1, &[]);
        desk.json("r.json")
    };
    let cases = frozen("1/cases.json");
    let (first, other) =
        (report(&cases), report(&cases.replacen(r#""purpose": ""#, r#""purpose": "Edited. "#, 1)));
    assert_eq!(first["suite"]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(first["engine"], json!({"name": "fake", "version": "0.3"}));
    assert_eq!(first["suite"]["corpus"].as_str().unwrap().len(), 64);
    assert_ne!(first["suite"]["corpus"], other["suite"]["corpus"]);
}
