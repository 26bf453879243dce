//! What a backend is asked. Each type is also its JSON form on the wire.
//!
//! Requests may gain fields, so build one with its `new` and then set what you need.

mod beam;
mod chains;
pub(crate) mod constraint;
mod editing;
mod generate;
pub(crate) mod matcher;
pub(crate) mod model;
mod op;
mod parameter;
mod parts;
pub(crate) mod processor;
#[doc(hidden)]
pub mod prompted;
pub(crate) mod random;
mod rows;
mod size;
mod tree;
mod verify;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use beam::{BeamSearch, EarlyStopping};
pub use constraint::{ConstraintSpec, Hex};
pub use generate::{Draft, Generate, Text};
pub use matcher::{Action, Fill, Matcher};
pub use model::{Role, Row, ScriptedModel, ScriptedRow};
pub use processor::Processor;
pub use random::Random;
pub use rows::{ApplyMask, Logits, Process, Sample};
pub use tree::DraftTree;
pub use verify::{Verify, VerifyTree};

#[doc(hidden)]
pub use {
    beam::BeamSettings,
    editing::{Part, TreeArrays},
    op::Op,
    parameter::Parameter,
    processor::Effect,
    tree::children,
};

open_enum! {
    /// One self-contained question. It never carries the expected answer.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
    #[serde(tag = "op", rename_all = "snake_case")]
    pub enum Request, known as KnownRequest<'a> {
        /// Who are you?
        Hello(Hello),
        /// A whole constrained beam search.
        BeamSearch(BeamSearch),
        /// The grammar mask of every node of a draft tree.
        DraftTree(DraftTree),
        /// A chain of processors on a batch of rows.
        Process(Process),
        /// Tokens chosen from a batch of rows.
        Sample(Sample),
        /// A whole greedy, sampled or speculative generation.
        Generate(Generate),
        /// The acceptance of a batch of draft trees.
        Verify(Verify),
        /// Bitmasks applied to logits.
        ApplyMask(ApplyMask),
        /// A script of calls to a grammar matcher.
        Matcher(Matcher),
    }
}

/// The first request of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Hello {
    /// The version of the protocol that the runner speaks.
    pub protocol: u32,
}

impl Default for Hello {
    fn default() -> Self {
        Self { protocol: crate::PROTOCOL }
    }
}

pub(crate) fn once() -> usize {
    1
}

pub(crate) fn is_once(count: &usize) -> bool {
    *count == 1
}
