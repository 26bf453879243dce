//! The parts of a reply that are read, as OpenAI's API gives them.

use logitmus_protocol::json::convert;
use logitmus_protocol::reply::{Logprob, LogprobEntry};
use logitmus_protocol::request::Hex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::address::Key;
use crate::trouble::Trouble;

/// `secret` is what must not get into an output.
pub(crate) fn read<T: DeserializeOwned>(document: Value, secret: Option<&Key>) -> Result<T, Trouble> {
    convert(&secret.iter().fold(document, |document, key| key.hide_in(document))).map_err(|misfit| {
        let cause = logitmus_suite::show::printable(&misfit.to_string());
        Trouble::Garbled(format!("the server's reply does not have the API's form\n{cause}"))
    })
}

/// A whole reply, or one event of a stream.
#[derive(Deserialize)]
pub(crate) struct Completion {
    pub choices: Option<Vec<Choice>>,
    pub usage: Option<Counts>,
}

#[derive(Deserialize)]
pub(crate) struct Choice {
    pub index: usize,
    pub text: Option<String>,
    pub message: Option<Message>,
    pub delta: Option<Message>,
    pub logprobs: Option<Logprobs>,
    pub finish_reason: Option<String>,
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

#[derive(Deserialize)]
pub(crate) struct Message {
    pub content: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Counts {
    pub prompt_tokens: Option<usize>,
    pub completion_tokens: Option<usize>,
    pub total_tokens: Option<usize>,
}

/// A chat has `content`, and a completion the three lists. Some servers give the first for both.
#[derive(Deserialize)]
pub(crate) struct Logprobs {
    content: Option<Vec<Entry>>,
    tokens: Option<Vec<String>>,
    token_logprobs: Option<Vec<Option<f32>>>,
    top_logprobs: Option<Vec<Option<Map<String, Value>>>>,
}

#[derive(Deserialize)]
struct Entry {
    id: Option<u32>,
    token: Option<String>,
    bytes: Option<Vec<u8>>,
    logprob: Option<f32>,
    top_logprobs: Option<Vec<Entry>>,
}

/// JSON has no -inf, and some writers put null for it.
fn named(value: Option<f32>, text: Option<String>) -> Logprob {
    let mut logprob = Logprob::new(value.unwrap_or(f32::NEG_INFINITY));
    logprob.text = text;
    logprob
}

impl Entry {
    fn logprob(&self) -> Logprob {
        let mut logprob = named(self.logprob, self.token.clone());
        (logprob.token, logprob.bytes) = (self.id, self.bytes.clone().map(Hex));
        logprob
    }
}

impl Logprobs {
    /// The lengths of a completion's lists, if they differ. Where no alternatives are asked for, theirs may be empty.
    pub(crate) fn unequal_lengths(&self) -> Option<String> {
        let tokens = self.tokens.as_ref().map_or(0, Vec::len);
        let values = self.token_logprobs.as_ref().map_or(0, Vec::len);
        let tops = self.top_logprobs.as_ref().map_or(0, Vec::len);
        (self.content.is_none() && (tokens != values || ![0, values].contains(&tops)))
            .then(|| format!("{tokens} in tokens, {values} in token_logprobs and {tops} in top_logprobs"))
    }

    pub(crate) fn entries(self) -> Vec<LogprobEntry> {
        if let Some(content) = self.content {
            let top = |entry: &Entry| entry.top_logprobs.iter().flatten().map(Entry::logprob).collect();
            return content.iter().map(|entry| LogprobEntry::new(entry.logprob(), top(entry))).collect();
        }
        let (mut tokens, mut tops) =
            (self.tokens.into_iter().flatten(), self.top_logprobs.into_iter().flatten());
        let entry = |value| {
            let top = tops.next().flatten().into_iter().flatten();
            let top = top.map(|(text, value)| named(value.as_f64().map(|it| it as f32), Some(text)));
            LogprobEntry::new(named(value, tokens.next()), top.collect())
        };
        self.token_logprobs.into_iter().flatten().map(entry).collect()
    }
}
