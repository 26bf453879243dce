//! What the results page and the end of a run say. `scripts/browser-check` tests how the page behaves.

use serde_json::{Value, json};

use crate::job::BOTH;
use crate::{Desk, SWITCH};

crate::tests![
    a_run_ends_with_its_failures_and_one_line_on_the_rest,
    a_report_keeps_a_command_only_if_it_is_harmless_or_stated,
    a_run_that_is_not_whole_is_marked,
    features_come_from_the_requests,
    a_sequence_fails_only_the_features_of_its_wrong_request,
    a_server_is_not_blamed_for_what_all_its_requests_use,
    a_server_says_why_its_drafts_are_untested,
    rollback_counts_only_where_it_tests_the_engine,
    a_pass_on_few_cases_is_thin,
    an_input_spells_what_the_case_uses,
    an_untested_rule_gives_its_commonest_reason,
    a_frozen_report_shows_its_command_and_its_other_bugs,
];

/// Writes `r.json`, a report with only these cases and a known bug named `bug`.
fn report_of(desk: &Desk, cases: &[Value]) {
    let mut report: Value = serde_json::from_str(include_str!("../frozen/2/report.json")).unwrap();
    (report["cases"], report["bugs"]) = (json!(cases), json!({"bug": {"title": "A bug"}}));
    desk.write("r.json", &report.to_string());
}

fn passed(id: &str) -> Value {
    json!({"id": id, "op": "generate", "verdict": "pass", "rules": ["stop.strings"]})
}

fn failed(id: &str, rule: &str, place: &str) -> Value {
    let findings = [json!({"rule": rule, "place": place, "expected": "this", "saw": "that"})];
    json!({"id": id, "op": "generate", "verdict": "fail", "rules": [rule], "findings": findings, "bugs": ["bug"]})
}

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
    let mut unasked = passed(SWITCH);
    (unasked["verdict"], unasked["error"]) = (json!("error"), json!("not_restarted"));
    report_of(desk, &[unasked]);
    desk.expect("matrix r.json", 0, &["**cut short**", "1 case never reached the engine"]);
    // Two runs of one engine differ only in the names of their reports.
    desk.expect("matrix whole.json shard.json", 0, &[r"\(whole\), profile", r"\(shard\), profile"]);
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

fn a_sequence_fails_only_the_features_of_its_wrong_request(desk: &Desk) {
    let case = json!({
        "id": "sample/twice", "purpose": "A test.", "rules": ["request.independent", "sample.greedy"],
        "request": {"op": "sample", "logits": [[0, 2]], "processors": []},
        "before": [{"processors": [{"kind": "top_k", "k": 1}]}],
    });
    desk.write("cases.json", &json!({"format": 1, "cases": [case]}).to_string());
    let blames_top_k = |rule, place| {
        report_of(desk, &[failed("sample/twice", rule, place)]);
        let always = ["| Greedy decoding | ✗", "| Successive requests | ✗"];
        desk.expect("matrix r.json --fixtures cases.json", 0, &always).contains("| Top-k | ✗")
    };
    assert!(blames_top_k("sample.greedy", "request 1 of 2, row 0"));
    assert!(!blames_top_k("sample.greedy", "request 2 of 2, row 0"));
    assert!(blames_top_k("request.independent", "request 2 of 2, row 0"));
}

fn a_server_is_not_blamed_for_what_all_its_requests_use(desk: &Desk) {
    let stop = |way| failed(&format!("server/stop/as-a-string/{way}"), "stop.strings", "the text");
    let others = ["end/second-eos/chat", "text/stray-byte/completions", "draft/rejection-at-1/completions"];
    let mut cases = Vec::from(others.map(|id| passed(&format!("server/{id}"))));
    cases.extend(["completions", "completions-stream"].map(stop));
    report_of(desk, &cases);
    let rows = [
        "| Stop strings | ✗ **fail** 2/2 |",
        "| Streaming | △ fail 1/1 |",
        "| Several EOS ids | ◔ pass 1/1 |",
        "| Greedy decoding | ◔ pass 1/1 |",
        "| Text | ◔ pass 1/1 |",
    ];
    desk.expect("matrix r.json", 0, &rows);
}

fn a_server_says_why_its_drafts_are_untested(desk: &Desk) {
    let wrong = failed("server/draft/stop-at-1/completions", "stop.strings", "the text");
    report_of(desk, &[passed("server/draft/eos-at-1/completions"), wrong]);
    desk.expect("matrix r.json -o r.md -o r.html", 0, &[]);
    assert!(desk.read("r.md").contains("| Speculative decoding | untested |"));
    let page = desk.read("r.html");
    for topic in ["feature/drafts", "rule/verify.greedy"] {
        let view = page.split_once(&format!(".r/{topic}\" tabindex")).unwrap().1;
        let view = view.split_once("</section>").unwrap().0;
        for fact in ["do not show whether it used drafts", "2 cases for it, 1 fail and 1 pass", "A bug"] {
            assert!(view.contains(fact), "{view}");
        }
    }
    let mut report = desk.json("r.json");
    report["engine"] = json!({"name": "server", "version": "over HTTP"});
    desk.write("mlx-lm.json", &report.to_string());
    desk.expect("matrix mlx-lm.json", 0, &[r"server over HTTP \(mlx-lm\)"]);
    assert!(page.contains("&quot;say&quot;") && !page.contains("&quot;fourth&quot;"));
}

fn rollback_counts_only_where_it_tests_the_engine(desk: &Desk) {
    let format = failed("schema/traps/formats-of-addresses", "schema.finished-is-valid", "the end");
    report_of(desk, &[passed("mask/rollback/zero-at-the-start"), format]);
    desk.expect("matrix r.json", 0, &["| Rollback | ◔ pass 1/1 |"]);
    let mut report = desk.json("r.json");
    report["adapter_applies"] = json!(["mask.rollback"]);
    desk.write("r.json", &report.to_string());
    desk.expect("matrix r.json", 0, &["| Rollback | untested |"]);
}

fn a_pass_on_few_cases_is_thin(desk: &Desk) {
    for (count, cell) in [(4, "◔ pass 4/4"), (5, "✓ pass 5/5")] {
        report_of(desk, &Vec::from_iter((0..count).map(|number| passed(&format!("server/own/{number}")))));
        desk.expect("matrix r.json", 0, &[&format!("| `stop.strings` | {cell} |")]);
    }
}

fn an_input_spells_what_the_case_uses(desk: &Desk) {
    let late = failed("mask/abandoned/by-a-tree", "tree.matcher-restored", "request 27 of 33, the end");
    report_of(
        desk,
        &[late, failed("schema/string/any/invalid-short-escape", "schema.no-dead-end", "the end")],
    );
    desk.expect("matrix r.json -o r.html", 0, &[]);
    let page = desk.read("r.html");
    assert!(page.contains("Each id below 256 is that byte") && page.contains("117 &quot;u&quot;"));
    assert!(page.contains("<dd>request 27: ") && page.contains("explain 'mask/abandoned/by-a-tree#27'"));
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
