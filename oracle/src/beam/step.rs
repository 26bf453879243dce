//! The five steps of the specification. `choices.rs` has what a profile changes in them, and `ranking.rs`
//! sorts and cuts their lists.

use logitmus_protocol::profile::AtCap;
use logitmus_protocol::reply::Finish;
use logitmus_protocol::{Refusal, Token};

use super::ties::{Exact, TieBreaker};
use super::{Beam, Candidate, Finished, Rules, Step, Stop};

/// Where the values of a step come from. `rank` is a beam's place among the live ones.
pub trait Model {
    /// Step 1 for one live beam: its log-probabilities, with processors and masks applied.
    fn values(&self, rank: usize, beam: &Beam) -> Result<Vec<f32>, Refusal>;

    /// Whether a stop rule of the model's own ends a live beam with `token`.
    fn stops(&self, _rank: usize, _token: Token) -> bool {
        false
    }

    /// A candidate's place in the ranking, where its sum does not decide that.
    fn place(&self, _rank: usize, _token: Token) -> Option<usize> {
        None
    }
}

/// One step of one prompt's search, while it is taken.
pub(super) struct Turn<'a, M, T> {
    pub rules: &'a Rules<'a>,
    pub prompt: &'a [Token],
    pub model: &'a M,
    pub ties: &'a mut T,
    /// t.
    pub number: usize,
    /// The live beams, best first.
    pub beams: &'a [Beam],
    pub died: Vec<usize>,
    pub leader_has_ended: bool,
}

impl<M: Model, T: TieBreaker> Turn<'_, M, T> {
    fn five_steps(&mut self, mut pool: Vec<Finished>) -> Result<Step, Refusal> {
        let (rules, model, beams) = (self.rules, self.model, self.beams);
        let (width, is_last) = (rules.settings.beam_width, self.number == rules.settings.max_new_tokens);

        // 1. Values: a row for each live beam.
        let values = beams.iter().enumerate().map(|(rank, beam)| model.values(rank, beam));

        // 2. Candidates: those of all beams, ranked.
        let ranking = self.rank_candidates(values)?;
        let candidates = self.looked_at(ranking, &mut pool)?;

        // 3. Finish: each one that ends and is among the first k enters the pool, which keeps its k best.
        let mut finishers = Vec::new();
        for candidate in self.may_finish(&candidates) {
            if let Some(finish) = candidate.finish {
                pool.push(rules.finished(self.prompt, self.tokens(candidate), candidate.sum, finish));
                finishers.push(candidate);
            }
        }
        self.keep_best(width, &mut pool);

        // 4. Go on: the first k that do not end are the next live beams.
        let going_on = candidates.iter().copied().filter(|it| it.finish.is_none()).collect();
        let child = |it: Candidate| rules.child(&beams[it.parent], it.parent, it.token, it.sum);
        let live: Vec<Beam> = self.first_beams(width, going_on).into_iter().map(child).collect();

        // 5. Stop.
        let stop = if live.is_empty() {
            Some(if is_last { Stop::LastStep } else { Stop::NoLiveBeam })
        } else if self.stop_test_holds(&candidates, &live, &pool) {
            Some(Stop::StopTest)
        } else if is_last {
            self.finish_live_beams(&live, &mut pool);
            Some(Stop::LastStep)
        } else {
            None
        };
        Ok(Step { candidates, finishers, live, pool, stop, ..Step::default() })
    }

    /// A live beam and a token that is not banned make a candidate. It ends on EOS, on a stop rule, or if t = T.
    pub(super) fn candidates(&self, parent: usize, values: Vec<f32>) -> Vec<Candidate> {
        let (rules, beam) = (self.rules, &self.beams[parent]);
        let history = [self.prompt, &beam.tokens].concat();
        let ending = rules.stop_rules.after(&history, self.prompt.len());
        let is_last = self.number == rules.settings.max_new_tokens;
        let at_cap = (is_last && rules.choices.at_cap == AtCap::Candidates).then_some(Finish::Length);
        let bonus = rules.diversity_rate * parent as f32;
        let candidate = |(token, sum): (Token, f32)| {
            let finish = ending(token).or(self.model.stops(parent, token).then_some(Finish::Stop)).or(at_cap);
            let key = self.model.place(parent, token).map_or(sum + bonus, |place| -(place as f32));
            Candidate { parent, token, sum, key, finish }
        };
        let sums = (0..).zip(values).map(|(token, value)| (token, beam.sum + value));
        sums.filter(|(_, sum)| sum.is_finite()).map(candidate).collect()
    }

    fn tokens(&self, candidate: Candidate) -> Vec<Token> {
        [self.beams[candidate.parent].tokens.as_slice(), &[candidate.token]].concat()
    }
}

impl Rules<'_> {
    /// What comes before the first step: one live beam, empty and with S = 0, and an empty pool.
    pub fn start(&self) -> Step {
        Step { live: vec![self.root()], ..Step::default() }
    }

    /// The step of the search of `prompt` that follows `before`, which has not stopped.
    pub fn step(&self, prompt: &[Token], before: Step, model: &impl Model) -> Result<Step, Refusal> {
        self.step_with(prompt, before, model, &mut Exact)
    }

    pub(super) fn step_with(
        &self,
        prompt: &[Token],
        before: Step,
        model: &impl Model,
        ties: &mut impl TieBreaker,
    ) -> Result<Step, Refusal> {
        let Step { live: parents, pool, leader_has_ended, .. } = before;
        let (number, beams) = (before.number + 1, &parents);
        let mut turn =
            Turn { rules: self, prompt, model, ties, number, beams, died: Vec::new(), leader_has_ended };
        let step = turn.five_steps(pool)?;
        let Turn { died, leader_has_ended, .. } = turn;
        Ok(Step { number, parents, died, leader_has_ended, ..step })
    }
}
