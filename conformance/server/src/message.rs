//! The text of a choice as reasoning, content and calls, in the pieces that a stream sends.

use logitmus_oracle::output::message::{Parser, Part};
use logitmus_protocol::reply::Finish;
use serde_json::{Value, json};

use crate::body::Body;
use crate::choices::Choice;

/// The characters of a call's arguments that one event carries.
const PIECE: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub pieces: Vec<Piece>,
    pub finish_reason: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Reasoning(String),
    Content(String),
    /// The call of this index begins, and has this name.
    Call(usize, String),
    Arguments(usize, String),
}

impl Message {
    /// None if nothing is looked for in the text.
    pub(crate) fn of(body: &Body, choice: &Choice) -> Option<Self> {
        let parser = Parser { has_reasoning: body.reasons(), has_calls: !body.functions().is_empty() };
        if !parser.has_reasoning && !parser.has_calls {
            return None;
        }
        let (text, mut pieces, mut calls) = (choice.text(), Vec::new(), 0);
        for (part, bytes) in parser.parts(&text) {
            let mut end = 0;
            let texts = choice.chunks.iter().filter_map(|chunk| {
                let start = end.max(bytes.start);
                end += chunk.text.len();
                text.get(start..end.min(bytes.end)).filter(|it| !it.is_empty()).map(String::from)
            });
            match part {
                Part::Reasoning => pieces.extend(texts.map(Piece::Reasoning)),
                Part::Content => pieces.extend(texts.map(Piece::Content)),
                Part::Call(_) if calls > 0 && body.parallel_tool_calls == Some(false) => {}
                Part::Call(call) => {
                    let characters = Vec::from_iter(call.arguments.chars());
                    pieces.push(Piece::Call(calls, call.name));
                    pieces.extend(
                        characters.chunks(PIECE).map(|it| Piece::Arguments(calls, it.iter().collect())),
                    );
                    calls += 1;
                }
            }
        }
        let finish_reason = match choice.finish() {
            Some(Finish::Length) => "length",
            _ if calls > 0 => "tool_calls",
            _ => "stop",
        };
        Some(Self { pieces, finish_reason })
    }

    /// `id` is the choice's own, and begins those of its calls.
    pub(crate) fn whole(&self, id: &str) -> Value {
        let (mut message, mut calls) = (json!({"role": "assistant", "content": null}), Vec::<Value>::new());
        let append =
            |to: &mut Value, text: &str| *to = (to.as_str().unwrap_or_default().to_owned() + text).into();
        for piece in &self.pieces {
            match piece {
                Piece::Reasoning(text) => append(&mut message["reasoning_content"], text),
                Piece::Content(text) => append(&mut message["content"], text),
                Piece::Call(index, name) => calls.push(opening(id, *index, name)),
                Piece::Arguments(_, text) => {
                    calls
                        .last_mut()
                        .into_iter()
                        .for_each(|call| append(&mut call["function"]["arguments"], text));
                }
            }
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        message
    }

    /// The first has the role.
    pub(crate) fn deltas(&self, id: &str) -> Vec<Value> {
        let of_call = |index: usize, mut call: Value| {
            call["index"] = index.into();
            json!({"tool_calls": [call]})
        };
        let delta = |piece: &Piece| match piece {
            Piece::Reasoning(text) => json!({"reasoning_content": text}),
            Piece::Content(text) => json!({"content": text}),
            Piece::Call(index, name) => of_call(*index, opening(id, *index, name)),
            Piece::Arguments(index, text) => of_call(*index, json!({"function": {"arguments": text}})),
        };
        [json!({"role": "assistant"})].into_iter().chain(self.pieces.iter().map(delta)).collect()
    }
}

fn opening(id: &str, index: usize, name: &str) -> Value {
    json!({"id": format!("call-{id}-{index}"), "type": "function", "function": {"name": name, "arguments": ""}})
}
