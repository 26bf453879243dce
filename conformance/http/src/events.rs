//! Reads server-sent events.

use std::io::{self, BufRead};

/// The events of a stream. Its lines may end in LF, CR or both.
pub(crate) struct Events<R> {
    bytes: io::Bytes<R>,
    follows_a_cr: bool,
}

impl<R: BufRead> Events<R> {
    pub(crate) fn new(stream: R) -> Self {
        Self { bytes: stream.bytes(), follows_a_cr: false }
    }

    fn line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        while let Some(byte) = self.bytes.next().transpose()? {
            match (std::mem::replace(&mut self.follows_a_cr, byte == b'\r'), byte) {
                (true, b'\n') => {}
                (_, b'\n' | b'\r') => return Ok(Some(line)),
                _ => line.push(byte),
            }
        }
        Ok(None)
    }

    /// The data of the next event. None at the end of the stream, where an event without its blank line is lost.
    pub(crate) fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut data: Vec<Vec<u8>> = Vec::new();
        loop {
            let Some(line) = self.line()? else { return Ok(None) };
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if let Some(value) = line.strip_prefix(b"data:") {
                data.push(value.strip_prefix(b" ").unwrap_or(value).into());
            } else if line.is_empty() {
                let event = std::mem::take(&mut data).join(&b'\n');
                if !event.is_empty() {
                    return Ok(Some(event));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_and_other_fields_are_passed_over_and_lines_of_data_are_joined() {
        let stream = &b": ping\n\nevent: x\r\ndata: 1\r\ndata:2\r\n\r\ndata:\n\ndata:  3\r\rdata: cut\n"[..];
        let mut stream = super::Events::new(stream);
        let events = Vec::from_iter(std::iter::from_fn(|| stream.next().unwrap()));
        assert_eq!(events, [&b"1\n2"[..], b" 3"]);
    }
}
