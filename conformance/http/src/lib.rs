//! Puts the cases of logitmus to an OpenAI-compatible server of the test model. See `docs/servers.md`.
//!
//! It only translates: a request into HTTP, and what comes back into a reply for the judge. This crate is internal
//! to `logitmus`, and may change in any release.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod address;
mod asker;
mod body;
mod call;
mod client;
mod connect;
mod events;
mod link;
mod message;
mod order;
mod outputs;
mod pool;
mod precision;
mod preflight;
mod shapes;
mod trouble;

pub use address::{Key, Url};
pub use connect::{Settings, connect};
pub use link::ServerLink;
