//! `--require` and `--hold-back-new`.

use crate::job::BOTH;
use crate::{Desk, SWITCH};

crate::tests![a_required_rule_must_be_tested, only_new_cases_are_held_back,];

fn a_required_rule_must_be_tested(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--require beam.hook-* @sound", 0, &[]);
    let untested = "REQUIRED BUT UNTESTED beam.hook-sees-ancestry\n  the engine does not show";
    desk.run("--require beam.hook-sees-ancestry --report r.xml @unwatched", 1, &[untested]);
    assert!(desk.outcomes("r.xml").iter().any(|it| it.starts_with("failure: the engine does not show")));
    desk.run("--require tree.empty @sound", 1, &["none of its cases was run"]);
    desk.run("--require beam.nonsense @sound", 2, &["no rule matches"]);
    desk.run("--baseline b.toml --write-baseline @unwatched", 0, &[]);
    desk.run("--baseline b.toml --require beam.hook-* @unwatched", 1, &[untested]);
}

fn only_new_cases_are_held_back(desk: &Desk) {
    desk.with_cases(&BOTH[1..]);
    desk.run("--baseline b.toml --write-baseline @hostile", 0, &[]);
    desk.with_cases(&BOTH);
    desk.run("--baseline b.toml @hostile", 1, &["NEW FAILURE"]);
    let held = ["HELD BACK", "Held back 1 new case, with 1 failing"];
    desk.run("--baseline b.toml --hold-back-new --report r.xml @hostile", 0, &held);
    assert_eq!(desk.outcomes("r.xml"), ["skipped: held back: new failure"]);
    desk.run("--baseline b.toml --hold-back-new @small", 0, &["Held back 1 new case, with 0 failing"]);
    desk.run("--baseline b.toml --hold-back-new @stale", 1, &["NEW FAILURE", "1 difference from"]);
    desk.run(&format!("--baseline b.toml --hold-back-new --filter {SWITCH} @sound"), 2, &["is newer than"]);
    desk.run("--baseline b.toml --write-baseline @sound", 0, &[]);
    desk.run("--baseline b.toml --hold-back-new @hostile", 1, &["NEW FAILURE"]);
    desk.write("b.toml", "format = 1\n");
    desk.run("--baseline b.toml --hold-back-new @sound", 2, &["has no [passing] table"]);
}
