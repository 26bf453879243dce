//! Evaluates a scripted model.

use std::collections::{HashMap, HashSet};

use logitmus_protocol::request::{Row, ScriptedModel};
use logitmus_protocol::{Token, known};

use crate::hash::mix;
use crate::prompted;

/// A valid scripted model, indexed by history.
pub struct Script<'a> {
    model: &'a ScriptedModel,
    rows: HashMap<&'a [Token], &'a Row>,
    /// The lengths of their histories. One of any other length need not be read to be looked up.
    lengths: HashSet<usize>,
}

impl<'a> Script<'a> {
    /// Indexes the rows.
    pub fn new(model: &'a ScriptedModel) -> Self {
        let rows = model.rows.iter().map(|row| (row.history.as_slice(), &row.logits)).collect();
        Self { model, rows, lengths: model.rows.iter().map(|row| row.history.len()).collect() }
    }

    /// The logits that follow a whole history, prompt included.
    pub fn logits(&self, history: &[Token]) -> Vec<f32> {
        self.logits_from(history, self.hash(history))
    }

    /// The hash that the default row is drawn from, if it is seeded.
    pub fn hash(&self, history: &[Token]) -> u32 {
        if let Row::Seeded { seed } = self.model.default { history_hash(seed, history) } else { 0 }
    }

    /// The same logits, for a caller that has kept [`Self::hash`] up with [`extend_hash`].
    pub fn logits_from(&self, history: &[Token], hash: u32) -> Vec<f32> {
        let vocab_size = self.model.vocab_size;
        let own = self.lengths.contains(&history.len()).then(|| self.rows.get(history)).flatten();
        match own.copied().unwrap_or(&self.model.default).known() {
            known::Row::List(values) => values.iter().map(|value| value.0).collect(),
            known::Row::Sparse { fill, set } => {
                let mut row = vec![fill.0; vocab_size];
                set.iter().for_each(|&(token, value)| row[token as usize] = value.0);
                row
            }
            known::Row::Seeded { seed } => {
                let hash = if own.is_some() { history_hash(*seed, history) } else { hash };
                (0..vocab_size as Token).map(|token| seeded_logit(hash, token)).collect()
            }
            known::Row::Prompted { role, .. } => prompted::logits(*role, history, vocab_size),
        }
    }
}

const GOLDEN: u32 = 0x9E37_79B9;

/// The hash that a seeded row is drawn from.
pub fn history_hash(seed: u32, history: &[Token]) -> u32 {
    history.iter().copied().fold(mix(seed), extend_hash)
}

/// The hash of a history with one more token.
pub fn extend_hash(hash: u32, token: Token) -> u32 {
    mix((hash ^ token).wrapping_add(GOLDEN))
}

/// About -log2 of a uniform draw, so that a few tokens stand out at any vocabulary size, as in a real
/// model. It is a multiple of 1/256 below 25 with 8 significant bits: exact in f16 and bf16.
pub fn seeded_logit(history_hash: u32, token: Token) -> f32 {
    let draw = mix(history_hash ^ token.wrapping_mul(GOLDEN)) >> 8 | 1;
    // The bits of a float are a piecewise-linear logarithm of it.
    let steps = (16_777_216.0_f32.to_bits() - (draw as f32).to_bits()) >> 15;
    f32::from_bits((steps as f32 / 256.0).to_bits() & 0xFFFF_0000)
}
