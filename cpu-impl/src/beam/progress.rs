//! The end of a step: the finished pool, the next live beams and the stop test.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{AtCap, FinishedBeam, StopTest};
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::EarlyStopping;

use super::plan::Plan;
use super::pool::Pool;
use super::row::Beam;
use super::shortlist::Candidate;

/// Where one prompt's search stands.
#[derive(Debug)]
pub(super) struct Progress {
    pub steps: usize,
    pub pool: Pool,
    /// The items that a grammar has taken.
    pub work: usize,
    /// One for each slot. The first `live` are the live beams, best first.
    beams: Vec<Beam>,
    live: usize,
    /// Where the next beams are written, while their parents are read.
    next: Vec<Beam>,
    prompt_length: usize,
    leader_has_ended: bool,
}

impl Progress {
    /// A search that has not been started.
    pub(crate) fn new(plan: &Plan, prompt: &[Token]) -> Self {
        let (width, capacity) = (plan.config.beam_width, plan.config.max_new_tokens);
        let empty = |_| Beam::with_room(capacity);
        Self {
            steps: 0,
            pool: Pool::new(width, capacity),
            work: 0,
            beams: (0..width).map(empty).collect(),
            live: 0,
            next: (0..width).map(empty).collect(),
            prompt_length: prompt.len(),
            leader_has_ended: false,
        }
    }

    /// Starts from one empty beam.
    pub(crate) fn start(&mut self, plan: &Plan) {
        let root = &mut self.beams[0];
        root.tokens.clear();
        (root.sum, root.parent, self.work) = (0.0, 0, 0);
        if let Some(constraint) = &plan.config.constraint {
            root.place = constraint.first_place();
        }
        (self.steps, self.live, self.leader_has_ended) = (0, 1, false);
        self.pool.truncate(0);
    }

    pub(crate) fn live(&self) -> &[Beam] {
        &self.beams[..self.live]
    }

    pub(crate) fn fetch_masks(&mut self, plan: &Plan) {
        let Some(constraint) = &plan.config.constraint else { return };
        for beam in &mut self.beams[..self.live] {
            beam.mask = constraint.mask(&beam.place, &mut self.work);
        }
    }

    /// Ends the search at a step that could not be taken.
    pub(crate) fn abandon(&mut self) {
        (self.steps, self.live) = (self.steps + 1, 0);
    }

    /// Takes a step, given its ranked candidates.
    pub(crate) fn advance(&mut self, plan: &Plan, mut ranked: &mut [Candidate]) {
        let width = plan.config.beam_width;
        self.steps += 1;
        let is_last = self.steps == plan.config.max_new_tokens;
        if is_last && plan.choices.at_cap == AtCap::Candidates {
            ranked
                .iter_mut()
                .for_each(|candidate| candidate.finish = candidate.finish.or(Some(Finish::Length)));
        }
        if plan.choices.finished_beam == FinishedBeam::KeepsSlot {
            let kept = self.pool.share_slots(ranked, width);
            ranked = &mut ranked[..kept];
        }
        self.admit_endings(
            plan,
            if plan.finishes_at_any_rank() { ranked } else { &ranked[..width.min(ranked.len())] },
        );
        self.extend_beams(plan, ranked);

        let Some(leader) = ranked.first().filter(|_| self.live > 0) else { return };
        self.leader_has_ended |= leader.finish.is_some();
        if self.stops_early(plan, leader.key.sum()) {
            self.live = 0;
        } else if is_last {
            for beam in &self.beams[..std::mem::take(&mut self.live)] {
                let score = plan.score(beam.sum, self.prompt_length, self.steps, Finish::Length);
                self.pool.admit(&beam.tokens, None, beam.sum, score, Finish::Length);
            }
        }
    }

    fn admit_endings(&mut self, plan: &Plan, ranked: &[Candidate]) {
        for &Candidate { key, finish } in ranked {
            let Some(finish) = finish else { continue };
            let score = plan.score(key.sum(), self.prompt_length, self.steps, finish);
            self.pool.admit(&self.beams[key.parent()].tokens, Some(key.token()), key.sum(), score, finish);
        }
    }

    /// The first k that do not end are the next live beams.
    fn extend_beams(&mut self, plan: &Plan, ranked: &[Candidate]) {
        let going_on = ranked.iter().filter(|candidate| candidate.finish.is_none());
        self.live = 0;
        for (child, &Candidate { key, .. }) in self.next.iter_mut().zip(going_on) {
            let parent = &self.beams[key.parent()];
            child.tokens.clone_from(&parent.tokens);
            child.tokens.push(key.token());
            (child.sum, child.parent) = (key.sum(), key.parent());
            if let Some(constraint) = &plan.config.constraint {
                let place = constraint.advance(&parent.place, key.token(), &mut self.work);
                child.place = place.expect("a candidate's token is allowed");
            }
            self.live += 1;
        }
        std::mem::swap(&mut self.beams, &mut self.next);
    }

    fn stops_early(&self, plan: &Plan, best_candidate: f32) -> bool {
        let (config, worst) = (&plan.config, self.pool.worst());
        let (sum, generated, finish) = match plan.choices.stop_test {
            StopTest::BestLive
                if config.early_stopping == EarlyStopping::Never && config.length_penalty > 0.0 =>
            {
                (self.beams[0].sum, config.max_new_tokens, Finish::Length)
            }
            StopTest::BestLive => (self.beams[0].sum, self.steps, Finish::Length),
            StopTest::BestCandidate => (best_candidate, self.steps, Finish::Eos),
            StopTest::EnoughFinished if config.length_penalty == 0.0 => {
                return self.leader_has_ended && self.pool.entries.len() >= config.returned();
            }
            StopTest::EnoughFinished => return worst.is_some(),
            _ => return false,
        };
        worst.is_some_and(|worst| {
            config.early_stopping == EarlyStopping::Immediate
                || plan.score(sum, self.prompt_length, generated, finish) <= worst
        })
    }
}
