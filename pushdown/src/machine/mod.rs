//! A deterministic automaton over bytes, built as it is used.
//!
//! A state is a set of items, each a slot that reads something and a *context*: the set of places to go on at when
//! the slot's rule ends, each with a context of its own. So a state is a set of stacks that share their tails.

mod closure;
mod runs;
mod walk;

use std::sync::{Arc, OnceLock};

use logitmus_bnf::Symbol;
use rustc_hash::FxHashMap;

use crate::lists::{Interner, Lists};
use crate::network::{END, Network, Slot};
pub(crate) use walk::{Exits, Walker};

/// The state with no item.
pub(crate) const DEAD: u32 = 0;
/// The context below all others. To end in it is to match.
pub(crate) const BOTTOM: u32 = 0;
const UNKNOWN: u32 = u32::MAX;
/// A state that matches has this item, as its first.
const MATCH: Item = Item { slot: END, context: BOTTOM };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Item {
    pub slot: u32,
    pub context: u32,
}

/// Where to go on when this member of a group ends.
type Return = (u32, Item);

/// What the states of a machine mean, once it has started afresh without them.
#[derive(Debug)]
pub(crate) struct Archive {
    contexts: Lists<Return>,
    states: Lists<Item>,
}

/// Stands for a machine's numbering of states, from one renewal to the next.
pub(crate) type Epoch = Arc<OnceLock<Archive>>;

#[derive(Debug)]
pub(crate) struct Machine {
    pub network: Arc<Network>,
    /// The rules that are not entered, but wait in a state as if they were read. It may be empty.
    called: Vec<bool>,
    pub epoch: Epoch,
    /// A context's own contexts have lower numbers.
    contexts: Interner<Return>,
    states: Interner<Item>,
    /// Items that have just read something, and the state that each such set leads to.
    kernels: Interner<Item>,
    closures: Vec<u32>,
    /// `[state][class]`: the next state, or `UNKNOWN`.
    rows: Vec<u32>,
    /// For each state, the last class of characters that it was asked about, and its answer.
    runs: Vec<runs::Memo>,
    /// The bytes beyond which it should be renewed.
    room: usize,
    allowance: usize,
    pub is_full: bool,
    /// The items that it has ever handled.
    pub work: usize,
    scratch: closure::Scratch,
}

impl Machine {
    pub(crate) fn new(network: Arc<Network>, called: Vec<bool>, room: usize) -> Self {
        let (epoch, contexts, states, kernels, scratch) = Default::default();
        Self {
            rows: vec![DEAD; network.classes.len()],
            runs: vec![runs::Memo::default()],
            closures: vec![DEAD],
            network,
            called,
            epoch,
            contexts,
            states,
            kernels,
            room,
            allowance: room,
            is_full: false,
            work: 0,
            scratch,
        }
    }

    pub(crate) fn start(&mut self) -> u32 {
        let root = self.network.start.map(|slot| Item { slot, context: BOTTOM });
        self.close(root.as_slice())
    }

    pub(crate) fn items(&self, state: u32) -> &[Item] {
        self.states.lists.get(state)
    }

    pub(crate) fn is_match(&self, state: u32) -> bool {
        self.items(state).first() == Some(&MATCH)
    }

    pub(crate) fn bytes(&self) -> usize {
        let tables = size_of_val(&self.rows[..]) + size_of_val(&self.runs[..]) + 4 * self.closures.len();
        tables + self.contexts.bytes() + self.states.bytes() + self.kernels.bytes()
    }

    #[inline]
    fn row(&self, state: u32) -> &[u32] {
        let width = self.network.classes.len();
        &self.rows[state as usize * width..][..width]
    }

    #[inline]
    pub(crate) fn step(&mut self, state: u32, byte: u8) -> u32 {
        match self.rows[state as usize * self.network.classes.len() + self.network.class(byte)] {
            UNKNOWN => self.work_out(state, byte),
            next => next,
        }
    }

    /// Also fills the row for the neighbours of `byte` that the same items read.
    #[cold]
    fn work_out(&mut self, state: u32, byte: u8) -> u32 {
        let (mut first, mut last) = (u8::MIN, u8::MAX);
        let next = self.read(state, |symbol| {
            let Symbol::Byte(low, high) = symbol else { return false };
            if byte < low {
                last = last.min(low - 1);
            } else if byte > high {
                first = first.max(high + 1);
            } else {
                (first, last) = (first.max(low), last.min(high));
            }
            (low..=high).contains(&byte)
        });
        let row = state as usize * self.network.classes.len();
        self.rows[row + self.network.class(first)..=row + self.network.class(last)].fill(next);
        next
    }

    /// The state after the items whose symbol is taken have read it.
    pub(crate) fn read(&mut self, state: u32, mut is_taken: impl FnMut(Symbol) -> bool) -> u32 {
        let mut kernel = std::mem::take(&mut self.scratch.kernel);
        kernel.clear();
        for item in self.items(state) {
            if let Slot::Expect(symbol, slot) = self.network.slots[item.slot as usize]
                && is_taken(symbol)
            {
                kernel.push(Item { slot, ..*item });
            }
        }
        kernel.sort_unstable();
        kernel.dedup();
        let number = self.kernels.number(&kernel) as usize;
        if number == self.closures.len() {
            let next = self.close(&kernel);
            self.closures.push(next);
        }
        self.scratch.kernel = kernel;
        self.closures[number]
    }

    /// The state after a token, which may be read by its bytes and as a whole.
    pub(crate) fn follow(&mut self, state: u32, token: u32, bytes: &[u8]) -> u32 {
        let from = if bytes.is_empty() { DEAD } else { state };
        let spelled = bytes.iter().fold(from, |state, &byte| self.step(state, byte));
        if !self.network.names_tokens {
            return spelled;
        }
        match (spelled, self.read_whole(state, Some(token), !bytes.is_empty())) {
            (DEAD, only) | (only, DEAD) => only,
            (_, whole) => self.state_of(&mut [self.items(spelled), self.items(whole)].concat()),
        }
    }

    /// `None` is a token that the grammar does not name.
    pub(crate) fn read_whole(&mut self, state: u32, token: Option<u32>, has_bytes: bool) -> u32 {
        self.read(state, |symbol| match symbol {
            Symbol::Token(named) => token == Some(named),
            Symbol::AnyTokenBut(named) => token != Some(named) && has_bytes,
            Symbol::Byte(..) | Symbol::Rule(_) => false,
        })
    }

    fn state_of(&mut self, items: &mut Vec<Item>) -> u32 {
        items.sort_unstable();
        items.dedup();
        let state = self.states.number(items);
        if state as usize == self.runs.len() {
            let (network, row) = (&*self.network, self.rows.len());
            self.runs.push(runs::Memo::default());
            self.rows.resize(row + network.classes.len(), DEAD);
            for item in items {
                if let Slot::Expect(Symbol::Byte(low, high), _) = network.slots[item.slot as usize] {
                    self.rows[row + network.class(low)..=row + network.class(high)].fill(UNKNOWN);
                }
            }
        }
        self.is_full = self.bytes() > self.allowance;
        state
    }

    /// Forgets every state. Those of the epoch that it gives can be brought back with [`Self::restore`].
    pub(crate) fn renew(&mut self) -> Epoch {
        let fresh = Self::new(self.network.clone(), std::mem::take(&mut self.called), self.room);
        let old = std::mem::replace(self, Self { work: self.work, ..fresh });
        old.epoch.get_or_init(|| Archive { contexts: old.contexts.lists, states: old.states.lists });
        old.epoch
    }

    /// The present number of a state of any epoch.
    #[inline]
    pub(crate) fn restore(&mut self, epoch: &Epoch, state: u32) -> u32 {
        let Some(archive) = epoch.get() else { return state };
        let before = self.bytes();
        let mut items = self.copy(&archive.contexts, archive.states.get(state));
        let state = self.state_of(&mut items);
        // Or a state that is larger than the room would be copied again at every step.
        self.allowance = self.allowance.saturating_add(self.bytes() - before);
        self.is_full = self.bytes() > self.allowance;
        state
    }

    /// The state of another machine of the same network, with the rules that this one enters entered.
    pub(crate) fn adopt(&mut self, other: &Self, state: u32) -> u32 {
        let items = self.copy(&other.contexts.lists, other.items(state));
        self.close(&items)
    }

    /// Items whose contexts are among `theirs`, with this machine's numbers.
    fn copy(&mut self, theirs: &Lists<Return>, items: &[Item]) -> Vec<Item> {
        let (mut numbers, mut reached) = (FxHashMap::from_iter([(BOTTOM, BOTTOM)]), Vec::new());
        let mut pending = Vec::from_iter(items.iter().map(|item| item.context));
        while let Some(context) = pending.pop() {
            if numbers.insert(context, BOTTOM).is_none() {
                reached.push(context);
                pending.extend(theirs.get(context).iter().map(|(_, item)| item.context));
            }
        }
        reached.sort_unstable();
        let ours =
            |item: Item, numbers: &FxHashMap<u32, u32>| Item { context: numbers[&item.context], ..item };
        for context in reached {
            let returns = theirs.get(context).iter().map(|&(member, item)| (member, ours(item, &numbers)));
            let mut returns = Vec::from_iter(returns);
            returns.sort_unstable();
            numbers.insert(context, self.contexts.number(&returns));
        }
        items.iter().map(|&item| ours(item, &numbers)).collect()
    }
}
