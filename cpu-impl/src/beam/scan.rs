//! The only full read of a row. It finds the softmax, and a bound on the S of each tile's candidates.
//! Log-probabilities are never written.

use logitmus_common::arithmetic::{TILE, ln_total};
use logitmus_protocol::Token;

use super::row::{Row, Softmax};
use crate::simd::{TileBuffer, TileSum};

/// Up to this many listed tokens of a tile are gathered while it is in the cache, for an exact bound. With
/// more, the tile's maximum is nearly as good, and free.
const WORTH_GATHERING: usize = TILE / 8;

#[derive(Debug)]
pub(super) struct Scan {
    pub softmax: Softmax,
    /// For each tile, an S that none of its candidates exceeds: -inf if it has none.
    pub bounds: Vec<f32>,
    /// Whether all that was read is finite or -inf. If not, the other fields mean nothing.
    pub is_sound: bool,
    sums: Vec<TileSum>,
}

impl Scan {
    pub(crate) fn new(vocab_size: usize) -> Self {
        let tiles = vocab_size.div_ceil(TILE);
        Self {
            softmax: Softmax::default(),
            bounds: vec![0.0; tiles],
            is_sound: true,
            sums: vec![TileSum::EMPTY; tiles],
        }
    }

    pub(crate) fn read(&mut self, row: &Row) {
        let masks_first = row.plan.masks_before_softmax();
        self.is_sound = if masks_first { self.sum_adjusted(row) } else { self.sum_raw(row) }.is_some();
        if !self.is_sound {
            return;
        }
        let total = row.plan.instruction_set.merge(&self.sums);
        if total.best == f32::NEG_INFINITY {
            return self.bounds.fill(f32::NEG_INFINITY);
        }
        let softmax = Softmax { best: total.best, ln_sum: ln_total(total.weight) as f32 };
        self.softmax = softmax;
        for (bound, tile) in self.bounds.iter_mut().zip(&self.sums) {
            *bound = if masks_first {
                row.beam.sum + softmax.apply(tile.best)
            } else {
                row.ordinary_sum(softmax, *bound)
            };
        }
        for special in row.specials {
            let Some(sum) = row.special_sum(softmax, special) else { continue };
            let must_be_seen = special.finish.is_some() && row.plan.needs_every_ending();
            let bound = &mut self.bounds[special.token as usize / TILE];
            *bound = if must_be_seen { f32::INFINITY } else { bound.max(sum) };
        }
    }

    /// Sums the logits as they are, and leaves in `bounds` a logit that no allowed token exceeds.
    fn sum_raw(&mut self, row: &Row) -> Option<()> {
        let (simd, mut buffer) = (row.plan.instruction_set, TileBuffer::new());
        let mut listed = row.listed;
        for (tile, (sum, bound)) in self.sums.iter_mut().zip(&mut self.bounds).enumerate() {
            let tokens = row.tile_tokens(tile);
            let source = row.logits_of(&tokens);
            let logits = simd.widen(source, &mut buffer);
            *sum = simd.weigh(logits, simd.maximum(logits)?, source);
            *bound = match listed.as_mut().map(|rest| take_below(rest, tokens.end)) {
                Some(few) if few.len() <= WORTH_GATHERING => few
                    .iter()
                    .map(|token| logits[(token - tokens.start) as usize])
                    .fold(f32::NEG_INFINITY, f32::max),
                _ => sum.best,
            };
        }
        Some(())
    }

    /// Sums the logits as the processors and masks leave them. A tile with no allowed token is not read.
    fn sum_adjusted(&mut self, row: &Row) -> Option<()> {
        let (simd, rules) = (row.plan.instruction_set, &row.plan.rules);
        let (mut wide, mut scratch) = (TileBuffer::new(), TileBuffer::new());
        for (tile, sum) in self.sums.iter_mut().enumerate() {
            let tokens = row.tile_tokens(tile);
            let (mask, specials) = (row.mask(&tokens), row.specials.within(&tokens));
            if mask == [0; _] {
                *sum = TileSum::EMPTY;
                continue;
            }
            let source = row.logits_of(&tokens);
            let logits = simd.widen(source, &mut wide);
            let best = simd.maximum(logits)?;
            if mask == [u32::MAX; _] && specials.is_empty() && rules.temperatures.is_empty() {
                *sum = simd.weigh(logits, best, source);
                continue;
            }
            let adjusted = simd.mask_and_temper(logits, &mask, &rules.temperatures, &mut scratch);
            for special in specials.filter(|&special| row.allows(special)) {
                let index = (special.token - tokens.start) as usize;
                adjusted[index] = rules.adjust_special(logits[index], special, row.windows);
            }
            *sum = simd.weigh(adjusted, simd.maximum(adjusted)?, source);
        }
        Some(())
    }
}

/// Splits off the tokens of the next tile, which ends at `end`.
fn take_below<'a>(listed: &mut &'a [Token], end: Token) -> &'a [Token] {
    let count = match listed.first() {
        Some(&first) if first < end => listed[..listed.len().min(TILE)].partition_point(|&token| token < end),
        _ => 0,
    };
    let taken;
    (taken, *listed) = listed.split_at(count);
    taken
}
