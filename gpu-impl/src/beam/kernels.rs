//! The kernels of a beam search, and the shapes that they are launched with.

use super::MAX_WIDTH;
use super::layout::BeamsArgs;
use crate::device::{Device, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::Result;
use crate::logits::TILE;

const MASKS: Module = module!("beam_masks");
const CANDIDATES: Module = module!("beam_candidates");
const ADVANCE: Module = module!("beam_advance");
const HISTORIES: Module = module!("beam_histories");

/// Enough blocks to fill a GPU; each takes more positions when there are more.
const MAX_REORDER_BLOCKS: usize = 128;

/// `Spell` in beam_histories.cu.
#[repr(C)]
struct SpellArgs {
    beams: BeamsArgs,
    sequences: DevicePtr<u32>,
}

#[derive(Debug)]
pub(super) struct Kernels {
    reset: Kernel,
    masks: Kernel,
    /// One for each `Storage`.
    scan: [Kernel; 3],
    merge: Kernel,
    choose_tiles: Kernel,
    rescan: Kernel,
    advance: Kernel,
    reorder: Kernel,
    spell: Kernel,
}

impl Kernels {
    pub fn load(device: &Device) -> Result<Self> {
        let candidates = |name| device.kernel(&CANDIDATES, name);
        Ok(Self {
            reset: device.kernel(&HISTORIES, c"beam_reset")?,
            masks: device.kernel(&MASKS, c"beam_masks")?,
            scan: [
                candidates(c"beam_scan_f32")?,
                candidates(c"beam_scan_f16")?,
                candidates(c"beam_scan_bf16")?,
            ],
            merge: candidates(c"beam_merge")?,
            choose_tiles: candidates(c"beam_choose_tiles")?,
            rescan: candidates(c"beam_rescan")?,
            advance: device.kernel(&ADVANCE, c"beam_advance")?,
            reorder: device.kernel(&HISTORIES, c"beam_reorder")?,
            spell: device.kernel(&HISTORIES, c"beam_spell")?,
        })
    }

    /// # Safety
    /// The memory that `beams` points to must be live.
    pub unsafe fn reset(&self, beams: &BeamsArgs, stream: Stream) -> Result<()> {
        let rows = beams.prompts.count as usize * beams.width as usize;
        // SAFETY: as the caller promises.
        unsafe { self.reset.launch(Grid::blocks(rows, beams.max_steps.min(256) as usize), beams, stream) }
    }

    /// # Safety
    /// The memory that `beams` points to, its logits included, must be live.
    pub unsafe fn step(&self, beams: &BeamsArgs, stream: Stream) -> Result<()> {
        let (batch, width, tiles) =
            (beams.prompts.count as usize, beams.width as usize, beams.tiles as usize);
        let (vocab, steps) = (beams.logits.vocab as usize, beams.max_steps as usize);
        // A small search gets small blocks, whose barriers are cheaper.
        let mask_threads = (tiles * 32).max(beams.special_slots as usize).div_ceil(4).min(1024);
        let rescan_blocks = width.max(beams.max_chosen as usize);
        let advance_threads = (beams.max_candidates as usize / 256).clamp(width, MAX_WIDTH);
        let reorder_threads = (width * steps.min(32)).min(MAX_WIDTH);
        let reorder_blocks = steps.div_ceil(reorder_threads / width).min(MAX_REORDER_BLOCKS);
        let launches = [
            (&self.masks, Grid::blocks(batch * beams.rule_rows_per_prompt as usize, mask_threads)),
            (&self.scan[beams.logits.storage as usize], Grid::warps(batch * width * tiles, 128)),
            (&self.merge, Grid::warps(batch * width, 128)),
            (&self.choose_tiles, Grid::blocks(batch, (width * tiles).div_ceil(4).min(1024))),
            (&self.rescan, Grid::blocks(batch * rescan_blocks, vocab.min(TILE).div_ceil(4))),
            (&self.advance, Grid::blocks(batch, advance_threads)),
            (&self.reorder, Grid::blocks(batch * reorder_blocks, reorder_threads)),
        ];
        // SAFETY: as the caller promises.
        launches.into_iter().try_for_each(|(kernel, grid)| unsafe { kernel.launch(grid, beams, stream) })
    }

    /// # Safety
    /// The memory that `beams` points to must be live, and `sequences` hold `[prompts][returned][max_steps]`.
    pub unsafe fn spell(&self, beams: &BeamsArgs, sequences: DevicePtr<u32>, stream: Stream) -> Result<()> {
        let grid = Grid::blocks(beams.prompts.count as usize, beams.returned as usize);
        // SAFETY: as the caller promises.
        unsafe { self.spell.launch(grid, &SpellArgs { beams: *beams, sequences }, stream) }
    }
}
