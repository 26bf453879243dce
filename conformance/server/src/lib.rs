//! A correct OpenAI-compatible server of the test model. See `docs/reference-server.md`.
//!
//! A backend chooses the tokens, and the oracle turns them into text. This crate is internal to `logitmus`, and may
//! change in any release.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod body;
mod bugs;
mod choices;
mod documents;
mod format;
mod listen;
mod message;
mod request;
mod service;
mod tools;

pub use bugs::{BUGS, Bug};
pub use listen::Listening;
pub use service::{MODEL, Service};
