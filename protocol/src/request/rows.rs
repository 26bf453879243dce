//! Operations on rows of logits that the request itself holds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Processor, Random, is_once, once};
use crate::{Real, Token};

/// `[batch][vocab]`, or `[batch][position][vocab]` of which only the last position changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"logits of rank 2 or 3, each a number or "-inf""#)]
pub enum Logits {
    /// Rank 2.
    Rows(Vec<Vec<Real>>),
    /// Rank 3.
    Positions(Vec<Vec<Vec<Real>>>),
}

impl Logits {
    /// The positions of each batch row. At rank 2 there is one.
    #[doc(hidden)]
    pub fn batch(&self) -> Vec<&[Vec<Real>]> {
        match self {
            Self::Rows(rows) => rows.chunks(1).collect(),
            Self::Positions(rows) => rows.iter().map(Vec::as_slice).collect(),
        }
    }

    /// The row that processors change, for each batch row that has one.
    #[doc(hidden)]
    pub fn last_positions_mut(&mut self) -> Vec<&mut Vec<Real>> {
        match self {
            Self::Rows(rows) => rows.iter_mut().collect(),
            Self::Positions(rows) => rows.iter_mut().filter_map(|positions| positions.last_mut()).collect(),
        }
    }
}

/// A chain of processors, applied to a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Process {
    /// The batch.
    pub logits: Logits,
    /// Each batch row's history.
    pub histories: Vec<Vec<Token>>,
    /// The chain of every row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processors: Vec<Processor>,
    /// One chain a batch row, in place of `processors`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_processors: Vec<Vec<Processor>>,
}

impl Process {
    /// One chain for every row.
    pub fn new(logits: Logits, histories: Vec<Vec<Token>>, processors: Vec<Processor>) -> Self {
        Self { logits, histories, processors, row_processors: Vec::new() }
    }

    /// The chain of one batch row.
    pub fn chain(&self, row: usize) -> &[Processor] {
        self.row_processors.get(row).unwrap_or(&self.processors)
    }
}

/// Tokens drawn from each row of a batch, after its processors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Sample {
    /// `[batch][vocab]`.
    pub logits: Vec<Vec<Real>>,
    /// Each row's history. All are empty if absent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histories: Vec<Vec<Token>>,
    /// The chain of every row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processors: Vec<Processor>,
    /// One chain a row, in place of `processors`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_processors: Vec<Vec<Processor>>,
    /// The source of draws, one a token. Without it the best token is taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub random: Option<Random>,
    /// How many independent tokens to draw from each row.
    #[serde(
        default = "once",
        skip_serializing_if = "is_once",
        deserialize_with = "super::size::deserialize"
    )]
    pub count: usize,
}

impl Sample {
    /// The best token of each row.
    pub fn new(logits: Vec<Vec<Real>>) -> Self {
        let (histories, processors, row_processors) = Default::default();
        Self { logits, histories, processors, row_processors, random: None, count: 1 }
    }

    /// The chain of one row.
    pub fn chain(&self, row: usize) -> &[Processor] {
        self.row_processors.get(row).unwrap_or(&self.processors)
    }

    /// The history of one row.
    pub fn history(&self, row: usize) -> &[Token] {
        self.histories.get(row).map_or(&[], Vec::as_slice)
    }
}

/// Bitmasks applied in place to a view of a buffer of logits. The whole buffer comes back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ApplyMask {
    /// The buffer. The engine is given its first rows, one for each mask; any others guard its end.
    pub logits: Vec<Vec<Real>>,
    /// The engine is given this many columns, so that its rows are strided. All if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<usize>,
    /// Mask i belongs to row i.
    pub masks: Vec<Vec<u32>>,
    /// The engine is given this many words of each mask, so that they are strided. All if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_words: Option<usize>,
    /// The rows to mask, each once and in any order. All if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indices: Option<Vec<usize>>,
}

impl ApplyMask {
    /// Packed masks for the first rows of packed logits.
    pub fn new(logits: Vec<Vec<Real>>, masks: Vec<Vec<u32>>) -> Self {
        Self { logits, columns: None, masks, mask_words: None, indices: None }
    }

    /// `columns`, or its default.
    pub fn view_columns(&self) -> usize {
        self.columns.unwrap_or(self.logits.first().map_or(0, Vec::len))
    }

    /// `mask_words`, or its default.
    pub fn view_words(&self) -> usize {
        self.mask_words.unwrap_or(self.masks.first().map_or(0, Vec::len))
    }

    /// `indices`, or its default.
    pub fn masked_rows(&self) -> Vec<usize> {
        self.indices.clone().unwrap_or_else(|| (0..self.masks.len()).collect())
    }
}
