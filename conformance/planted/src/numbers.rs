//! Rounding to the engine's formats, and the softmax.

use half::{bf16, f16};
use logitmus_protocol::{Dtype, Real, Token};

use crate::Engine;
use crate::faults::*;

pub(crate) const BANNED: f32 = f32::NEG_INFINITY;

pub(crate) fn rounded(dtype: Dtype, value: f32) -> f32 {
    match dtype {
        Dtype::F16 => f16::from_f32(value).to_f32(),
        Dtype::Bf16 => bf16::from_f32(value).to_f32(),
        _ => value,
    }
}

/// A careful engine holds in f32 what its own format would overflow on.
fn rounded_or_widened(dtype: Dtype, value: f32) -> f32 {
    Some(rounded(dtype, value)).filter(|narrow| narrow.is_finite()).unwrap_or(value)
}

pub(crate) fn peak(row: &[f32]) -> f32 {
    row.iter().fold(BANNED, |best, &value| if value > best { value } else { best })
}

pub(crate) fn support(row: &[f32]) -> impl DoubleEndedIterator<Item = Token> {
    (0..row.len() as Token).filter(|&token| row[token as usize] != BANNED)
}

pub(crate) fn is_empty(row: &[f32]) -> bool {
    row.iter().all(|&value| value == BANNED)
}

pub(crate) fn keep_only(row: &mut [f32], tokens: &[Token]) {
    let kept: Vec<f32> = tokens.iter().map(|&token| row[token as usize]).collect();
    row.fill(BANNED);
    tokens.iter().zip(kept).for_each(|(&token, value)| row[token as usize] = value);
}

impl Engine {
    /// A value in the format of logits.
    pub(crate) fn as_logit(&self, value: f32) -> f32 {
        if self.has(&TINY_TEMPERATURE_OVERFLOWS_HALF) {
            return rounded(self.habits.dtypes.logits, value);
        }
        let dtype = if self.has(&UNDECLARED_HALF_LOGITS) { Dtype::F16 } else { self.habits.dtypes.logits };
        rounded_or_widened(dtype, value)
    }

    /// A value in the format of probabilities and sums.
    pub(crate) fn as_sum(&self, value: f32) -> f32 {
        let dtype = if self.has(&UNDECLARED_HALF_SUMS) { Dtype::F16 } else { self.habits.dtypes.sums };
        rounded_or_widened(dtype, value)
    }

    pub(crate) fn loaded(&self, mut row: Vec<f32>) -> Vec<f32> {
        if self.habits.dtypes.logits != Dtype::F32 {
            for value in &mut row {
                // The model's own tensor holds a logit below its range as -inf.
                let is_lost = rounded(self.habits.dtypes.logits, *value) == BANNED;
                *value = if is_lost { BANNED } else { self.as_logit(*value) };
            }
        }
        row
    }

    pub(crate) fn load(&self, row: &[Real]) -> Vec<f32> {
        self.loaded(row.iter().map(|value| value.0).collect())
    }

    /// The amount taken from each value, the exponentials of what is left, and their total.
    fn exponentials(&self, row: &[f32]) -> (f32, Vec<f32>, f64) {
        let shift = if self.has(&SOFTMAX_KEEPS_THE_MAXIMUM) { 0.0 } else { peak(row) };
        let weight = |&value: &f32| if value == BANNED { 0.0 } else { (value - shift).exp() };
        let weights: Vec<f32> = row.iter().map(weight).collect();
        let total = self.habits.summation.total(self.fitted(&SOFTMAX_SUMS_32768_TOKENS, 32_768, &weights));
        (shift, weights, total)
    }

    pub(crate) fn softmax(&self, row: &[f32]) -> Vec<f64> {
        let (_, weights, total) = self.exponentials(row);
        weights.into_iter().map(|weight| self.as_sum((f64::from(weight) / total) as f32).into()).collect()
    }

    pub(crate) fn log_softmax(&self, row: &mut [f32]) {
        if is_empty(row) {
            return row.fill(if self.has(&EMPTY_ROW_EVICTS_HEALTHY_BEAMS) { f32::NAN } else { BANNED });
        }
        let (shift, _, total) = self.exponentials(row);
        let log_total = self.as_sum(total.ln() as f32);
        row.iter_mut().for_each(|value| *value = self.as_sum(*value - shift - log_total));
    }
}
