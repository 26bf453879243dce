//! Measures the JSON Schema compiler on labelled instances: `schemas FILE...`.
//!
//! A file is a list of groups, as in the JSON Schema Test Suite, or has one group a line. A group is
//! `{"schema": …, "tests": [{"data": …, "valid": …}]}`. Each instance is offered in its compact spelling, with its
//! keys in the order of the file. The status is 1 if one that is labelled invalid is accepted.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use logitmus_text::{Grammar, Recogniser};
use serde_json::{Deserializer, Value};

const WORST: &str = "schemas that accept an invalid instance";

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut counts = BTreeMap::<&str, usize>::from([(WORST, 0)]);
    let mut times = Vec::new();
    for path in std::env::args().skip(1) {
        let mut groups = Vec::new();
        for value in Deserializer::from_slice(&std::fs::read(&path)?).into_iter() {
            match value? {
                Value::Array(list) => groups.extend(list),
                group => groups.push(group),
            }
        }
        for group in groups {
            let name = group.get("name").unwrap_or(&group["description"]);
            let began = Instant::now();
            let compiled = Grammar::from_json_schema(&group["schema"]);
            times.push(began.elapsed());
            let outcome = match compiled {
                Ok(grammar) => {
                    judge(&grammar, name, group["tests"].as_array().ok_or("no tests")?, &mut counts)
                }
                Err(error) => {
                    println!("refused {name}: {error}");
                    "schemas refused"
                }
            };
            *counts.entry(outcome).or_default() += 1;
        }
    }
    times.sort();
    let slowest = times.last().ok_or("usage: schemas FILE...")?;
    println!(
        "{} schemas, compiled in {:.1?} at the median and {slowest:.1?} at most",
        times.len(),
        times[times.len() / 2]
    );
    counts.iter().for_each(|(what, count)| println!("{count} {what}"));
    Ok(ExitCode::from(u8::from(counts[WORST] > 0)))
}

fn judge(
    grammar: &Grammar,
    name: &Value,
    tests: &[Value],
    counts: &mut BTreeMap<&str, usize>,
) -> &'static str {
    let mut outcome = "schemas with every instance right";
    for test in tests {
        let text = test["data"].to_string();
        let (mut state, mut read) = (grammar.start(), 0);
        for byte in text.bytes() {
            state = state.and_then(|state| grammar.step(&state, byte));
            read += usize::from(state.is_some());
        }
        let verdict = match (test["valid"] == true, state.is_some_and(|state| grammar.is_match(&state))) {
            (true, true) => "valid instances accepted",
            (false, false) => "invalid instances rejected",
            (true, false) => {
                let (before, after) = text.split_at(text.floor_char_boundary(read));
                let before = &before[before.floor_char_boundary(before.len().saturating_sub(60))..];
                println!("rejected {name}: {before} <here> {after:.40}");
                outcome = if outcome == WORST { WORST } else { "schemas that reject a valid instance" };
                "valid instances rejected"
            }
            (false, true) => {
                println!("accepted {name}: {text}");
                outcome = WORST;
                "invalid instances accepted"
            }
        };
        *counts.entry(verdict).or_default() += 1;
    }
    outcome
}
