//! The five steps of the specification. Where a profile departs from them, see `choices.rs`.

use std::cmp::Ordering;

use super::{Beam, Contender, Cut, Fate, Finished, Ranked, Referee, Search, Standing, Step, Stop};
use crate::profile::{AtCap, Conflict};
use crate::reply::Finish;
use crate::{Refusal, Token};

/// The candidates of this many beams are held before the hopeless are dropped.
const BEAMS_AT_ONCE: usize = 64;

/// A live beam and one more token.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub beam: &'a Beam,
    pub parent: usize,
    pub token: Token,
    pub sum: f32,
    pub finish: Option<Finish>,
}

impl Contender for Candidate<'_> {
    fn standing(&self) -> Standing {
        Standing { value: self.sum, divisor: 1.0, steps: self.beam.tokens.len() + 1 }
    }

    fn tokens(&self) -> Vec<Token> {
        [self.beam.tokens.as_slice(), &[self.token]].concat()
    }

    fn ends(&self) -> bool {
        self.finish.is_some()
    }
}

/// By S descending, then by the parent's rank, then by token id.
pub(super) fn by_rank(left: &Candidate, right: &Candidate) -> Ordering {
    right.sum.total_cmp(&left.sum).then(left.parent.cmp(&right.parent)).then(left.token.cmp(&right.token))
}

impl Search<'_> {
    /// Searches one prompt, shows each step to `watch`, and gives the best `num_return` of the pool.
    pub fn run<R: Referee>(
        &self,
        prompt: &[Token],
        referee: &mut R,
        mut watch: impl FnMut(&mut R, &Step),
    ) -> Result<Vec<Finished>, Refusal> {
        let mut step = self.start();
        while step.stop.is_none() {
            step = self.step(prompt, step, referee, |_, beam| self.values(prompt, beam), |_, _| false)?;
            watch(referee, &step);
        }
        keep_first(&mut step.pool, self.request.returned(), Cut::Pool, referee);
        Ok(step.pool)
    }

    /// What comes before the first step.
    pub fn start(&self) -> Step {
        Step { live: vec![self.root()], ..Step::default() }
    }

    /// `values` gives the row of a live beam, and `stops` is a stop rule beyond the request's. Both are
    /// told the beam's rank.
    pub(super) fn step(
        &self,
        prompt: &[Token],
        previous: Step,
        referee: &mut impl Referee,
        values: impl Fn(usize, &Beam) -> Result<Vec<f32>, Refusal>,
        stops: impl Fn(usize, Token) -> bool,
    ) -> Result<Step, Refusal> {
        let width = self.request.beam_width;
        let (number, parents, mut pool) = (previous.number + 1, previous.live, previous.pool);

        // 1 and 2: every token with a finite value is a candidate.
        let (mut candidates, mut died) = self.candidates(prompt, &parents, referee, values, &stops)?;
        if candidates.is_empty() && self.profile.stop.conflict == Conflict::ConstraintWins {
            let forced = |_, beam: &Beam| Ok(self.forced_values(beam));
            (candidates, died) = self.candidates(prompt, &parents, referee, forced, &stops)?;
        }
        keep_first(&mut candidates, self.considered_overall(), Cut::Considered, referee);
        self.share_slots(&mut pool, &mut candidates, referee);

        // 3: those that end and rank among the first k enter the pool.
        let mut finishing = candidates.clone();
        if finishing.iter().any(|candidate| candidate.finish.is_some()) {
            keep_first(&mut finishing, self.finishing_ranks(), Cut::FirstK, referee);
        }
        finishing.retain(|candidate| candidate.finish.is_some());
        let entries =
            finishing.iter().filter_map(|it| Some(self.finished(prompt, it.tokens(), it.sum, it.finish?)));
        self.admit(&mut pool, entries, referee);

        // 4: the first k that do not end are the next live beams.
        let mut going_on: Vec<_> = candidates.iter().copied().filter(|it| it.finish.is_none()).collect();
        keep_first(&mut going_on, width, Cut::Live, referee);
        let live: Vec<Beam> =
            going_on.iter().map(|it| self.child(it.beam, it.parent, it.token, it.sum)).collect();

        // 5: the stop test.
        let leader_has_ended = previous.leader_has_ended || self.leader_ends(&mut candidates, referee);
        let ranked = record(&candidates, &finishing, &going_on);
        let mut step = Step { number, parents, died, ranked, live, pool, leader_has_ended, stop: None };
        let is_last = number == self.request.max_new_tokens;
        if step.live.is_empty() {
            step.stop = Some(if is_last { Stop::LastStep } else { Stop::NoLiveBeam });
        } else if self.stops_early(prompt, &step, referee) {
            step.stop = Some(Stop::StopTest);
        } else if is_last {
            // Beams outlive the last step only under `AtCap::LiveBeams`.
            let entries =
                step.live.iter().map(|it| self.finished(prompt, it.tokens.clone(), it.sum, Finish::Length));
            self.admit(&mut step.pool, entries, referee);
            step.stop = Some(Stop::LastStep);
        }
        Ok(step)
    }

    /// The candidates of all beams, ranked, and the ranks of the beams that have none.
    fn candidates<'a>(
        &self,
        prompt: &[Token],
        beams: &'a [Beam],
        referee: &mut impl Referee,
        values: impl Fn(usize, &Beam) -> Result<Vec<f32>, Refusal>,
        stops: impl Fn(usize, Token) -> bool,
    ) -> Result<(Vec<Candidate<'a>>, Vec<usize>), Refusal> {
        let (mut all, mut died) = (Vec::new(), Vec::new());
        for (parent, beam) in beams.iter().enumerate() {
            let history = [prompt, &beam.tokens].concat();
            let ends = self.stop_rules.after(&history, prompt.len());
            let is_capped = beam.tokens.len() + 1 == self.request.max_new_tokens;
            let at_cap = (is_capped && self.choices.at_cap == AtCap::Candidates).then_some(Finish::Length);
            let sums = (0..).zip(values(parent, beam)?).map(|(token, value)| (token, beam.sum + value));
            let mut own: Vec<_> = sums
                .filter(|(_, sum)| sum.is_finite())
                .map(|(token, sum)| {
                    let stop = stops(parent, token).then_some(Finish::Stop);
                    let finish = ends(token).or(stop).or(at_cap);
                    Candidate { beam, parent, token, sum, finish }
                })
                .collect();
            died.extend(own.is_empty().then_some(parent));
            self.drop_hopeless(&mut own, referee);
            own.sort_unstable_by(by_rank);
            keep_first(&mut own, self.considered_per_beam(), Cut::Considered, referee);
            all.extend(own);
            if parent % BEAMS_AT_ONCE == 0 {
                self.drop_hopeless(&mut all, referee);
            }
        }
        self.drop_hopeless(&mut all, referee);
        all.sort_unstable_by(by_rank);
        Ok((all, died))
    }

    /// Changes no result: drops each candidate that ranks too low, among those that end alike, for any cut to reach.
    fn drop_hopeless(&self, candidates: &mut Vec<Candidate>, referee: &impl Referee) {
        let considered = Some(self.considered_overall()).filter(|&count| count < usize::MAX);
        let deepest_cut = considered.unwrap_or(2 * self.request.beam_width);
        for finish in [None, Some(Finish::Length), Some(Finish::Stop), Some(Finish::Eos)] {
            let mut alike: Vec<_> = candidates.iter().copied().filter(|it| it.finish == finish).collect();
            if alike.len() > deepest_cut {
                let first_out = *alike.select_nth_unstable_by(deepest_cut, by_rank).1;
                let floor = referee.reach(first_out.standing()).map(|reach| first_out.sum - reach);
                let has_hope = |it: &Candidate| {
                    floor.map_or_else(|| by_rank(it, &first_out).is_le(), |floor| it.sum >= floor)
                };
                candidates.retain(|it| it.finish != finish || has_hope(it));
            }
        }
    }

    /// The pool keeps its best k. The sort is stable, so of equal scores the earlier entry wins.
    fn admit(
        &self,
        pool: &mut Vec<Finished>,
        entries: impl Iterator<Item = Finished>,
        referee: &mut impl Referee,
    ) {
        pool.extend(entries);
        pool.sort_by(|left, right| right.score.partial_cmp(&left.score).unwrap_or(Ordering::Equal));
        keep_first(pool, self.request.beam_width, Cut::Pool, referee);
    }
}

pub(super) fn keep_first<T: Contender>(
    ranked: &mut Vec<T>,
    keep: usize,
    cut: Cut,
    referee: &mut impl Referee,
) {
    if ranked.len() > keep {
        referee.cut(cut, ranked, keep);
        ranked.truncate(keep);
    }
}

/// What became of the candidates that mattered, for the trace.
fn record(candidates: &[Candidate], finishing: &[Candidate], going_on: &[Candidate]) -> Vec<Ranked> {
    let fates: std::collections::HashMap<_, _> = [(finishing, Fate::Finished), (going_on, Fate::Live)]
        .into_iter()
        .flat_map(|(chosen, fate)| chosen.iter().map(move |it| ((it.parent, it.token), fate)))
        .collect();
    let last_chosen = candidates.iter().rposition(|it| fates.contains_key(&(it.parent, it.token)));
    let shown = candidates.iter().take(last_chosen.map_or(1, |index| index + 2));
    shown
        .map(|&Candidate { parent, token, sum, finish, .. }| Ranked {
            parent,
            token,
            sum,
            finish,
            fate: fates.get(&(parent, token)).copied().unwrap_or(Fate::Dropped),
        })
        .collect()
}
