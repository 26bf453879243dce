//! A chain of processors, with its ties settled the way that the engine settled them.

use logitmus_analysis::cuts::{Edge, Margin, is_typical, threshold_is_close, typical_order_is_close};
use logitmus_analysis::tolerance::Tolerance;
use logitmus_oracle::processors::{BANNED, Past, ranked, support};
use logitmus_protocol::Token;
use logitmus_protocol::request::Processor;

use super::Hearing;

impl Hearing<'_> {
    /// Applies `chain` to `row`. Of tokens tied at a cut, those that `engine_kept` are kept first.
    /// If rounding could move a cut, the case is undecided, the result is false, and the row is left
    /// with only the bans that hold however the cuts go.
    pub(super) fn apply_chain(
        &mut self,
        chain: &[Processor],
        past: Past,
        row: &mut [f32],
        tolerance: &Tolerance,
        engine_kept: impl Fn(Token) -> bool,
    ) -> bool {
        let (choices, entered) = (self.profile.process, row.to_vec());
        for (index, processor) in chain.iter().enumerate() {
            let before = processor.truncates().then(|| row.to_vec());
            past.apply(processor, row, choices);
            let Some(before) = before else { continue };
            let edge = Edge::after_first(processor, &before, support(row).count());
            let is_nearly_tied = match is_typical(processor) {
                true => typical_order_is_close(processor, &before, support(row).count(), tolerance),
                false => {
                    edge.is_some_and(|it| it.gap() > 0.0 && it.gap() <= 2.0 * tolerance.near(it.last_kept))
                }
            };
            // The engine's format holds no probability as small as this ratio.
            let underflows = matches!(processor.unwrapped(), Processor::MinP { p }
                if *p > 0.0 && p.ln() < f64::from(tolerance.least_log_probability));
            // Engines differ on a typical prefix of exactly p.
            let is_exact = self.is_exact && !is_typical(processor);
            let margin = Margin::Relative(tolerance.log_probability);
            if is_nearly_tied
                || underflows
                || (!is_exact && threshold_is_close(processor, &before, choices, margin))
            {
                self.exam.undecided =
                    Some(format!("the cut of {} is within the engine's rounding error", processor.kind()));
                row.copy_from_slice(&entered);
                chain.iter().filter(|it| !it.truncates()).for_each(|it| past.apply(it, row, choices));
                return false;
            }
            if let Some(edge) = edge.filter(|edge| edge.gap() == 0.0) {
                self.exam.pool.is_spoilt = true;
                let mut tied = ranked(&before);
                tied.retain(|&token| before[token as usize] == edge.last_kept);
                let places = tied.iter().filter(|&&token| row[token as usize] != BANNED).count();
                // A token that the rest of the chain bans may have taken a place unseen.
                let mut later = before.clone();
                chain[index + 1..]
                    .iter()
                    .filter(|it| !it.truncates())
                    .for_each(|it| past.apply(it, &mut later, choices));
                tied.sort_by_key(|&token| (!engine_kept(token), later[token as usize] != BANNED));
                for (rank, token) in tied.into_iter().enumerate() {
                    row[token as usize] = if rank < places { before[token as usize] } else { BANNED };
                }
            }
        }
        true
    }
}
