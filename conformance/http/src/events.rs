//! Reads server-sent events.

use std::io::{self, BufRead};

/// The data of the next event. None at the end of the stream, where an event without its blank line is lost.
pub(crate) fn next(stream: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut data: Vec<Vec<u8>> = Vec::new();
    loop {
        let mut line = Vec::new();
        stream.read_until(b'\n', &mut line)?;
        let Some(line) = line.strip_suffix(b"\n") else { return Ok(None) };
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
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

#[cfg(test)]
mod tests {
    #[test]
    fn comments_and_other_fields_are_passed_over_and_lines_of_data_are_joined() {
        let mut stream =
            &b": ping\n\nevent: x\r\ndata: 1\r\ndata:2\r\n\r\ndata:\n\ndata:  3\n\ndata: cut\n"[..];
        let events = Vec::from_iter(std::iter::from_fn(|| super::next(&mut stream).unwrap()));
        assert_eq!(events, [&b"1\n2"[..], b" 3"]);
    }
}
