//! The kernels of a beam search.

use super::layout::BeamsArgs;
use super::shapes::Shapes;
use crate::device::{Device, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::Result;

const RULES: Module = module!("beam_rules");
const SCAN: Module = module!("beam_scan");
const MERGE: Module = module!("beam_merge");
const PICK: Module = module!("beam_pick");
const ADVANCE: Module = module!("beam_advance");
const HISTORIES: Module = module!("beam_histories");

/// `Spell` in beam_histories.cu.
#[repr(C)]
struct SpellArgs {
    beams: BeamsArgs,
    sequences: DevicePtr<u32>,
}

#[derive(Debug)]
pub(super) struct Kernels {
    reset: Kernel,
    rules: Kernel,
    /// One for each `Storage`.
    scan: [Kernel; 3],
    merge: Kernel,
    pick: Kernel,
    advance: Kernel,
    spell: Kernel,
    shapes: Shapes,
}

impl Kernels {
    pub(crate) fn load(device: &Device, beams: &BeamsArgs, shapes: Shapes) -> Result<Self> {
        let scans = match beams.choices.masks_before_softmax {
            0 => [c"beam_scan_f32", c"beam_scan_f16", c"beam_scan_bf16"],
            _ => [c"beam_scan_masked_f32", c"beam_scan_masked_f16", c"beam_scan_masked_bf16"],
        };
        let [single, half, bfloat] = scans.map(|name| device.kernel(&SCAN, name));
        Ok(Self {
            reset: device.kernel(&HISTORIES, c"beam_reset")?,
            rules: device.kernel(&RULES, c"beam_rules")?,
            scan: [single?, half?, bfloat?],
            merge: device.kernel(&MERGE, c"beam_merge")?,
            pick: device.kernel(&PICK, c"beam_pick")?,
            advance: device.kernel(&ADVANCE, c"beam_advance")?,
            spell: device.kernel(&HISTORIES, c"beam_spell")?,
            shapes,
        })
    }

    /// # Safety
    /// The memory that `beams` points to must be live.
    pub(crate) unsafe fn reset(&self, beams: &BeamsArgs, stream: Stream) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            self.reset.launch(self.shapes.reset, beams, stream)?;
            if beams.rules_read_history == 0 {
                self.rules.launch(self.shapes.rules, beams, stream)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The memory that `beams` points to, its logits included, must be live.
    pub(crate) unsafe fn step(&self, beams: &BeamsArgs, stream: Stream) -> Result<()> {
        let Shapes { rules, scan, merge, pick, advance, .. } = self.shapes;
        // SAFETY: as the caller promises.
        unsafe {
            if beams.rules_read_history != 0 {
                self.rules.launch(rules, beams, stream)?;
            }
            self.scan[beams.logits.storage as usize].launch(scan, beams, stream)?;
            self.merge.launch(merge, beams, stream)?;
            self.pick.launch(pick, beams, stream)?;
            self.advance.launch(advance, beams, stream)
        }
    }

    /// # Safety
    /// The memory that `beams` points to must be live, and `sequences` hold `[prompts][returned][max_steps]`.
    pub(crate) unsafe fn spell(
        &self,
        beams: &BeamsArgs,
        sequences: DevicePtr<u32>,
        stream: Stream,
    ) -> Result<()> {
        let grid = Grid::blocks(beams.prompts.count as usize, beams.returned as usize);
        // SAFETY: as the caller promises.
        unsafe { self.spell.launch(grid, &SpellArgs { beams: *beams, sequences }, stream) }
    }
}
