//! From the bounds of tiles to the ranked candidates of one prompt.
//!
//! Tiles are read again best bound first, until the next cannot beat the shortlist. That is about k of them.

use std::collections::BinaryHeap;
use std::ops::Range;

use logitmus_common::arithmetic::{ROW_BITS, TILE, ln_total};
use logitmus_protocol::Token;
use logitmus_protocol::profile::Conflict;

use super::plan::Plan;
use super::row::{Row, Softmax};
use super::scan::Scan;
use super::shortlist::{Candidate, Key, Shortlist};
use crate::simd::TileBuffer;

#[derive(Debug)]
pub(super) struct Selection {
    /// Each tile's bound, keyed as if its first token had that S.
    tiles: BinaryHeap<Key>,
    overall: Shortlist,
    /// Used only where a profile looks at a fixed number of each beam's candidates.
    of_one_beam: Shortlist,
}

impl Selection {
    pub(crate) fn new(plan: &Plan) -> Self {
        let width = plan.config.beam_width;
        let considered = plan.considered.unwrap_or(width);
        // Those that go on matter below rank k only by pushing a finisher out of what is considered.
        let going_on = if plan.finishes_at_any_rank() { considered } else { width };
        let per_beam = plan.considered_per_beam.unwrap_or(0);
        Self {
            tiles: BinaryHeap::with_capacity(width * plan.config.vocab_size.div_ceil(TILE)),
            overall: Shortlist::new(going_on, considered),
            of_one_beam: Shortlist::new(per_beam, per_beam),
        }
    }

    /// Adds the candidates of some beams, whose rows have been scanned.
    pub(crate) fn offer<'a>(
        &mut self,
        plan: &Plan,
        ranks: Range<usize>,
        scanned: impl Fn(usize) -> (Row<'a>, &'a Scan),
    ) {
        self.fill(plan, ranks, |ranks, tiles, list| offer_best_tiles(ranks, &scanned, tiles, list));
    }

    /// A row whose bounds are all below this adds nothing. Where each beam has a list of its own, any row may.
    pub(crate) fn bar(&self, plan: &Plan) -> f32 {
        if plan.considered_per_beam.is_some() { f32::NEG_INFINITY } else { self.overall.cut().sum() }
    }

    pub(crate) fn clear(&mut self) {
        self.overall.take_ranked(0);
    }

    /// Every candidate that can finish or live, best first, with every other that ranks among the first k.
    pub(crate) fn take_ranked<'a>(
        &mut self,
        plan: &Plan,
        live: usize,
        row: impl Fn(usize) -> Row<'a>,
    ) -> &mut [Candidate] {
        if self.overall.is_empty() && plan.config.profile.stop.conflict == Conflict::ConstraintWins {
            self.fill(plan, 0..live, |ranks, _, list| {
                ranks.for_each(|rank| offer_forced(&row(rank), rank, list))
            });
        }
        self.overall.take_ranked(plan.considered.unwrap_or(usize::MAX))
    }

    /// Lets `offer` fill the overall list: from all beams at once, or from the best of each in turn.
    fn fill(
        &mut self,
        plan: &Plan,
        ranks: Range<usize>,
        offer: impl Fn(Range<usize>, &mut BinaryHeap<Key>, &mut Shortlist),
    ) {
        let Some(per_beam) = plan.considered_per_beam else {
            return offer(ranks, &mut self.tiles, &mut self.overall);
        };
        for rank in ranks {
            offer(rank..rank + 1, &mut self.tiles, &mut self.of_one_beam);
            for candidate in self.of_one_beam.take_ranked(per_beam) {
                self.overall.offer(candidate.key, candidate.finish);
            }
        }
    }
}

fn offer_best_tiles<'a>(
    ranks: Range<usize>,
    scanned: impl Fn(usize) -> (Row<'a>, &'a Scan),
    tiles: &mut BinaryHeap<Key>,
    list: &mut Shortlist,
) {
    let keys = ranks.flat_map(|rank| {
        let first_tokens = (0..).step_by(TILE);
        scanned(rank)
            .1
            .bounds
            .iter()
            .zip(first_tokens)
            .map(move |(&bound, first)| Key::new(bound, rank, first))
    });
    tiles.clear();
    tiles.extend(keys.filter(|&key| key > list.cut()));
    let mut buffer = TileBuffer::new();
    while let Some(tile) = tiles.pop().filter(|&tile| tile > list.cut()) {
        let (row, scan) = scanned(tile.parent());
        offer_tile(&row, scan.softmax, tile, list, &mut buffer);
    }
}

fn offer_tile(row: &Row, softmax: Softmax, tile: Key, list: &mut Shortlist, buffer: &mut TileBuffer) {
    let (rank, tokens) = (tile.parent(), row.tile_tokens(tile.token() as usize / TILE));
    let specials = row.specials.within(&tokens);
    for special in specials {
        if let Some(sum) = row.special_sum(softmax, special).filter(|sum| sum.is_finite()) {
            list.offer(Key::new(sum, rank, special.token), special.finish);
        }
    }

    // Once a logit has failed the cut, so does every later token whose logit is no higher.
    let mut hopeless = f32::NEG_INFINITY;
    let mut consider = |token: Token, logit: f32| {
        if logit > hopeless {
            let key = Key::new(row.ordinary_sum(softmax, logit), rank, token);
            if key <= list.cut() {
                hopeless = logit;
            } else if row.permits(token) && specials.get(token).is_none() {
                list.offer(key, None);
            }
        }
        hopeless
    };
    if let Some(listed) = row.listed_within(&tokens) {
        for &token in listed {
            consider(token, row.logits.get(token as usize));
        }
    } else {
        let simd = row.plan.instruction_set;
        let logits = simd.widen(row.logits_of(&tokens), buffer);
        simd.sift(logits, f32::NEG_INFINITY, &mut |index, logit| {
            consider(tokens.start + index as Token, logit)
        });
    }
}

/// Where the constraint wins a conflict, all that it allows gets the value 0.
fn offer_forced(row: &Row, rank: usize, list: &mut Shortlist) {
    let tokens = || row.beam.allowed(row.plan).into_iter().flatten();
    let allowed = tokens().count();
    let is_renormalised = row.plan.masks_before_softmax() && allowed > 0;
    let ln_sum = if is_renormalised { ln_total((allowed as u64) << ROW_BITS) as f32 } else { 0.0 };
    for token in tokens() {
        let finish = row.specials.get(token).and_then(|special| special.finish);
        list.offer(Key::new(row.beam.sum - ln_sum, rank, token), finish);
    }
}
