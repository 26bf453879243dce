//! The room in which a grammar's stacks are stored, and how it is freed.

use super::StoreArgs;
use crate::constraint::DeviceConstraint;
use crate::device::{Arena, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::{Result, supported_up_to};

const ROOM: Module = module!("room");
/// As in room.cu.
const SLOTS_A_WORD: usize = 16;

/// An array of states on the device, which [`DeviceConstraint::collect_states`] is to keep valid.
#[derive(Clone, Copy, Debug, Default)]
pub struct LiveStates {
    first: DevicePtr<u32>,
    count: usize,
}

impl LiveStates {
    /// The array may hold anything. A value that is no state keeps nothing.
    pub const fn new(first: DevicePtr<u32>, count: usize) -> Self {
        Self { first, count }
    }
}

/// `Collection` in room.cu.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct CollectionArgs {
    store: StoreArgs,
    marks: DevicePtr<u32>,
    states: DevicePtr<u32>,
    count: u64,
}

#[derive(Debug)]
pub(crate) struct Collector {
    args: CollectionArgs,
    mark: Kernel,
    sweep: Kernel,
}

impl Collector {
    /// There is one only if there is a room.
    pub(crate) fn of(store: StoreArgs, arena: &mut Arena) -> Result<Option<Self>> {
        if store.room == 0 {
            return Ok(None);
        }
        let marks = arena.zeroed((store.room as usize).div_ceil(SLOTS_A_WORD))?;
        Ok(Some(Self {
            args: CollectionArgs { store, marks, states: DevicePtr::default(), count: 0 },
            mark: arena.device().kernel(&ROOM, c"room_mark")?,
            sweep: arena.device().kernel(&ROOM, c"room_sweep")?,
        }))
    }
}

impl DeviceConstraint {
    /// How many stacks its room holds. It is 0 for a constraint that needs none.
    pub fn room(&self) -> usize {
        self.language().grammar.store.room as usize
    }

    /// One value: how many stacks are in the room now. The address is null if there is no room.
    pub fn room_used(&self) -> DevicePtr<u64> {
        self.language().grammar.store.slots.offset(self.room())
    }

    /// Waits for the stream, and reads [`Self::room_used`].
    pub fn read_room_used(&self, stream: Stream) -> Result<usize> {
        // SAFETY: a room has its count behind it.
        let used = unsafe { self.device().download(self.room_used(), self.room().min(1), stream) }?;
        Ok(used.first().map_or(0, |&used| used as usize))
    }

    /// Queues the freeing of every stack that `live` does not need. Those states keep their numbers, so their
    /// sequences go on as they were. It is one launch for each array and one more, with no allocation and no wait, or
    /// none if there is no room.
    ///
    /// Name your own states, and the `live_states()` of each stepper, generator and batch of matchers that is to go on.
    ///
    /// # Safety
    /// The arrays must exist until it has run, and no work that uses this constraint may overlap it. Afterwards, a
    /// state from before that it was not given may stand for another, or for none.
    pub unsafe fn collect_states(&self, live: &[LiveStates], stream: Stream) -> Result<()> {
        for states in live {
            supported_up_to("live states", states.count, u32::MAX as usize)?;
            states.first.require("live states", &[states.count])?;
        }
        let Some(Collector { args, mark, sweep }) = self.collector() else { return Ok(()) };
        let a_thread_each = |count: usize| Grid::warps(count.div_ceil(32), 256);
        for &LiveStates { first, count } in live {
            let args = CollectionArgs { states: first, count: count as u64, ..*args };
            // SAFETY: the caller vouches for the array, and the kernel takes any state.
            unsafe { mark.launch(a_thread_each(count), &args, stream) }?;
        }
        // SAFETY: the constraint's arena holds the memory.
        unsafe { sweep.launch(a_thread_each(self.room()), args, stream) }
    }

    /// Queues the emptying of a grammar's room. Every sequence that has left [`Self::START`] must then start again:
    /// accept its tokens anew, or reset its stepper. Any other constraint has no room, and keeps its states.
    ///
    /// # Safety
    /// No work that uses this constraint may overlap it, and no state from before it may be used after it.
    pub unsafe fn forget_states(&self, stream: Stream) -> Result<()> {
        let store = self.language().grammar.store;
        // SAFETY: the array is ours, and of this length.
        unsafe { self.device().fill_bytes(store.slots, words_of(self.room()), 0, stream) }
    }
}

/// A room's slots, and its count.
pub(super) fn words_of(room: usize) -> usize {
    room + room.min(1)
}
