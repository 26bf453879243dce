//! A chain of processors, with its ties settled the way that the engine settled them.

use logitmus_analysis::tolerance::Tolerance;
use logitmus_oracle::processors::{BANNED, apply, ranked, support};
use logitmus_protocol::Token;
use logitmus_protocol::profile::ProcessChoices;
use logitmus_protocol::request::Processor;

use super::Hearing;

impl Hearing<'_> {
    /// Applies `chain` to `row`. Of tokens tied at a cut, those that `engine_kept` are kept first.
    /// If rounding could move a cut, the case is undecided, the result is false, and the row is left
    /// with only the bans that hold however the cuts go.
    pub(super) fn apply_chain(
        &mut self,
        chain: &[Processor],
        history: &[Token],
        row: &mut [f32],
        tolerance: &Tolerance,
        engine_kept: impl Fn(Token) -> bool,
    ) -> bool {
        let (choices, entered) = (self.profile.process, row.to_vec());
        for (index, processor) in chain.iter().enumerate() {
            let before = processor.truncates().then(|| row.to_vec());
            apply(processor, history, row, choices);
            let Some(before) = before else { continue };
            let (order, kept) = (ranked(&before), support(row).count());
            let value = |rank: usize| order.get(rank).map(|&token| before[token as usize]);
            let edge = kept.checked_sub(1).and_then(value).zip(value(kept));

            let is_nearly_tied = edge
                .is_some_and(|(last, next)| last != next && f64::from(last - next) <= 2.0 * tolerance.logit);
            if is_nearly_tied
                || (!self.is_exact && threshold_is_close(processor, &before, kept, tolerance, choices))
            {
                self.exam.undecided =
                    Some(format!("the cut of {} is within the engine's rounding error", processor.kind()));
                row.copy_from_slice(&entered);
                chain.iter().filter(|it| !it.truncates()).for_each(|it| apply(it, history, row, choices));
                return false;
            }
            if let Some((tied_value, _)) = edge.filter(|(last, next)| last == next) {
                let mut tied: Vec<Token> =
                    order.into_iter().filter(|&token| before[token as usize] == tied_value).collect();
                let places = tied.iter().filter(|&&token| row[token as usize] != BANNED).count();
                // A token that the rest of the chain bans may have taken a place unseen.
                let mut later = before.clone();
                chain[index + 1..]
                    .iter()
                    .filter(|it| !it.truncates())
                    .for_each(|it| apply(it, history, &mut later, choices));
                tied.sort_by_key(|&token| (!engine_kept(token), later[token as usize] != BANNED));
                for (rank, token) in tied.into_iter().enumerate() {
                    row[token as usize] = if rank < places { before[token as usize] } else { BANNED };
                }
            }
        }
        true
    }
}

/// Whether a threshold moved by the error of a probability would keep another number of tokens.
fn threshold_is_close(
    processor: &Processor,
    before: &[f32],
    kept: usize,
    tolerance: &Tolerance,
    choices: ProcessChoices,
) -> bool {
    [-1.0, 1.0].into_iter().any(|direction| {
        let moved = |threshold: f64| (threshold * (direction * tolerance.log_probability).exp()).min(1.0);
        let processor = match *processor {
            Processor::TopP { p } if p < 1.0 => Processor::TopP { p: moved(p) },
            Processor::MinP { p } => Processor::MinP { p: moved(p) },
            _ => return false,
        };
        let mut row = before.to_vec();
        apply(&processor, &[], &mut row, choices);
        support(&row).count() != kept
    })
}
