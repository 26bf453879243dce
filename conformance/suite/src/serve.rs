//! Puts a backend behind the wire protocol.

use std::io::{self, BufRead, Write};

use logitmus_protocol::{Backend, Code, Refusal, Reply};
use serde_json::Value;

use crate::link::guarded;
use logitmus_protocol::wire::{self, Line, MAX_LINE_BYTES};

/// Answers each line of `input` with one line of `output`, until the input ends.
///
/// With standard input and output, this makes a [`Backend`] a command that `logitmus run` can judge.
pub fn serve(backend: &mut dyn Backend, mut input: impl BufRead, mut output: impl Write) -> io::Result<()> {
    loop {
        let line = wire::read_line(&mut input)?;
        let (id, reply) = match &line {
            Line::End => return Ok(()),
            Line::TooLong => {
                let cause = format!("the length of the line is over the limit of {MAX_LINE_BYTES} bytes");
                (Value::Null, Reply::Rejected(Refusal::new(Code::OverLimit, cause)))
            }
            Line::Whole(line) => match wire::parse_request(line) {
                (id, Ok(request)) => (id, guarded(|| backend.call(&request))),
                (id, Err(reply)) => (id, *reply),
            },
        };
        writeln!(output, "{}", wire::line(&id, &reply))?;
        output.flush()?;
        // The refusal does not wait for the end of a line that may have none.
        if matches!(line, Line::TooLong) {
            input.skip_until(b'\n')?;
        }
    }
}
