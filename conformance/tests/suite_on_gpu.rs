//! One trial for each case on a real GPU. They are ignored only if there is no driver or no card.

#[path = "cli/drivers/stand_in.rs"]
mod stand_in;

use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use logitmus::internal::Builtin;
use logitmus_cuda::Device;

fn main() {
    let mut trials = Builtin::Cuda.trials();
    if Device::is_gpu_missing(0) {
        trials = trials.into_iter().map(|trial| trial.with_ignored_flag(true)).collect();
    }
    trials.push(Trial::test("only_a_missing_driver_or_card_ignores_the_cases", || {
        only_a_missing_driver_or_card_ignores_the_cases();
        Ok(())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn only_a_missing_driver_or_card_ignores_the_cases() {
    assert_outcome(stand_in::install_none, "1 ignored");
    assert_outcome(|folder| stand_in::install_stub(folder, "libcuda.so.1"), "1 ignored");
    for no_card in ["-DINIT_STATUS=100", "-DDEVICES=0"] {
        assert_outcome(|folder| stand_in::install_bare(folder, no_card), "1 ignored");
    }
    for unfit in ["-DVERSION=11080", "-DINIT_STATUS=803", "-DMAJOR=7"] {
        assert_outcome(|folder| stand_in::install_bare(folder, unfit), "1 failed");
    }
    for unopened in ["-DMODULE_STATUS=218", "-DMODULE_STATUS=222", "-DCONTEXT_STATUS=2"] {
        assert_outcome(|folder| stand_in::install_whole(folder, unopened), "1 failed");
    }
    assert_outcome(|folder| stand_in::install_whole(folder, "-DSOUND"), "1 passed");
}

/// Runs one case of this binary under a stand-in driver.
#[track_caller]
fn assert_outcome(install: impl FnOnce(&Path), outcome: &str) {
    let folder = tempfile::tempdir().unwrap();
    install(folder.path());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "cuda::beam/parent-switch/both-from-first"]);
    let output = command.env("LD_LIBRARY_PATH", folder.path()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains(&format!(" {outcome};")), "not {outcome}:\n{text}");
}
