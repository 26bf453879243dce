//! The logitmus conformance suite for LLM decoding, as trials of your own `cargo test`.
//!
//! An engine in Rust implements [`Backend`], and then either gets the suite as [`trials`], gated by a
//! [baseline](trials_with_baseline) if it has known bugs, or [`serve`]s the wire protocol.
//!
//! ```
//! let requests = r#"{"id":"1","op":"sample","logits":[[0,3,1]]}"#;
//! let mut replies = Vec::new();
//! logitmus_suite::serve(&mut logitmus_suite::Oracle::default(), requests.as_bytes(), &mut replies)?;
//! assert!(replies.starts_with(br#"{"id":"1","result":{"tokens":[[1]]"#));
//! # Ok::<(), std::io::Error>(())
//! ```
#![forbid(unsafe_code)]

mod chat;
mod crowd;
mod sequence;
mod serve;
mod snapshot;
mod trials;

// The logitmus command needs these; they may change in any release.
#[doc(hidden)]
pub mod baseline;
#[doc(hidden)]
pub mod budget;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod judge;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod messages;
#[doc(hidden)]
pub mod narrow;
#[doc(hidden)]
pub mod picture;
#[doc(hidden)]
pub mod reach;
#[doc(hidden)]
pub mod relations;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod show;
#[doc(hidden)]
pub mod ties;
#[doc(hidden)]
pub use trials::{Declines, built_in_trials};

pub use libtest_mimic;
pub use logitmus_oracle::Oracle;
pub use logitmus_protocol::{
    Answer, Backend, Code, Dtype, Dtypes, Engine, Exclusion, Greeting, Limits, LogitsVia, Profile,
    ProfileSource, Real, Refusal, Reply, Request, Rule, Token, profile, reply, request,
};
pub use serve::serve;
pub use trials::{trials, trials_with_baseline};
