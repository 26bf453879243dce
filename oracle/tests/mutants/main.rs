//! The oracle behind the wire protocol, and no more: `scripts/mutants` builds it with the mutants in.
//!
//! It takes a profile's file, and a file to copy its replies to. A panic ends it, as it would an engine.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Write};

use logitmus_oracle::{Backend, Oracle};
use serde_json::Value;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let [profile, transcript] = arguments.as_slice() else {
        return Err("this is no test, but the server of scripts/mutants".into());
    };
    let mut oracle = Oracle::new(serde_json::from_value(fs::read_to_string(profile)?.parse()?)?);
    let mut transcript = File::create(transcript)?;
    for line in io::stdin().lines() {
        let mut request: Value = line?.parse()?;
        let id = request.as_object_mut().and_then(|fields| fields.remove("id")).ok_or("no id")?;
        let reply = serde_json::to_string(&oracle.call(&serde_json::from_value(request)?))?;
        // The id goes in after the reply's opening brace.
        let line = format!("{{\"id\":{id},{}\n", &reply[1..]);
        transcript.write_all(line.as_bytes())?;
        io::stdout().write_all(line.as_bytes())?;
    }
    Ok(())
}
