//! The range of each processor's parameters, and its cost.

use std::fmt::Display;

use super::work::{READS_A_SORT, Row, total_length};
use crate::checks::{Checked, count, each, length, sequences, token_values, tokens, within};
use crate::request::Processor;
use crate::{Refusal, limits};

/// Checks a chain of processors that a request gives in `field`.
pub fn validate_chain(field: impl Display, chain: &[Processor], vocab_size: usize) -> Checked {
    limits::check(&field, &[chain.len()], limits::PROCESSORS)?;
    each(field, chain, |path, processor| parameters(&path, processor, vocab_size))
}

fn parameters(path: &dyn Display, processor: &Processor, vocab_size: usize) -> Checked {
    let wrapped = |inner: &Processor, kinds: [&str; 3]| {
        let path = format_args!("{path}.processor");
        if !kinds.contains(&inner.kind()) {
            let [first, second, third] = kinds;
            let cause = format_args!("must be {first}, {second} or {third}, not {}", inner.kind());
            return Err(Refusal::invalid(path, cause));
        }
        parameters(&path, inner, vocab_size)
    };
    match processor {
        Processor::Temperature { value } => within(format_args!("{path}.value"), *value, 1e-6..=1e6),
        Processor::TopK { k } => count(format_args!("{path}.k"), *k, usize::MAX),
        Processor::TopP { p } | Processor::MinP { p } | Processor::TypicalP { p } => {
            within(format_args!("{path}.p"), *p, 0.0..=1.0)
        }
        Processor::RepetitionPenalty { penalty } => {
            within(format_args!("{path}.penalty"), *penalty, 1e-6..=1e6)
        }
        Processor::FrequencyPenalty { penalty } | Processor::PresencePenalty { penalty } => {
            within(format_args!("{path}.penalty"), *penalty, -1e6..=1e6)
        }
        Processor::NoRepeatNgram { size } => count(format_args!("{path}.size"), *size, limits::TOKENS),
        Processor::BadWords { sequences: list } => {
            sequences(format_args!("{path}.sequences"), list, vocab_size)
        }
        Processor::LogitBias { bias } => token_values(format_args!("{path}.bias"), bias, vocab_size),
        Processor::AllowedTokens { tokens: list } | Processor::ForbiddenTokens { tokens: list } => {
            tokens(format_args!("{path}.tokens"), list, vocab_size)
        }
        Processor::MinKeep { count: least, processor } => {
            count(format_args!("{path}.count"), *least, usize::MAX)?;
            wrapped(processor, ["top_p", "min_p", "typical_p"])
        }
        Processor::PenaltyWindow { size, processor } => {
            count(format_args!("{path}.size"), *size, usize::MAX)?;
            wrapped(processor, ["repetition_penalty", "frequency_penalty", "presence_penalty"])
        }
    }
}

/// One chain for all rows, or one for each.
pub(crate) fn chains(
    shared: &[Processor],
    own: &[Vec<Processor>],
    batch: usize,
    vocab_size: usize,
) -> Checked {
    if own.is_empty() {
        return validate_chain("processors", shared, vocab_size);
    }
    if !shared.is_empty() {
        return Err(Refusal::invalid("row_processors", "cannot be given together with processors"));
    }
    length("row_processors", own.len(), batch, "the batch")?;
    each("row_processors", own, |field, chain| validate_chain(field, chain, vocab_size))
}

/// The values that a processor reads for one row.
pub(super) fn reads(processor: &Processor, Row { vocab_size, history, .. }: Row) -> usize {
    let beside_the_row = match processor {
        Processor::Temperature { .. } | Processor::MinP { .. } => 0,
        Processor::TopK { .. } | Processor::TopP { .. } | Processor::TypicalP { .. } => {
            READS_A_SORT * vocab_size
        }
        Processor::MinKeep { .. } => 2 * READS_A_SORT * vocab_size,
        Processor::PenaltyWindow { size, .. } => history.min(*size),
        Processor::RepetitionPenalty { .. }
        | Processor::FrequencyPenalty { .. }
        | Processor::PresencePenalty { .. } => history,
        Processor::NoRepeatNgram { size } => history * size,
        Processor::BadWords { sequences } => total_length(sequences),
        Processor::LogitBias { bias } => bias.len(),
        Processor::AllowedTokens { tokens } | Processor::ForbiddenTokens { tokens } => tokens.len(),
    };
    vocab_size + beside_the_row
}
