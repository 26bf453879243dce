//! What a search holds, and what it records of each step.

use crate::Token;
use crate::constraint::State;
use crate::reply::Finish;

/// A live beam.
#[derive(Clone, Debug)]
pub struct Beam {
    /// The generated tokens.
    pub tokens: Vec<Token>,
    /// S, the sum of their values.
    pub sum: f32,
    /// The rank of its parent among the previous step's beams.
    pub parent: usize,
    pub state: Option<State>,
}

/// An entry of the finished pool. It never changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    pub tokens: Vec<Token>,
    pub sum: f32,
    /// length^α.
    pub divisor: f64,
    pub score: f32,
    pub finish: Finish,
}

/// A candidate that a step looked at, and what became of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranked {
    pub parent: usize,
    pub token: Token,
    pub sum: f32,
    pub finish: Option<Finish>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Live,
    /// It was offered to the pool.
    Finished,
    Dropped,
}

/// Why a search stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    LastStep,
    NoLiveBeam,
    StopTest,
}

/// One step of one prompt's search.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// t, from 1.
    pub number: usize,
    /// The beams that were live before it, best first.
    pub parents: Vec<Beam>,
    /// The ranks of the parents that had no candidate.
    pub died: Vec<usize>,
    /// The candidates down to the first that was dropped after the last that was not.
    pub ranked: Vec<Ranked>,
    /// The beams that are live after it, best first.
    pub live: Vec<Beam>,
    /// The pool after it, best first.
    pub pool: Vec<Finished>,
    /// Whether a first-ranked candidate has ended at this step or an earlier one.
    pub leader_has_ended: bool,
    pub stop: Option<Stop>,
}

/// A whole search of one prompt.
#[derive(Clone, Debug)]
pub struct Trace {
    /// Each step, with the smallest margin of its decisions.
    pub steps: Vec<(Step, f64)>,
    pub result: Vec<Finished>,
    /// The margin of the cut at `num_return`.
    pub result_margin: f64,
}

impl Trace {
    /// The smallest margin of any decision, in units of S.
    pub fn margin(&self) -> f64 {
        self.steps.iter().map(|(_, margin)| *margin).fold(self.result_margin, f64::min)
    }
}
