//! No adapter, however it breaks the protocol, makes a run pass, panic or hang.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::{Desk, Ran, SWITCH, SWITCHES, unruly};

crate::tests![
    a_line_that_is_no_reply_is_an_error,
    silence_is_an_error_at_the_time_limit,
    an_empty_result_or_a_nan_is_no_pass,
    declining_or_refusing_everything_is_no_pass,
    a_loss_costs_only_its_own_case,
    a_crash_on_a_related_request_is_an_error,
    a_second_answer_is_blamed_on_its_own_case,
    blank_lines_and_slow_loading_are_no_fault,
    an_engine_that_does_not_greet_is_reported_once,
    an_engine_that_cannot_start_again_is_reported_once,
    restarts_have_a_budget,
    a_spent_budget_costs_only_the_operation_that_crashes,
    an_engines_children_end_with_it,
    an_interrupt_leaves_no_child_and_keeps_the_results,
    an_interrupt_writes_no_baseline,
    a_closed_output_keeps_the_results,
    a_hangup_does_not_end_a_run_under_nohup,
];

/// The last is the only one that the defects named `-once` strike.
const FEW: [&str; 4] = ["--filter", "beam/batch/*", "--filter", SWITCH];

fn judge(desk: &Desk, defect: &str, flags: &[&str]) -> Ran {
    let _ = std::fs::remove_file(desk.0.path().join("starts"));
    desk.judge(&format!("{}{defect}", unruly::PREFIX), &[flags, &["--report", "report.json"]].concat())
}

fn starts(desk: &Desk) -> usize {
    desk.read("starts").lines().count()
}

#[track_caller]
fn assert_only_the_switch_is_an_error(desk: &Desk) {
    for case in desk.reported() {
        assert_eq!(case["verdict"], if case["id"] == SWITCH { "error" } else { "pass" }, "{case}");
    }
}

#[track_caller]
fn assert_all_have_ended(desk: &Desk) {
    for pid in (desk.read("starts") + &desk.read("children")).lines() {
        assert!(!Path::new("/proc").join(pid).exists(), "the process {pid} is left");
    }
}

fn a_line_that_is_no_reply_is_an_error(desk: &Desk) {
    for (defect, phrases) in [
        ("chatters", ["the line: step 1 of 3", "standard output is for replies alone"]),
        ("chatters-last", ["sent a line after its last reply", "the line: Shutting down"]),
        (
            "dies-within-a-line",
            ["sent a line that is no reply", "the end of its log:\n  90%\n  no such weights"],
        ),
        ("sends-an-endless-line", ["the engine sent a line", "of more than 268435456 bytes"]),
        ("sends-no-utf8", ["sent a line that is no reply", "invalid utf-8"]),
        ("nests-deeply", ["sent a line that is no reply", "the nesting is over the limit of 64"]),
        ("answers-the-wrong-id", ["it does not have the id of the request", r#"{"id":"another""#]),
        ("answers-with-a-number", ["its id is not a string", r#"{"id":1,"#]),
        ("greets-twice", ["sent the id of the greeting again", r#"the line: {"id":"0""#]),
        ("scores-bare-nan", ["result.outputs[0][0].score", r#"write "-inf", "inf" or "nan", in quotes"#]),
    ] {
        let ran = judge(desk, defect, &["--filter", SWITCH]);
        ran.assert(1, &phrases);
        ran.assert(1, &[&format!("ERROR {SWITCH}"), "0 passed, 0 failed, 0 unsupported, 1 errors"]);
    }
}

fn silence_is_an_error_at_the_time_limit(desk: &Desk) {
    for (defect, phrase) in [
        (
            "hangs",
            "raise --timeout; and it must flush each reply\n  the end of its log:\n  waiting for a lock",
        ),
        ("sends-half-a-line", "it sent part of a line, and no line feed"),
        ("sends-blank-lines-for-ever", "1 errors"),
        ("floods-its-log-for-ever", "the end of its log:\n  warning\n"),
    ] {
        judge(desk, defect, &["--filter", SWITCH, "--timeout", "2"])
            .assert(1, &["gave no reply within the time limit of 2 s", phrase]);
    }
    // More than a pipe holds.
    let request = serde_json::json!({"op": "sample", "logits": [vec![0; 500_000]]});
    let case = serde_json::json!({"id": "sample/long", "purpose": "", "rules": ["sample.greedy"], "request": request});
    desk.write("long.json", &serde_json::json!({"format": 1, "cases": [case]}).to_string());
    judge(desk, "never-reads", &["--fixtures", "long.json", "--timeout", "1"])
        .assert(1, &["ERROR sample/long", "gave no reply within the time limit of 1 s"]);
}

fn an_empty_result_or_a_nan_is_no_pass(desk: &Desk) {
    for (defect, phrase) in [
        ("returns-an-empty-object", "malformed `result`: outputs: missing field"),
        ("returns-null", "malformed `result`: expected an object, not null"),
        ("returns-no-lists", "rule protocol.reply-shape"),
        ("returns-no-sequences", "FAIL beam/"),
        ("scores-nan", "rule numbers.no-nan"),
    ] {
        judge(desk, defect, &["--filter", SWITCH]).assert(1, &[phrase, "0 passed"]);
    }
}

fn declining_or_refusing_everything_is_no_pass(desk: &Desk) {
    let flags = ["--filter", SWITCHES];
    judge(desk, "declines", &flags).assert(2, &["op: not today", "nothing was judged"]);
    judge(desk, "pleads-a-limit", &flags).assert(2, &["over the engine's limit", "nothing was judged"]);
    judge(desk, "refuses", &flags).assert(1, &["rule request.valid-is-answered", "0 passed"]);
    judge(desk, "reports-errors", &flags).assert(1, &["out of luck", "0 passed"]);
    // Not even a baseline that expects every error.
    let gated = ["--filter", SWITCHES, "--baseline", "known.toml", "--write-baseline"];
    let others = ["--filter", "tree/malformed/*"];
    judge(desk, "reports-errors", &gated).assert(1, &["only errors, so no baseline is written"]);
    judge(desk, "crashes-on-beams", &[&gated[..], &others].concat()).assert(0, &["Wrote known.toml"]);
    judge(desk, "crashes-on-beams", &gated[..4]).assert(1, &["0 passed"]);
}

fn a_loss_costs_only_its_own_case(desk: &Desk) {
    for (defect, limit, message) in [
        ("crashes-once", "60", "ended without a reply (exit status: 3)"),
        ("hangs-once", "3", "gave no reply within the time limit of 3 s"),
        ("chatters-once", "60", "the line: step 1 of 3"),
        ("answers-the-wrong-id-once", "60", "does not have the id of the request"),
    ] {
        judge(desk, defect, &["--filter", SWITCHES, "--timeout", limit, "--retries", "0"])
            .assert(1, &[message]);
        assert_only_the_switch_is_an_error(desk);
        assert_eq!(starts(desk), 2);
    }
}

fn a_crash_on_a_related_request_is_an_error(desk: &Desk) {
    let case = r#"{"id": "sample/related", "purpose": "", "rules": ["sample.greedy"],
        "request": {"op": "sample", "logits": [[0, 2]]}, "relation": {"relabelled": {"pivot": 1}}}"#;
    desk.write("cases.json", &format!(r#"{{"format": 1, "cases": [{case}]}}"#));
    judge(desk, "crashes-after-one", &["--fixtures", "cases.json"])
        .assert(1, &["ERROR sample/related", "no such weights", "this was on the related request"]);
}

fn a_second_answer_is_blamed_on_its_own_case(desk: &Desk) {
    let message = format!("ERROR {SWITCH}\n  the engine answered one request twice");
    // Before other cases, and as the last.
    for flags in [&["--filter", SWITCHES][..], &FEW] {
        judge(desk, "answers-twice-once", flags).assert(1, &[&message]);
        assert_only_the_switch_is_an_error(desk);
    }
    judge(desk, "answers-twice", &["--filter", SWITCHES]).assert(1, &[&message, "0 passed"]);
    judge(desk, "answers-for-ever-once", &["--filter", SWITCHES, "--timeout", "3"]).assert(1, &[&message]);
    for verb in [&["fuzz", "--cases", "3"][..], &["probe", "--filter", "tree/malformed/*"]] {
        let ran = desk.with_fake(verb, "unruly:answers-twice");
        ran.assert(if verb[0] == "fuzz" { 1 } else { 2 }, &["the engine answered one request twice"]);
    }
}

fn blank_lines_and_slow_loading_are_no_fault(desk: &Desk) {
    judge(desk, "spaces-its-lines", &FEW).assert(0, &["0 errors"]);
    judge(desk, "later-op", &["--filter", SWITCH]).assert(0, &["1 passed"]);
    judge(desk, "loads-slowly", &["--filter", SWITCH, "--timeout", "3"]).assert(0, &["1 passed"]);
}

fn an_engine_that_does_not_greet_is_reported_once(desk: &Desk) {
    desk.logitmus(&["run", "--", "./no-such-adapter"]).assert_once(2, "cannot start ./no-such-adapter");
    for (defect, limit, message) in [
        (
            "fails-to-load",
            "60",
            "ended without a reply (exit status: 3)\nthe end of its log:\n90%\nno such weights",
        ),
        ("never-greets", "1", "within the time limit of 1 s\nif it is only slow, raise --start-timeout"),
        ("chatters-first", "60", "the line: Loading checkpoint shards"),
        ("newer-protocol", "60", "protocol 2 is newer than this logitmus speaks (up to 1)"),
        ("misspelt-op", "60", "there is no operation `beam-search`; did you mean `beam_search`?"),
        ("newer-profile", "60", "profile.format: format 2 is newer than this logitmus reads (up to 1)"),
        ("misspelt-profile", "60", "profile.beam.scor: unknown field `scor`; did you mean `score`?"),
    ] {
        judge(desk, defect, &["--start-timeout", limit]).assert_once(2, message);
        assert_eq!(starts(desk), 1);
    }
}

fn an_engine_that_cannot_start_again_is_reported_once(desk: &Desk) {
    let ran =
        judge(desk, "loads-once", &["--filter", SWITCHES, "--baseline", "known.toml", "--write-baseline"]);
    ran.assert_once(2, "the engine was not started again: the engine ended without a reply");
    ran.assert(2, &["never reached the engine", "no baseline is written"]);
    assert_eq!(starts(desk), 2);
}

fn restarts_have_a_budget(desk: &Desk) {
    let ran = judge(desk, "crashes", &[]);
    ran.assert_once(1, "beam_search is given up, since the budget of --restarts 50 is spent");
    // Each of the other operations gets one try.
    assert_eq!(starts(desk), 50 + logitmus::Request::OPS.len());
    assert!(desk.reported().iter().all(|case| case["verdict"] == "error"));

    judge(desk, "hangs", &["--filter", SWITCHES, "--timeout", "0.2", "--restarts", "10"])
        .assert_once(1, "the budget of --restarts 10 is spent");
    assert_eq!(starts(desk), 3);
}

fn a_spent_budget_costs_only_the_operation_that_crashes(desk: &Desk) {
    judge(
        desk,
        "crashes-on-beams",
        &["--filter", SWITCHES, "--filter", "tree/malformed/*", "--restarts", "2"],
    )
    .assert_once(1, "beam_search is given up");
    assert_eq!(starts(desk), 4);
    for case in desk.reported() {
        assert_eq!(case["verdict"], if case["op"] == "beam_search" { "error" } else { "pass" }, "{case}");
    }
}

fn an_engines_children_end_with_it(desk: &Desk) {
    for (defect, status, message) in [
        ("crashes-with-children", 1, "ended without a reply (exit status: 3)"),
        ("hangs-with-children", 1, "gave no reply"),
        ("never-exits", 0, "1 passed"),
    ] {
        judge(desk, defect, &["--filter", SWITCH, "--timeout", "4"]).assert(status, &[message]);
        assert_all_have_ended(desk);
    }
}

/// Sends `signal` to a run once its engine hangs on the last case.
fn interrupt(desk: &Desk, signal: &str, flags: &[&str]) -> Ran {
    let hanging = desk.0.path().join("children");
    let _ = std::fs::remove_file(&hanging);
    let mut command =
        desk.command_with_fake(&[&["run"], flags, &FEW].concat(), "unruly:hangs-with-children-once");
    // The tests may themselves be under nohup.
    let heed_hangups = || {
        // SAFETY: no handler is installed, and `signal` may be called between fork and exec.
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
        Ok(())
    };
    // SAFETY: as above.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, heed_hangups) };
    let mut run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !hanging.exists() && run.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(
        Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", run.id())).status().unwrap().success()
    );
    Ran::from(run.wait_with_output().unwrap())
}

fn an_interrupt_leaves_no_child_and_keeps_the_results(desk: &Desk) {
    for signal in ["INT", "TERM", "HUP"] {
        let ran = interrupt(desk, signal, &["--report", "report.json"]);
        let kept = desk.reported();
        ran.assert(2, &[&format!("interrupted after {} of {} cases", kept.len(), kept.len() + 1)]);
        assert!(!kept.is_empty() && kept.iter().all(|case| case["verdict"] == "pass"));
        assert!(desk.read("report.json").contains(r#""interrupted": true"#));
        assert_all_have_ended(desk);
    }
}

fn an_interrupt_writes_no_baseline(desk: &Desk) {
    desk.write("known.toml", "format = 1\n");
    interrupt(desk, "INT", &["--baseline", "known.toml", "--write-baseline"])
        .assert(2, &["interrupted after"]);
    assert_eq!(desk.read("known.toml"), "format = 1\n");
}

fn a_closed_output_keeps_the_results(desk: &Desk) {
    let mut command = desk.command_with_fake(&["run", "--report", "report.json"], "unruly:refuses");
    let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(run.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(2));
    assert_eq!(desk.json("report.json")["interrupted"], true);
    assert_eq!(desk.reported()[0]["verdict"], "fail");
}

fn a_hangup_does_not_end_a_run_under_nohup(desk: &Desk) {
    let binary = env!("CARGO_BIN_EXE_logitmus");
    let adapter = r#"kill -HUP $PPID; sleep 0.2; exec "$0" serve --backend oracle"#;
    let mut command = Command::new("nohup");
    command.args([binary, "run", "--filter", SWITCH, "--", "sh", "-c", adapter, binary]).current_dir(&desk.0);
    Ran::from(command.output().unwrap()).assert(0, &["1 passed"]);
}
