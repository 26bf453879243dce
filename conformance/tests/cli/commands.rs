//! The commands and their flags.

use crate::{Desk, SWITCH};

crate::tests![
    with_no_backend_named_it_says_which_it_took,
    a_served_backend_is_judged_under_the_profile_that_it_greets_with,
    a_filter_that_matches_nothing_is_no_run,
    cases_and_rules_are_listed_and_explained,
];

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
