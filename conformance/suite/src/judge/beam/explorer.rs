//! A tie-breaker that, over many runs of one search, tries every outcome of every close call.

use std::collections::HashSet;

use logitmus_analysis::tolerance::Tolerance;
use logitmus_oracle::beam::ties::{Contender, Cut, Standing, TieBreaker};
use logitmus_protocol::Token;
use logitmus_protocol::profile::FinishingRanks;

use super::Prompt;

pub(crate) struct Explorer<'a> {
    tolerance: Tolerance,
    width: usize,
    finishing_ranks: FinishingRanks,
    /// Histories that the engine must have kept, since its outputs begin with them.
    needed: &'a HashSet<&'a [Token]>,
    /// Histories that it was seen to hold. They are tried first.
    seen: &'a HashSet<&'a [Token]>,
    /// The close calls of the present run, and how many of them it has met.
    calls: Vec<Combination>,
    met: usize,
    /// The run cannot give the engine's answer any more, so it is given up.
    pub is_doomed: bool,
}

/// A choice of some indices below `of`, ascending.
struct Combination {
    chosen: Vec<usize>,
    of: usize,
}

impl Combination {
    /// Moves to the next in lexicographic order, if there is one.
    fn advance(&mut self) -> bool {
        let size = self.chosen.len();
        let Some(place) = (0..size).rfind(|&place| self.chosen[place] + size - place < self.of) else {
            return false;
        };
        let next = self.chosen[place] + 1;
        self.chosen.splice(place.., next..next + size - place);
        true
    }
}

impl<'a> Explorer<'a> {
    pub(crate) fn new(
        prompt: &Prompt,
        needed: &'a HashSet<&'a [Token]>,
        seen: &'a HashSet<&'a [Token]>,
    ) -> Self {
        let (tolerance, width) =
            (prompt.tolerance.of_ranks(prompt.search.request), prompt.search.rules.settings.beam_width);
        let finishing_ranks = prompt.search.rules.choices.finishing_ranks;
        Self { tolerance, width, finishing_ranks, needed, seen, calls: Vec::new(), met: 0, is_doomed: false }
    }

    /// Prepares the next run, depth first. False when all have been tried.
    pub(crate) fn advance(&mut self) -> bool {
        (self.met, self.is_doomed) = (0, false);
        while let Some(last) = self.calls.last_mut() {
            if last.advance() {
                return true;
            }
            self.calls.pop();
        }
        false
    }

    /// Whether it can change the search which of the `doubtful` pass a cut that those `above` them pass.
    fn matters<T: Contender>(&self, cut: Cut, above: &[T], doubtful: &[T]) -> bool {
        let could_displace = |last_needed: Option<&T>| {
            last_needed.is_none_or(|last| self.tolerance.are_close(last.standing(), doubtful[0].standing()))
        };
        let some_end = doubtful.iter().any(Contender::ends);
        match cut {
            Cut::Slots | Cut::Live | Cut::Order | Cut::Pool => true,
            Cut::FirstK | Cut::Leader => some_end,
            Cut::Considered => {
                let could_finish = self.finishing_ranks != FinishingRanks::AmongFirstK
                    || could_displace(above.get(self.width - 1));
                let could_live = could_displace(above.iter().filter(|it| !it.ends()).nth(self.width - 1));
                (some_end && could_finish) || (could_live && !doubtful.iter().all(Contender::ends))
            }
        }
    }

    fn choose(&mut self, size: usize, of: usize) -> Vec<usize> {
        if self.met == self.calls.len() {
            self.calls.push(Combination { chosen: (0..size).collect(), of });
        }
        self.met += 1;
        self.calls[self.met - 1].chosen.clone()
    }
}

impl TieBreaker for Explorer<'_> {
    fn cut<T: Contender>(&mut self, cut: Cut, ranked: &mut [T], keep: usize) {
        let is_close = |left: usize, right: usize| {
            self.tolerance.are_close(ranked[left].standing(), ranked[right].standing())
        };
        if !is_close(keep - 1, keep) {
            return;
        }
        // In doubt are those inside that the first outside could beat, and the other way round.
        let first = (0..keep).rev().take_while(|&index| is_close(index, keep)).last().unwrap_or(keep - 1);
        let last = (keep..ranked.len()).take_while(|&index| is_close(keep - 1, index)).last().unwrap_or(keep);
        if !self.matters(cut, &ranked[..first], &ranked[first..=last]) {
            return;
        }
        let doubtful = &mut ranked[first..=last];

        let (mut settled, mut open) = (Vec::new(), Vec::new());
        for (index, contender) in doubtful.iter().enumerate() {
            let tokens = contender.tokens();
            // A live beam need not be among the first k, and what a sequence needs says nothing of an order.
            let must_pass = match cut {
                Cut::Leader | Cut::Order => false,
                Cut::FirstK => contender.ends(),
                _ => true,
            };
            if must_pass && self.needed.contains(tokens.as_slice()) && settled.len() < keep - first {
                settled.push(index);
            } else {
                open.push((!self.seen.contains(tokens.as_slice()), index));
            }
        }
        open.sort_unstable();
        let chosen = self.choose(keep - first - settled.len(), open.len());
        settled.extend(chosen.into_iter().map(|choice| open[choice].1));
        settled.sort_unstable();
        for (place, index) in settled.into_iter().enumerate() {
            doubtful[place..=index].rotate_right(1);
        }
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        let is_turned = self.tolerance.are_close(left, right) && self.choose(1, 2) == [1];
        (left.value <= right.value) != is_turned
    }

    fn has_given_up(&self) -> bool {
        self.is_doomed
    }

    fn reach(&self, candidate: Standing) -> Option<f32> {
        // The lower of two close sums is the larger in size, and has somewhat the larger error.
        Some((3.0 * self.tolerance.of(candidate)) as f32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn combinations_are_each_visited_once() {
        let mut combination = Combination { chosen: vec![0, 1], of: 4 };
        let mut visited = vec![combination.chosen.clone()];
        while combination.advance() {
            visited.push(combination.chosen.clone());
        }
        assert_eq!(visited, [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]);
    }
}
