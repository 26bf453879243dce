//! The full read of a row. It finds the softmax, and a bound on the S of each tile's candidates.
//! Log-probabilities are never written.

use logitmus_common::arithmetic::{TILE, ln_total};
use logitmus_protocol::Token;

use super::row::{Row, Softmax};
use crate::simd::{Precision, STREAMS, TileBuffer, TileSum, Turn, turns};

/// Up to this many listed tokens of a tile are gathered while it is in the cache, for an exact bound. With
/// more, the tile's maximum is nearly as good, and free.
const WORTH_GATHERING: usize = TILE / 4;

/// So many listed tokens fill half of a first-level cache.
const WORTH_PREFETCHING: usize = 4096;

#[derive(Debug)]
pub(super) struct Scan {
    pub softmax: Softmax,
    /// For each tile, an S that none of its candidates exceeds: -inf if it has none.
    pub bounds: Vec<f32>,
    /// The highest of them.
    pub top: f32,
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
            top: 0.0,
            is_sound: true,
            sums: vec![TileSum::EMPTY; tiles],
        }
    }

    /// After a rough read the bounds hold, since a smaller sum raises every S, but the softmax is of no use.
    pub(crate) fn read(&mut self, row: &Row, precision: Precision) {
        let masks_first = row.plan.masks_before_softmax();
        self.is_sound =
            if masks_first { self.sum_adjusted(row, precision) } else { self.sum_raw(row, precision) }
                .is_some();
        if !self.is_sound {
            return;
        }
        let total = row.plan.instruction_set.merge(&self.sums);
        if total.best == f32::NEG_INFINITY {
            self.top = f32::NEG_INFINITY;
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
        self.top = largest(&self.bounds, |bound| bound);
    }

    /// Sums the logits as they are, and leaves in `bounds` a logit that no allowed token exceeds.
    fn sum_raw(&mut self, row: &Row, precision: Precision) -> Option<()> {
        let (simd, mut buffer) = (row.plan.instruction_set, TileBuffer::new());
        // A catalogue is far larger than the cache, and a search of the list would wait for one line after another.
        simd.prefetch(row.listed.map_or(&[][..], |all| &all[..all.len().min(WORTH_PREFETCHING)]));
        let mut listed = [None; STREAMS];
        for Turn { tile, stream, ahead } in turns(row.logits) {
            let tokens = row.tile_tokens(tile);
            let logits = simd.widen(row.logits_of(&tokens), &mut buffer);
            self.sums[tile] = simd.sum(logits, precision, ahead)?;
            let own = row.listed.map(|all| {
                let from_here = || &all[all.partition_point(|&token| token < tokens.start)..];
                take_below(listed[stream].get_or_insert_with(from_here), tokens.end)
            });
            self.bounds[tile] = match own {
                Some(few) if few.len() <= WORTH_GATHERING => {
                    largest(few, |token| logits[(token - tokens.start) as usize])
                }
                _ => self.sums[tile].best,
            };
        }
        Some(())
    }

    /// Sums the logits as the processors and masks leave them. A tile with no allowed token is not read.
    fn sum_adjusted(&mut self, row: &Row, precision: Precision) -> Option<()> {
        let (simd, rules) = (row.plan.instruction_set, &row.plan.rules);
        let (mut wide, mut scratch) = (TileBuffer::new(), TileBuffer::new());
        for Turn { tile, ahead, .. } in turns(row.logits) {
            let (tokens, sum) = (row.tile_tokens(tile), &mut self.sums[tile]);
            let (mask, specials) = (row.mask(&tokens), row.specials.within(&tokens));
            if mask == [0; _] {
                *sum = TileSum::EMPTY;
                continue;
            }
            let logits = simd.widen(row.logits_of(&tokens), &mut wide);
            if mask == [u32::MAX; _] && specials.is_empty() && rules.temperatures.is_empty() {
                *sum = simd.sum(logits, precision, ahead)?;
                continue;
            }
            simd.is_sound(logits).then_some(())?;
            let adjusted = simd.mask_and_temper(logits, &mask, &rules.temperatures, &mut scratch);
            for special in specials.filter(|&special| row.allows(special)) {
                let index = (special.token - tokens.start) as usize;
                adjusted[index] = rules.adjust_special(logits[index], special, row.windows);
            }
            *sum = simd.sum(adjusted, precision, ahead)?;
        }
        Some(())
    }
}

/// The largest of values that are not NaN. Four maxima side by side hide the latency of each.
#[inline]
fn largest<T: Copy>(items: &[T], value: impl Fn(T) -> f32) -> f32 {
    let larger = |best: f32, value: f32| if best > value { best } else { value };
    let (fours, rest) = items.as_chunks::<4>();
    let mut best = [rest.iter().map(|&item| value(item)).fold(f32::NEG_INFINITY, larger); 4];
    for four in fours {
        best = std::array::from_fn(|lane| larger(best[lane], value(four[lane])));
    }
    larger(larger(best[0], best[1]), larger(best[2], best[3]))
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
