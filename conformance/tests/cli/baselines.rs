//! A baseline passes a run exactly if nothing has changed.

use serde_json::json;

use crate::job::BOTH;
use crate::{Desk, Ran, SWITCH, SWITCHES};

crate::tests![
    known_failures_pass_and_noise_changes_nothing,
    each_kind_of_difference_fails,
    a_stale_entry_fails_but_a_filtered_one_does_not,
    a_known_crash_passes,
    rewriting_keeps_bugs_and_what_did_not_run,
    the_last_of_many_scores_cannot_change_unnoticed,
    a_change_of_conditions_fails,
    the_order_of_ties_and_the_ids_in_an_error_are_no_change,
    an_erratic_case_may_pass_or_fail_but_must_run,
    every_report_shows_the_bugs_of_the_baseline,
    only_format_2_gates_on_what_was_really_checked,
    a_bad_bug_names_its_line_and_field,
];

const FILE: &str = "known.toml";

fn write(desk: &Desk, defect: &str) -> String {
    desk.judge(defect, &["--filter", SWITCHES, "--baseline", FILE, "--write-baseline"])
        .assert(0, &["Wrote known.toml"]);
    desk.read(FILE)
}

fn gate(desk: &Desk, defect: &str) -> Ran {
    desk.judge(defect, &["--filter", SWITCHES, "--baseline", FILE])
}

fn known_failures_pass_and_noise_changes_nothing(desk: &Desk) {
    let written = write(desk, "stale-hook+low-scores");
    assert!(written.contains("step 3, slot 1: [2000, 4000]"), "{written}");
    gate(desk, "stale-hook+low-scores").assert(0, &["All is as known.toml says"]);
    gate(desk, "stale-hook+low-scores+noisy").assert(0, &[]);
    assert_eq!(write(desk, "stale-hook+low-scores+noisy"), written);
}

fn each_kind_of_difference_fails(desk: &Desk) {
    write(desk, "low-scores");
    gate(desk, "lower-scores").assert(1, &["CHANGED FAILURE", "was: ", "now: "]);
    gate(desk, "low-scores+stale-hook")
        .assert(1, &["CHANGED FAILURE", "now: breaks beam.hook-sees-ancestry, "]);
    gate(desk, "none").assert(1, &["UNEXPECTED PASS"]);
    write(desk, "none");
    gate(desk, "stale-hook").assert(1, &["NEW FAILURE", "rule beam.hook-sees-ancestry"]);
    gate(desk, "small-vocabulary").assert(1, &[&format!("LOST CAPABILITY {SWITCH}")]);
    gate(desk, "unwatched").assert(1, &["LOST CAPABILITY", "beam.hook-sees-ancestry is untested"]);
    write(desk, "unwatched");
    gate(desk, "unwatched").assert(0, &[]);
    gate(desk, "none").assert(1, &["UNEXPECTED PASS"]);
}

fn a_stale_entry_fails_but_a_filtered_one_does_not(desk: &Desk) {
    let written = write(desk, "stale-hook");
    desk.judge("stale-hook", &["--filter", SWITCH, "--baseline", FILE]).assert(0, &[]);
    desk.write(FILE, &format!("{written}\n[failures.\"beam/gone\"]\nreason = \"it was\"\n"));
    gate(desk, "stale-hook").assert(1, &["STALE ENTRY beam/gone"]);
    desk.judge("stale-hook", &["--filter", SWITCH, "--baseline", FILE, "--write-baseline"])
        .assert(0, &["It lost the entries of 1 cases"]);
    assert_eq!(desk.read(FILE), written);
}

fn a_known_crash_passes(desk: &Desk) {
    write(desk, "crashes-once");
    gate(desk, "crashes-once").assert(0, &["1 errors"]);
    gate(desk, "unruly:chatters-once").assert(1, &["CHANGED FAILURE"]);
}

const BUGS: &str = r#"
[bugs.buffer]
title = "Old buffer"
happens = "It sees <another> beam."
cause = "Nothing reorders it."
certainty = "confirmed"
upstream = "https://example.org/1"

[bugs.score]
title = "Low scores"
by_design = true
"#;

/// Gives every failure both bugs.
fn name_the_bugs(desk: &Desk, file: &str) {
    desk.write(file, &(desk.read(file).replace("bugs = []", r#"bugs = ["buffer", "score"]"#) + BUGS));
}

fn rewriting_keeps_bugs_and_what_did_not_run(desk: &Desk) {
    let rewrite =
        |defect, filter| desk.judge(defect, &["--filter", filter, "--baseline", FILE, "--write-baseline"]);
    rewrite("low-scores", SWITCHES).assert(0, &[&format!("NO BUG for {SWITCH}\n")]);
    name_the_bugs(desk, FILE);
    let count = || desk.read(FILE).matches("\"buffer\"").count();
    let named = count();
    let changed =
        format!("CHANGED RULES {SWITCH}\n  was breaks beam.score-is-frozen; now breaks beam.hook-sees");
    rewrite("stale-hook", SWITCH).assert(0, &[&changed, "still holds: Old buffer; Low scores (by design)"]);
    assert!(named > 2 && count() == named);
    desk.judge("stale-hook", &["--filter", SWITCH, "--baseline", FILE]).assert(0, &[]);
    rewrite("none", SWITCH).assert(0, &[]);
    rewrite("low-scores", SWITCH).assert_once(0, "NO BUG");
    rewrite("low-scores", SWITCH).assert(0, &["failures of the same rules have buffer, score"]);
    rewrite("none", SWITCHES).assert(0, &["NO CASE for the bug buffer", "NO CASE for the bug score"]);
    let explained = "by_design = true\nnot_shown = \"No case asks.\"";
    desk.write(FILE, &desk.read(FILE).replace("by_design = true", explained));
    rewrite("none", SWITCH).assert_once(0, "NO CASE");
    desk.write(FILE, &desk.read(FILE).replace("not_shown", "example = \"beam/x\"\nnot_shown"));
    rewrite("none", SWITCH).assert(0, &["WRONG EXAMPLE of the bug score"]);
}

fn the_last_of_many_scores_cannot_change_unnoticed(desk: &Desk) {
    desk.with_cases(&["beam/every-width/chain-at-64"]);
    desk.run("--baseline b.toml --write-baseline --report old.json @low", 0, &[]);
    let written = desk.read("b.toml");
    assert!(written.lines().count() < 40, "{written}");
    desk.run("--baseline b.toml @low,noisy", 0, &[]);
    desk.run(
        "--baseline b.toml --report new.json @low,last-lower",
        1,
        &["CHANGED FAILURE", "that are not shown"],
    );
    desk.expect("diff old.json new.json", 1, &["changed failure"]);
    desk.run("--baseline b.toml --write-baseline @low,noisy", 0, &[]);
    assert_eq!(desk.read("b.toml"), written);
}

fn a_change_of_conditions_fails(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--baseline b.toml --write-baseline --report old.json @sound", 0, &[]);
    for (defect, change) in [
        ("bf16", "dtype.sums\n  was the default; now bf16"),
        ("helped", "adapter_applies\n  was the default; now stop.strings"),
        ("sums", "profile.beam.score\n  was the default; now sum"),
    ] {
        let line = format!("--baseline b.toml --hold-back-new --report new.json @{defect}");
        desk.run(&line, 1, &[&format!("CHANGED CONDITION {change}"), "2 passed", " from b.toml. If that"]);
        desk.expect("diff old.json new.json", 0, &[change]);
    }
    desk.expect("merge new.json --fixtures cases.json --baseline b.toml --report r.xml", 1, &[]);
    assert_eq!(desk.outcomes("r.xml"), ["failure: was the default; now sum"]);
    desk.run("--baseline b.toml --write-baseline @sums", 0, &["CHANGED CONDITION"]);
    desk.run("--baseline b.toml @sums", 0, &[]);
    desk.run("--baseline b.toml @sound", 1, &["was sum; now the default"]);
    desk.write("b.toml", "format = 1\n");
    desk.run("--baseline b.toml @bf16,sums", 0, &[]);
}

fn the_order_of_ties_and_the_ids_in_an_error_are_no_change(desk: &Desk) {
    desk.with_cases(&["beam/ties/*", SWITCH]);
    desk.run("--baseline b.toml --write-baseline --report old.json @address,low", 0, &[]);
    desk.run("--baseline b.toml --report new.json @address,low,ties-reversed", 0, &["1 errors"]);
    desk.expect("diff old.json new.json", 0, &["0 worse"]);
    let differ = |verdict: &str| {
        let [old, new] =
            ["old.json", "new.json"].map(|name| desk.json(name)["cases"].as_array().unwrap().clone());
        old.iter().zip(new).any(|(old, new)| {
            old["verdict"] == verdict && old["returned"]["lines"] != new["returned"]["lines"]
        })
    };
    assert!(differ("fail") && differ("error"));
    desk.run("--baseline b.toml @hostile,low", 1, &["was: bad state at * (pid=*)"]);
}

fn an_erratic_case_may_pass_or_fail_but_must_run(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--baseline b.toml --write-baseline @address", 0, &[]);
    desk.write(
        "b.toml",
        &format!("{}\n[erratic]\n\"{SWITCH}\" = \"It reads freed memory.\"\n", desk.read("b.toml")),
    );
    desk.run("--baseline b.toml --write-baseline @hostile", 0, &[]);
    assert!(desk.read("b.toml").contains("bad state"));
    desk.run("--baseline b.toml @sound", 0, &["All is as"]);
    desk.run("--baseline b.toml --report r.xml @hostile", 0, &[]);
    assert_eq!(desk.outcomes("r.xml"), ["skipped: known failure: erratic: It reads freed memory."]);
    desk.run("--baseline b.toml @stale", 1, &["1 difference from"]);
    desk.run("--baseline b.toml @small", 1, &[&format!("LOST CAPABILITY {SWITCH}")]);
    desk.write("b.toml", "format = 2\n[erratic]\n\"beam/gone\" = \"It was.\"\n");
    desk.run("--baseline b.toml @sound", 1, &["STALE ENTRY beam/gone"]);
}

fn every_report_shows_the_bugs_of_the_baseline(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--baseline b.toml --write-baseline @stale", 0, &[]);
    name_the_bugs(desk, "b.toml");
    desk.run("--baseline b.toml --report r.json --report r.xml @stale", 0, &[]);
    assert_eq!(desk.json("r.json")["cases"][1]["bugs"], json!(["buffer", "score"]));
    assert_eq!(desk.json("r.json")["bugs"]["buffer"]["certainty"], "confirmed");
    assert_eq!(desk.outcomes("r.xml"), ["skipped: known failure: Old buffer; Low scores (by design)"; 2]);
    desk.expect("matrix r.json -o r.html -o r.md", 0, &[]);
    for text in ["r.xml", "r.html", "r.md"].map(|name| desk.read(name)) {
        for fact in ["Old buffer", "Nothing reorders it.", "confirmed by experiment", "example", "by design"]
        {
            assert!(text.contains(fact) && !text.contains("<another>"), "{fact} in {text}");
        }
    }
    desk.expect("merge r.json --report bare.json", 1, &[]);
    assert!(!desk.read("bare.json").contains("\"bugs\""));
}

fn only_format_2_gates_on_what_was_really_checked(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--report r.json @sound", 0, &[]);
    let edit = |name: &str, checked: serde_json::Value, unchecked: serde_json::Value| {
        let mut report = desk.json("r.json");
        for case in report["cases"].as_array_mut().unwrap() {
            (case["checked"], case["unchecked"]) = (checked.clone(), unchecked.clone());
        }
        desk.write(name, &report.to_string());
    };
    edit("released.json", json!(null), json!({}));
    edit("all.json", json!(["beam.hook-sees-ancestry"]), json!({}));
    edit("less.json", json!([]), json!({"beam.hook-sees-ancestry": "nothing showed it"}));
    let merge = |words: &str, status, phrase| {
        desk.expect(&format!("merge --fixtures cases.json --baseline b.toml {words}"), status, &[phrase]);
    };
    desk.write("b.toml", "format = 1\n");
    merge("less.json", 0, "All is as");
    merge("all.json --write-baseline", 0, "Wrote");
    merge("less.json", 1, "beam.hook-sees-ancestry is untested: nothing showed it");
    merge("less.json --write-baseline", 0, "Wrote");
    merge("less.json", 0, "All is as");
    merge("all.json", 1, "UNEXPECTED PASS");
    desk.expect("diff all.json less.json", 1, &["pass -> pass without beam.hook-sees-ancestry"]);
    desk.expect("diff released.json less.json", 0, &["0 worse, 0 better"]);
    desk.expect("diff less.json released.json", 0, &["0 worse, 0 better"]);
}

fn a_bad_bug_names_its_line_and_field(desk: &Desk) {
    desk.with_cases(&BOTH);
    let clean = format!("format = 2{BUGS}[failures.x]\nbugs = [\"score\"]\n[erratic]\ny = \"Racy.\"\n");
    for (old, new, message) in [
        ("format = 2", "format = 1", "bugs: it needs format 2"),
        ("happens", "hapens", "line 4: bugs.buffer.hapens: unknown field `hapens`; did you mean `happens`?"),
        ("certainty = \"confirmed\"", "", "line 5: bugs.buffer.cause: say how sure it is"),
        ("Low scores", " ", "line 10: bugs.score.title: the bug has an empty title"),
        (
            "[\"score\"]",
            "[\"scores\"]",
            "line 13: failures.x.bugs[0]: there is no [bugs.scores]; did you mean `score`?",
        ),
        ("Racy.", "", "line 15: erratic.y: the case has an empty reason"),
    ] {
        desk.write("b.toml", &clean.replace(old, new));
        desk.run("--baseline b.toml @sound", 2, &[message]);
    }
}
