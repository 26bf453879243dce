//! From what a server sent to a chat's message: its reasoning, its content and its calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use logitmus_suite::link::{Call, Flaw, Said};
use logitmus_suite::show;
use serde::Deserialize;

use crate::address::Key;
use crate::client::Received;
use crate::shapes;
use crate::trouble::Trouble;

#[derive(Deserialize)]
struct Completion {
    choices: Option<Vec<Choice>>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<Delta>,
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

/// A whole message, or what an event adds to it.
#[derive(Default, Deserialize)]
struct Delta {
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    content: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<usize>,
    id: Option<String>,
    function: Option<Function>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<String>,
}

#[derive(Default)]
struct Gathered {
    said: Said,
    /// By index, each with its id.
    calls: BTreeMap<usize, (Option<String>, Call)>,
}

pub(crate) fn read(received: Received, wants_stream: bool, secret: Option<&Key>) -> Result<Said, Trouble> {
    let (documents, is_streamed, is_done) = received.into_documents();
    let mut gathered = Gathered::default();
    for document in documents {
        let completion: Completion = shapes::read(document, secret)?;
        if !is_streamed && completion.choices.as_ref().is_none_or(|choices| choices.len() != 1) {
            return Err(Trouble::Garbled("the server's reply does not have one item in `choices`".into()));
        }
        completion.choices.into_iter().flatten().for_each(|choice| gathered.add(choice, is_streamed));
    }
    match (is_done, &gathered.said.finish) {
        (false, None) => return Err(Trouble::cut_stream()),
        (false, _) => gathered.note("the end of the stream", "data: [DONE] and a blank line", "none"),
        _ => {}
    }
    if is_streamed != wants_stream {
        let form = |streams| if streams { "a stream of events" } else { "one JSON document" };
        gathered.note("the reply", form(wants_stream), form(is_streamed));
    }
    Ok(gathered.finish(secret))
}

impl Gathered {
    fn note(&mut self, place: &str, expected: impl Display, saw: impl Display) {
        let flaw = Flaw { place: place.into(), expected: expected.to_string(), saw: saw.to_string() };
        self.said.flaws.extend((!self.said.flaws.contains(&flaw)).then_some(flaw));
    }

    /// Strings are joined, as OpenAI's clients join them.
    fn add(&mut self, choice: Choice, is_streamed: bool) {
        let delta = if is_streamed { choice.delta } else { choice.message }.unwrap_or_default();
        // Some servers give the reasoning under both names.
        let reasoning = delta.reasoning_content.filter(|it| !it.is_empty()).or(delta.reasoning);
        let (reasoning, content) = (reasoning.unwrap_or_default(), delta.content.unwrap_or_default());
        let (calls, finish) = (delta.tool_calls.unwrap_or_default(), choice.finish_reason);
        let is_empty = reasoning.is_empty() && content.is_empty() && calls.is_empty() && finish.is_none();
        if self.said.finish.is_some() && !is_empty {
            self.note("the stream", "one finish reason, at the end", "more after the first");
        }
        self.said.finish = finish.or(self.said.finish.take());
        self.said.message.reasoning += &reasoning;
        self.said.message.content += &content;
        for (place, CallDelta { index, id, function }) in calls.into_iter().enumerate() {
            if is_streamed && index.is_none() {
                self.note("a piece of a call", "its `index`", "none");
            }
            let (known_id, call) =
                self.calls.entry(index.filter(|_| is_streamed).unwrap_or(place)).or_default();
            let function = function.unwrap_or_default();
            *known_id = known_id.take().or(id.filter(|id| !id.is_empty()));
            call.name += &function.name.unwrap_or_default();
            call.arguments += &function.arguments.unwrap_or_default();
        }
    }

    fn finish(mut self, secret: Option<&Key>) -> Said {
        let indices = Vec::from_iter(self.calls.keys().copied());
        if !indices.iter().copied().eq(0..indices.len()) {
            self.note("the calls", "indices from 0, with no gap", show::list(&indices));
        }
        let ids = BTreeSet::from_iter(self.calls.values().filter_map(|(id, _)| id.as_ref())).len();
        if ids < indices.len() {
            self.note(
                "the calls",
                "an `id` of its own for each",
                format_args!("{ids} for {}", indices.len()),
            );
        }
        let message = &mut self.said.message;
        message.calls = self.calls.into_values().map(|(_, call)| call).collect();
        // A key that comes in pieces is whole again once they are joined.
        let of_calls = message.calls.iter_mut().flat_map(|call| [&mut call.name, &mut call.arguments]);
        for text in of_calls.chain([&mut message.reasoning, &mut message.content]) {
            secret.iter().for_each(|key| *text = key.hide(text));
        }
        self.said
    }
}
