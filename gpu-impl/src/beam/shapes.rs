//! How large a search's scratch arrays and launches are. Small searches get small blocks, whose barriers are
//! cheaper.

use super::rules::RulesArgs;
use super::{BeamConfig, MAX_WIDTH};
use crate::constraint::mask_stride;
use crate::device::Grid;
use crate::logits::TILE;

/// As in beam_pick.cu, beam_advance.cu and logits.cuh.
const SHARED_ROOM: usize = 2048;
const REORDER_TURNS: usize = 8;
const OCTET: usize = 8;
const WARP: usize = 32;
const SCAN_WARPS: usize = 4;
/// About the multiprocessors of a large GPU. Each holds 1,024 threads of these kernels at least.
const MULTIPROCESSORS: usize = 128;

/// The sizes are those of `Beams` in beam.cuh.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shapes {
    pub rule_rows: usize,
    pub special_slots: usize,
    pub lead_slots: usize,
    pub max_leads_per_row: usize,
    pub long_list: usize,
    pub max_candidates: usize,
    pub reorder_span: usize,

    pub reset: Grid,
    pub rules: Grid,
    pub scan: Grid,
    pub merge: Grid,
    pub pick: Grid,
    pub advance: Grid,
}

impl Shapes {
    /// `depth` is how many ordinary candidates can matter, and `longest` the longest history.
    pub(crate) fn of(
        config: &BeamConfig,
        batch: usize,
        rules: &RulesArgs,
        depth: usize,
        longest: usize,
    ) -> Self {
        let (vocab, width, steps) = (config.vocab_size, config.beam_width, config.max_new_tokens);
        let (rows, tiles) = (batch * width, vocab.div_ceil(TILE));
        let rule_rows = if rules.reads_history() { rows } else { rows.min(1) };
        let special_slots = rules.max_specials(longest).min(vocab) * 3 / 2 + 1;

        // The threads of beam_merge that can hold a candidate: one a tile, or one a gathered edge.
        let gathered = if config.constraint.is_some() { mask_stride(vocab).min(vocab).min(256) } else { 0 };
        let max_leads_per_row = tiles.max(gathered);
        // More leads give a closer cut, but every block of beam_pick reads them all.
        let lead_slots = (8 * depth).min(2048).max(4 * depth).min(width * max_leads_per_row);
        // Each beam's best and its endings. Forced candidates may overshoot by as many again.
        let max_candidates = width * vocab.min(depth + 2 * rules.max_endings());

        let fills_gpu = (MULTIPROCESSORS * 1024 / rows.max(1).next_power_of_two()).clamp(256, 1024);
        let pick_threads = vocab.div_ceil(4 * OCTET).min(fills_gpu).max(tiles);
        let advance_threads = (max_candidates / 64).clamp(width, MAX_WIDTH).next_multiple_of(WARP);
        let reorder_span = 1 << (REORDER_TURNS * advance_threads / width).min(WARP).ilog2();
        let reorder_blocks = (steps - 1).div_ceil(reorder_span).min(MULTIPROCESSORS / batch.max(1)).max(1);
        Self {
            rule_rows,
            special_slots,
            lead_slots,
            max_leads_per_row,
            long_list: if 2 * depth > SHARED_ROOM { 2 * depth } else { 0 },
            max_candidates,
            reorder_span,

            reset: Grid::blocks(rows, steps.min(256)),
            rules: Grid::blocks(rule_rows, (mask_stride(vocab) / 16).max(special_slots / 2).min(1024)),
            scan: Grid::blocks(rows, tiles.min(SCAN_WARPS) * WARP).times(tiles.div_ceil(SCAN_WARPS)),
            merge: Grid::blocks(rows, max_leads_per_row),
            pick: Grid::blocks(rows, pick_threads),
            advance: Grid::blocks(batch, advance_threads).times(reorder_blocks),
        }
    }
}
