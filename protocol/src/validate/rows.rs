//! The operations whose logits are in the request, and buffers of masks.

use std::collections::HashSet;

use super::{processor, work};
use crate::checks::{self, Checked};
use crate::request::{ApplyMask, Fill, Logits, Process, Processor, Sample};
use crate::{Real, Refusal, Token, bitmask, limits};

/// Checks a batch of rows of one length, and gives that length.
fn rectangle(rows: &[Vec<Real>], most_logits: usize) -> Result<usize, Refusal> {
    checks::count("logits", rows.len(), limits::BATCH)?;
    checks::count("logits[0]", rows[0].len(), limits::VOCAB_SIZE)?;
    limits::check("logits", &[rows.len(), rows[0].len()], most_logits)?;
    checks::each("logits", rows, |field, row| checks::logits(field, row, rows[0].len()))?;
    Ok(rows[0].len())
}

/// Checks a batch of rank 3, and gives the length of its rows.
fn cuboid(batch: &[Vec<Vec<Real>>]) -> Result<usize, Refusal> {
    checks::count("logits", batch.len(), limits::BATCH)?;
    checks::count("logits[0]", batch[0].len(), limits::TOKENS)?;
    let vocab_size = batch[0][0].len();
    checks::count("logits[0][0]", vocab_size, limits::VOCAB_SIZE)?;
    limits::check("logits", &[batch.len(), batch[0].len(), vocab_size], limits::GIVEN_LOGITS)?;
    checks::each("logits", batch, |field, positions| {
        checks::length(field, positions.len(), batch[0].len(), "logits[0]")?;
        checks::each(field, positions, |field, row| checks::logits(field, row, vocab_size))
    })?;
    Ok(vocab_size)
}

fn histories(histories: &[Vec<Token>], batch: usize, vocab_size: usize) -> Checked {
    checks::length("histories", histories.len(), batch, "the batch")?;
    checks::each("histories", histories, |field, history| {
        limits::check(field, &[history.len()], limits::CONTEXT)?;
        checks::tokens(field, history, vocab_size)
    })
}

/// Checks the chains of a batch, and what they read.
fn chains(
    shared: &[Processor],
    own: &[Vec<Processor>],
    batch: usize,
    vocab_size: usize,
    histories: &[Vec<Token>],
) -> Checked {
    processor::chains(shared, own, batch, vocab_size)?;
    let row = work::Row { vocab_size, history: work::longest(histories), vocabulary: None };
    work::rule_reads("the batch", batch, row.chain_reads(shared, own))
}

impl Process {
    /// Checks every field.
    pub fn validate(&self) -> Result<(), Refusal> {
        let (batch, vocab_size) = match &self.logits {
            Logits::Rows(rows) => (rows.len(), rectangle(rows, limits::GIVEN_LOGITS)?),
            Logits::Positions(rows) => (rows.len(), cuboid(rows)?),
        };
        histories(&self.histories, batch, vocab_size)?;
        chains(&self.processors, &self.row_processors, batch, vocab_size, &self.histories)
    }
}

impl Sample {
    /// Checks every field.
    pub fn validate(&self) -> Result<(), Refusal> {
        let (batch, vocab_size) = (self.logits.len(), rectangle(&self.logits, limits::SAMPLED_LOGITS)?);
        if !self.histories.is_empty() {
            histories(&self.histories, batch, vocab_size)?;
        }
        chains(&self.processors, &self.row_processors, batch, vocab_size, &self.histories)?;
        checks::repeats(self.random.as_ref(), self.count, &vec![1; batch], vocab_size)
    }
}

impl ApplyMask {
    /// Checks every field.
    pub fn validate(&self) -> Result<(), Refusal> {
        checks::within("columns", self.view_columns(), 1..=rectangle(&self.logits, limits::GIVEN_LOGITS)?)?;
        checks::within("masks", self.masks.len(), 1..=self.logits.len())?;
        let words = self.masks[0].len();
        checks::count("masks[0]", words, limits::VOCAB_SIZE)?;
        checks::each("masks", &self.masks, |field, mask| {
            checks::length(field, mask.len(), words, "masks[0]")
        })?;
        checks::within("mask_words", self.view_words(), 1..=words)?;
        let mut seen = HashSet::new();
        checks::each("indices", &self.masked_rows(), |field, &row| {
            checks::within(field, row, 0..=self.masks.len() - 1)?;
            if seen.insert(row) {
                Ok(())
            } else {
                Err(Refusal::invalid(field, format_args!("row {row} is given twice")))
            }
        })
    }
}

impl Fill {
    pub(super) fn validate(&self, vocab_size: usize) -> Checked {
        checks::count("fill.buffer", self.buffer.len(), limits::BATCH)?;
        let (stride, words) = (self.buffer[0].len(), bitmask::words(vocab_size));
        limits::check("fill.buffer", &[self.buffer.len(), stride], limits::MASK_WORDS)?;
        if stride < words {
            let cause = format_args!("has {stride} words, but a mask needs {words}");
            return Err(Refusal::invalid("fill.buffer[0]", cause));
        }
        checks::each("fill.buffer", &self.buffer, |field, row| {
            checks::length(field, row.len(), stride, "fill.buffer[0]")
        })?;
        checks::within("fill.row", self.row, 0..=self.buffer.len() - 1)
    }
}
