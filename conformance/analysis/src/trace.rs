//! A record of a beam search: what became of each candidate, and how close each decision was.

use std::collections::HashSet;

use logitmus_oracle::beam::ties::{Contender, Cut, Standing, TieBreaker};
use logitmus_oracle::beam::{self, Beam, Candidate, Finished, Search, Stop};
use logitmus_protocol::reply::Finish;
use logitmus_protocol::{Refusal, Token};

use crate::cuts::{Margin, search_cuts_are_clear};

/// A truncation is clear if its cut has this gap between values, and half of it around a threshold.
const CLEAR_CUT: f64 = 0.02;

/// A whole search of one prompt.
#[derive(Clone, Debug)]
pub struct Trace {
    /// Each step, with the smallest margin of its decisions. Under `random`, an engine's own draws give it other
    /// rankings, so those have no margin to keep: it is 0 where a truncation is not clear, and otherwise infinite.
    pub steps: Vec<(Step, f64)>,
    pub result: Vec<Finished>,
    /// The margin of the cut at `num_return`.
    pub result_margin: f64,
}

/// The oracle's [`beam::Step`], with the fate of its candidates.
#[derive(Clone, Debug)]
pub struct Step {
    pub number: usize,
    pub parents: Vec<Beam>,
    pub died: Vec<usize>,
    /// The candidates down to the first that was dropped after the last that was not. Groups follow one another.
    pub ranked: Vec<Ranked>,
    pub live: Vec<Beam>,
    pub pool: Vec<Finished>,
    pub stop: Option<Stop>,
}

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

impl Trace {
    pub fn of(search: &Search, prompt: &[Token]) -> Result<Self, Refusal> {
        let (mut margins, mut steps) = (Margins(f64::INFINITY), Vec::new());
        let result = search.run_with(prompt, &mut margins, |margins, step| {
            steps.push((Step::of(step), std::mem::replace(&mut margins.0, f64::INFINITY)));
        })?;
        if search.request.random.is_some() {
            let around = Margin::Absolute(CLEAR_CUT / 2.0);
            let is_clear = |beam| search_cuts_are_clear(search, prompt, beam, CLEAR_CUT, around);
            for (step, margin) in &mut steps {
                *margin = if step.parents.iter().all(is_clear) { f64::INFINITY } else { 0.0 };
            }
            margins.0 = f64::INFINITY;
        }
        Ok(Self { steps, result, result_margin: margins.0 })
    }

    /// The smallest margin of any decision, in units of S.
    pub fn margin(&self) -> f64 {
        self.steps.iter().map(|(_, margin)| *margin).fold(self.result_margin, f64::min)
    }
}

impl Step {
    fn of(step: &beam::Step) -> Self {
        let beam::Step { number, parents, died, candidates, finishers, live, pool, stop, .. } = step.clone();
        let chosen: HashSet<_> = live.iter().map(|beam| (beam.parent, beam.tokens[number - 1])).collect();
        let finished: HashSet<_> = finishers.iter().map(|it| (it.parent, it.token)).collect();
        let with_fate = |Candidate { parent, token, sum, finish, .. }| {
            let fate = match finish {
                Some(_) if finished.contains(&(parent, token)) => Fate::Finished,
                None if chosen.contains(&(parent, token)) => Fate::Live,
                _ => Fate::Dropped,
            };
            Ranked { parent, token, sum, finish, fate }
        };
        let mut ranked: Vec<Ranked> = candidates.into_iter().map(with_fate).collect();
        ranked.truncate(ranked.iter().rposition(|it| it.fate != Fate::Dropped).map_or(1, |last| last + 2));
        Self { number, parents, died, ranked, live, pool, stop }
    }
}

/// Takes numbers at their word, and keeps the smallest margin: twice the change in two sums that would
/// close the gap between them.
struct Margins(f64);

impl TieBreaker for Margins {
    fn cut<T: Contender>(&mut self, _: Cut, ranked: &mut [T], keep: usize) {
        self.at_most(ranked[keep - 1].standing(), ranked[keep].standing());
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        let gap = (f64::from(left.value) - f64::from(right.value)).abs();
        self.0 = self.0.min(2.0 * gap / (left.divisor.recip() + right.divisor.recip()));
        left.value <= right.value
    }
}
