//! What a run tells a person, and what it asks of the machine.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::job::BOTH;
use crate::{Desk, Ran, SWITCH, SWITCHES};

crate::tests![
    a_loss_shows_only_the_log_of_its_own_request,
    an_engines_name_stays_on_its_line,
    a_read_only_file_is_refused_before_the_run,
    the_emulator_says_what_it_needs_of_the_temporary_folder,
    the_cpu_backend_gets_no_credit_for_the_oracles_work,
];

fn a_loss_shows_only_the_log_of_its_own_request(desk: &Desk) {
    let flags = ["--filter", "beam/batch/*", "--filter", SWITCHES, "--retries", "0"];
    let ran = desk.judge("logs-and-crashes-once", &flags);
    ran.assert(1, &["the end of its log:\n  about to fall over"]);
    assert!(!ran.text.contains("all is well"), "{}", ran.text);
}

fn an_engines_name_stays_on_its_line(desk: &Desk) {
    let name = r"x\n::error::boom\r\u{202e}\u{200f}\u{2028}\u{85} 1\n2";
    let with_fake = |words: &[&str]| desk.with_fake(words, "misnamed");
    desk.with_cases(&["tree/root/*", BOTH[0]]);
    for ran in [
        with_fake(&["run", "--fixtures", "cases.json", "--report", "report.json"]),
        with_fake(&["fuzz", "--cases", "1", "--seed", "1"]),
        with_fake(&["probe", "--fixtures", "cases.json"]),
        desk.logitmus(&["merge", "report.json"]),
        desk.logitmus(&["diff", "report.json", "report.json"]),
    ] {
        assert!(ran.text.lines().next().unwrap().contains(name), "{}", ran.text);
        assert!(!ran.text.contains("\n::error"), "{}", ran.text);
    }
}

fn a_read_only_file_is_refused_before_the_run(desk: &Desk) {
    for (name, flags) in
        [("r.json", &["--report", "r.json"][..]), ("k.toml", &["--baseline", "k.toml", "--write-baseline"])]
    {
        desk.write(name, "format = 1\n");
        fs::set_permissions(desk.0.path().join(name), Permissions::from_mode(0o444)).unwrap();
        let ran = desk.judge("none", &[&["--filter", SWITCH], flags].concat());
        ran.assert(2, &[&format!("cannot write {name}: it is read-only")]);
        assert!(!ran.text.contains("Judging"), "{}", ran.text);
        assert_eq!(desk.read(name), "format = 1\n");
    }
}

fn the_emulator_says_what_it_needs_of_the_temporary_folder(desk: &Desk) {
    if logitmus_emulator::LIBRARY.is_empty() {
        return;
    }
    let mut command = desk.command(&["run", "--backend", "cuda-emulator", "--filter", SWITCH]);
    let ran = Ran::from(command.env("TMPDIR", desk.0.path().join("gone")).output().unwrap());
    ran.assert(2, &["needs a temporary folder that it can write to", "gone", "not found", "set TMPDIR"]);
}

fn the_cpu_backend_gets_no_credit_for_the_oracles_work(desk: &Desk) {
    desk.with_cases(&[SWITCH, "process/top-p/twice"]);
    let why = "cpu has no code of its own for this, and hands it to the oracle";
    let summary = [why, "1 passed, 0 failed, 1 unsupported"];
    desk.run("--backend cpu --report report.json", 0, &summary);
    assert_eq!(desk.reported()[1]["message"], why);
    desk.run("--backend cpu --require process.top-p", 1, &["REQUIRED BUT UNTESTED process.top-p"]);
    let matrix = desk.expect("matrix report.json", 0, &[]);
    let row = |rule| matrix.lines().find(|line| line.contains(rule)).unwrap();
    assert!(
        row("process.top-p").contains("untested") && row("hook-sees-ancestry").contains("pass"),
        "{matrix}"
    );

    let report = logitmus_suite::report::Report::read(&desk.0.path().join("report.json")).unwrap();
    assert_eq!(report.cases[1].in_first_release_terms().verdict, logitmus_suite::report::Verdict::Pass);
}
