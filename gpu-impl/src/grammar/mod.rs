//! Grammars on the device, as grammar.cuh describes them.

mod room;
mod rows;

use std::sync::Arc;

use logitmus_protocol::{Constraint, Token};
use logitmus_pushdown::flat::Pushdown;
use logitmus_pushdown::{Lexicon, Markers};

use crate::constraint::{ConstraintArgs, mask_stride};
use crate::device::{Arena, DevicePtr, SequencesArgs};
use crate::error::{Result, over_a_limit};
pub(crate) use room::Collector;
pub use room::LiveStates;
pub(crate) use rows::{Chains, RowMasks, RowTable};

/// `Grammar` in grammar.cuh. The default is no grammar.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GrammarArgs {
    pub store: StoreArgs,
    states: DevicePtr<[u32; 4]>,
    cells: DevicePtr<u32>,
    first_moves: DevicePtr<u32>,
    moves: DevicePtr<[u32; 2]>,
    pushes: SequencesArgs,
    open: SequencesArgs,
    spellings: SequencesArgs<u8>,
    named: DevicePtr<Token>,
    masks: DevicePtr<u32>,
    columns: u32,
    mask_stride: u32,
    named_count: u32,
    token_columns: u32,
}

/// `StackStore` in stacks.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StoreArgs {
    slots: DevicePtr<u64>,
    room: u32,
    states: u32,
}

/// `Language` in grammar.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LanguageArgs {
    pub table: ConstraintArgs,
    pub grammar: GrammarArgs,
}

impl GrammarArgs {
    /// Compiles a constraint on text, and gives it `room` for stacks if it can need any.
    pub(crate) fn upload(constraint: &Constraint, room: usize, arena: &mut Arena) -> Result<Self> {
        let (bnf, tokens) = constraint.bnf().zip(constraint.vocabulary()).expect("the constraint is on text");
        let spellings = || (0..constraint.vocab_size() as Token).map(|token| tokens.bytes(token));
        let (markers, may_end) = constraint.markers();
        let (lexicon, markers) = (Arc::new(Lexicon::new(spellings())), Markers::new(markers, may_end));
        let flat = Pushdown::new(&bnf, &lexicon, &markers, constraint.eos()).map_err(over_a_limit)?;

        let stride = mask_stride(constraint.vocab_size());
        let mut masks = vec![0; flat.masks.len() / flat.words * stride];
        for (padded, mask) in masks.chunks_mut(stride).zip(flat.masks.chunks(flat.words)) {
            padded[..flat.words].copy_from_slice(mask);
        }
        let states = flat.states.iter().map(|it| [it.settled, it.open, it.returns, it.reads]);
        let columns = lexicon.spellings.items.iter().map(|&byte| flat.byte_columns[usize::from(byte)]);
        let room = if is_one_state_at_a_time(&flat) { 0 } else { room };
        Ok(Self {
            store: StoreArgs {
                slots: arena.zeroed(room::words_of(room))?,
                room: room as u32,
                states: flat.states.len() as u32,
            },
            states: arena.upload(&Vec::from_iter(states))?,
            cells: arena.upload(&flat.cells)?,
            first_moves: arena.upload(&flat.moves.bounds)?,
            moves: arena.upload(&Vec::from_iter(flat.moves.items.iter().map(|it| [it.pushed, it.top])))?,
            pushes: arena.upload_lists(&flat.pushes.bounds, &flat.pushes.items)?,
            open: arena.upload_lists(&flat.open.bounds, &flat.open.items)?,
            spellings: arena.upload_lists(&lexicon.spellings.bounds, &Vec::from_iter(columns))?,
            named: arena.upload(&flat.named)?,
            masks: arena.upload(&masks)?,
            columns: flat.columns as u32,
            mask_stride: stride as u32,
            named_count: flat.named.len() as u32,
            token_columns: flat.token_columns.unwrap_or(0) as u32,
        })
    }

    pub(crate) fn exists(&self) -> bool {
        self.store.states != 0
    }
}

/// Whether nothing is ever pushed, and nothing can be read in two ways.
fn is_one_state_at_a_time(flat: &Pushdown) -> bool {
    flat.pushes.items.is_empty()
        && flat.token_columns.is_none()
        && flat.moves.bounds.windows(2).all(|list| list[1] - list[0] <= 1)
}
