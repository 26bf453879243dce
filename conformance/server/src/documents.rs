//! Choices as the JSON of OpenAI's API: one document, or the events of a stream.

use logitmus_common::prompted;
use logitmus_protocol::reply::{Chunk, Finish, Logprob, LogprobEntry, Stop};
use serde_json::{Map, Value, json};

use crate::MODEL;
use crate::body::{Body, Failure};
use crate::choices::Choice;

/// What ends a stream. It is the one event that is sent without quotes.
pub(crate) const DONE: &str = "[DONE]";
/// JSON has no -inf, and OpenAI's API gives this for it.
const LOWEST_LOGPROB: f32 = -9999.0;

pub(crate) fn of(body: &Body, number: u32, choices: &[Choice]) -> Vec<Value> {
    let object = match (body.is_chat, body.streams()) {
        (true, true) => "chat.completion.chunk",
        (true, false) => "chat.completion",
        (false, _) => "text_completion",
    };
    let document = |choices: Vec<Value>, usage: Value| json!({"id": format!("cmpl-{number}"), "object": object, "created": 0, "model": MODEL, "choices": choices, "usage": usage});
    let prompt: usize = choices.iter().map(|choice| choice.prompt_tokens).sum();
    let completion: usize = choices.iter().map(|choice| choice.completion_tokens).sum();
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion});

    let mut writers = Vec::from_iter(choices.iter().enumerate().map(|(index, choice)| Writer {
        body,
        id: format!("{number}-{index}"),
        index,
        choice,
        offset: 0,
        has_begun: false,
    }));
    if !body.streams() {
        return vec![document(writers.iter_mut().map(Writer::whole).collect(), usage)];
    }
    let mut events = Vec::new();
    let streams = Vec::from_iter(writers.iter_mut().map(Writer::stream));
    for step in 0..streams.iter().map(Vec::len).fold(0, usize::max) {
        let parts = streams.iter().filter_map(|parts| parts.get(step).cloned());
        events.extend(parts.map(|part| document(vec![part], Value::Null)));
    }
    events.extend(body.streams_usage().then(|| document(Vec::new(), usage)));
    events.push(DONE.into());
    events
}

pub(crate) fn of_failure(failure: &Failure) -> Value {
    let kind = if failure.status < 500 { "invalid_request_error" } else { "server_error" };
    json!({"error": {"message": failure.message, "type": kind, "param": failure.field, "code": null}})
}

pub(crate) fn of_models() -> Value {
    json!({"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": "logitmus"}]})
}

/// Writes one choice, whole or part by part.
struct Writer<'a> {
    body: &'a Body,
    id: String,
    index: usize,
    choice: &'a Choice,
    /// The characters of the tokens whose entries have been written.
    offset: usize,
    has_begun: bool,
}

impl Writer<'_> {
    fn whole(&mut self) -> Value {
        let mut all = Chunk::new(self.choice.text(), self.choice.finish());
        all.logprobs.extend(self.choice.entries().cloned());
        let mut part = self.part(&all);
        if let Some(message) = &self.choice.message {
            (part["message"], part["finish_reason"]) =
                (message.whole(&self.id), message.finish_reason.into());
        }
        part
    }

    fn stream(&mut self) -> Vec<Value> {
        let choice = self.choice;
        let Some(message) = &choice.message else {
            return choice.chunks.iter().map(|chunk| self.part(chunk)).collect();
        };
        // The log-probabilities come with the finish reason, since tags are in no piece.
        let mut last = self.whole();
        last.as_object_mut().map(|fields| fields.shift_remove("message"));
        last["delta"] = json!({});
        let part =
            |delta| json!({"index": self.index, "logprobs": null, "finish_reason": null, "delta": delta});
        message.deltas(&self.id).into_iter().map(part).chain([last]).collect()
    }

    fn part(&mut self, chunk: &Chunk) -> Value {
        let reason = chunk.finish.map(|finish| if finish == Finish::Length { "length" } else { "stop" });
        let stop = match chunk.finish.and(self.choice.stop.as_ref()) {
            Some(Stop::Tokens(tokens)) => json!(tokens.last()),
            other => json!(other),
        };
        let logprobs = self.body.top().map(|_| self.logprobs(&chunk.logprobs));
        let mut part =
            json!({"index": self.index, "logprobs": logprobs, "finish_reason": reason, "stop_reason": stop});
        let message = if self.has_begun {
            json!({"content": chunk.text})
        } else {
            json!({"role": "assistant", "content": chunk.text})
        };
        match (self.body.is_chat, self.body.streams()) {
            (true, true) => part["delta"] = message,
            (true, false) => part["message"] = message,
            (false, _) => part["text"] = json!(chunk.text),
        }
        self.has_begun = true;
        part
    }

    fn logprobs(&mut self, entries: &[LogprobEntry]) -> Value {
        if self.body.is_chat {
            let named = |it: &Logprob| json!({"token": name(it), "bytes": bytes(it), "logprob": value(it)});
            let entry = |entry: &LogprobEntry| {
                let mut chosen = named(&entry.chosen);
                chosen["top_logprobs"] = entry.top.iter().map(named).collect();
                chosen
            };
            return json!({"content": Vec::from_iter(entries.iter().map(entry))});
        }
        let chosen = || entries.iter().map(|entry| &entry.chosen);
        // On this endpoint the chosen token is always listed.
        let top = |entry: &LogprobEntry| {
            Map::from_iter(entry.top.iter().chain([&entry.chosen]).map(|it| (name(it), json!(value(it)))))
        };
        let offset = |it: &Logprob| {
            let next = self.offset + String::from_utf8_lossy(&bytes(it)).chars().count();
            std::mem::replace(&mut self.offset, next)
        };
        json!({
            "tokens": Vec::from_iter(chosen().map(name)),
            "token_logprobs": Vec::from_iter(chosen().map(value)),
            "top_logprobs": Vec::from_iter(entries.iter().map(top)),
            "text_offset": Vec::from_iter(chosen().map(offset)),
        })
    }
}

fn value(logprob: &Logprob) -> f32 {
    logprob.value.0.max(LOWEST_LOGPROB)
}

fn bytes(logprob: &Logprob) -> Vec<u8> {
    logprob.token.map(prompted::spelling).unwrap_or_default()
}

/// No two tokens share a name, since a completion keys its alternatives by name.
fn name(logprob: &Logprob) -> String {
    String::from_utf8(bytes(logprob)).unwrap_or_else(|error| {
        error.as_bytes().iter().fold("bytes:".into(), |name: String, byte| name + &format!("\\x{byte:02x}"))
    })
}
