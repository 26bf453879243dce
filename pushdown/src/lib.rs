//! Regular expressions, grammars and JSON Schemas, compiled for token masks. It is internal to logitmus, and may
//! change in any release.
//!
//! It takes a parsed grammar as plain data, and depends on neither the oracle's recogniser nor the protocol.
//!
//! | Part | Built | Holds |
//! |---|---|---|
//! | [`Lexicon`] | once a vocabulary | a trie of the tokens, and for each character the tokens that have it |
//! | `network` | once a grammar | the rules as linked slots, with left recursion turned into loops |
//! | `machine` | as it is used | a deterministic automaton over bytes, whose states are sets of stacks |
//! | [`Follower`] | as it is used | a machine and the masks of its states, in bounded memory: the CPU's matcher |
//! | [`flat::Pushdown`] | beforehand | a machine explored whole, cut where rules recur: arrays for a device |
//!
//! Stacks share their tails and equal sets get one number, so a byte is one look-up in a table once it has been
//! seen, and ambiguity costs polynomial time. A mask is one walk of the trie. Where a state takes a run of
//! characters of one class, as inside a string, the walk starts from the ready mask of that class and visits only the
//! tokens that leave it.

#![forbid(unsafe_code)]

pub mod flat;
mod follower;
mod graph;
mod lexicon;
mod lists;
mod machine;
mod markers;
mod mask;
mod network;

pub use follower::{Follower, Position, Room};
pub use lexicon::Lexicon;
pub use lists::Lists;
pub use markers::Markers;
pub use mask::Mask;
