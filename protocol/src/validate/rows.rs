//! The operations whose logits are in the request.

use std::collections::HashSet;

use super::parts::{self, Checked};
use super::work;
use crate::request::{ApplyMask, Logits, Process, Processor, Sample};
use crate::{Real, Refusal, Token, limits};

/// Checks a batch of rows of one length, and gives that length.
fn rectangle(rows: &[Vec<Real>]) -> Result<usize, Refusal> {
    parts::count("logits", rows.len(), limits::BATCH)?;
    parts::count("logits[0]", rows[0].len(), limits::VOCAB_SIZE)?;
    limits::check("logits", &[rows.len(), rows[0].len()], limits::GIVEN_LOGITS)?;
    parts::each("logits", rows, |field, row| parts::logits(field, row, rows[0].len()))?;
    Ok(rows[0].len())
}

/// Checks a batch of rank 3, and gives the length of its rows.
fn cuboid(batch: &[Vec<Vec<Real>>]) -> Result<usize, Refusal> {
    parts::count("logits", batch.len(), limits::BATCH)?;
    parts::count("logits[0]", batch[0].len(), limits::TOKENS)?;
    let vocab_size = batch[0][0].len();
    parts::count("logits[0][0]", vocab_size, limits::VOCAB_SIZE)?;
    limits::check("logits", &[batch.len(), batch[0].len(), vocab_size], limits::GIVEN_LOGITS)?;
    parts::each("logits", batch, |field, positions| {
        parts::length(field, positions.len(), batch[0].len(), "logits[0]")?;
        parts::each(field, positions, |field, row| parts::logits(field, row, vocab_size))
    })?;
    Ok(vocab_size)
}

fn histories(histories: &[Vec<Token>], batch: usize, vocab_size: usize) -> Checked {
    parts::length("histories", histories.len(), batch, "the batch")?;
    parts::each("histories", histories, |field, history| {
        limits::check(field, &[history.len()], limits::TOKENS)?;
        parts::tokens(field, history, vocab_size)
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
    parts::chains(shared, own, batch, vocab_size)?;
    let row = work::Row { vocab_size, history: work::longest(histories), vocabulary: None };
    work::rule_reads("the batch", batch, row.chain_reads(shared, own))
}

impl Process {
    /// Checks every field.
    pub fn validate(&self) -> Result<(), Refusal> {
        let (batch, vocab_size) = match &self.logits {
            Logits::Rows(rows) => (rows.len(), rectangle(rows)?),
            Logits::Positions(rows) => (rows.len(), cuboid(rows)?),
        };
        histories(&self.histories, batch, vocab_size)?;
        chains(&self.processors, &self.row_processors, batch, vocab_size, &self.histories)
    }
}

impl Sample {
    /// Checks every field.
    pub fn validate(&self) -> Result<(), Refusal> {
        let (batch, vocab_size) = (self.logits.len(), rectangle(&self.logits)?);
        if !self.histories.is_empty() {
            histories(&self.histories, batch, vocab_size)?;
        }
        chains(&self.processors, &self.row_processors, batch, vocab_size, &self.histories)?;
        parts::repeats(self.random.as_ref(), self.count, &vec![1; batch], vocab_size)
    }
}

impl ApplyMask {
    /// Checks every field.
    pub fn validate(&self) -> Result<(), Refusal> {
        parts::within("columns", self.view_columns(), 1..=rectangle(&self.logits)?)?;
        parts::within("masks", self.masks.len(), 1..=self.logits.len())?;
        let words = self.masks[0].len();
        parts::count("masks[0]", words, limits::VOCAB_SIZE)?;
        parts::each("masks", &self.masks, |field, mask| parts::length(field, mask.len(), words, "masks[0]"))?;
        parts::within("mask_words", self.view_words(), 1..=words)?;
        let mut seen = HashSet::new();
        parts::each("indices", &self.masked_rows(), |field, &row| {
            parts::within(field, row, 0..=self.masks.len() - 1)?;
            if seen.insert(row) {
                Ok(())
            } else {
                Err(Refusal::invalid(field, format_args!("row {row} is given twice")))
            }
        })
    }
}
