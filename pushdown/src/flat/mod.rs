//! A grammar as flat arrays, for a device that can follow tables but build none.
//!
//! A sequence stands at a set of stacks of states. Rules are inlined and determinised, so the set is nearly always one
//! stack, and it grows only where a rule recurs, or is too large to copy. Each state has the tokens that it allows
//! whatever lies below it, and the few that it leaves open. [`Stacks`] is the whole algorithm, as plain code.

mod build;
mod calls;
mod stacks;

use crate::lists::Lists;
pub use stacks::{Bounds, Overflow, Stacks};

/// The states that a grammar may have.
pub const MOST_STATES: usize = 1 << 20;
/// The bytes of each of: the moves, the masks with the open tokens, and the states while they are built.
pub const MOST_BYTES: usize = 1 << 29;

/// A grammar whose arrays would pass a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} is over the limit of {limit}")]
pub struct TooLarge {
    what: &'static str,
    limit: usize,
}

/// A constraint on text, with its markers if it starts late. State 0 is the start.
///
/// There are no dead ends: every stack that a move leads to can be read to a member. The exception is the start of a
/// grammar that has none, which neither reads nor returns.
#[derive(Clone, Debug)]
pub struct Pushdown {
    /// What is known of each state.
    pub states: Vec<State>,
    /// `[states][columns]`: the list of `moves` for what is read. List 0 is empty.
    pub cells: Vec<u32>,
    /// The width of `cells`.
    pub columns: usize,
    /// For each byte, its column.
    pub byte_columns: [u8; 256],
    /// The first column for reading a token whole, if any state does. It is for tokens that have no bytes, the next is
    /// for those that have, and then each of `named` has one of its own instead.
    pub token_columns: Option<usize>,
    /// The tokens that the grammar or a marker names, ascending.
    pub named: Vec<u32>,
    /// The ways to read something. Two moves of a list differ.
    pub moves: Lists<Move>,
    /// Lists of states, lowest first. List 0 is empty.
    pub pushes: Lists<u32>,
    /// `[][words]`: distinct bitmasks, without EOS ids. Row 0 is zeros.
    pub masks: Vec<u32>,
    /// The words of a bitmask.
    pub words: usize,
    /// Distinct lists of ascending tokens. List 0 is empty.
    pub open: Lists<u32>,
}

/// One state of a [`Pushdown`].
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct State {
    /// The row of `masks` with the tokens that are allowed whenever this state is on top.
    pub settled: u32,
    /// The list of `open` with the other tokens that may be, if the states below take the rest of their bytes.
    pub open: u32,
    /// 1 if it may be popped without reading, and otherwise 0.
    pub returns: u32,
    /// 0 if popping it is all that can be done, and otherwise 1.
    pub reads: u32,
}

/// Replaces the top of a stack by some states, and then `top`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Move {
    /// A list of `pushes`.
    pub pushed: u32,
    /// The new top.
    pub top: u32,
}

impl Pushdown {
    /// The column for reading a token whole, if there is one.
    pub fn token_column(&self, token: u32, has_bytes: bool) -> Option<usize> {
        let own = self.named.binary_search(&token).map_or(usize::from(has_bytes), |index| 2 + index);
        Some(self.token_columns? + own)
    }

    /// What the arrays take.
    pub fn bytes(&self) -> usize {
        let words = self.cells.len() + self.named.len() + self.masks.len();
        4 * words
            + size_of_val(&self.states[..])
            + self.moves.bytes()
            + self.pushes.bytes()
            + self.open.bytes()
    }
}

fn check(what: &'static str, size: usize, limit: usize) -> Result<(), TooLarge> {
    if size > limit { Err(TooLarge { what, limit }) } else { Ok(()) }
}
