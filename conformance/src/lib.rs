//! The conformance suite for LLM decoding.
//!
//! Most users run the `logitmus` command. An engine in Rust can instead implement [`Backend`], and then
//! either get the suite as [`trials`] of its own `cargo test`, or [`serve`] the wire protocol.
//!
//! ```
//! let requests = r#"{"id":"1","op":"sample","logits":[[0,3,1]]}"#;
//! let mut replies = Vec::new();
//! logitmus::serve(&mut logitmus::Oracle::default(), requests.as_bytes(), &mut replies)?;
//! assert!(replies.starts_with(br#"{"id":"1","result":{"tokens":[[1]]"#));
//! # Ok::<(), std::io::Error>(())
//! ```

mod baseline;
mod batch;
mod bench;
mod builtin;
mod child;
mod cli;
mod explain;
mod export;
mod files;
mod fuzz;
mod interrupt;
#[allow(missing_docs, reason = "visible only to our own tests")]
mod judge;
mod matrix;
mod messages;
mod offline;
mod picture;
mod probe;
mod report;
mod runner;
mod schemas;
mod selftest;
mod serve;
mod show;
mod snapshot;
mod trials;
mod wire;

pub use libtest_mimic;
pub use logitmus_oracle::{
    Answer, Backend, Code, Dtype, Dtypes, Engine, Greeting, Limits, LogitsVia, Oracle, Profile,
    ProfileSource, Real, Refusal, Reply, Request, Token, profile, reply, request,
};
pub use serve::serve;
pub use trials::trials;

/// For our own binary and tests. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::bench::memory::CountingAllocator;
    pub use crate::builtin::Builtin;
    pub use crate::cli::main;
    pub use crate::explain::draw;
    pub use crate::judge::{Examination, Judge, Judgement};
    pub use crate::schemas::schemas;
    pub use crate::selftest::engine as planted;
    pub use crate::wire::{parse_answer, parse_request};
}
