//! The body of a request. A field that is not here is refused.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use logitmus_common::prompted::{self, CONTEXT, VOCAB_SIZE};
use logitmus_protocol::Token;
use serde::Deserialize;

use crate::format::{ResponseFormat, StructuredOutputs};
use crate::tools::{Tool, ToolChoice};

const MOST_CHOICES: usize = 128;
const MOST_TOP_LOGPROBS: usize = 20;
/// The API's default on `/completions`. A chat may fill the context.
const COMPLETION_TOKENS: usize = 16;

/// Why a request gets no completion.
#[derive(Debug)]
pub(crate) struct Failure {
    pub status: u16,
    pub field: Option<String>,
    pub message: String,
}

impl Failure {
    pub(crate) fn new(status: u16, message: impl Display) -> Self {
        Self { status, field: None, message: message.to_string() }
    }

    pub(crate) fn of_field(field: &str, why: impl Display) -> Self {
        Self { field: Some(field.into()), ..Self::new(400, format_args!("{field}: {why}")) }
    }
}

pub(crate) fn require(holds: bool, field: &str, why: impl Display) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::of_field(field, why)) }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Body {
    #[serde(skip)]
    pub is_chat: bool,
    pub model: Option<String>,
    pub prompt: Option<Prompt>,
    pub messages: Option<Vec<Message>>,
    pub max_tokens: Option<usize>,
    pub max_completion_tokens: Option<usize>,
    pub n: Option<usize>,
    pub best_of: Option<usize>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub frequency_penalty: Option<f64>,
    pub presence_penalty: Option<f64>,
    pub logit_bias: Option<BTreeMap<String, f32>>,
    pub seed: Option<i64>,
    pub stop: Option<Stops>,
    pub logprobs: Option<Logprobs>,
    pub top_logprobs: Option<usize>,
    pub echo: Option<bool>,
    pub stream: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    pub response_format: Option<ResponseFormat>,
    pub tools: Option<Vec<Tool>>,
    pub tool_choice: Option<ToolChoice>,
    pub parallel_tool_calls: Option<bool>,
    pub reasoning_effort: Option<Effort>,
    #[serde(rename = "user")]
    pub _user: Option<String>,
    // Beyond OpenAI's API, by vLLM's names.
    pub top_k: Option<i64>,
    pub min_p: Option<f64>,
    pub repetition_penalty: Option<f64>,
    pub min_tokens: Option<usize>,
    pub stop_token_ids: Option<Vec<Token>>,
    pub skip_special_tokens: Option<bool>,
    pub structured_outputs: Option<StructuredOutputs>,
    pub use_beam_search: Option<bool>,
    pub length_penalty: Option<f64>,
    pub ignore_eos: Option<bool>,
    // By llama.cpp's names.
    pub typical_p: Option<f64>,
    pub min_keep: Option<usize>,
    pub repeat_last_n: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a string, a list of ids, or a list of either")]
pub(crate) enum Prompt {
    Text(String),
    Ids(Vec<Token>),
    Texts(Vec<String>),
    IdLists(Vec<Vec<Token>>),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Message {
    #[serde(rename = "role")]
    _role: String,
    content: Content,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a string, or a list of text parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Part {
    text: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a string, or a list of strings")]
pub(crate) enum Stops {
    One(String),
    Several(Vec<String>),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, expecting = "a count, or in a chat a boolean")]
pub(crate) enum Logprobs {
    Wanted(bool),
    Top(usize),
}

/// The script decides how long the model reasons, so all but the first are alike.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StreamOptions {
    include_usage: bool,
}

impl Body {
    /// The limits of OpenAI's API. The backend checks the rest.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let of_chat = [
            ("messages", self.messages.is_some()),
            ("max_completion_tokens", self.max_completion_tokens.is_some()),
            ("top_logprobs", self.top_logprobs.is_some()),
            ("logprobs", matches!(self.logprobs, Some(Logprobs::Wanted(_)))),
            ("tools", self.tools.is_some()),
            ("tool_choice", self.tool_choice.is_some()),
            ("parallel_tool_calls", self.parallel_tool_calls.is_some()),
            ("reasoning_effort", self.reasoning_effort.is_some()),
        ];
        let of_completions = [
            ("prompt", self.prompt.is_some()),
            ("best_of", self.best_of.is_some()),
            ("echo", self.echo.is_some()),
            ("logprobs", matches!(self.logprobs, Some(Logprobs::Top(_)))),
        ];
        for &(field, is_given) in if self.is_chat { &of_completions[..] } else { &of_chat } {
            require(!is_given, field, "in this form, it belongs to the other endpoint")?;
        }
        let within = |field, value: Option<f64>, range: RangeInclusive<f64>| {
            let why = format!("it must be from {} to {}", range.start(), range.end());
            require(value.is_none_or(|value| range.contains(&value)), field, why)
        };
        let count = |value: Option<usize>| value.map(|value| value as f64);
        within("temperature", self.temperature, 0.0..=2.0)?;
        within("top_p", self.top_p, 0.0..=1.0)?;
        within("frequency_penalty", self.frequency_penalty, -2.0..=2.0)?;
        within("presence_penalty", self.presence_penalty, -2.0..=2.0)?;
        within("n", count(self.n), 1.0..=MOST_CHOICES as f64)?;
        within("best_of", count(self.best_of), self.choices() as f64..=MOST_CHOICES as f64)?;
        within("logprobs", count(self.top()), 0.0..=MOST_TOP_LOGPROBS as f64)?;
        for &bias in self.logit_bias.iter().flat_map(BTreeMap::values) {
            within("logit_bias", Some(bias.into()), -100.0..=100.0)?;
        }
        for (field, cap) in
            [("max_tokens", self.max_tokens), ("max_completion_tokens", self.max_completion_tokens)]
        {
            require(cap != Some(0), field, "it must be at least 1")?;
        }
        require(self.stops().iter().all(|stop| !stop.is_empty()), "stop", "no string may be empty")?;
        require(self.top_logprobs.is_none() || self.top().is_some(), "top_logprobs", "it needs `logprobs`")?;
        require(self.stream_options.is_none() || self.streams(), "stream_options", "it needs `stream`")?;
        require(self.candidates() == self.choices() || !self.streams(), "best_of", "it cannot be streamed")?;
        require(!self.echoes() || self.top().is_none(), "echo", "a prompt gets no log-probabilities")?;

        let (prompts, field) = (self.prompts(), if self.is_chat { "messages" } else { "prompt" });
        require(
            !prompts.is_empty() && prompts.iter().all(|it| !it.is_empty()),
            field,
            "it is missing or empty",
        )?;
        let why = format!("each id must be below {VOCAB_SIZE}");
        require(prompts.iter().flatten().all(|&id| (id as usize) < VOCAB_SIZE), field, why)?;
        let why = format!("the prompt and the output must fit in {CONTEXT} tokens");
        require(self.longest_prompt().saturating_add(self.cap().max(1)) <= CONTEXT, field, why)
    }

    /// The chat template joins the messages' contents, and adds nothing.
    pub(crate) fn prompts(&self) -> Vec<Vec<Token>> {
        let content = |message: &Message| match &message.content {
            Content::Text(text) => text.clone(),
            Content::Parts(parts) => parts.iter().map(|part| &*part.text).collect(),
        };
        match (&self.prompt, &self.messages) {
            (Some(Prompt::Text(text)), _) => vec![prompted::encode(text)],
            (Some(Prompt::Ids(ids)), _) => vec![ids.clone()],
            (Some(Prompt::Texts(texts)), _) => texts.iter().map(|text| prompted::encode(text)).collect(),
            (Some(Prompt::IdLists(lists)), _) => lists.clone(),
            (None, Some(messages)) => {
                vec![prompted::encode(&String::from_iter(messages.iter().map(content)))]
            }
            (None, None) => Vec::new(),
        }
    }

    fn longest_prompt(&self) -> usize {
        self.prompts().iter().map(Vec::len).fold(0, usize::max)
    }

    pub(crate) fn cap(&self) -> usize {
        let default =
            || if self.is_chat { CONTEXT.saturating_sub(self.longest_prompt()) } else { COMPLETION_TOKENS };
        self.max_completion_tokens.or(self.max_tokens).unwrap_or_else(default)
    }

    /// For each prompt.
    pub(crate) fn choices(&self) -> usize {
        self.n.unwrap_or(1)
    }

    pub(crate) fn candidates(&self) -> usize {
        self.best_of.unwrap_or(self.choices())
    }

    pub(crate) fn stops(&self) -> Vec<String> {
        match self.stop.clone() {
            Some(Stops::One(stop)) => vec![stop],
            Some(Stops::Several(stops)) => stops,
            None => Vec::new(),
        }
    }

    /// How many alternatives each entry has, if log-probabilities are asked for.
    pub(crate) fn top(&self) -> Option<usize> {
        match self.logprobs? {
            Logprobs::Top(count) => Some(count),
            Logprobs::Wanted(is_wanted) => is_wanted.then(|| self.top_logprobs.unwrap_or(0)),
        }
    }

    pub(crate) fn streams(&self) -> bool {
        self.stream == Some(true)
    }

    pub(crate) fn streams_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage)
    }

    pub(crate) fn reasons(&self) -> bool {
        self.reasoning_effort.is_some_and(|effort| effort != Effort::None)
    }

    pub(crate) fn echoes(&self) -> bool {
        self.echo == Some(true)
    }
}
