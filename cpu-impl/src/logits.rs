//! Logits in the caller's memory.

use std::ops::Range;

use half::{bf16, f16};
use logitmus_common::step::checks;

use crate::error::{Result, require};

/// A type that logits may be stored in: `f32`, `half::f16` or `half::bf16`. Arithmetic is always in f32.
pub trait Logit: Sized {
    #[doc(hidden)]
    fn values(slice: &[Self]) -> Values<'_>;
}

impl Logit for f32 {
    fn values(slice: &[Self]) -> Values<'_> {
        Values::F32(slice)
    }
}

impl Logit for f16 {
    fn values(slice: &[Self]) -> Values<'_> {
        Values::F16(slice)
    }
}

impl Logit for bf16 {
    fn values(slice: &[Self]) -> Values<'_> {
        Values::Bf16(slice)
    }
}

/// A run of logits. No other crate can name this type, which seals [`Logit`]. It also keeps a step from being
/// generic, so the step is compiled here, with this crate's optimisation.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    F32(&'a [f32]),
    F16(&'a [f16]),
    Bf16(&'a [bf16]),
}

impl Values<'_> {
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::F32(values) => Self::F32(&values[range]),
            Self::F16(values) => Self::F16(&values[range]),
            Self::Bf16(values) => Self::Bf16(&values[range]),
        }
    }

    pub(crate) fn len(self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F16(values) => values.len(),
            Self::Bf16(values) => values.len(),
        }
    }

    #[inline]
    pub(crate) fn get(self, index: usize) -> f32 {
        match self {
            Self::F32(values) => values[index],
            Self::F16(values) => values[index].to_f32_const(),
            Self::Bf16(values) => values[index].to_f32(),
        }
    }

    /// The address of the first value, and the bytes of each.
    pub(crate) fn place(self) -> (*const i8, usize) {
        match self {
            Self::F32(values) => (values.as_ptr().cast(), size_of::<f32>()),
            Self::F16(values) => (values.as_ptr().cast(), size_of::<f16>()),
            Self::Bf16(values) => (values.as_ptr().cast(), size_of::<bf16>()),
        }
    }
}

/// A `[rows][vocab]` matrix of logits, borrowed from the caller. It needs no alignment beyond its type's.
#[derive(Clone, Copy, Debug)]
pub struct Logits<'a> {
    values: Values<'a>,
    rows: usize,
    vocab: usize,
    row_stride: usize,
}

impl<'a> Logits<'a> {
    /// Describes rows that lie `row_stride` elements apart, the first at the start of `values`. What lies
    /// between rows is ignored, and the slice may end with the last row.
    pub fn new<T: Logit>(values: &'a [T], rows: usize, vocab: usize, row_stride: usize) -> Result<Self> {
        require(rows > 0 && vocab > 0, || format!("{rows} × {vocab} logits are none at all"))?;
        checks::require_stride(vocab, "logits", row_stride)?;
        let needed = (rows - 1).saturating_mul(row_stride).saturating_add(vocab);
        require(values.len() >= needed, || {
            let given = values.len();
            format!("{rows} rows of {vocab} logits, {row_stride} apart, need {needed} values, not {given}")
        })?;
        Ok(Self { values: T::values(values), rows, vocab, row_stride })
    }

    /// Takes the rows as `[batch][positions]`, and describes only the last position of each.
    pub fn last_positions(&self, positions: usize) -> Result<Self> {
        checks::require_positions(self.rows, positions)?;
        let values = self.values.slice((positions - 1) * self.row_stride..self.values.len());
        Ok(Self { values, rows: self.rows / positions, row_stride: self.row_stride * positions, ..*self })
    }

    pub(crate) fn require_shape(&self, rows: usize, vocab: usize) -> Result<()> {
        checks::require_shape([self.rows, self.vocab], [rows, vocab])
    }

    pub(crate) fn row(&self, index: usize) -> Values<'a> {
        let start = index * self.row_stride;
        self.values.slice(start..start + self.vocab)
    }
}
