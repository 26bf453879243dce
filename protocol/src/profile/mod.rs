//! The choices on which correct engines differ. Every default is the `reference` profile's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The version of the profile format.
pub const FORMAT: u32 = 1;

/// A value for every choice. A choice that a file leaves out has its reference value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// The version of this format.
    #[serde(default = "first_format")]
    pub format: u32,
    /// What reports call it.
    pub name: String,
    /// Which engine and versions it describes, and how that is known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Beam search.
    #[serde(default)]
    pub beam: BeamChoices,
    /// Draft trees.
    #[serde(default)]
    pub tree: TreeChoices,
    /// Processors and sampling.
    #[serde(default)]
    pub process: ProcessChoices,
    /// The end of a sequence, in every kind of decoding.
    #[serde(default)]
    pub stop: StopChoices,
    /// Text, log-probabilities and token counts.
    #[serde(default)]
    pub output: OutputChoices,
    /// What its HTTP server takes beyond OpenAI's own fields. It holds no choice.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<Box<Server>>,
}

fn first_format() -> u32 {
    1
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            format: FORMAT,
            name: "reference".into(),
            description: String::new(),
            beam: BeamChoices::default(),
            tree: TreeChoices::default(),
            process: ProcessChoices::default(),
            stop: StopChoices::default(),
            output: OutputChoices::default(),
            server: None,
        }
    }
}

/// Declares a group of choices.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name { $($(#[$field_doc])* pub $field: $kind,)* }
    };
}

/// Declares one choice. Its first value is the reference's. One of more than two values needs a twin to match on.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($values:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum $name { #[default] $($values)* }
    };
    ($(#[$doc:meta])* $name:ident, known as $twin:ident { $($values:tt)* }) => {
        open_enum! {
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
            #[serde(rename_all = "snake_case")]
            pub enum $name, known as $twin { #[default] $($values)* }
        }
    };
}

// After the macros, which they use.
pub(crate) mod beam;
mod output;
mod process;
mod server;
pub(crate) mod stop;
pub(crate) mod tree;

pub use beam::*;
pub use output::*;
pub use process::*;
#[doc(hidden)]
pub use server::*;
pub use stop::*;
pub use tree::*;
