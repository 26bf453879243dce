//! What a search holds.

use logitmus_protocol::Token;
use logitmus_protocol::constraint::State;
use logitmus_protocol::reply::Finish;

/// A live beam.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Beam {
    /// The generated tokens.
    pub tokens: Vec<Token>,
    /// S, the sum of their values.
    pub sum: f32,
    /// The rank of its parent among the previous step's beams.
    pub parent: usize,
    pub state: Option<State>,
}

/// A live beam and one more token.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The rank of the beam.
    pub parent: usize,
    /// The token.
    pub token: Token,
    /// The beam's S plus the token's value.
    pub sum: f32,
    /// What it ranks by: that sum, unless a diversity rate or the order of draws says otherwise.
    pub(super) key: f32,
    /// Why it ends, if it does.
    pub finish: Option<Finish>,
}

/// A finished hypothesis. It never changes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finished {
    /// The generated tokens, EOS included.
    pub tokens: Vec<Token>,
    /// S.
    pub sum: f32,
    /// length^α.
    pub divisor: f64,
    /// S / length^α.
    pub score: f32,
    /// Why it ended.
    pub finish: Finish,
}

/// Why a search stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It took `max_new_tokens` steps.
    LastStep,
    /// No beam is live.
    NoLiveBeam,
    /// The test of step 5 holds.
    StopTest,
}

/// One prompt's search, after a step.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Step {
    /// t, from 1. It is 0 before the first step.
    pub number: usize,
    /// The beams that were live before it, best first.
    pub parents: Vec<Beam>,
    /// The ranks of the parents that had no candidate.
    pub died: Vec<usize>,
    /// The candidates that it looked at, best first, less those that rank too low to matter.
    pub candidates: Vec<Candidate>,
    /// Those of them that were offered to the pool.
    pub finishers: Vec<Candidate>,
    /// The beams that are live after it, best first.
    pub live: Vec<Beam>,
    /// The finished hypotheses after it, best first.
    pub pool: Vec<Finished>,
    /// Why the search stops here, if it does.
    pub stop: Option<Stop>,
    /// Whether a first-ranked candidate has ended so far, which one stop test asks.
    pub(super) leader_has_ended: bool,
}
