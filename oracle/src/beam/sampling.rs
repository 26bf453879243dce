//! Beam sampling: a step like any other, in which only the candidates that were drawn exist.

use logitmus_protocol::profile::{Conflict, DrawnOrder};
use logitmus_protocol::request::Random;
use logitmus_protocol::{Refusal, Token};

use super::ties::TieBreaker;
use super::{Beam, Model, Search, Step};
use crate::processors::{BANNED, support};

/// A candidate before the draw.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub parent: usize,
    pub token: Token,
    pub value: f32,
    pub sum: f32,
}

/// Bans every token that was not drawn.
struct Drawn<'a> {
    tickets: &'a [Ticket],
    vocab_size: usize,
    keeps_their_order: bool,
}

impl Model for Drawn<'_> {
    fn values(&self, rank: usize, _: &Beam) -> Result<Vec<f32>, Refusal> {
        let mut row = vec![BANNED; self.vocab_size];
        self.tickets.iter().filter(|it| it.parent == rank).for_each(|it| row[it.token as usize] = it.value);
        Ok(row)
    }

    fn place(&self, rank: usize, token: Token) -> Option<usize> {
        self.keeps_their_order
            .then(|| self.tickets.iter().position(|it| (it.parent, it.token) == (rank, token)))?
    }
}

impl Search<'_> {
    /// How many candidates a step draws.
    pub fn drawn_count(&self) -> usize {
        let width = self.request.beam_width;
        match self.rules.considered_overall() {
            _ if self.rules.choices.is_greedy(width) => 1,
            usize::MAX => 2 * width,
            considered => considered,
        }
    }

    /// Shows `take` the candidates of each beam that has any, and gives the ranks of the other beams.
    pub fn tickets(
        &self,
        prompt: &[Token],
        beams: &[Beam],
        mut take: impl FnMut(Vec<Ticket>),
    ) -> Result<Vec<usize>, Refusal> {
        let mut dies = |parent: usize, row: Vec<f32>| {
            let ticket = |token: Token| {
                let value = row[token as usize];
                Ticket { parent, token, value, sum: beams[parent].sum + value }
            };
            let own = Vec::from_iter(support(&row).map(ticket).filter(|it| it.sum.is_finite()));
            (!own.is_empty()).then(|| take(own)).is_none()
        };
        let mut died = Vec::new();
        for (rank, beam) in beams.iter().enumerate() {
            died.extend(dies(rank, self.values(prompt, beam)?).then_some(rank));
        }
        if died.len() == beams.len() && self.rules.profile.stop.conflict == Conflict::ConstraintWins {
            died.retain(|&rank| dies(rank, self.rules.forced_values(&beams[rank])));
        }
        Ok(died)
    }

    /// The step after `before` in which these candidates were drawn, in this order.
    pub fn step_among(
        &self,
        prompt: &[Token],
        before: Step,
        tickets: &[Ticket],
        ties: &mut impl TieBreaker,
    ) -> Result<Step, Refusal> {
        let keeps_their_order = self.rules.choices.drawn_order == DrawnOrder::AsDrawn;
        let model = Drawn { tickets, vocab_size: self.request.model.vocab_size, keeps_their_order };
        self.rules.step_with(prompt, before, &model, ties)
    }
}

impl Search<'_> {
    /// The highest sums after Gumbel noise are a draw without replacement, in proportion to exp(S).
    pub(super) fn sampled_step(
        &self,
        (random, row): (&Random, usize),
        prompt: &[Token],
        before: Step,
        ties: &mut impl TieBreaker,
    ) -> Result<Step, Refusal> {
        let (count, mut leaders) = (self.drawn_count(), Vec::<(f64, Ticket)>::new());
        let draws_a_step = self.request.beam_width * self.request.model.vocab_size;
        let mut draws = random.seeded_from(row, before.number * draws_a_step);
        let died = self.tickets(prompt, &before.live, |own| {
            let noisy = |(it, draw): (Ticket, f64)| (f64::from(it.sum) - (-draw.ln()).ln(), it);
            leaders.extend(own.into_iter().zip(&mut draws).map(noisy));
            if leaders.len() > count {
                leaders.select_nth_unstable_by(count, |left, right| right.0.total_cmp(&left.0));
                leaders.truncate(count);
            }
        })?;
        leaders.sort_by(|left, right| right.0.total_cmp(&left.0));
        let drawn = Vec::from_iter(leaders.into_iter().map(|(_, ticket)| ticket));
        Ok(Step { died, ..self.step_among(prompt, before, &drawn, ties)? })
    }
}
