//! Chooses the rules that are called on the stack. All others are inlined.

use std::cmp::Reverse;

use logitmus_bnf::Bnf;
use rustc_hash::FxHashSet;

use crate::graph::components;
use crate::lists::Lists;
use crate::network::{Network, rule_of};

/// A rule that would be copied is called instead if it has more symbols than this, once inlined.
const LARGEST_COPIED: usize = 4096;
/// After so many rounds of one rule from each cycle, every rule that still recurs is called.
const CAREFUL_ROUNDS: usize = 32;

#[derive(Clone, Copy)]
struct Use {
    user: u32,
    used: u32,
    /// Whether the user's place must be remembered meanwhile.
    deepens: bool,
    /// Left recursion is a loop, whether or not the rule is called.
    is_corner: bool,
}

pub(super) fn choose(bnf: &Bnf, network: &Network) -> Vec<bool> {
    let (mut uses, mut sizes) = (Vec::new(), vec![0; bnf.rules]);
    let group = |rule: u32| network.rules[rule as usize].group;
    for (user, symbols) in bnf.alternatives() {
        sizes[user as usize] += symbols.len();
        let is_left_recursive = !network.corners.get(user).is_empty();
        for (index, used) in symbols.iter().enumerate().filter_map(|(index, it)| Some((index, rule_of(it)?)))
        {
            let is_of_group = group(user) == group(used);
            if is_of_group {
                uses.push(Use { user, used, deepens: false, is_corner: true });
            }
            if index > 0 || !is_of_group {
                let deepens = is_left_recursive || index + 1 < symbols.len();
                uses.push(Use { user, used, deepens, is_corner: false });
            }
        }
    }
    let mut called = vec![false; bnf.rules];
    let order = break_cycles(&uses, &mut called);
    spare_copies(&uses, &sizes, &order, &mut called);
    called
}

/// Calls few rules, but one in every cycle that deepens. Gives each rule a rank above the rules that it inlines.
fn break_cycles(uses: &[Use], called: &mut [bool]) -> Vec<u32> {
    let mut round = 0;
    loop {
        let inlined = Vec::from_iter(uses.iter().filter(|it| it.is_corner || !called[it.used as usize]));
        let edges = Vec::from_iter(inlined.iter().map(|it| (it.user, it.used)));
        let component = components(&Lists::grouped(called.len(), &edges));
        let mut recurrences = vec![0; called.len()];
        for it in inlined.iter().filter(|it| it.deepens) {
            recurrences[it.used as usize] +=
                usize::from(component[it.user as usize] == component[it.used as usize]);
        }
        let mut recurring = Vec::from_iter((0..called.len()).filter(|&rule| recurrences[rule] > 0));
        if recurring.is_empty() {
            return component;
        }
        if round < CAREFUL_ROUNDS {
            recurring.sort_by_key(|&rule| (component[rule], Reverse(recurrences[rule])));
            recurring.dedup_by_key(|rule| component[*rule]);
        }
        recurring.into_iter().for_each(|rule| called[rule] = true);
        round += 1;
    }
}

/// Calls the large rules that several places would each need a copy of. Tail calls share one copy.
fn spare_copies(uses: &[Use], sizes: &[usize], order: &[u32], called: &mut [bool]) {
    let mut copies = vec![0; called.len()];
    uses.iter().filter(|it| it.deepens).for_each(|it| copies[it.used as usize] += 1);
    let uses = Lists::grouped(called.len(), &Vec::from_iter(uses.iter().map(|it| (it.user, *it))));
    let mut copied = Vec::from_iter((0..called.len()).filter(|&rule| copies[rule] > 0));
    copied.sort_by_key(|&rule| order[rule]);
    let mut inlined_sizes = vec![0; called.len()];
    for rule in copied {
        let (mut size, mut pending) = (0, vec![rule as u32]);
        let mut seen = FxHashSet::from_iter([rule as u32]);
        while let Some(part) = pending.pop().filter(|_| size <= LARGEST_COPIED) {
            size += sizes[part as usize];
            for it in uses.get(part).iter().filter(|it| it.is_corner || !called[it.used as usize]) {
                if it.deepens {
                    size += inlined_sizes[it.used as usize];
                } else if seen.insert(it.used) {
                    pending.push(it.used);
                }
            }
        }
        inlined_sizes[rule] = size.min(LARGEST_COPIED + 1);
        called[rule] |= size > LARGEST_COPIED && copies[rule] > 1;
    }
}
