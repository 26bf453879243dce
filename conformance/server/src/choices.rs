//! The choices that answer a body: the backend's tokens, as the oracle shows them.

use logitmus_common::prompted;
use logitmus_oracle::generate::Generation;
use logitmus_oracle::output;
use logitmus_protocol::reply::{Chunk, Finish, LogprobEntry, Output, Stop};
use logitmus_protocol::request::{Generate, Text};
use logitmus_protocol::{Answer, Profile, Reply, Request, Token};

use crate::body::{Body, Failure};
use crate::message::Message;
use crate::request;

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub tokens: Vec<Token>,
    /// A whole reply joins them.
    pub chunks: Vec<Chunk>,
    pub stop: Option<Stop>,
    /// Its text, once that is split into reasoning, content and calls.
    pub message: Option<Message>,
    /// What it adds to the reply's counts.
    pub prompt_tokens: usize,
    pub completion_tokens: usize,
}

impl Choice {
    pub(crate) fn text(&self) -> String {
        self.chunks.iter().map(|chunk| &*chunk.text).collect()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &LogprobEntry> {
        self.chunks.iter().flat_map(|chunk| &chunk.logprobs)
    }

    pub(crate) fn finish(&self) -> Option<Finish> {
        self.chunks.iter().rev().find_map(|chunk| chunk.finish)
    }

    fn mean_logprob(&self) -> f32 {
        self.entries().map(|entry| entry.chosen.value.0).sum::<f32>() / self.entries().count().max(1) as f32
    }
}

/// In the order of their indices.
pub(crate) fn of(
    body: &Body,
    profile: &Profile,
    spare_seed: u32,
    ask: impl FnOnce(Request) -> Reply,
) -> Result<Vec<Choice>, Failure> {
    let plain = request::generation(body, spare_seed)?;
    let request =
        request::search(body, &plain)?.map_or(Request::Generate(plain.clone()), Request::BeamSearch);
    let shown = with_text(body, plain);
    let generation =
        Generation::new(&shown, profile).map_err(|refusal| Failure::new(400, refusal.message))?;

    let mut all = Vec::new();
    for ((index, outputs), prompt) in outputs(ask(request))?.into_iter().enumerate().zip(body.prompts()) {
        let mut choices = Vec::new();
        for Output { tokens, finish, .. } in outputs {
            let finish = finish.ok_or(Failure::new(500, "the backend gives no finish reason"))?;
            let Output { tokens, stream, stop, usage, .. } = output::of(&generation, index, tokens, finish);
            let completion_tokens = usage.and_then(|usage| usage.generated).unwrap_or_default();
            let chunks = stream.unwrap_or_default();
            choices.push(Choice { tokens, chunks, stop, message: None, prompt_tokens: 0, completion_tokens });
        }
        keep_the_best(&mut choices, body.choices());
        choices.iter_mut().take(1).for_each(|first| first.prompt_tokens = prompt.len());
        if body.echoes() {
            let bytes = Vec::from_iter(prompt.into_iter().flat_map(prompted::spelling));
            let echo = Chunk::new(String::from_utf8_lossy(&bytes), None);
            choices.iter_mut().for_each(|choice| choice.chunks.insert(0, echo.clone()));
        }
        all.extend(choices);
    }
    Ok(all)
}

fn with_text(body: &Body, mut request: Generate) -> Generate {
    let mut text = Text::default();
    text.stream = true;
    request.text = Some(text);
    request.logprobs = body.top().or(body.best_of.map(|_| 0));
    request
}

fn outputs(reply: Reply) -> Result<Vec<Vec<Output>>, Failure> {
    match reply {
        Reply::Result(Answer::Generate(answer)) => Ok(answer.outputs),
        Reply::Result(Answer::BeamSearch(answer)) => Ok(answer.outputs),
        Reply::Rejected(refusal) => Err(Failure::new(400, refusal.message)),
        Reply::Unsupported { field, message } => Err(Failure::of_field(&field, message)),
        Reply::Error { message } => Err(Failure::new(500, message)),
        _ => Err(Failure::new(500, "the backend answers another request")),
    }
}

/// `best_of` keeps those with the highest log-probability per token.
fn keep_the_best(choices: &mut Vec<Choice>, count: usize) {
    if choices.len() > count {
        choices.sort_by(|one, other| other.mean_logprob().total_cmp(&one.mean_logprob()));
        choices.truncate(count);
    }
}
