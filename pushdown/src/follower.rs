//! Follows sequences through a grammar on the CPU, and keeps what it learns in bounded memory.

use std::sync::{Arc, Mutex, MutexGuard};

use logitmus_bnf::Bnf;

use crate::lexicon::Lexicon;
use crate::machine::{DEAD, Epoch, Machine, Walker};
use crate::mask::Mask;
use crate::network::Network;

/// The bytes that a [`Follower`] keeps. When one kind is full, all of that kind is dropped and built again on demand.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// For masks.
    pub masks: usize,
    /// For states and their transitions, beyond those that a [`Position`] brings back. The masks go with them.
    pub states: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self { masks: 64 << 20, states: 32 << 20 }
    }
}

/// A grammar over one vocabulary. Threads may share it: they take turns at what it keeps.
#[derive(Debug)]
pub struct Follower(Mutex<Kept>);

#[derive(Debug)]
struct Kept {
    machine: Machine,
    walker: Walker,
    /// For each state of `epoch`.
    masks: Vec<Option<Arc<Mask>>>,
    epoch: Epoch,
    mask_bytes: usize,
    room: Room,
}

/// Where a sequence stands. It has a meaning only for the [`Follower`] that made it, and stays valid whatever that
/// one drops.
#[derive(Clone, Debug)]
pub struct Position {
    epoch: Epoch,
    state: u32,
    is_match: bool,
}

impl Position {
    /// Whether the text so far is a member.
    pub fn is_match(&self) -> bool {
        self.is_match
    }

    fn of(machine: &Machine, state: u32) -> Self {
        Self { epoch: machine.epoch.clone(), state, is_match: machine.is_match(state) }
    }
}

impl Follower {
    /// Takes time linear in the grammar, and none that grows with the vocabulary.
    pub fn new(bnf: &Bnf, lexicon: Arc<Lexicon>, room: Room) -> Self {
        let machine = Machine::new(Arc::new(Network::new(bnf)), Vec::new(), room.states);
        let (epoch, walker) = (machine.epoch.clone(), Walker::new(lexicon));
        Self(Mutex::new(Kept { machine, walker, masks: Vec::new(), epoch, mask_bytes: 0, room }))
    }

    /// The position of the empty text. It allows nothing if the grammar has no member.
    pub fn start(&self) -> Position {
        let machine = &mut self.lock().machine;
        let state = machine.start();
        Position::of(machine, state)
    }

    /// The position after a token of the vocabulary that is no EOS id, if it is allowed. The items that this took
    /// are added to `work`.
    pub fn advance(&self, from: &Position, token: u32, work: &mut usize) -> Option<Position> {
        let Kept { machine, walker, .. } = &mut *self.lock();
        let (state, before) = (locate(machine, from), machine.work);
        let next = machine.follow(state, token, walker.lexicon.spellings.get(token));
        *work += machine.work - before;
        (next != DEAD).then(|| Position::of(machine, next))
    }

    /// The tokens that may come next. The items that this took are added to `work`.
    pub fn mask(&self, at: &Position, work: &mut usize) -> Arc<Mask> {
        let kept = &mut *self.lock();
        let (state, before) = (locate(&mut kept.machine, at), kept.machine.work);
        if !Arc::ptr_eq(&kept.epoch, &kept.machine.epoch) {
            (kept.epoch, kept.masks, kept.mask_bytes) = (kept.machine.epoch.clone(), Vec::new(), 0);
        }
        if let Some(Some(mask)) = kept.masks.get(state as usize) {
            return mask.clone();
        }
        let mask = Arc::new(kept.walker.mask(&mut kept.machine, state, None));
        *work += kept.machine.work - before;
        if kept.mask_bytes + mask.bytes() > kept.room.masks {
            (kept.masks, kept.mask_bytes) = (Vec::new(), 0);
        }
        kept.masks.resize(kept.masks.len().max(state as usize + 1), None);
        kept.masks[state as usize] = Some(mask.clone());
        kept.mask_bytes += mask.bytes();
        mask
    }

    /// The bytes that it keeps now.
    pub fn used(&self) -> Room {
        let kept = self.lock();
        Room { masks: kept.mask_bytes, states: kept.machine.bytes() }
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().expect("no call has panicked")
    }
}

fn locate(machine: &mut Machine, position: &Position) -> u32 {
    if machine.is_full {
        machine.renew();
    }
    machine.restore(&position.epoch, position.state)
}
