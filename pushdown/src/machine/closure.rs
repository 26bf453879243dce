//! All that follows from some items without reading: rules end, and then others begin.

use std::collections::BinaryHeap;

use logitmus_bnf::Symbol;
use rustc_hash::FxHashSet;

use super::{BOTTOM, Item, MATCH, Machine, Return};
use crate::network::{END, Slot};

/// A tail call takes over up to this many returns of its caller. Without a bound, a chain would cost its square.
const MOST_INHERITED: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub kernel: Vec<Item>,
    pending: Vec<Item>,
    seen: FxHashSet<Item>,
    /// By the group that is called, so that all its callers are known when its turn comes.
    calls: BinaryHeap<(u32, Return)>,
    returns: Vec<Return>,
    readers: Vec<Item>,
}

impl Machine {
    pub(super) fn close(&mut self, kernel: &[Item]) -> u32 {
        self.end_rules(kernel);
        self.begin_rules()
    }

    /// The state that reads any text of a rule but the empty one, and matches where the rule ends.
    pub(crate) fn enter(&mut self, rule: u32) -> u32 {
        let rule = self.network.rules[rule as usize];
        self.scratch.calls.push((rule.group, (rule.member, MATCH)));
        self.begin_rules()
    }

    fn end_rules(&mut self, kernel: &[Item]) {
        let Self { network, called, contexts, scratch, work, .. } = self;
        scratch.pending.extend(kernel);
        while let Some(item) = scratch.pending.pop() {
            *work += 1;
            let at = |slot| Item { slot, ..item };
            let member = match network.slots[item.slot as usize] {
                Slot::Expect(Symbol::Byte(..) | Symbol::Token(_) | Symbol::AnyTokenBut(_), _) => {
                    scratch.readers.push(item);
                    continue;
                }
                _ if !scratch.seen.insert(item) => continue,
                Slot::Expect(Symbol::Rule(number), next) => {
                    let rule = network.rules[number as usize];
                    if called.get(number as usize) == Some(&true) {
                        scratch.readers.push(item);
                    } else {
                        scratch.calls.push((rule.group, (rule.member, at(next))));
                    }
                    scratch.pending.extend(rule.is_nullable.then(|| at(next)));
                    continue;
                }
                Slot::End => 0,
                Slot::EndOfLeftRecursive(rule) => {
                    scratch.pending.extend(network.corners.get(rule).iter().copied().map(at));
                    network.rules[rule as usize].member
                }
            };
            if item.context == BOTTOM && member == 0 {
                scratch.readers.push(MATCH);
            }
            let returns = contexts.lists.get(item.context);
            let own = returns[returns.partition_point(|it| it.0 < member)..].iter();
            scratch.pending.extend(own.take_while(|it| it.0 == member).map(|it| it.1));
        }
        // Clearing takes as long as the set has ever been large.
        let used = scratch.seen.len();
        scratch.seen.clear();
        scratch.seen.shrink_to(4 * used + 256);
    }

    fn begin_rules(&mut self) -> u32 {
        while let Some(&(group, _)) = self.scratch.calls.peek() {
            let context = self.context_of(group);
            let Self { network, called, scratch, work, .. } = self;
            for &slot in network.firsts.get(group) {
                *work += 1;
                match network.slots[slot as usize] {
                    Slot::Expect(Symbol::Rule(rule), next) if called.get(rule as usize) != Some(&true) => {
                        let rule = network.rules[rule as usize];
                        scratch.calls.push((rule.group, (rule.member, Item { slot: next, context })));
                    }
                    _ => scratch.readers.push(Item { slot, context }),
                }
            }
        }
        let mut readers = std::mem::take(&mut self.scratch.readers);
        let state = self.state_of(&mut readers);
        readers.clear();
        self.scratch.readers = readers;
        state
    }

    /// Takes the calls of a group. A tail call adds no level, so a loop by right recursion returns to its state.
    fn context_of(&mut self, group: u32) -> u32 {
        let Scratch { calls, returns, .. } = &mut self.scratch;
        returns.clear();
        while calls.peek().is_some_and(|call| call.0 == group) {
            returns.extend(calls.pop().map(|call| call.1));
        }
        returns.dedup();
        if let [(0, Item { slot: END, context })] = returns[..] {
            return context;
        }
        for index in 0..returns.len() {
            let (member, item) = returns[index];
            if item.slot == END
                && let [first, others @ ..] = self.contexts.lists.get(item.context)
                && others.len() < MOST_INHERITED
            {
                returns[index] = (member, first.1);
                returns.extend(others.iter().map(|other| (member, other.1)));
            }
        }
        returns.sort_unstable();
        returns.dedup();
        self.contexts.number(returns)
    }
}
