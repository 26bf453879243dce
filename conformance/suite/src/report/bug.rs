//! A known bug of an engine. A baseline names it once, and reports copy it from there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A known bug.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Bug {
    /// A few words that name it.
    pub title: String,
    /// What a user of the engine sees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub happens: Option<String>,
    /// Why that happens, and any way to avoid it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// How sure the cause is. A cause needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certainty: Option<Certainty>,
    /// The address of the engine's own issue or change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// The engine does it on purpose or documents it, and it harms users all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_design: bool,
    /// The case that shows it most plainly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    /// Why no case shows it, if none does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_shown: Option<String>,
}

/// How sure a cause is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// With that one thing changed in the engine, the bug's cases pass.
    Confirmed,
    /// The same, on a model of the engine's code.
    Modelled,
    /// It was read from the engine's source or documentation.
    Read,
    /// It is a guess.
    Guessed,
}

impl Certainty {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Confirmed => "confirmed by experiment",
            Self::Modelled => "confirmed on a model of the code",
            Self::Read => "read from the source",
            Self::Guessed => "a guess",
        }
    }
}

impl Bug {
    pub fn heading(&self) -> String {
        if self.by_design { format!("{} (by design)", self.title) } else { self.title.clone() }
    }

    /// What is known of it, each with its label.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let facts = [
            ("what happens", self.happens.as_deref()),
            ("cause", self.cause.as_deref()),
            ("the cause is", self.certainty.map(Certainty::in_words)),
            ("upstream", self.upstream.as_deref()),
        ];
        facts.into_iter().filter_map(|(label, fact)| Some((label, fact?)))
    }
}
