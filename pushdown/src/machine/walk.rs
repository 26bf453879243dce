//! A state's mask, by one walk of the vocabulary's trie.
//!
//! Given a run, the mask starts as the tokens that fit it, and the walk puts that guess right. It passes over a
//! subtree whose tokens are all of the run's class, wherever the state is known to take just the rest of the run.

use std::ops::Range;
use std::sync::Arc;

use logitmus_bnf::Symbol;
use rustc_hash::FxHashMap;

use super::runs::Run;
use super::{DEAD, Machine};
use crate::lexicon::{Characters, LONGEST_RUN, Lexicon, bit_of};
use crate::mask::{self, Mask};
use crate::network::Slot;

const MOST_KEPT_CLASSES: usize = 32;

/// For a state that is only the top of a stack: the tokens that may go on below it.
#[derive(Debug)]
pub(crate) struct Exits {
    /// The bytes that can follow the end of some called rule.
    pub follow: [bool; 256],
    /// Those that the walk refused, after a byte of theirs that might have followed an end.
    pub tokens: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct Walker {
    pub lexicon: Arc<Lexicon>,
    /// The tokens that are made of each class.
    classes: FxHashMap<Characters, Vec<u32>>,
    path: Vec<Visit>,
    found: Vec<u32>,
}

/// A node of the trie that the machine has reached alive.
#[derive(Debug)]
struct Visit {
    state: u32,
    /// Those that are still to come.
    children: Range<u32>,
    /// A child with none of these characters below it is already right.
    unsettled: Characters,
    /// Whether the guess may have tokens below it.
    is_in_run: bool,
    may_end: bool,
    may_have_left: bool,
}

impl Walker {
    pub(crate) fn new(lexicon: Arc<Lexicon>) -> Self {
        Self { lexicon, classes: FxHashMap::default(), path: Vec::new(), found: Vec::new() }
    }

    /// It renews a machine that gets full.
    pub(crate) fn mask(&mut self, machine: &mut Machine, state: u32, exits: Option<&mut Exits>) -> Mask {
        let (named, all_but) = named_tokens(machine, state);
        // What a short run refuses might go on below, so that must be seen.
        let may_leave = |run: &Run, exits: &Exits| {
            run.length < LONGEST_RUN
                && (0..=u8::MAX)
                    .any(|byte| exits.follow[usize::from(byte)] && run.class >> bit_of(byte) & 1 == 1)
        };
        let run = machine.guess_run(state).filter(|run| !exits.as_ref().is_some_and(|it| may_leave(run, it)));
        let mut guess = run.map(|run| self.tokens_of(run));
        self.found.clear();
        self.walk(machine, state, run, guess.as_deref_mut().unwrap_or_default(), exits);
        self.found.extend(named);
        let mut words = match guess {
            None if all_but.is_empty() => return Mask::of_tokens(&mut self.found, self.lexicon.words()),
            guess => guess.unwrap_or_else(|| vec![0; self.lexicon.words()]),
        };
        // Two that differ leave out no token that has bytes.
        for &token in all_but.iter().take(2) {
            let mut others = self.lexicon.with_bytes.clone();
            mask::clear(&mut others, &[token]);
            words.iter_mut().zip(others).for_each(|(word, others)| *word |= others);
        }
        mask::set(&mut words, &self.found);
        Mask::of_words(words)
    }

    fn tokens_of(&mut self, run: Run) -> Vec<u32> {
        if self.classes.len() == MOST_KEPT_CLASSES && !self.classes.contains_key(&run.class) {
            self.classes.clear();
        }
        let of_class = self.classes.entry(run.class).or_insert_with(|| self.lexicon.made_of(run.class));
        of_class.iter().zip(self.lexicon.no_longer_than(run.length)).map(|(one, other)| one & other).collect()
    }

    /// Adds to `found` the allowed tokens that it visits, and takes from `guess` those that are not allowed.
    fn walk(
        &mut self,
        machine: &mut Machine,
        state: u32,
        run: Option<Run>,
        guess: &mut [u32],
        mut exits: Option<&mut Exits>,
    ) {
        let Self { lexicon, path, found, .. } = self;
        let class = run.map_or(0, |run| run.class);
        let unsettled = |machine: &mut Machine, state, length: Option<u8>| match (run, length) {
            (Some(run), Some(length)) if machine.continues(state, run, length.into()) => !class,
            _ => Characters::MAX,
        };
        let mut here = Visit {
            state,
            children: lexicon.nodes[0].children.clone(),
            unsettled: unsettled(machine, state, Some(0)),
            is_in_run: run.is_some(),
            may_end: false,
            may_have_left: false,
        };
        loop {
            let Some(child) = next_child(lexicon, machine, &mut here) else {
                let Some(parent) = path.pop() else { return };
                here = parent;
                continue;
            };
            if machine.is_full {
                let old = machine.renew();
                path.iter_mut().chain([&mut here]).for_each(|it| it.state = machine.restore(&old, it.state));
            }
            let (byte, node) = (lexicon.labels[child], &lexicon.nodes[child]);
            let state = machine.step(here.state, byte);
            let is_in_run = here.is_in_run && class >> bit_of(byte) & 1 == 1;
            let may_have_left = here.may_have_left
                || here.may_end && exits.as_ref().is_some_and(|it| it.follow[usize::from(byte)]);
            if state == DEAD {
                if is_in_run {
                    mask::clear(guess, lexicon.tokens_from(node));
                }
                if let Some(exits) = exits.as_mut().filter(|_| may_have_left) {
                    exits.tokens.extend(lexicon.tokens_from(node));
                }
                continue;
            }
            lexicon.tokens_at(node).iter().for_each(|&token| found.push(token));
            if !node.children.is_empty() {
                let below = Visit {
                    state,
                    children: node.children.clone(),
                    unsettled: unsettled(machine, state, node.length.filter(|_| is_in_run)),
                    is_in_run,
                    may_end: exits.is_some() && machine.is_match(state),
                    may_have_left,
                };
                path.push(std::mem::replace(&mut here, below));
            }
        }
    }
}

/// Passes over the children at which there is nothing to do.
#[inline]
fn next_child(lexicon: &Lexicon, machine: &Machine, visit: &mut Visit) -> Option<usize> {
    let rest = visit.children.start as usize..visit.children.end as usize;
    let skipped = if visit.unsettled != Characters::MAX {
        lexicon.characters[rest.clone()].iter().position(|below| below & visit.unsettled != 0)
    } else if visit.is_in_run || visit.may_end || visit.may_have_left {
        (!rest.is_empty()).then_some(0)
    } else {
        let row = machine.row(visit.state);
        lexicon.labels[rest.clone()].iter().position(|&byte| row[machine.network.class(byte)] != DEAD)
    }?;
    visit.children.start += skipped as u32 + 1;
    Some(rest.start + skipped)
}

/// The tokens that a state takes by name, and the distinct ones that it takes any other than.
fn named_tokens(machine: &Machine, state: u32) -> (Vec<u32>, Vec<u32>) {
    let (mut named, mut all_but) = (Vec::new(), Vec::new());
    for item in machine.items(state).iter().take_while(|_| machine.network.names_tokens) {
        match machine.network.slots[item.slot as usize] {
            Slot::Expect(Symbol::Token(token), _) => named.push(token),
            Slot::Expect(Symbol::AnyTokenBut(token), _) => all_but.push(token),
            _ => {}
        }
    }
    all_but.dedup();
    (named, all_but)
}
