//! A batch of grammar matchers on the device.

use crate::constraint::{DeviceConstraint, mask_threads};
use crate::device::{Arena, DevicePtr, Grid, Kernel, Stream};
use crate::error::{Result, require, supported_up_to};
use crate::grammar::{LanguageArgs, LiveStates};
use crate::mask::{Bitmasks, MASKS};

/// `Matchers` in masks.cu, which gives the shapes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct MatchersArgs {
    language: LanguageArgs,
    states: DevicePtr<u32>,
    earlier: DevicePtr<u32>,
    rings: DevicePtr<[u32; 2]>,
    moved: DevicePtr<u32>,
    tokens: DevicePtr<i64>,
    counts: DevicePtr<u32>,
    masks: DevicePtr<u32>,
    mask_stride: u64,
    matchers: u32,
    capacity: u32,
    length: u32,
}

/// Matchers that follow one constraint, and can roll back. Each call only queues its work, with no allocation
/// and no wait. Use it on one stream at a time.
#[derive(Debug)]
pub struct Matchers {
    args: MatchersArgs,
    accept: Kernel,
    rollback: Kernel,
    write_masks: Kernel,
    arena: Arena,
    _constraint: DeviceConstraint,
}

impl Matchers {
    /// Starts `matchers` matchers, each of which remembers its last `max_rollback` tokens.
    pub fn new(constraint: &DeviceConstraint, matchers: usize, max_rollback: usize) -> Result<Self> {
        supported_up_to("matchers and max_rollback", matchers.max(max_rollback), i32::MAX as usize)?;
        let (device, mut arena) = (constraint.device(), Arena::new(constraint.device()));
        let states = arena.zeroed(matchers.saturating_mul(1 + max_rollback))?;
        let args = MatchersArgs {
            language: constraint.language(),
            states,
            earlier: states.offset(matchers),
            rings: arena.zeroed(matchers)?,
            moved: arena.zeroed(matchers)?,
            matchers: matchers as u32,
            capacity: max_rollback as u32,
            ..MatchersArgs::default()
        };
        Ok(Self {
            args,
            accept: device.kernel(&MASKS, c"matcher_accept")?,
            rollback: device.kernel(&MASKS, c"matcher_rollback")?,
            write_masks: device.kernel(&MASKS, c"matcher_masks")?,
            arena,
            _constraint: constraint.clone(),
        })
    }

    /// Each matcher accepts its tokens up to the first that is not allowed. -1 never is, so it serves as padding.
    /// A token that passes a grammar's limit is counted, and leaves [`DeviceConstraint::OVER_LIMIT`] until it is undone.
    ///
    /// # Safety
    /// Until it has run, `tokens` must hold `[matchers][length]` values.
    pub unsafe fn accept(&mut self, tokens: DevicePtr<i64>, length: usize, stream: Stream) -> Result<()> {
        supported_up_to("length", length, i32::MAX as usize)?;
        tokens.require("tokens", &[self.args.matchers as usize, length])?;
        let args = MatchersArgs { tokens, length: length as u32, ..self.args };
        // SAFETY: the caller vouches for the pointer, and the kernel takes any token.
        unsafe { self.accept.launch(self.a_thread_each(), &args, stream) }
    }

    /// Each matcher undoes its count of accepted tokens, of which an EOS is one. If it remembers fewer, it undoes
    /// none.
    ///
    /// # Safety
    /// Until it has run, `counts` must hold `[matchers]` values.
    pub unsafe fn rollback(&mut self, counts: DevicePtr<u32>, stream: Stream) -> Result<()> {
        counts.require("counts", &[self.args.matchers as usize])?;
        // SAFETY: the caller vouches for the pointer, and the kernel takes any count.
        unsafe { self.rollback.launch(self.a_thread_each(), &MatchersArgs { counts, ..self.args }, stream) }
    }

    /// Puts one matcher back at the start, with nothing to undo, so that it can follow a new sequence.
    pub fn reset(&mut self, index: usize, stream: Stream) -> Result<()> {
        let MatchersArgs { states, earlier, rings, matchers, capacity, .. } = self.args;
        require(index < matchers as usize, || format!("there is no matcher {index} among {matchers}"))?;
        let (device, capacity) = (self.arena.device(), capacity as usize);
        // SAFETY: each range is this matcher's part of an array of ours. Zeros are how a matcher starts.
        unsafe {
            device.fill_bytes(states.offset(index), 1, 0, stream)?;
            device.fill_bytes(rings.offset(index), 1, 0, stream)?;
            // Or a collection would keep the old sequence's stacks.
            device.fill_bytes(earlier.offset(index * capacity), capacity, 0, stream)
        }
    }

    /// Writes each matcher's mask. After EOS it allows nothing. Nor does it if a grammar's limit is passed in finding
    /// it, and the state is then [`DeviceConstraint::OVER_LIMIT`].
    ///
    /// # Safety
    /// Until it has run, `masks` must have one mask for each matcher.
    pub unsafe fn write_masks(&self, masks: &Bitmasks, stream: Stream) -> Result<()> {
        let words = self.args.language.table.words as usize;
        masks.require_room(self.args.matchers as usize, words)?;
        let args = MatchersArgs { masks: masks.first, mask_stride: masks.row_stride as u64, ..self.args };
        let grid = Grid::blocks(args.matchers as usize, mask_threads(words));
        // SAFETY: the caller vouches for the masks.
        unsafe { self.write_masks.launch(grid, &args, stream) }
    }

    /// `[matchers]`: each state, which is [`DeviceConstraint::ENDED`] after EOS. They can be the roots of trees.
    pub fn states(&self) -> DevicePtr<u32> {
        self.args.states
    }

    /// `[matchers]`: how many tokens the last `accept` or `rollback` took or undid. Fewer than were asked for is a
    /// refusal.
    pub fn moved(&self) -> DevicePtr<u32> {
        self.args.moved
    }

    /// The present states and those that a rollback can reach, for [`DeviceConstraint::collect_states`].
    pub fn live_states(&self) -> LiveStates {
        LiveStates::new(self.args.states, self.args.matchers as usize * (1 + self.args.capacity as usize))
    }

    fn a_thread_each(&self) -> Grid {
        Grid::warps((self.args.matchers as usize).div_ceil(32), 256)
    }
}
