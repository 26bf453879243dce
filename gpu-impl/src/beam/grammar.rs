//! The launch that a grammar adds to a beam step.

use super::layout::BeamsArgs;
use crate::device::{Arena, DevicePtr, Kernel, Module, Stream, module};
use crate::error::Result;
use crate::grammar::{GrammarArgs, LiveStates, RowTable};

const GRAMMAR: Module = module!("beam_grammar");

/// `GrammarBeams` in beam_grammar.cu.
#[repr(C)]
struct GrammarBeamsArgs {
    beams: BeamsArgs,
    grammar: GrammarArgs,
    states: DevicePtr<u32>,
    masks: DevicePtr<u32>,
}

/// Fills a [`RowTable`] from each beam's parent and token.
#[derive(Debug)]
pub(super) struct BeamMasks {
    rows: RowTable,
    states: DevicePtr<u32>,
    pub live: LiveStates,
    kernel: Kernel,
}

impl BeamMasks {
    pub(super) fn new(rows: RowTable, count: usize, arena: &mut Arena) -> Result<Self> {
        let kernel = arena.device().kernel(&GRAMMAR, c"beam_grammar")?;
        let states = arena.zeroed(2 * count)?;
        Ok(Self { rows, states, live: LiveStates::new(states, 2 * count), kernel })
    }

    /// # Safety
    /// The arena, the constraint and the memory that `beams` points to must be live.
    pub(super) unsafe fn write(&self, beams: &BeamsArgs, stream: Stream) -> Result<()> {
        let RowTable { language, table, grid } = self.rows;
        let args = GrammarBeamsArgs {
            beams: *beams,
            grammar: language.grammar,
            states: self.states,
            masks: table.masks,
        };
        // SAFETY: as the caller promises.
        unsafe { self.kernel.launch(grid, &args, stream) }
    }
}
