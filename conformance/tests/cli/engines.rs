//! Runs against engines that are wrong or limited.

use crate::{Desk, SWITCH, SWITCHES};

crate::tests![
    a_stale_hook_fails_with_the_step_and_both_histories,
    a_feature_that_always_crashes_costs_no_other_case,
    fail_fast_stops_at_the_first_fault_and_says_so,
    fail_fast_passes_over_known_failures_and_writes_no_baseline,
    a_noisy_log_is_no_failure,
    what_was_not_observed_is_untested,
    cases_beyond_a_limit_are_skipped_by_name,
    a_run_that_judged_nothing_is_no_success,
];

fn a_stale_hook_fails_with_the_step_and_both_histories(desk: &Desk) {
    let expected = "\
FAIL beam/parent-switch/both-from-first   rule beam.hook-sees-ancestry
  step 3, slot 1   expected [1000, 4000]
                        saw [2000, 4000]   the slot's previous beam, plus the new token
  repeat: logitmus run --filter beam/parent-switch/both-from-first -- ";
    desk.judge("stale-hook", &["--filter", SWITCH]).assert(1, &[expected]);
    desk.judge("stale-hook", &["--filter", SWITCH, "--profile", "transformers"])
        .assert(1, &["saw [2000, 4000]"]);
}

fn a_feature_that_always_crashes_costs_no_other_case(desk: &Desk) {
    let flags = ["--filter", "beam/constraint/*", "--filter", SWITCH, "--report", "report.json"];
    desk.judge("crashes-on-constraints", &flags).assert(1, &[]);
    let cases = desk.reported();
    assert!(cases.iter().filter(|case| case["verdict"] == "error").count() > 30);
    assert_eq!(cases.last().unwrap()["verdict"], "pass");
}

fn fail_fast_stops_at_the_first_fault_and_says_so(desk: &Desk) {
    let flags = ["--filter", SWITCHES, "--fail-fast", "--report", "report.json"];
    desk.judge("none", &flags).assert(0, &["0 failed"]);
    let all = desk.reported().len();
    assert!(!desk.read("report.json").contains("\"interrupted\""));

    desk.judge("crashes-once", &flags)
        .assert(1, &["about to fall over \\u{1b}[2J", "1 errors", "Stopped by --fail-fast"]);
    assert_eq!(desk.reported().last().unwrap()["id"], SWITCH);

    let ran = desk.judge("low-scores", &[&flags[..], &["--require", "tree.empty"]].concat());
    ran.assert(1, &["1 failed", &format!("Stopped by --fail-fast after 1 of {all} cases")]);
    assert!(!ran.text.contains("REQUIRED BUT UNTESTED"), "{}", ran.text);
    desk.logitmus(&["diff", "report.json", "report.json"]).assert(2, &["was interrupted"]);
}

fn fail_fast_passes_over_known_failures_and_writes_no_baseline(desk: &Desk) {
    let judge = |defect, flags: &[&str]| {
        desk.judge(defect, &[&["--filter", SWITCHES, "--baseline", "known.toml"], flags].concat())
    };
    judge("low-scores", &["--write-baseline"]).assert(0, &[]);
    judge("low-scores", &["--fail-fast"]).assert(0, &["All is as known.toml says"]);
    judge("none", &["--fail-fast"]).assert(1, &["UNEXPECTED PASS", "Stopped by --fail-fast after 1 of"]);
    judge("none", &["--fail-fast", "--write-baseline"]).assert(2, &["cannot be used with"]);
}

fn a_noisy_log_is_no_failure(desk: &Desk) {
    desk.judge("floods-its-log", &["--filter", SWITCHES]).assert(0, &["0 failed"]);
}

fn what_was_not_observed_is_untested(desk: &Desk) {
    desk.judge("unwatched", &["--filter", SWITCHES, "--show-untested"])
        .assert(0, &["untested beam.hook-sees-ancestry"]);
    desk.judge("hook-only", &["--filter", SWITCHES, "--show-untested"])
        .assert(0, &["untested beam.cache-follows-parent"]);
    assert!(!desk.judge("none", &["--filter", SWITCHES]).text.contains("untested"));
}

fn cases_beyond_a_limit_are_skipped_by_name(desk: &Desk) {
    let ran = desk.judge("small-vocabulary", &["--filter", SWITCHES, "--report", "report.json"]);
    ran.assert(0, &["vocab_size is beyond the engine's limit of 8000"]);
    assert_eq!(desk.reported().iter().find(|case| case["id"] == SWITCH).unwrap()["verdict"], "unsupported");
}

fn a_run_that_judged_nothing_is_no_success(desk: &Desk) {
    desk.judge("declines-everything", &["--filter", SWITCHES]).assert(2, &["nothing was judged"]);
    desk.judge("no-trees", &["--filter", "tree/*"])
        .assert(2, &["does not drive draft_tree", "nothing was judged"]);
}
