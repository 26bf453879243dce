//! Sorts and cuts the lists of a step. Every cut goes through the tie-breaker.

use std::cmp::Ordering;

use logitmus_protocol::Refusal;
use logitmus_protocol::profile::FinishingRanks;
use logitmus_protocol::reply::Finish;

use super::step::{Model, Turn};
use super::ties::{Cut, Extension, Standing, TieBreaker, keep_first};
use super::{Candidate, Finished};

/// The candidates of this many beams are held before the hopeless are dropped.
const BEAMS_AT_ONCE: usize = 64;

/// By S and any diversity bonus, descending, then by the parent's rank, then by token id.
fn by_rank(left: &Candidate, right: &Candidate) -> Ordering {
    right.key.total_cmp(&left.key).then(left.parent.cmp(&right.parent)).then(left.token.cmp(&right.token))
}

impl<M: Model, T: TieBreaker> Turn<'_, M, T> {
    /// The candidates of a row for each beam, best first. A beam that has none dies.
    pub(super) fn rank_candidates(
        &mut self,
        rows: impl Iterator<Item = Result<Vec<f32>, Refusal>>,
    ) -> Result<Vec<Candidate>, Refusal> {
        let (mut all, mut died) = (Vec::new(), Vec::new());
        // The pool goes by sums, so where any rank may finish, no bonus makes another beam's candidate hopeless.
        let may_drop = self.rules.diversity_rate == 0.0
            || self.rules.choices.finishing_ranks == FinishingRanks::AmongFirstK
            || self.rules.considered_overall() < usize::MAX;
        for (parent, values) in rows.enumerate() {
            let mut own = self.candidates(parent, values?);
            died.extend(own.is_empty().then_some(parent));
            self.drop_hopeless(&mut own);
            own.sort_unstable_by(by_rank);
            all.extend(self.first(Cut::Considered, self.rules.considered_per_beam(), own));
            if may_drop && (parent % BEAMS_AT_ONCE == 0 || parent + 1 == self.beams.len()) {
                self.drop_hopeless(&mut all);
            }
        }
        all.sort_unstable_by(by_rank);
        self.died = died;
        Ok(all)
    }

    /// Changes no result: drops each candidate that ranks too low, among those that end alike, for any cut to reach.
    fn drop_hopeless(&self, candidates: &mut Vec<Candidate>) {
        let considered = Some(self.rules.considered_overall()).filter(|&count| count < usize::MAX);
        let deepest_cut = considered.unwrap_or(2 * self.rules.settings.beam_width);
        for finish in [None, Some(Finish::Length), Some(Finish::Stop), Some(Finish::Eos)] {
            let mut alike: Vec<_> = candidates.iter().copied().filter(|it| it.finish == finish).collect();
            if alike.len() > deepest_cut {
                let first_out = *alike.select_nth_unstable_by(deepest_cut, by_rank).1;
                let reach = self.ties.reach(Standing::of_sum(first_out.key, self.number));
                let floor = reach.map(|reach| first_out.key - reach);
                let has_hope = |it: &Candidate| {
                    floor.map_or_else(|| by_rank(it, &first_out).is_le(), |floor| it.key >= floor)
                };
                candidates.retain(|it| it.finish != finish || has_hope(it));
            }
        }
    }

    /// The first `count` candidates, for step 3. Where none ends, a tie among them decides nothing.
    pub(super) fn first_candidates(&mut self, count: usize, ranked: &[Candidate]) -> Vec<Candidate> {
        if ranked.iter().all(|candidate| candidate.finish.is_none()) {
            return ranked.iter().copied().take(count).collect();
        }
        self.first(Cut::FirstK, count, ranked.to_vec())
    }

    /// The first `count` of the candidates that go on, for step 4.
    pub(super) fn first_beams(&mut self, count: usize, ranked: Vec<Candidate>) -> Vec<Candidate> {
        let mut chosen = Vec::from_iter(ranked.into_iter().map(|it| Extension::new(self.beams, it)));
        keep_first(&mut chosen, count, Cut::Live, self.ties);
        // Their order sets the next step's bonuses.
        if self.rules.diversity_rate > 0.0 && self.number < self.rules.settings.max_new_tokens {
            (1..chosen.len()).for_each(|next| self.ties.cut(Cut::Order, &mut chosen[next - 1..], 1));
        }
        chosen.into_iter().map(|it| it.candidate).collect()
    }

    pub(super) fn first(&mut self, cut: Cut, count: usize, ranked: Vec<Candidate>) -> Vec<Candidate> {
        let mut ranked = Vec::from_iter(ranked.into_iter().map(|it| Extension::new(self.beams, it)));
        keep_first(&mut ranked, count, cut, self.ties);
        ranked.into_iter().map(|it| it.candidate).collect()
    }

    /// Keeps the `count` best scores. The sort is stable, so of equals the one that entered first wins.
    pub(super) fn keep_best(&mut self, count: usize, pool: &mut Vec<Finished>) {
        pool.sort_by(|left, right| right.score.partial_cmp(&left.score).unwrap_or(Ordering::Equal));
        keep_first(pool, count, Cut::Pool, self.ties);
    }
}
