//! Every result of a small sampled search, with its probability.

use std::collections::BTreeMap;

use logitmus_analysis::closeness::Closeness;
use logitmus_oracle::beam::ties::Standing;
use logitmus_oracle::beam::{Step, Ticket};
use logitmus_protocol::Token;
use logitmus_protocol::profile::DrawnOrder;

use super::Prompt;

/// The work that one request may take, in units of one logit.
pub(super) const WORK: usize = 1 << 21;
/// What a beam costs at a step besides its logits and its history.
const BEAM: usize = 256;
/// What one more draw costs for each candidate that it may take.
const DRAW: usize = 32;
/// Sums further apart than this have weights that an f64 cannot compare.
const WIDEST_SPREAD: f32 = 600.0;

/// Returned sequences, sorted by their tokens.
pub(super) type Outcome = Vec<Vec<Token>>;
/// The indices of the candidates that a step may draw, with the probability that it does.
type Ways = BTreeMap<Vec<usize>, f64>;

#[derive(Default)]
pub(super) struct Outcomes {
    pub probabilities: BTreeMap<Outcome, f64>,
    /// The relative error of each.
    pub error: f64,
}

struct Lottery {
    tickets: Vec<Ticket>,
    ways: Ways,
    /// The relative error of each probability.
    error: f64,
}

impl Prompt<'_> {
    /// None if there are too many, or if some draws lead to a close call or a refusal.
    pub(super) fn outcomes(&self, work: &mut usize) -> Option<Outcomes> {
        let (search, mut outcomes) = (self.search, Outcomes::default());
        let mut ties = Closeness { tolerance: self.tolerance, is_clear: true };
        let mut level = vec![(search.rules.start(), 1.0)];
        while !level.is_empty() && ties.is_clear {
            let lotteries: Vec<Lottery> =
                level.iter().map(|(step, _)| self.lottery(step, work)).collect::<Option<_>>()?;
            outcomes.error += lotteries.iter().map(|it| it.error).fold(0.0, f64::max);
            for ((before, reached), lottery) in std::mem::take(&mut level).into_iter().zip(lotteries) {
                for (indices, chance) in lottery.ways {
                    let drawn = Vec::from_iter(indices.into_iter().map(|index| lottery.tickets[index]));
                    let step = search.step_among(self.tokens, before.clone(), &drawn, &mut ties).ok()?;
                    if step.stop.is_none() {
                        level.push((step, reached * chance));
                        continue;
                    }
                    let mut result =
                        Vec::from_iter(search.result(step, &mut ties).into_iter().map(|it| it.tokens));
                    result.sort_unstable();
                    *outcomes.probabilities.entry(result).or_default() += reached * chance;
                }
            }
        }
        ties.is_clear.then_some(outcomes)
    }

    /// What the step after this one may draw, if `work` pays for trying it all.
    fn lottery(&self, step: &Step, work: &mut usize) -> Option<Lottery> {
        let (search, mut tickets) = (self.search, Vec::new());
        let cost =
            step.live.len() * (BEAM + search.request.model.vocab_size + self.tokens.len() + step.number);
        *work = work.checked_sub(cost)?;
        search.tickets(self.tokens, &step.live, |own| tickets.extend(own)).ok()?;
        let (sums, count) =
            (Vec::from_iter(tickets.iter().map(|it| it.sum)), search.drawn_count().min(tickets.len()));
        let ways = ways_to_draw(&sums, count, search.rules.choices.drawn_order == DrawnOrder::AsDrawn, work)?;
        *work = work.checked_sub(ways.len().saturating_mul(cost))?;
        // Each draw is a weight over a total of weights, and either may be off by the error of a sum.
        let errors = sums.iter().map(|&sum| self.tolerance.of(Standing::of_sum(sum, step.number + 1)));
        let error = if ways.len() > 1 { 2.0 * count as f64 * errors.fold(0.0, f64::max) } else { 0.0 };
        step.live.iter().all(|beam| self.truncations_are_clear(beam)).then_some(Lottery {
            tickets,
            ways,
            error,
        })
    }
}

/// For `count` draws without replacement, each in proportion to the exponential of a sum.
fn ways_to_draw(sums: &[f32], count: usize, order_counts: bool, work: &mut usize) -> Option<Ways> {
    if count == sums.len() && !order_counts {
        return Some(Ways::from([(Vec::from_iter(0..count), 1.0)]));
    }
    let best = sums.iter().copied().fold(f32::MIN, f32::max);
    let weight = |&sum: &f32| (best - sum <= WIDEST_SPREAD).then(|| f64::from(sum - best).exp());
    let weights: Vec<f64> = sums.iter().map(weight).collect::<Option<_>>()?;
    let mut ways = Ways::from([(Vec::new(), 1.0)]);
    for _ in 0..count {
        *work = work.checked_sub(ways.len().saturating_mul(sums.len() * DRAW))?;
        for (drawn, chance) in std::mem::take(&mut ways) {
            let left = || (0..sums.len()).filter(|index| !drawn.contains(index));
            let total: f64 = left().map(|index| weights[index]).sum();
            for index in left() {
                let mut more = drawn.clone();
                more.insert(
                    if order_counts { drawn.len() } else { drawn.partition_point(|&it| it < index) },
                    index,
                );
                *ways.entry(more).or_default() += chance * (weights[index] / total);
            }
        }
    }
    Some(ways)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chance_of_a_set_adds_up_those_of_its_orders() {
        let chance = |drawn: [usize; 2], order_counts| {
            ways_to_draw(&[0.5, 0.3, 0.2].map(f32::ln), 2, order_counts, &mut { WORK }).unwrap()[&drawn[..]]
        };
        let (best_first, best_last) = (0.5 * 0.2 / 0.5, 0.2 * 0.5 / 0.8);
        assert!((chance([2, 0], true) - best_last).abs() < 1e-6);
        assert!((chance([0, 2], false) - best_first - best_last).abs() < 1e-6);
    }
}
