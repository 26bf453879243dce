//! The oracle behind the wire protocol, and no more: `scripts/mutants` builds it with the mutants in.
//!
//! It takes a profile's file, and perhaps a file in which to record each request's time and calls. Where it
//! panics, its reply is the word `panic`.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Write};
use std::panic;
use std::time::Instant;

use logitmus_oracle::{Oracle, Reply};
use serde_json::{Value, json};

/// How often each function has been called since this was. `weave.py` replaces the body.
fn calls() -> Vec<u64> {
    Vec::<u64>::new()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let profile = arguments.next().ok_or("this is no test, but the server of scripts/mutants")?;
    let oracle = Oracle::new(serde_json::from_value(fs::read_to_string(profile)?.parse()?)?);
    let mut record = arguments.next().map(File::create).transpose()?;
    for line in io::stdin().lines() {
        let (line, start) = (line?, Instant::now());
        let mut request: Value = line.parse()?;
        let id = request.as_object_mut().and_then(|fields| fields.remove("id")).ok_or("no id")?;
        let request = serde_json::from_value(request)?;
        let reply = match panic::catch_unwind(|| Reply::from(oracle.answer(&request))) {
            // The id goes in after the reply's opening brace.
            Ok(reply) => format!("{{\"id\":{id},{}\n", &serde_json::to_string(&reply)?[1..]),
            Err(_) => "panic\n".to_owned(),
        };
        if let Some(record) = &mut record {
            let (seconds, called) = (start.elapsed().as_secs_f64(), (0..).zip(calls()).filter(|it| it.1 > 0));
            record.write_all(format!("{}\n", json!([seconds, Vec::from_iter(called)])).as_bytes())?;
        }
        io::stdout().write_all(reply.as_bytes())?;
    }
    Ok(())
}
