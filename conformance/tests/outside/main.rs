//! Engines that the suite knows nothing about: their profiles, and their replies in a file.

mod chat;
mod hooked;
mod known_bugs;
mod mock;
mod narrowing;
mod offline;
mod probe;
mod reference_server;
mod sequences;
mod servers;

use std::fs;
use std::process::Command;

use logitmus::Backend;
use serde_json::Value;
use tempfile::TempDir;

const LOGITMUS: &str = env!("CARGO_BIN_EXE_logitmus");

/// Runs a command line of plain words in `folder`, in which `@` is the binary. Gives all that it printed.
#[track_caller]
fn logitmus(folder: &TempDir, line: &str, status: i32) -> String {
    let words = line.split_whitespace().map(|word| if word == "@" { LOGITMUS } else { word });
    let output = Command::new(LOGITMUS).args(words).current_dir(folder).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{line}:\n{text}");
    text
}

/// Writes the requests that `options` select, and the engine's replies to them as `replies.jsonl`.
fn record(folder: &TempDir, options: &str, engine: &mut dyn Backend) -> Vec<String> {
    logitmus(folder, &format!("requests --output requests.jsonl {options}"), 0);
    let mut replies = Vec::new();
    logitmus::serve(engine, read(folder, "requests.jsonl").as_bytes(), &mut replies).unwrap();
    let replies = String::from_utf8(replies).unwrap();
    write(folder, "replies.jsonl", &replies);
    replies.lines().map(String::from).collect()
}

fn read(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

fn read_json(folder: &TempDir, name: &str) -> Value {
    serde_json::from_str(&read(folder, name)).unwrap()
}

fn write(folder: &TempDir, name: &str, text: &str) {
    fs::write(folder.path().join(name), text).unwrap();
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    let missing = Vec::from_iter(phrases.iter().filter(|phrase| !text.contains(*phrase)));
    assert!(missing.is_empty(), "no {missing:?} in:\n{text}");
}
