//! A chat's text as reasoning, content and tool calls, as in `docs/spec/chat.md`.

use std::ops::Range;

use serde_json::{Deserializer, Value};

pub const THINK: [&str; 2] = ["<think>", "</think>"];
pub const TOOL_CALL: [&str; 2] = ["<tool_call>", "</tool_call>"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub reasoning: String,
    pub content: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub name: String,
    /// A JSON text.
    pub arguments: String,
}

/// What a stretch of the text is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Reasoning,
    Content,
    Call(Call),
}

/// What is looked for in a text.
#[derive(Clone, Copy, Debug)]
pub struct Parser {
    pub has_reasoning: bool,
    pub has_calls: bool,
}

impl Parser {
    /// In order, each with its bytes of the text. The tags around reasoning are in none.
    pub fn parts(self, text: &str) -> Vec<(Part, Range<usize>)> {
        let (mut parts, mut from) = (Vec::new(), 0);
        if self.has_reasoning {
            let start = if text.starts_with(THINK[0]) { THINK[0].len() } else { 0 };
            let end = text.find(THINK[1]).unwrap_or(text.len());
            parts.push((Part::Reasoning, start..end));
            from = text.len().min(end + THINK[1].len());
        }
        while self.has_calls
            && let Some(start) = text[from..].find(TOOL_CALL[0]).map(|at| from + at)
            && let Some((call, rest)) = call(&text[start + TOOL_CALL[0].len()..])
        {
            let end = text.len() - rest.len();
            parts.extend([(Part::Content, from..start), (Part::Call(call), start..end)]);
            from = end;
        }
        parts.push((Part::Content, from..text.len()));
        parts
    }

    pub fn message(self, text: &str) -> Message {
        let mut message = Message::default();
        for (part, bytes) in self.parts(text) {
            match part {
                Part::Reasoning => message.reasoning += &text[bytes],
                Part::Content => message.content += &text[bytes],
                Part::Call(call) => message.calls.push(call),
            }
        }
        message
    }
}

/// The call that a text begins with, and what follows it. Its closing tag may be missing where the text ends.
fn call(text: &str) -> Option<(Call, &str)> {
    let mut values = Deserializer::from_str(text).into_iter::<Value>();
    let object = values.next()?.ok()?;
    let rest = text[values.byte_offset()..].trim_start();
    let rest = rest.strip_prefix(TOOL_CALL[1]).or(rest.is_empty().then_some(rest))?;
    let arguments = object.get("arguments").filter(|it| it.is_object())?.to_string();
    Some((Call { name: object.get("name")?.as_str()?.into(), arguments }, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    const F: &str = r#"<tool_call> {"name": "f", "arguments": {"k": "</tool_call>"}} </tool_call>"#;

    #[track_caller]
    fn assert_reads(has_reasoning: bool, text: &str, [reasoning, content]: [&str; 2], calls: usize) {
        let call = Call { name: "f".into(), arguments: r#"{"k":"</tool_call>"}"#.into() };
        let due = Message { reasoning: reasoning.into(), content: content.into(), calls: vec![call; calls] };
        assert_eq!(Parser { has_reasoning, has_calls: true }.message(text), due);
    }

    #[test]
    fn reasoning_ends_at_the_first_marker_or_with_the_text() {
        assert_reads(true, "<think>A</think>B</think>", ["A", "B</think>"], 0);
        assert_reads(true, "A</think>", ["A", ""], 0);
        assert_reads(true, &format!("<think>{F}"), [F, ""], 0);
        assert_reads(false, "<think>A</think>B", ["", "<think>A</think>B"], 0);
    }

    #[test]
    fn what_is_no_whole_call_stays_in_the_content() {
        assert_reads(true, &format!("<think></think>A{F}B{F}C"), ["", "ABC"], 2);
        assert_reads(false, F.strip_suffix(TOOL_CALL[1]).unwrap(), ["", ""], 1);
        for broken in [&F[..30], r#"<tool_call>{"name":"f"}"#, "<tool_call>"] {
            assert_reads(false, &format!("{F}{broken}"), ["", broken], 1);
        }
    }
}
