//! The commands and their flags.

use crate::{Desk, SWITCH};

crate::tests![
    with_no_backend_named_it_says_which_it_took,
    a_served_backend_is_judged_under_the_profile_that_it_greets_with,
    a_users_own_cases_are_read_however_they_were_saved,
    a_bad_fixture_or_profile_names_its_file_and_field,
    a_filter_that_matches_nothing_is_no_run,
    cases_and_rules_are_listed_and_explained,
];

const OWN_CASE: &str = r#"{"format": 1, "cases": [
  {"id": "sample/café", "purpose": "Takes the worst token.", "rules": ["sample.greedy"],
   "request": {"op": "sample", "logits": [[0, 2, "-inf"]], "count": 2.0}}
]}"#;

fn with_no_backend_named_it_says_which_it_took(desk: &Desk) {
    let ran = desk.logitmus(&["run", "--filter", SWITCH]);
    ran.assert(0, &["Judging cuda", "1 passed"]);
    assert_eq!(ran.text.contains("Judging cuda-emulator"), ran.text.contains("this is not a GPU run"));
}

fn a_served_backend_is_judged_under_the_profile_that_it_greets_with(desk: &Desk) {
    let server =
        ["--", env!("CARGO_BIN_EXE_logitmus"), "serve", "--backend", "oracle", "--profile", "xgrammar"];
    let run = |flags: &[&str]| desk.logitmus(&[&["run", "--filter", "tree/*"], flags, &server].concat());
    run(&[]).assert(0, &["under the profile xgrammar"]);
    run(&["--profile", "reference"]).assert(1, &["rule tree.dead-row"]);
}

fn a_users_own_cases_are_read_however_they_were_saved(desk: &Desk) {
    desk.write("mes cas é.JSON", &format!("\u{feff}{}\r\n\r\n", OWN_CASE.replace('\n', "\r\n")));
    desk.logitmus(&["run", "--backend", "oracle", "--fixtures", ".", "--report", "report.json"])
        .assert(0, &["1 passed"]);
    assert_eq!(desk.reported()[0]["id"], "sample/café");
}

fn a_bad_fixture_or_profile_names_its_file_and_field(desk: &Desk) {
    desk.write("cases.json", &OWN_CASE.replace("purpose", "porpoise"));
    desk.logitmus(&["list", "--fixtures", "cases.json"])
        .assert(2, &["cases.json: cases[0].porpoise: unknown field"]);
    desk.write("mine.json", r#"{"name": "mine", "beam": {"score": "total"}}"#);
    desk.logitmus(&["run", "--profile", "mine.json"])
        .assert(2, &["mine.json: beam.score: unknown variant `total`"]);
    desk.logitmus(&["run", "--profile", "transformer"]).assert(2, &["no such profile", "transformers"]);
}

fn a_filter_that_matches_nothing_is_no_run(desk: &Desk) {
    desk.logitmus(&["run", "--filter", SWITCH, "--filter", "baem/*"])
        .assert(2, &["no case matches \"baem/*\""]);
    desk.logitmus(&["run", "--filter", "beam/scale/*"]).assert(2, &["without --scale"]);
}

fn cases_and_rules_are_listed_and_explained(desk: &Desk) {
    desk.logitmus(&["list", "--filter", "beam/*"]).assert(0, &[SWITCH]);
    desk.logitmus(&["list", "--rules"]).assert(0, &["tree.matcher-restored"]);
    desk.logitmus(&["explain", SWITCH]).assert(0, &["beam.hook-sees-ancestry: ", "beam 0 [1000] ─4000─▶"]);
    desk.logitmus(&["explain", "beam.hook-sees-ancestry"]).assert(0, &[SWITCH]);
    desk.logitmus(&["explain", SWITCH, "--request"]).assert(0, &[r#"{"id":"1","op":"beam_search","model""#]);
    desk.logitmus(&["explain", "both-from-first"]).assert(2, &[&format!("did you mean {SWITCH}?")]);
}
