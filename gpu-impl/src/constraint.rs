//! Constraints on the device.

use std::collections::BTreeSet;
use std::sync::Arc;

use logitmus_common::step::{CHOICE_BEFORE_MARKER, checks};
use logitmus_protocol::constraint::Table;
use logitmus_protocol::{Constraint, Profile, Token, bitmask};

use crate::device::{Arena, Device, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::{Error, Result, require, supported_up_to};
use crate::grammar::{Collector, GrammarArgs, LanguageArgs};
use crate::logits::{TILE, require_vocab};

pub(crate) const TREE: Module = module!("tree");
/// As in constraint.cuh.
const SHARED_WORDS: usize = 8192;
/// So that the number of a stack has 31 bits, as in stacks.cuh.
const MAX_ROOM: usize = 1 << 30;

/// A constraint in device memory. Clones share it, and any number of searches and trees may use it at once.
///
/// Where a sequence stands in it is one `u32`, its state, which the caller keeps on the device.
#[derive(Clone, Debug)]
pub struct DeviceConstraint(Arc<Uploaded>);

#[derive(Debug)]
struct Uploaded {
    args: LanguageArgs,
    eos: Vec<Token>,
    starts_late: bool,
    accept: Kernel,
    collector: Option<Collector>,
    arena: Arena,
}

/// `Constraint` in constraint.cuh. The default is no constraint.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ConstraintArgs {
    first_edge: DevicePtr<u32>,
    tokens: DevicePtr<Token>,
    targets: DevicePtr<u32>,
    pub traits: DevicePtr<u32>,
    pub masks: DevicePtr<u32>,
    ranks: DevicePtr<u32>,
    eos: DevicePtr<Token>,
    states: u32,
    eos_count: u32,
    pub vocab: u32,
    pub words: u32,
    is_by_row: u64,
}

impl ConstraintArgs {
    /// Checks that a constraint fits a vocabulary and its EOS ids. Without one, it gives just those.
    pub(crate) fn of(
        constraint: Option<&DeviceConstraint>,
        vocab_size: usize,
        eos: &[Token],
        arena: &mut Arena,
    ) -> Result<Self> {
        require_vocab(vocab_size)?;
        require(eos.iter().all(|&id| (id as usize) < vocab_size), || {
            format!("an EOS id is outside the vocabulary of {vocab_size}")
        })?;
        if let Some(constraint) = constraint {
            return constraint.require_fit(arena.device(), vocab_size, eos).map(|()| constraint.args());
        }
        let eos = Vec::from_iter(BTreeSet::from_iter(eos.iter().copied()));
        Ok(Self {
            eos: arena.upload(&eos)?,
            eos_count: eos.len() as u32,
            vocab: vocab_size as u32,
            words: bitmask::words(vocab_size) as u32,
            ..Self::default()
        })
    }

    fn with_table(self, table: &Table, arena: &mut Arena) -> Result<Self> {
        let vocab_size = self.vocab as usize;
        let (traits, masks) = traits_and_masks(table, vocab_size);
        let ranks = Vec::from_iter(masks.chunks(mask_stride(vocab_size)).flat_map(bits_before_each_word));
        Ok(Self {
            first_edge: arena.upload(&table.first_edge)?,
            tokens: arena.upload(&table.tokens)?,
            targets: arena.upload(&table.targets())?,
            traits: arena.upload(&traits)?,
            masks: arena.upload(&masks)?,
            ranks: arena.upload(&ranks)?,
            states: traits.len() as u32,
            ..self
        })
    }

    /// A table to stand in for a grammar, with room for a ready mask for each row.
    pub(crate) fn by_row(self, rows: usize, arena: &mut Arena) -> Result<Self> {
        Ok(Self {
            first_edge: arena.zeroed(rows + 1)?,
            traits: arena.zeroed(rows)?,
            masks: arena.allocate(&[rows, mask_stride(self.vocab as usize)])?,
            states: rows as u32,
            is_by_row: 1,
            ..self
        })
    }
}

impl From<ConstraintArgs> for LanguageArgs {
    fn from(table: ConstraintArgs) -> Self {
        Self { table, grammar: GrammarArgs::default() }
    }
}

/// `Accept` in tree.cu.
#[repr(C)]
struct AcceptArgs {
    language: LanguageArgs,
    states: DevicePtr<u32>,
    tokens: DevicePtr<i64>,
    sequences: u32,
    length: u32,
}

impl DeviceConstraint {
    /// The state of an empty sequence.
    pub const START: u32 = 0;
    /// The state after an allowed EOS.
    pub const ENDED: u32 = u32::MAX - 1;
    /// The state after a token that was not allowed.
    pub const REJECTED: u32 = u32::MAX;
    /// The state of a sequence that passed one of a grammar's limits: [`Self::MAX_DEPTH`], [`Self::MAX_STACKS`],
    /// [`Self::MAX_NEW_STACKS`] or its room. What it allows is unknown, so its mask is empty.
    pub const OVER_LIMIT: u32 = u32::MAX - 2;

    /// The deepest stack of a grammar. JSON takes one level for each of its own, and one more.
    pub const MAX_DEPTH: usize = 1024;
    /// The most ways in which a grammar's recursive rules may be reading one text at once.
    pub const MAX_STACKS: usize = 64;
    /// The most stacks that following one token, or finding one mask, may add to the room.
    pub const MAX_NEW_STACKS: usize = 4096;
    /// The room that [`Self::new`] gives a grammar: 8 MiB.
    pub const DEFAULT_ROOM: usize = 1 << 20;

    /// Compiles and uploads a constraint of any kind.
    pub fn new(device: &Device, constraint: &Constraint) -> Result<Self> {
        Self::with_room(device, constraint, Self::DEFAULT_ROOM)
    }

    /// The same, where a grammar or a schema has room for so many stacks, of 8 bytes each.
    ///
    /// Each distinct stack that any sequence reaches is stored once, and kept until [`Self::collect_states`] frees it.
    ///
    /// One state keeps at most 65,600 stacks, and JSON about one a level. No sequence can fail because of another if half the
    /// room holds that many for each live state, and 4,096 for each token and mask between two collections.
    pub fn with_room(device: &Device, constraint: &Constraint, room: usize) -> Result<Self> {
        supported_up_to("room", room, MAX_ROOM)?;
        let mut arena = Arena::new(device);
        let bare = ConstraintArgs::of(None, constraint.vocab_size(), constraint.eos(), &mut arena)?;
        let args = match constraint.table()? {
            Some(table) => bare.with_table(&table, &mut arena)?.into(),
            None => LanguageArgs { table: bare, grammar: GrammarArgs::upload(constraint, room, &mut arena)? },
        };
        let accept = device.kernel(&TREE, c"constraint_accept")?;
        Ok(Self(Arc::new(Uploaded {
            args,
            starts_late: constraint.starts_late(),
            eos: constraint.eos().to_vec(),
            accept,
            collector: Collector::of(args.grammar.store, &mut arena)?,
            arena,
        })))
    }

    /// Queues one launch that advances each of `sequences` states over its `length` tokens. A token of -1
    /// is skipped, so shorter sequences can be padded.
    ///
    /// # Safety
    /// Until it has run, `states` must hold `[sequences]` values and `tokens` `[sequences][length]`.
    pub unsafe fn accept(
        &self,
        states: DevicePtr<u32>,
        tokens: DevicePtr<i64>,
        sequences: usize,
        length: usize,
        stream: Stream,
    ) -> Result<()> {
        supported_up_to("sequences and length", sequences.max(length), i32::MAX as usize)?;
        states.require("states", &[sequences])?;
        tokens.require("tokens", &[sequences, length])?;
        let args = AcceptArgs {
            language: self.language(),
            states,
            tokens,
            sequences: sequences as u32,
            length: length as u32,
        };
        // SAFETY: the caller vouches for the pointers, and the kernel takes any state and any token.
        unsafe { self.0.accept.launch(Grid::warps(sequences.div_ceil(32), 256), &args, stream) }
    }

    /// The device memory that it holds. For a table, that is 8 bytes a state, and from 8 to 16 an edge.
    pub fn device_bytes(&self) -> usize {
        self.0.arena.bytes()
    }

    pub(crate) fn args(&self) -> ConstraintArgs {
        self.0.args.table
    }

    pub(crate) fn language(&self) -> LanguageArgs {
        self.0.args
    }

    pub(crate) fn collector(&self) -> Option<&Collector> {
        self.0.collector.as_ref()
    }

    pub(crate) fn require_choices(&self, profile: &Profile) -> Result<()> {
        if self.0.starts_late && profile.stop.departs_before_marker() {
            return Err(Error::unsupported("profile.stop", CHOICE_BEFORE_MARKER));
        }
        Ok(())
    }

    pub(crate) fn require_fit(&self, device: &Device, vocab_size: usize, eos: &[Token]) -> Result<()> {
        require(self.device().is_same(device), || "constraint: it is on another device".into())?;
        checks::require_fit((self.args().vocab as usize, &self.0.eos), vocab_size, eos)
    }

    pub(crate) fn device(&self) -> &Device {
        self.0.arena.device()
    }
}

/// The words of a ready mask, which is padded to whole tiles.
pub(crate) fn mask_stride(vocab_size: usize) -> usize {
    bitmask::words(vocab_size.next_multiple_of(TILE))
}

/// A block that `write_words` in wide.cuh takes through a mask in one turn, or else the largest.
pub(crate) fn mask_threads(words: usize) -> usize {
    words.div_ceil(16).min(512)
}

/// Room for the mask of each of `rows` blocks, or null if one fits their shared memory.
pub(crate) fn long_masks(arena: &mut Arena, rows: usize, words: usize) -> Result<DevicePtr<u32>> {
    arena.allocate(&[rows, if words > SHARED_WORDS { words } else { 0 }])
}

fn bits_before_each_word(mask: &[u32]) -> impl Iterator<Item = u32> {
    mask.iter().scan(0, |before, word| Some(std::mem::replace(before, *before + word.count_ones())))
}

/// A state with more edges than a mask has words gets its mask ready-made, which is then the smaller to read.
/// So the masks and their ranks together never outgrow the edges.
fn traits_and_masks(table: &Table, vocab_size: usize) -> (Vec<u32>, Vec<u32>) {
    let (words, mut masks) = (mask_stride(vocab_size), Vec::new());
    let traits = (0..table.states() as u32).map(|state| {
        let (tokens, accepting) = (&table.tokens[table.edges(state)], table.is_accepting(state));
        if tokens.len() <= words {
            return u32::from(accepting);
        }
        masks.extend(bitmask::from_tokens(words * 32, tokens.iter().copied()));
        ((masks.len() / words) as u32) << 1 | u32::from(accepting)
    });
    (traits.collect(), masks)
}

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use super::*;
    use crate::{BeamConfig, BeamStepper, Emulation, GenerateConfig, Generator, Verifier, VerifyConfig};

    #[test]
    fn a_constraint_serves_only_its_own_device() {
        let open = || Device::emulator(Emulation::default()).unwrap();
        let constraint = DeviceConstraint::new(&open(), &Constraint::trie([&[1][..]], 4, &[]).unwrap()).ok();
        let (mut beams, mut generation, mut trees) =
            (BeamConfig::new(4, 1, 1), GenerateConfig::new(4, 1), VerifyConfig::new(4, 1, 1, 1));
        [beams.constraint, generation.constraint, trees.constraint] = [(); 3].map(|()| constraint.clone());
        let errors = |device: Device| {
            let prompts = [vec![0]];
            [
                BeamStepper::new(&device, &beams, &prompts).err(),
                Generator::new(&device, &generation, &prompts).err(),
                Verifier::new(&device, &trees).err(),
            ]
            .map(|error| error.map(|error| error.to_string()))
        };
        assert_eq!(errors(open()), [None, None, None]);
        let second = Device::open(1, Some(Emulation::default())).unwrap();
        assert_eq!(errors(second), ["constraint: it is on another device"; 3].map(|it| Some(it.to_owned())));
    }
}
