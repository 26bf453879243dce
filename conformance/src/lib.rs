//! The conformance suite for LLM decoding.
//!
//! Most users run the `logitmus` command. This library is [`logitmus_suite`] under the command's name. An engine
//! in Rust that only wants [`trials`] or [`serve`] should depend on that crate, which builds much sooner.

mod bench;
mod builtin;
mod child;
mod cli;
mod explain;
mod export;
mod fuzz;
mod interrupt;
mod matrix;
mod offline;
mod probe;
mod reports;
mod reproduce;
mod schemas;
mod selftest;
mod status;

pub use logitmus_suite::{
    Answer, Backend, Code, Dtype, Dtypes, Engine, Exclusion, Greeting, Limits, LogitsVia, Oracle, Profile,
    ProfileSource, Real, Refusal, Reply, Request, Rule, Token, libtest_mimic, profile, reply, request, serve,
    trials, trials_with_baseline,
};

/// For our own binary and tests. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::builtin::Builtin;
    pub use crate::cli::{main, main_with};
    pub use crate::explain::draw;
    pub use crate::schemas::schemas;
    pub use crate::selftest::engine as planted;
}
