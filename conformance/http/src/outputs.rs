//! From what a server sent to the outputs that the judge reads.

use std::collections::BTreeMap;
use std::fmt::Display;

use logitmus_common::prompted;
use logitmus_fixtures::http::Endpoint;
use logitmus_protocol::Token;
use logitmus_protocol::profile::Server;
use logitmus_protocol::reply::{Chunk, Finish, Output, Stop, Usage};
use logitmus_suite::link::Flaw;
use serde_json::Value;

use crate::address::Key;
use crate::body::Question;
use crate::client::Received;
use crate::shapes::{self, Choice, Completion, Counts};
use crate::trouble::Trouble;

/// Reads the reply to one question, and notes where it departs from the API in ways that no output can show.
pub(crate) struct Reader<'a> {
    pub question: &'a Question,
    pub server: &'a Server,
    /// What must not get into an output.
    pub secret: Option<&'a Key>,
    pub flaws: &'a mut Vec<Flaw>,
}

/// What has come for one index.
#[derive(Default)]
struct Gathered {
    chunks: Vec<Chunk>,
    stop: Option<Stop>,
}

impl Reader<'_> {
    /// Each output with its row of the batch, in the order of their indices.
    pub(crate) fn outputs(&mut self, received: Received) -> Result<Vec<(usize, Output)>, Trouble> {
        let (documents, is_streamed, is_done) = received.into_documents();
        let (mut gathered, mut counts) = (BTreeMap::<usize, Gathered>::new(), None);
        for document in documents {
            let completion: Completion = shapes::read(document, self.secret)?;
            if completion.choices.is_none() && !is_streamed {
                return Err(Trouble::Garbled("the server's reply has no `choices`".into()));
            }
            counts = completion.usage.or(counts);
            for choice in completion.choices.into_iter().flatten() {
                let so_far = gathered.entry(choice.index).or_default();
                if !is_streamed && !so_far.chunks.is_empty() {
                    self.note("choices", "each index once", format_args!("index {} twice", choice.index));
                }
                so_far.stop = self.matched_stop(&choice).or(so_far.stop.take());
                so_far.chunks.push(self.chunk(choice, is_streamed));
            }
        }
        let has_finished = |it: &Gathered| it.chunks.iter().any(|chunk| chunk.finish.is_some());
        if !is_done && (gathered.is_empty() || !gathered.values().all(has_finished)) {
            return Err(Trouble::cut_stream());
        }
        self.check_framing(is_streamed, is_done);
        if !is_streamed && !gathered.values().all(has_finished) {
            self.note("finish_reason", "`stop` or `length`", "none");
        }

        let Question { rows, n, .. } = self.question;
        let (due, indices) = (rows.len() * n, Vec::from_iter(gathered.keys().copied()));
        if indices.iter().any(|&index| index >= due) {
            self.note("choices", format_args!("indices below {due}"), logitmus_suite::show::list(&indices));
        }
        let mut outputs = Vec::new();
        for (index, gathered) in gathered {
            let (row, prompt) = &rows[(index / n).min(rows.len() - 1)];
            outputs.push((*row, self.output(gathered, prompt, is_streamed)));
        }
        let usage = self.usage(counts, is_streamed, outputs.len());
        if let Some((_, first)) = outputs.first_mut() {
            first.usage = usage;
        }
        Ok(outputs)
    }

    fn note(&mut self, place: &str, expected: impl Display, saw: impl Display) {
        let flaw = Flaw { place: place.into(), expected: expected.to_string(), saw: saw.to_string() };
        if !self.flaws.contains(&flaw) {
            self.flaws.push(flaw);
        }
    }

    fn asked(&self, field: &str) -> &Value {
        &self.question.call.body[field]
    }

    fn check_framing(&mut self, is_streamed: bool, is_done: bool) {
        if is_streamed && self.asked("stream") != true {
            self.note("the reply", "one JSON document", "a stream of events");
        }
        if !is_done {
            self.note("the end of the stream", "data: [DONE] and a blank line", "none");
        }
    }

    fn matched_stop(&self, choice: &Choice) -> Option<Stop> {
        match choice.others.get(self.server.matched_stop.as_ref()?)? {
            Value::String(stop) => Some(Stop::String(stop.clone())),
            id => Some(Stop::Tokens(vec![Token::try_from(id.as_u64()?).unwrap_or(Token::MAX)])),
        }
    }

    fn chunk(&mut self, choice: Choice, is_streamed: bool) -> Chunk {
        let text = match self.question.call.endpoint {
            Endpoint::Completions => choice.text,
            Endpoint::Chat => {
                if is_streamed { choice.delta } else { choice.message }.and_then(|it| it.content)
            }
        };
        let finish = choice.finish_reason.and_then(|reason| match reason.as_str() {
            "length" => Some(Finish::Length),
            "stop" => Some(Finish::Stop),
            other => {
                let saw = logitmus_suite::show::printable(&format!("{other:?}"));
                self.note("finish_reason", "`stop` or `length`", saw);
                // An empty one stands where null should.
                (!other.is_empty()).then_some(Finish::Stop)
            }
        });
        let mut chunk = Chunk::new(text.unwrap_or_default(), finish);
        if let Some(logprobs) = choice.logprobs.filter(|_| self.wants_logprobs()) {
            if let Some(lengths) = logprobs.unequal_lengths() {
                self.note("the lists of `logprobs`", "an item in each for every token", lengths);
            }
            chunk.logprobs = logprobs.entries();
        }
        chunk
    }

    fn wants_logprobs(&self) -> bool {
        self.asked("logprobs").is_number() || self.asked("logprobs") == true
    }

    fn output(
        &mut self,
        Gathered { mut chunks, stop }: Gathered,
        prompt: &[Token],
        is_streamed: bool,
    ) -> Output {
        if self.asked("echo") == true {
            self.remove_echo(&mut chunks, prompt);
        }
        self.secret.iter().for_each(|key| hide_across_chunks(key, &mut chunks));
        // An empty list is judged, where an absent one would pass as something that the engine cannot show.
        let entries = chunks.iter().flat_map(|chunk| chunk.logprobs.clone());
        let logprobs = self.wants_logprobs().then(|| entries.collect());
        let mut output = match is_streamed {
            true => Output::of_stream(chunks),
            false => Output::of_text(chunks[0].text.clone(), chunks[0].finish),
        };
        (output.logprobs, output.stop) = (logprobs, stop);
        output
    }

    fn remove_echo(&mut self, chunks: &mut [Chunk], prompt: &[Token]) {
        let echo = prompted::text(prompt).unwrap_or_default();
        if !String::from_iter(chunks.iter().map(|chunk| &*chunk.text)).starts_with(&echo) {
            return self.note(
                "the text, with `echo`",
                "the prompt first",
                "a text that does not begin with it",
            );
        }
        let entries: usize = chunks.iter().map(|chunk| chunk.logprobs.len()).sum();
        let (mut bytes, mut entries) = (echo.len(), if entries >= prompt.len() { prompt.len() } else { 0 });
        for chunk in chunks {
            bytes -= chunk.text.drain(..bytes.min(chunk.text.len())).as_str().len();
            entries -= chunk.logprobs.drain(..entries.min(chunk.logprobs.len())).len();
        }
    }

    /// A stream's counts are read only if they were asked for.
    fn usage(&mut self, counts: Option<Counts>, is_streamed: bool, outputs: usize) -> Option<Usage> {
        let is_asked = self.asked("stream_options")["include_usage"] == true;
        if is_asked && counts.is_none_or(|it| it.prompt_tokens.zip(it.completion_tokens).is_none()) {
            self.note("the stream, with `include_usage`", "a chunk with the token counts", "none");
        }
        let counts = counts.filter(|_| is_asked || !is_streamed)?;
        let sum =
            counts.prompt_tokens.zip(counts.completion_tokens).map(|(one, other)| one.saturating_add(other));
        if let Some((sum, total)) = sum.zip(counts.total_tokens).filter(|(sum, total)| sum != total) {
            self.note("usage.total_tokens", format_args!("{sum}, the sum of the other two"), total);
        }
        let mut usage = Usage::new(counts.prompt_tokens, counts.completion_tokens);
        usage.outputs = outputs;
        Some(usage)
    }
}

/// A key that comes in pieces is whole again once they are joined.
fn hide_across_chunks(key: &Key, chunks: &mut [Chunk]) {
    let joined = String::from_iter(chunks.iter().map(|chunk| &*chunk.text));
    let hidden = key.hide(&joined);
    if hidden != joined {
        chunks.iter_mut().for_each(|chunk| chunk.text.clear());
        chunks[0].text = hidden;
    }
}
