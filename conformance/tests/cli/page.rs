//! What the results page and the end of a run say. `scripts/browser-check` tests how the page behaves.

use serde_json::json;

use crate::job::BOTH;
use crate::{Desk, SWITCH};

crate::tests![
    a_run_ends_with_its_failures_and_one_line_on_the_rest,
    a_report_keeps_a_command_only_if_it_is_harmless_or_stated,
    a_run_that_is_not_whole_is_marked,
    features_come_from_the_requests,
    an_untested_rule_gives_its_commonest_reason,
    a_frozen_report_shows_its_command_and_its_other_bugs,
];

fn a_run_ends_with_its_failures_and_one_line_on_the_rest(desk: &Desk) {
    desk.with_cases(&BOTH);
    let ending = format!(
        "Failing cases, by bug or rule:\n     1  beam.hook-sees-ancestry, in {}\n\nNot tested: 1 case (vocab_size is \
         beyond the engine's limit of 8000). --show-untested has the details.\n0 passed, 1 failed",
        BOTH[1]
    );
    desk.run("@small,stale", 1, &[&ending]);
    desk.run("--show-untested @small,stale", 1, &[&format!("\nskipped {SWITCH}: vocab_size is beyond")]);
}

fn a_report_keeps_a_command_only_if_it_is_harmless_or_stated(desk: &Desk) {
    desk.with_cases(&BOTH);
    let command = |words: &[&str]| {
        desk.logitmus(&[&["run", "--filter", SWITCH, "--report", "r.json"], words].concat()).assert(0, &[]);
        desk.json("r.json")["command"].take()
    };
    let program = env!("CARGO_BIN_EXE_logitmus");
    desk.write("adapter.sh", &format!("exec '{program}' serve --backend oracle"));
    let inside = desk.0.path().canonicalize().unwrap().join("adapter.sh");
    assert_eq!(command(&["--backend", "oracle"]), json!(["logitmus", "run", "--backend", "oracle"]));
    assert_eq!(
        command(&["--", "sh", inside.to_str().unwrap()]),
        json!(["logitmus", "run", "--", "sh", "./adapter.sh"])
    );
    assert!(command(&["--", "sh", "adapter.sh", "--key", "secret"]).is_null());
    assert!(command(&["--", "env", "KEY=secret", "sh", "adapter.sh"]).is_null());
    assert!(command(&["--", "/bin/sh", "adapter.sh"]).is_null());
    assert_eq!(
        command(&["--report-command", "./check 'a b'", "--backend", "oracle"]),
        json!(["./check", "a b"])
    );
    desk.logitmus(&["run", "--report-command", "'"]).assert(2, &["expected a command"]);
}

fn a_run_that_is_not_whole_is_marked(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--report whole.json @sound", 0, &[]);
    desk.run("--shard 1/2 --report shard.json @sound", 0, &[]);
    desk.run(&format!("--until {SWITCH} --report filtered.json @sound"), 0, &[]);
    desk.run("--fail-fast --report stopped.json @stale", 1, &[]);
    for (name, mark) in [("shard", "shard 1/2"), ("filtered", "filtered"), ("stopped", "interrupted")] {
        let heading =
            |name| desk.expect(&format!("matrix {name}.json"), 0, &[]).lines().next().unwrap().to_owned();
        assert_eq!(
            heading(name),
            heading("whole").replace("reference |", &format!("reference, **{mark}** |"))
        );
    }
}

fn features_come_from_the_requests(desk: &Desk) {
    let constraint =
        json!({"kind": "after", "marker": [0], "constraint": {"kind": "trie", "sequences": [[1]]}});
    let request = json!({"op": "sample", "logits": [[0, 2]], "processors": [{"kind": "top_k", "k": 1}]});
    let matcher =
        json!({"op": "matcher", "vocab_size": 3, "eos": [2], "constraint": constraint, "script": []});
    let case =
        |id, rule, request| json!({"id": id, "purpose": "A test.", "rules": [rule], "request": request});
    let cases =
        [case("sample/regex", "sample.greedy", request), case("mask/beam", "mask.allowed-next", matcher)];
    desk.write("cases.json", &json!({"format": 1, "cases": cases}).to_string());
    desk.run("--report r.json @sound", 0, &[]);
    let features = |flags: &str| {
        let text = desk.expect(&format!("matrix r.json{flags}"), 0, &[]);
        let rows = text.split_once("| Feature |").unwrap().1.lines().skip(2);
        Vec::from_iter(rows.map_while(|row| Some(row.split('|').nth(1)?.trim().to_owned())))
    };
    let all = ["Trie", "Constraint after a marker", "Token masks", "Greedy decoding", "Top-k"];
    assert_eq!(features(" --fixtures cases.json"), all);
    assert_eq!(features(""), ["Token masks"]);
    desk.with_cases(&["tree/malformed/*"]);
    desk.run("--report r.json @sound", 0, &[]);
    assert!(features("").contains(&"Draft trees".into()));
}

fn an_untested_rule_gives_its_commonest_reason(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--report r.json @sound", 0, &[]);
    let case = |id, why| json!({"id": id, "op": "generate", "verdict": "unsupported", "rules": ["stop.strings"], "message": why});
    let mut report = desk.json("r.json");
    let skipped =
        [case("a/1", "a rare reason"), case("a/2", "the usual reason"), case("a/3", "the usual reason")];
    report["cases"].as_array_mut().unwrap().extend(skipped);
    desk.write("r.json", &report.to_string());
    desk.expect("merge r.json --require stop.strings", 1, &["UNTESTED stop.strings\n  the usual reason"]);
}

fn a_frozen_report_shows_its_command_and_its_other_bugs(desk: &Desk) {
    let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/2/report.json");
    desk.write("r.json", &std::fs::read_to_string(frozen).unwrap());
    desk.expect("matrix r.json -o r.html", 0, &[]);
    let command = format!("logitmus run --planted beam-callback-slot-history --filter {SWITCH}");
    for fact in [&command, "Old buffer", "Needs a GPU", "<mark>filtered</mark>", "<svg"] {
        assert!(desk.read("r.html").contains(fact), "{fact}");
    }
}
