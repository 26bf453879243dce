//! The `repeat:` command of a failure that depends on earlier requests, or on chance.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::process;

use logitmus::{Answer, Backend, Oracle, Reply, Request};
use serde_json::json;

use crate::{Desk, Ran};

crate::tests![
    a_leak_is_repeated_with_the_one_case_that_causes_it,
    a_leak_that_builds_up_is_repeated_with_a_stretch_of_the_run,
    a_crash_that_needs_an_earlier_case_is_a_leak_too,
    a_failure_that_does_not_come_back_is_called_random,
    retries_are_bounded_and_skip_what_a_baseline_knows,
    a_retry_changes_no_verdict_and_no_baseline,
];

pub(crate) const PREFIX: &str = "stateful:";
const CASES: usize = 40;

/// Samples like the oracle, but for its defect. Each start adds a line to the file `starts`.
struct Stateful {
    defect: String,
    /// The case of each request so far, which its first logit tells.
    seen: Vec<usize>,
    is_first_start: bool,
}

impl Backend for Stateful {
    fn call(&mut self, request: &Request) -> Reply {
        let mut reply = Oracle::default().call(request);
        let (Request::Sample(sample), Reply::Result(Answer::Sample(answer))) = (request, &mut reply) else {
            return reply;
        };
        let case = sample.logits[0][0].0 as usize;
        let is_wrong = match self.defect.as_str() {
            "poisoned" => self.seen.contains(&7) && case >= 20,
            "fills-up" => self.seen.len() >= 5 && case == 30,
            "crashes" if self.seen.contains(&7) && case == 20 => process::exit(3),
            "unlucky" => self.is_first_start && case == 20,
            "wrong" => true,
            _ => false,
        };
        self.seen.push(case);
        if is_wrong {
            answer.tokens[0][0] = 0;
        }
        reply
    }
}

pub(crate) fn serve(defect: &str) {
    let mut starts = OpenOptions::new().create(true).append(true).open("starts").unwrap();
    let is_first_start = starts.metadata().unwrap().len() == 0;
    writeln!(starts, "{}", process::id()).unwrap();
    let mut engine = Stateful { defect: defect.into(), seen: Vec::new(), is_first_start };
    logitmus::serve(&mut engine, io::stdin().lock(), io::stdout()).unwrap();
}

/// Gives the number of starts too.
fn judge(desk: &Desk, defect: &str, flags: &[&str]) -> (Ran, usize) {
    let case = |number| {
        let request = json!({"op": "sample", "logits": [[number, 100]]});
        json!({"id": format!("sample/n{number:02}"), "purpose": "", "rules": ["sample.greedy"], "request": request})
    };
    desk.write(
        "cases.json",
        &json!({"format": 1, "cases": Vec::from_iter((0..CASES).map(case))}).to_string(),
    );
    desk.write("starts", "");
    let ran = desk.judge(&format!("{PREFIX}{defect}"), &[&["--fixtures", "cases.json"], flags].concat());
    (ran, desk.read("starts").lines().count())
}

/// Runs each `repeat:` command as it was printed. Each must show its own case as a fault.
#[track_caller]
fn assert_each_command_repeats(desk: &Desk, ran: &Ran, count: usize) {
    let headings = ran.text.lines().filter(|line| line.starts_with("FAIL ") || line.starts_with("ERROR "));
    let commands =
        Vec::from_iter(ran.text.lines().filter_map(|line| line.strip_prefix("  repeat: logitmus ")));
    assert_eq!(commands.len(), count, "{}", ran.text);
    for (heading, command) in headings.zip(commands) {
        let words = shlex::split(command).unwrap();
        desk.logitmus(&Vec::from_iter(words.iter().map(String::as_str))).assert(1, &[heading]);
    }
}

fn a_leak_is_repeated_with_the_one_case_that_causes_it(desk: &Desk) {
    let (ran, starts) = judge(desk, "poisoned", &["--report", "report.json"]);
    ran.assert(
        1,
        &[
            "state leaks between requests: in fresh processes it passed alone 3 times, and failed 3 times after \
             sample/n07\n  repeat: logitmus run --filter sample/n07 --filter sample/n20 --retries 0 ",
            "it passed alone in a fresh process, so state leaks or it fails at random",
            "12 failures were not retried",
        ],
    );
    assert!(starts <= 1 + 8 + 2 * 12, "{starts}");
    assert_eq!(desk.reported()[20]["retry"]["outcome"], "state_leaks");
    assert_eq!(desk.reported()[39]["retry"]["outcome"], "not_retried");
    assert_each_command_repeats(desk, &ran, 20);
}

fn a_leak_that_builds_up_is_repeated_with_a_stretch_of_the_run(desk: &Desk) {
    for (flags, command) in [
        (&[][..], "run --from sample/n22 --until sample/n30 "),
        (&["--shard", "1/2"], "run --shard 1/2 --from sample/n14 --until sample/n30 "),
    ] {
        let (ran, _) = judge(desk, "fills-up", flags);
        ran.assert(1, &["state leaks", "after the 8 cases before it", command]);
        assert_each_command_repeats(desk, &ran, 1);
    }
    judge(desk, "none", &["--from", "sample/n30", "--until", "sample/n29"]).0.assert(2, &["comes after"]);
    judge(desk, "none", &["--until", "sample/n99"]).0.assert(2, &["no selected case has the id"]);
}

fn a_crash_that_needs_an_earlier_case_is_a_leak_too(desk: &Desk) {
    let (ran, _) = judge(desk, "crashes", &[]);
    ran.assert(1, &["ERROR sample/n20", "failed 3 times after sample/n07"]);
    assert_each_command_repeats(desk, &ran, 1);
}

fn a_failure_that_does_not_come_back_is_called_random(desk: &Desk) {
    let (ran, _) = judge(desk, "unlucky", &[]);
    ran.assert(1, &["FAIL sample/n20", "it fails at random", "39 passed, 1 failed"]);
    assert!(!ran.text.contains("state leaks"), "{}", ran.text);
}

fn retries_are_bounded_and_skip_what_a_baseline_knows(desk: &Desk) {
    // The first case had a fresh process already.
    let (ran, starts) = judge(desk, "wrong", &[]);
    ran.assert(1, &["31 failures were not retried", "repeat: logitmus run --filter sample/n39 --fixtures"]);
    assert_eq!((starts, ran.text.matches("  not retried in a fresh process").count()), (9, 31));
    assert!(!ran.text.contains("leak"), "{}", ran.text);
    assert_eq!(judge(desk, "wrong", &["--retries", "2"]).1, 3);

    for flags in [&["--baseline", "known.toml", "--write-baseline"][..], &["--baseline", "known.toml"]] {
        let (ran, starts) = judge(desk, "wrong", flags);
        assert_eq!((ran.status, starts), (0, 1), "{}", ran.text);
    }
}

fn a_retry_changes_no_verdict_and_no_baseline(desk: &Desk) {
    let outcome = |retries: &str| {
        let baseline = format!("{retries}.toml");
        let flags =
            ["--retries", retries, "--baseline", &baseline, "--write-baseline", "--report", "report.json"];
        let (_, starts) = judge(desk, "poisoned", &flags);
        (starts, (desk.read(&baseline), desk.json("report.json")["summary"].clone()))
    };
    let ((few, without), (many, with)) = (outcome("0"), outcome("8"));
    assert!(few == 1 && many > 8);
    assert_eq!(without, with);
}
