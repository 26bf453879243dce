//! `--url` against servers that are wrong, unwilling or broken.

mod model;
mod privacy;
mod profiles;
mod transport;
mod verdicts;

use std::net::TcpStream;

use tempfile::TempDir;

use crate::mock::{Asked, Mock};
use crate::{assert_says, logitmus, read_json};

/// Three cases of four ways each: `cap-before-eos`, `cap-of-one` and `cap`.
const CAPS: &str = "--filter server/end/cap*";

/// Whether a request is of the second of them.
fn is_marked(asked: &Asked) -> bool {
    asked.prompt().contains("<:cde><:A><:eos>")
}

fn twisting_one_case(twist: impl Fn(&Asked, &mut TcpStream) -> String + Send + Sync + 'static) -> Mock {
    Mock::start(move |asked, connection| is_marked(asked).then(|| twist(asked, connection)))
}

/// What the run printed, and how many cases passed and ended in an error by its report.
#[track_caller]
fn run(mock: &Mock, flags: &str, status: i32) -> (String, [u64; 2]) {
    let folder = TempDir::new().unwrap();
    let text = logitmus(&folder, &format!("run --url {} {CAPS} --report r.json {flags}", mock.url), status);
    let summary = &read_json(&folder, "r.json")["summary"];
    (text, ["pass", "error"].map(|verdict| summary[verdict].as_u64().unwrap()))
}

#[track_caller]
fn refused(url: &str, phrases: &[&str]) -> String {
    let text = logitmus(&TempDir::new().unwrap(), &format!("run --url {url} {CAPS}"), 2);
    assert_says(&text, phrases);
    assert!(!text.contains("FAIL"), "{text}");
    text
}
