//! Earley's recogniser over bytes.
//!
//! Each byte gives a column of items. An item points at the column where its rule began
//! rather than into a chart, so that states share their past and what nothing points at is freed.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use super::rules::{RuleId, Symbol};
use super::{Grammar, Slot, TokenSet};
use crate::Recogniser;

/// Passing over this many items that do not take a byte costs as much as following one that does.
const PASSED_AN_ITEM: usize = 16;

/// The slot after `root`.
const ACCEPT: usize = 1;

/// Every way in which a [`Grammar`] can have read the text so far. Clones share their memory.
#[derive(Clone)]
pub struct GrammarState(Arc<Column>);

struct Column {
    /// The items that expect a byte or a token.
    readers: Vec<Item>,
    /// For each rule that begins here, where to go on once it ends. Sorted by rule.
    returns: Vec<(RuleId, Item)>,
    is_match: bool,
    expects_a_token: bool,
    /// A bit for each byte that has been seen to lead back to these same items, as most do inside a quoted
    /// string. It only saves work.
    loops: [AtomicU64; 4],
    /// Its grammar's count of bytes, which includes it.
    held: Arc<AtomicUsize>,
}

/// A place in an alternative, and the column at which the alternative began.
#[derive(Clone)]
struct Item {
    slot: usize,
    /// `None` is the column that holds the item.
    origin: Option<Arc<Column>>,
}

/// An item on its way into a new column: its slot, and its origin unless that is the new column.
type Pending<'past> = (usize, Option<&'past Arc<Column>>);

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.slot == other.slot
            && self.origin.as_ref().map(Arc::as_ptr) == other.origin.as_ref().map(Arc::as_ptr)
    }
}

impl Item {
    fn origin<'past>(&'past self, holder: &'past Arc<Column>) -> &'past Arc<Column> {
        self.origin.as_ref().unwrap_or(holder)
    }
}

impl Recogniser for Grammar {
    type State = GrammarState;

    fn start(&self) -> Option<GrammarState> {
        self.start.clone()
    }

    fn step(&self, state: &GrammarState, byte: u8) -> Option<GrammarState> {
        self.step_counting(state, byte, &mut 0, usize::MAX)
    }

    fn is_match(&self, state: &GrammarState) -> bool {
        state.0.is_match
    }

    fn token_sets(&self, state: &GrammarState) -> Vec<TokenSet> {
        self.token_readers(&state.0).map(|(tokens, _)| tokens).collect()
    }

    fn step_token(
        &self,
        state: &GrammarState,
        is_in: &dyn Fn(TokenSet) -> bool,
        spelled: Option<GrammarState>,
    ) -> Option<GrammarState> {
        self.step_token_counting(state, is_in, spelled, &mut 0, usize::MAX)
    }
}

impl Grammar {
    pub(super) fn first_state(&self) -> Option<GrammarState> {
        self.close(vec![(0, None)], &mut 0, usize::MAX).map(Arc::new).map(GrammarState)
    }

    /// Adds the items that a step handles to `items`, and gives up once that is above `most`.
    pub(super) fn step_counting(
        &self,
        GrammarState(column): &GrammarState,
        byte: u8,
        items: &mut usize,
        most: usize,
    ) -> Option<GrammarState> {
        let (loops, bit) = (&column.loops[usize::from(byte / 64)], 1 << (byte % 64));
        if loops.load(Relaxed) & bit != 0 {
            return Some(GrammarState(column.clone()));
        }
        let takes_byte = |item: &&Item| match self.slots[item.slot] {
            Slot::Expect(Symbol::Byte(low, high)) => (low..=high).contains(&byte),
            _ => false,
        };
        let advanced =
            column.readers.iter().filter(takes_byte).map(|item| (item.slot + 1, Some(item.origin(column))));
        *items += column.readers.len() / PASSED_AN_ITEM;
        let next = self.close(advanced.collect(), items, most)?;
        if next.has_the_items_of(column) {
            loops.fetch_or(bit, Relaxed);
            return Some(GrammarState(column.clone()));
        }
        Some(GrammarState(Arc::new(next)))
    }

    fn token_readers<'a>(&self, column: &'a Column) -> impl Iterator<Item = (TokenSet, &'a Item)> {
        let readers = if column.expects_a_token { &column.readers[..] } else { &[] };
        readers.iter().filter_map(|item| match self.slots[item.slot] {
            Slot::Expect(Symbol::Token(tokens)) => Some((tokens, item)),
            _ => None,
        })
    }

    /// Counts as [`Self::step_counting`] does. A token may be read whole and by its bytes, so both go on.
    pub(super) fn step_token_counting(
        &self,
        GrammarState(column): &GrammarState,
        is_in: &dyn Fn(TokenSet) -> bool,
        spelled: Option<GrammarState>,
        items: &mut usize,
        most: usize,
    ) -> Option<GrammarState> {
        *items += if column.expects_a_token { column.readers.len() / PASSED_AN_ITEM } else { 0 };
        let takers = self.token_readers(column).filter(|(tokens, _)| is_in(*tokens));
        let mut pending = Vec::from_iter(takers.map(|(_, item)| (item.slot + 1, Some(item.origin(column)))));
        if pending.is_empty() {
            return spelled;
        }
        if let Some(GrammarState(spelled)) = &spelled {
            pending.extend(spelled.readers.iter().map(|item| (item.slot, Some(item.origin(spelled)))));
            pending.extend(spelled.is_match.then_some((ACCEPT, None)));
        }
        self.close(pending, items, most).map(Arc::new).map(GrammarState)
    }

    /// The column of the pending items and all that follow from them without reading a byte.
    fn close(&self, mut pending: Vec<Pending<'_>>, items: &mut usize, most: usize) -> Option<Column> {
        if pending.is_empty() {
            return None;
        }
        let (mut readers, mut returns, mut is_match) = (Vec::new(), Vec::new(), false);
        let mut expects_a_token = false;
        let (mut seen, mut begun) = (FxHashSet::default(), FxHashSet::default());
        while let Some((slot, origin)) = pending.pop() {
            *items += 1;
            if *items + pending.len() > most {
                *items += pending.len();
                return None;
            }
            // A rule begins here at most once, so only items from earlier columns can come twice.
            if origin.is_some_and(|origin| !seen.insert((slot, Arc::as_ptr(origin)))) {
                continue;
            }
            match self.slots[slot] {
                Slot::Expect(Symbol::Byte(..)) => readers.push(Item { slot, origin: origin.cloned() }),
                Slot::Expect(Symbol::Token(_)) => {
                    expects_a_token = true;
                    readers.push(Item { slot, origin: origin.cloned() });
                }
                Slot::Expect(Symbol::Rule(rule)) => {
                    returns.push((rule, Item { slot: slot + 1, origin: origin.cloned() }));
                    if begun.insert(rule) {
                        pending.extend(self.alternatives[rule].iter().map(|&first| (first, None)));
                    }
                    if self.nullable[rule] {
                        pending.push((slot + 1, origin));
                    }
                }
                Slot::EndOf(rule) => {
                    // A rule that ends where it began is nullable, and was stepped over above.
                    let Some(origin) = origin else { continue };
                    let callers = returns_of(&origin.returns, rule).iter();
                    pending.extend(callers.map(|(_, item)| (item.slot, Some(item.origin(origin)))));
                }
                Slot::Accept => is_match = true,
            }
        }
        returns.sort_unstable_by_key(|&(rule, _)| rule);
        self.shorten_tail_calls(&mut returns);
        (is_match || !readers.is_empty()).then(|| {
            let (loops, held) = (Default::default(), self.held.clone());
            let column = Column { readers, returns, is_match, expects_a_token, loops, held };
            self.held.fetch_add(column.bytes(), Relaxed);
            column
        })
    }

    /// A return to the very end of a rule with one caller becomes a return to that caller (after Leo).
    /// Without this, right recursion would unwind its whole depth at every byte.
    fn shorten_tail_calls(&self, returns: &mut [(RuleId, Item)]) {
        let mut chain = Vec::new();
        for mut index in 0..returns.len() {
            // This ends: a rule's only caller was reached before the rule itself began.
            while let Item { slot, origin } = &returns[index].1
                && let Slot::EndOf(rule) = self.slots[*slot]
            {
                let holder = origin.as_ref().map_or(&*returns, |column| &column.returns);
                let [(_, caller)] = returns_of(holder, rule) else { break };
                if let Some(column) = origin {
                    returns[index].1 =
                        Item { slot: caller.slot, origin: Some(caller.origin(column).clone()) };
                } else {
                    chain.push(index);
                    index = first_return(returns, rule);
                }
            }
            for link in chain.drain(..) {
                returns[link].1 = returns[index].1.clone();
            }
        }
    }
}

fn first_return(returns: &[(RuleId, Item)], rule: RuleId) -> usize {
    returns.partition_point(|&(other, _)| other < rule)
}

fn returns_of(returns: &[(RuleId, Item)], rule: RuleId) -> &[(RuleId, Item)] {
    &returns[first_return(returns, rule)..first_return(returns, rule + 1)]
}

impl Column {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.readers.capacity() * size_of::<Item>()
            + self.returns.capacity() * size_of::<(RuleId, Item)>()
    }

    fn has_the_items_of(&self, other: &Self) -> bool {
        self.readers == other.readers && self.returns == other.returns && self.is_match == other.is_match
    }

    /// Lets go of the earlier columns, and hands over those that nothing else holds.
    fn release(&mut self, orphans: &mut Vec<Column>) {
        let items = self.readers.drain(..).chain(self.returns.drain(..).map(|(_, item)| item));
        orphans.extend(items.filter_map(|item| Arc::into_inner(item.origin?)));
    }
}

// The derived drop and debug form would both recurse once for each level of nesting in the text.
impl Drop for Column {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes(), Relaxed);
        let mut orphans = Vec::new();
        self.release(&mut orphans);
        while let Some(mut orphan) = orphans.pop() {
            orphan.release(&mut orphans);
        }
    }
}

impl fmt::Debug for GrammarState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GrammarState").field("is_match", &self.0.is_match).finish_non_exhaustive()
    }
}
