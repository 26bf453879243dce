//! What every step promises an engine beyond its answer: what it refuses, how it is queued, how it moves
//! memory, and how much memory it holds. Tests with `emulated` in their names use the emulator's
//! counters.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test owns the buffers and streams it passes")]

mod arguments;
#[path = "../common/mod.rs"]
mod common;
mod every_kernel;
mod graphs;
mod listed_rows;
mod memory;
#[cfg(unix)]
mod sanitized;
mod shortlists;
mod traffic;

use logitmus_cuda::{Buffer, Device, DeviceConstraint, DraftTrees};
use logitmus_oracle::request::ConstraintSpec;
use logitmus_oracle::{Constraint, Token};

fn trie(device: &Device, sequences: Vec<Vec<Token>>, vocab: usize, eos: &[Token]) -> DeviceConstraint {
    let compiled = Constraint::compile(&ConstraintSpec::Trie { sequences }, vocab, eos, None).unwrap();
    DeviceConstraint::new(device, &compiled).unwrap()
}

/// One tree that is a chain, with its root at the start of the constraint.
struct Chain {
    links: [Buffer<i64>; 2],
    tokens: Buffer<i64>,
    root_state: Buffer<u32>,
}

impl Chain {
    fn new(device: &Device, tokens: &[i64]) -> Self {
        let children = Vec::from_iter((1..tokens.len() as i64).chain([-1]));
        Self {
            links: [children, vec![-1; tokens.len()]].map(|links| device.upload(&links).unwrap()),
            tokens: device.upload(tokens).unwrap(),
            root_state: device.upload(&[DeviceConstraint::START]).unwrap(),
        }
    }

    fn batch(&self) -> DraftTrees {
        let [next_token, next_sibling] = self.links.each_ref().map(Buffer::ptr);
        DraftTrees {
            next_token,
            next_sibling,
            draft_tokens: self.tokens.ptr(),
            root_states: self.root_state.ptr(),
        }
    }
}
