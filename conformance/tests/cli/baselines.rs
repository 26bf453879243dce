//! A baseline passes a run exactly if nothing has changed.

use crate::{Desk, Ran, SWITCH, SWITCHES};

crate::tests![
    known_failures_pass_and_noise_changes_nothing,
    each_kind_of_difference_fails,
    a_stale_entry_fails_but_a_filtered_one_does_not,
    a_known_crash_passes,
    rewriting_keeps_reasons_and_what_did_not_run,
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

fn rewriting_keeps_reasons_and_what_did_not_run(desk: &Desk) {
    let reviewed = write(desk, "low-scores").replace("reason = \"", "reason = \"Reviewed. ");
    desk.write(FILE, &reviewed);
    desk.judge("lower-scores", &["--filter", SWITCH, "--baseline", FILE, "--write-baseline"]).assert(0, &[]);
    let rewritten = desk.read(FILE);
    assert_ne!(rewritten, reviewed);
    assert_eq!(rewritten.matches("Reviewed. ").count(), reviewed.matches("Reviewed. ").count());
}
