//! Grammars and stop strings on the device.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test owns the buffers and streams it passes")]

#[path = "../common/mod.rs"]
mod common;
mod limits;
mod random;
mod room;

use logitmus_oracle::request::Hex;

fn spelled(tokens: &[&str]) -> Vec<Hex> {
    tokens.iter().map(|token| Hex(token.as_bytes().into())).collect()
}
