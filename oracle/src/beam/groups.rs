//! Diverse beam search: groups that are each a search of their own, and avoid the tokens of those before them.

use std::collections::BTreeMap;

use logitmus_protocol::reply::Finish;
use logitmus_protocol::{Refusal, Token};

use super::ties::TieBreaker;
use super::{Beam, Candidate, Model, Search, Step};

/// The script after one prompt, less the penalty.
struct Penalised<'a> {
    search: &'a Search<'a>,
    prompt: &'a [Token],
    /// How many beams of the earlier groups took each token at this step.
    taken: &'a BTreeMap<Token, u32>,
}

impl Model for Penalised<'_> {
    fn values(&self, _: usize, beam: &Beam) -> Result<Vec<f32>, Refusal> {
        let Self { search, prompt, taken } = self;
        let penalty = search.request.diversity_penalty as f32;
        search.rules.values_with(prompt, beam, search.logits(prompt, beam), |row| {
            taken.iter().for_each(|(&token, &count)| row[token as usize] -= count as f32 * penalty);
        })
    }
}

impl Search<'_> {
    /// Takes a step of each group that has not stopped, and gives them all as one.
    pub(super) fn grouped_step(
        &self,
        prompt: &[Token],
        groups: &mut [Step],
        ties: &mut impl TieBreaker,
    ) -> Result<Step, Refusal> {
        let (mut whole, mut taken) = (Step::default(), BTreeMap::new());
        for group in groups.iter_mut().filter(|group| group.stop.is_none()) {
            let model = Penalised { search: self, prompt, taken: &taken };
            *group = self.rules.step_with(prompt, std::mem::take(group), &model, ties)?;
            let capped = group.pool.iter().filter(|it| it.finish == Finish::Length && group.live.is_empty());
            for tokens in group.live.iter().map(|it| &it.tokens).chain(capped.map(|it| &it.tokens)) {
                *taken.entry(tokens[group.number - 1]).or_default() += 1;
            }
            whole.append(group);
        }
        whole.stop = whole.stop.filter(|_| whole.live.is_empty());
        whole.pool = groups.iter().flat_map(|group| group.pool.iter().cloned()).collect();
        whole.pool.sort_by(|left, right| right.score.total_cmp(&left.score));
        Ok(whole)
    }
}

impl Step {
    /// Adds a group's beams and candidates after those of the earlier groups.
    fn append(&mut self, group: &Self) {
        let first = self.parents.len();
        let moved = |it: &Candidate| Candidate { parent: first + it.parent, ..*it };
        (self.number, self.stop) = (group.number, group.stop);
        self.parents.extend_from_slice(&group.parents);
        self.died.extend(group.died.iter().map(|rank| first + rank));
        self.candidates.extend(group.candidates.iter().map(moved));
        self.finishers.extend(group.finishers.iter().map(moved));
        let going_on = group.live.iter().filter(|_| group.stop.is_none());
        self.live.extend(going_on.map(|beam| Beam { parent: first + beam.parent, ..beam.clone() }));
    }
}
