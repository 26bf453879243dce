//! `trials_with_baseline`, in a test binary as an engine's author would have it.

use std::process::Command;

use logitmus::libtest_mimic::{Arguments, run};

use crate::job::Fake;
use crate::{Desk, Ran};

crate::tests![trials_are_gated_by_the_baseline_that_they_write, trials_need_their_baseline];

/// Makes this binary the tests of a fake engine with the defects that it names.
pub(crate) const AS_TESTS: &str = "LOGITMUS_TEST_DEFECTS";
const SWAP: &str = "beam/parent-switch/both-from-second";

pub(crate) fn be_the_tests(defects: String) -> ! {
    let trials = logitmus::trials_with_baseline("fake", "b.toml", move || Ok(Fake(defects.clone())));
    run(&Arguments::from_args(), trials).exit()
}

fn cargo_test(desk: &Desk, defects: &str, filter: &str, write: &str) -> Ran {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(AS_TESTS, format!("few,{defects}")).env("LOGITMUS_WRITE_BASELINE", write);
    command.arg(filter).current_dir(&desk.0).output().unwrap().into()
}

fn trials_are_gated_by_the_baseline_that_they_write(desk: &Desk) {
    let test = |defects, filter| cargo_test(desk, defects, filter, "");
    let write = |defects| cargo_test(desk, defects, "fake", "1");
    write("sound").assert(0, &["1 passed"]);
    test("sound", SWAP).assert(0, &["1 passed"]);
    test("stale", SWAP).assert(101, &["NEW FAILURE", "LOGITMUS_WRITE_BASELINE=1 cargo test"]);
    test("bf16", SWAP).assert(101, &["CHANGED CONDITION dtype.sums\n  was the default; now bf16"]);

    write("stale").assert(0, &[&format!("NO BUG for {SWAP}")]);
    let named =
        desk.read("b.toml").replace("bugs = []", "bugs = [\"a\"]") + "[bugs.a]\ntitle = \"Old buffer\"\n";
    desk.write("b.toml", &named);
    test("stale", SWAP).assert(0, &["known failure: Old buffer", "0 passed; 0 failed; 1 ignored"]);
    test("staler", SWAP).assert(101, &["CHANGED FAILURE"]);
    test("sound", SWAP).assert(101, &["UNEXPECTED PASS"]);
    desk.expect(&format!("run --filter {SWAP} --baseline b.toml @few,stale"), 0, &["All is as"]);

    test("stale", "fake::baseline").assert(0, &["1 passed"]);
    desk.write("b.toml", &(named + "[failures.\"beam/gone\"]\n"));
    test("stale", "fake::baseline").assert(101, &["names cases that do not exist: beam/gone"]);
    write("staler").assert(0, &["It lost the entries of 1 cases"]);
    test("staler", SWAP).assert(0, &["known failure: Old buffer"]);
}

fn trials_need_their_baseline(desk: &Desk) {
    let missing = "there is no baseline at b.toml; LOGITMUS_WRITE_BASELINE=1 writes one";
    cargo_test(desk, "sound", "fake", "").assert(101, &[missing, "0 passed; 1 failed"]);
    desk.write("b.toml", "format = 3\n");
    cargo_test(desk, "sound", "fake", "1").assert(101, &["format 3 is newer"]);
    assert_eq!(desk.read("b.toml"), "format = 3\n");
}
