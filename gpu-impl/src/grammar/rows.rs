//! The launches that a grammar adds to a step that chooses tokens. They write a mask for each row, which the
//! step's own kernels then read as a table.

use super::{LanguageArgs, LiveStates};
use crate::constraint::{ConstraintArgs, DeviceConstraint, mask_threads};
use crate::device::{Arena, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::{Result, supported_up_to};

const GRAMMAR: Module = module!("grammar");

/// A table with a state and a ready mask for each row of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowTable {
    pub language: LanguageArgs,
    pub table: ConstraintArgs,
    /// A block a row.
    pub grid: Grid,
}

impl RowTable {
    /// There is one only if the constraint is a grammar.
    pub(crate) fn of(
        constraint: Option<&DeviceConstraint>,
        rows: usize,
        arena: &mut Arena,
    ) -> Result<Option<Self>> {
        let Some(language) = constraint.map(DeviceConstraint::language).filter(|it| it.grammar.exists())
        else {
            return Ok(None);
        };
        supported_up_to("rows under a grammar", rows, i32::MAX as usize)?;
        let grid = Grid::blocks(rows, mask_threads(language.table.words as usize));
        Ok(Some(Self { language, table: language.table.by_row(rows, arena)?, grid }))
    }
}

/// `RowMasks` in grammar.cu.
#[repr(C)]
struct RowMasksArgs {
    language: LanguageArgs,
    states: DevicePtr<u32>,
    traits: DevicePtr<u32>,
    masks: DevicePtr<u32>,
}

/// Fills a [`RowTable`] from the rows' states.
#[derive(Debug)]
pub(crate) struct RowMasks {
    rows: RowTable,
    kernel: Kernel,
}

impl RowMasks {
    pub(crate) fn new(rows: RowTable, arena: &Arena) -> Result<Self> {
        Ok(Self { rows, kernel: arena.device().kernel(&GRAMMAR, c"grammar_masks")? })
    }

    /// # Safety
    /// Until it has run, `states` must hold a value for each row, and the arena and the constraint be live.
    pub(crate) unsafe fn write(&self, states: DevicePtr<u32>, stream: Stream) -> Result<()> {
        let RowTable { language, table, grid } = self.rows;
        let args = RowMasksArgs { language, states, traits: table.traits, masks: table.masks };
        // SAFETY: as the caller promises, and the kernel takes any state.
        unsafe { self.kernel.launch(grid, &args, stream) }
    }
}

/// `Chains` in grammar.cu, which gives the shapes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct ChainsArgs {
    language: LanguageArgs,
    generated_lengths_and_live: [DevicePtr<u32>; 3],
    drafts: DevicePtr<i64>,
    bookmarks: DevicePtr<[u32; 2]>,
    states: DevicePtr<u32>,
    sequences: u32,
    max_steps: u32,
    draft_length: u64,
}

/// Fills a [`RowTable`] for a step of generation: a row after each sequence, and after each of its drafts.
#[derive(Debug)]
pub(crate) struct Chains {
    args: ChainsArgs,
    follow: Kernel,
    masks: RowMasks,
}

impl Chains {
    pub(crate) fn new(
        rows: RowTable,
        generated_lengths_and_live: [DevicePtr<u32>; 3],
        [sequences, max_steps, draft_length]: [usize; 3],
        arena: &mut Arena,
    ) -> Result<Self> {
        let args = ChainsArgs {
            language: rows.language,
            generated_lengths_and_live,
            drafts: DevicePtr::default(),
            bookmarks: arena.allocate(&[sequences])?,
            states: arena.zeroed(sequences * (draft_length + 1))?,
            sequences: sequences as u32,
            max_steps: max_steps as u32,
            draft_length: draft_length as u64,
        };
        let follow = arena.device().kernel(&GRAMMAR, c"grammar_chains")?;
        Ok(Self { args, follow, masks: RowMasks::new(rows, arena)? })
    }

    /// The first of each sequence's states is its bookmark's.
    pub(crate) fn live_states(&self) -> LiveStates {
        let ChainsArgs { states, sequences, draft_length, .. } = self.args;
        LiveStates::new(states, sequences as usize * (draft_length as usize + 1))
    }

    /// # Safety
    /// Until it has run, `drafts` must hold `[sequences][draft_length]` values, and the arena and the constraint
    /// be live.
    pub(crate) unsafe fn write_masks(&self, drafts: DevicePtr<i64>, stream: Stream) -> Result<()> {
        let grid = Grid::warps((self.args.sequences as usize).div_ceil(32), 256);
        // SAFETY: as the caller promises, and the kernel takes any draft.
        unsafe {
            self.follow.launch(grid, &ChainsArgs { drafts, ..self.args }, stream)?;
            self.masks.write(self.args.states, stream)
        }
    }
}
