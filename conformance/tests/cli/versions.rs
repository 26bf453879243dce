//! What users stored with a release opens, whole, and what is newer than us is refused by name.
//!
//! Never edit a file of `tests/frozen` to make a test pass: a new format gets a folder beside the old.

use std::path::{Path, PathBuf};

use logitmus_fixtures::Case;
use logitmus_protocol::{Profile, json, wire};
use logitmus_suite::baseline::Baseline;
use logitmus_suite::report::Report;
use serde_json::{Value, json};

use crate::{Desk, Ran, SWITCH};

crate::tests![
    frozen_requests_get_their_replies,
    frozen_cases_open_whole,
    a_frozen_profile_opens_whole,
    a_frozen_baseline_still_gates,
    a_baseline_of_format_1_is_upgraded_case_by_case,
    a_frozen_baseline_of_format_2_gates_and_opens_whole,
    a_frozen_report_opens_whole,
    second_release_cases_open_whole,
    second_release_profiles_open_whole,
    second_release_baseline_and_reports_open_whole,
    frozen_replies_of_an_adapter_open_whole,
    a_newer_format_is_refused_by_name,
    a_newer_protocol_is_refused_by_name,
    a_report_names_the_suite_the_corpus_and_the_engine,
];

pub(crate) fn frozen_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen").join(name)
}

pub(crate) fn frozen(name: &str) -> String {
    std::fs::read_to_string(frozen_path(name)).unwrap()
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

fn toml_as_json(text: &str) -> Value {
    json!(text.parse::<toml::Table>().unwrap())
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
    let conversation = frozen("1/protocol.jsonl") + &frozen("release-2/protocol.jsonl");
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
    let stored = toml_as_json(&thaw(desk, "baseline.toml"));
    let gate = ["--fixtures", "cases.json", "--baseline", "baseline.toml"];
    desk.judge("a-bit-of-everything", &gate).assert(0, &["All is as baseline.toml says"]);
    desk.judge("none", &gate).assert(1, &["UNEXPECTED PASS"]);
    desk.judge("a-bit-of-everything", &[&gate[..], &["--write-baseline"]].concat()).assert(0, &[]);
    desk.judge("a-bit-of-everything", &gate).assert(0, &["All is as baseline.toml says"]);
    let upgraded = toml_as_json(&desk.read("baseline.toml"));
    assert_eq!(upgraded["format"], 2);
    for field in ["missing_ops", "failures"] {
        assert_holds(&upgraded[field], &stored[field], field);
    }
}

fn a_baseline_of_format_1_is_upgraded_case_by_case(desk: &Desk) {
    let wide = "beam/every-width/chain-at-64";
    desk.with_cases(&[SWITCH, wide]);
    desk.write("b.toml", &frozen("2/upgraded-from.toml"));
    // Format 1 has no eye for the last score.
    desk.run(&format!("--baseline b.toml --filter {wide} @low,last-lower"), 0, &["All is as"]);
    desk.run("--baseline b.toml @low", 0, &["All is as"]);
    desk.run(
        &format!("--baseline b.toml --write-baseline --filter {SWITCH} @low,stale"),
        0,
        &["CHANGED RULES"],
    );
    assert_eq!(toml_as_json(&desk.read("b.toml"))["not_upgraded"], json!([wide]));
    desk.run(&format!("--baseline b.toml --filter {wide} @low,last-lower"), 0, &["All is as"]);
    desk.run("--baseline b.toml --write-baseline @low", 0, &[]);
    desk.run(&format!("--baseline b.toml --filter {wide} @low,last-lower"), 1, &["CHANGED FAILURE"]);
    let upgraded = desk.read("b.toml");
    assert!(!upgraded.contains("not_upgraded") && upgraded.matches("reason = \"Reviewed.\"").count() == 2);
}

fn a_frozen_baseline_of_format_2_gates_and_opens_whole(desk: &Desk) {
    desk.write("cases.json", &frozen("2/cases.json"));
    desk.write("b.toml", &frozen("2/baseline.toml"));
    desk.run("--baseline b.toml @address,low,sums", 0, &["All is as"]);
    desk.run("--baseline b.toml @address,low,last-lower,sums", 1, &["that are not shown"]);
    desk.run("--baseline b.toml @address,low,sums,bf16", 1, &["CHANGED CONDITION"]);
    desk.run("--baseline b.toml --write-baseline --filter beam/* @address,low,sums", 0, &[]);
    let mut stored = toml_as_json(&frozen("2/baseline.toml"));
    stored["engine"]["version"] = env!("CARGO_PKG_VERSION").into();
    assert_holds(&toml_as_json(&desk.read("b.toml")), &stored, "baseline");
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

fn second_release_cases_open_whole(desk: &Desk) {
    for name in ["cases.json", "server-cases.json"] {
        let text = frozen(&format!("release-2/{name}"));
        desk.write(name, &text);
        let file = parse(&text);
        let cases: Vec<Case> = serde_json::from_value(file["cases"].clone()).unwrap();
        assert_holds(&json!(cases), &file["cases"], name);
    }
    desk.run("--backend oracle --scale", 0, &["29 passed"]);
    desk.expect("list --fixtures server-cases.json", 0, &["server/prompt/ids/completions-stream"]);
}

fn second_release_profiles_open_whole(_: &Desk) {
    for stored in frozen("release-2/profiles.jsonl").lines().map(parse) {
        let profile: Profile = json::convert(&stored).unwrap();
        assert_holds(&json!(profile), &stored, "profile");
    }
}

fn second_release_baseline_and_reports_open_whole(_: &Desk) {
    let baseline = Baseline::read(&frozen_path("release-2/baseline.toml")).unwrap().to_text().unwrap();
    assert_holds(&toml_as_json(&baseline), &toml_as_json(&frozen("release-2/baseline.toml")), "baseline");
    for name in ["2/report.json", "release-2/report.json", "release-2/server-report.json"] {
        assert_holds(&json!(Report::read(&frozen_path(name)).unwrap()), &parse(&frozen(name)), name);
    }
}

/// These have the fields and the kinds of reply that the oracle never gives.
fn frozen_replies_of_an_adapter_open_whole(_: &Desk) {
    for pair in Vec::from_iter(frozen("release-2/adapter.jsonl").lines()).chunks(2) {
        let (id, request) = wire::parse_request(pair[0].as_bytes());
        let reply = wire::parse_reply(pair[1].as_bytes(), &id, &request.unwrap()).unwrap();
        assert_holds(&parse(&wire::line(&id, &reply)), &parse(pair[1]), pair[1]);
    }
}

fn a_newer_format_is_refused_by_name(desk: &Desk) {
    let run = ["run", "--backend", "oracle"];
    for (file, command) in [
        ("cases.json", [&run[..], &["--fixtures"]].concat()),
        ("profile.json", [&run[..], &["--profile"]].concat()),
        ("baseline.toml", [&run[..], &["--baseline"]].concat()),
        ("report.json", vec!["matrix"]),
    ] {
        let (newest, text) = match file {
            "baseline.toml" => (2, "format = 3\nsomething_new = 1"),
            _ => (1, r#"{"something_new": 1, "format": 2}"#),
        };
        desk.write(file, text);
        let message = format!(
            "{file}: line 1: format: format {} is newer than this logitmus reads (up to {newest})",
            newest + 1
        );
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
