//! Runs: how many characters of one class a state takes in a row, whichever they are.

use std::ops::RangeInclusive;

use super::{DEAD, Machine};
use crate::lexicon::{Characters, LONGEST_RUN, WIDE};

/// A class of fewer characters has so few tokens that walking them is as quick.
const LEAST_CLASS: u32 = 16;
/// How many characters a state may take before its run begins.
const MOST_BEFORE: usize = 3;

const TAIL: RangeInclusive<u8> = 0x80..=0xBF;
/// UTF-8 beyond ASCII.
const WIDE_SPELLINGS: [&[RangeInclusive<u8>]; 8] = [
    &[0xC2..=0xDF, TAIL],
    &[0xE0..=0xE0, 0xA0..=0xBF, TAIL],
    &[0xE1..=0xEC, TAIL, TAIL],
    &[0xED..=0xED, 0x80..=0x9F, TAIL],
    &[0xEE..=0xEF, TAIL, TAIL],
    &[0xF0..=0xF0, 0x90..=0xBF, TAIL, TAIL],
    &[0xF1..=0xF3, TAIL, TAIL, TAIL],
    &[0xF4..=0xF4, 0x80..=0x8F, TAIL, TAIL],
];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Memo {
    /// Empty until there is an answer.
    class: Characters,
    next: Option<u32>,
}

/// Every text of the class's characters is taken up to this length, and none that is longer and regular.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub class: Characters,
    pub length: usize,
}

impl Machine {
    /// A run that most of the tokens which a state allows are likely to fit. A poor guess costs only time.
    pub(super) fn guess_run(&mut self, state: u32) -> Option<Run> {
        let (mut state, _) = self.widest_edge(state)?;
        for before in 1..=MOST_BEFORE {
            let (next, mut class) = self.widest_edge(state)?;
            if self.after_wide(state) == Some(next) {
                class |= WIDE;
            }
            if let Some(length) = self.run_length(state, class, LONGEST_RUN - before) {
                return Some(Run { class, length: before + length });
            }
            state = next;
        }
        None
    }

    /// Whether a state takes just what is left of a run after so many characters.
    pub(super) fn continues(&mut self, state: u32, run: Run, taken: usize) -> bool {
        taken <= run.length
            && self.run_length(state, run.class, LONGEST_RUN - taken) == Some(run.length - taken)
    }

    /// The length of a state's run, or `most` if that is less. It has none if the class's characters part ways.
    fn run_length(&mut self, mut state: u32, class: Characters, most: usize) -> Option<usize> {
        for length in 0..most {
            match self.after_class(state, class)? {
                DEAD => return Some(length),
                next if next == state => break,
                next => state = next,
            }
        }
        Some(most)
    }

    /// The state that most ASCII characters lead to, and those, if they are enough.
    fn widest_edge(&mut self, state: u32) -> Option<(u32, Characters)> {
        let row = self.row(state);
        if (2..128).filter(|&byte| row[self.network.class(byte)] != DEAD).count() < LEAST_CLASS as usize {
            return None;
        }
        let mut edges: Vec<(u32, Characters)> = Vec::new();
        for byte in 2..128 {
            let next = self.step(state, byte);
            match edges.iter_mut().find(|edge| edge.0 == next) {
                Some(edge) => edge.1 |= 1 << byte,
                None => edges.extend((next != DEAD).then_some((next, 1 << byte))),
            }
        }
        // Most tokens are made of lower-case letters.
        let letters: Characters = ((1 << 26) - 1) << b'a';
        let wide_enough = edges.into_iter().filter(|edge| edge.1.count_ones() >= LEAST_CLASS);
        wide_enough.max_by_key(|(_, class)| class.count_ones() + 4 * (class & letters).count_ones())
    }

    /// The state that every character of the class leads to, if there is one.
    fn after_class(&mut self, state: u32, class: Characters) -> Option<u32> {
        if self.runs[state as usize].class != class {
            let first = self.step(state, (class & !WIDE).trailing_zeros() as u8);
            let is_alike = (2..128).all(|byte| class >> byte & 1 == 0 || self.step(state, byte) == first)
                && (class & WIDE == 0 || self.after_wide(state) == Some(first));
            self.runs[state as usize] = Memo { class, next: is_alike.then_some(first) };
        }
        self.runs[state as usize].next
    }

    /// Likewise for the characters beyond ASCII. It is dead only if their first bytes are.
    fn after_wide(&mut self, state: u32) -> Option<u32> {
        let leads = self.network.class(0xC2)..=self.network.class(0xF4);
        if self.row(state)[leads].iter().all(|&next| next == DEAD) {
            return Some(DEAD);
        }
        let first = self.after_ranges(state, WIDE_SPELLINGS[0])?;
        WIDE_SPELLINGS[1..].iter().all(|it| self.after_ranges(state, it) == Some(first)).then_some(first)
    }

    /// The live state that all byte strings within the ranges lead to, if there is one.
    fn after_ranges(&mut self, state: u32, ranges: &[RangeInclusive<u8>]) -> Option<u32> {
        let [range, rest @ ..] = ranges else { return Some(state).filter(|&state| state != DEAD) };
        let (mut previous, mut end) = (None, None);
        for class in self.network.class(*range.start())..=self.network.class(*range.end()) {
            let next = self.step(state, self.network.classes[class]);
            if previous.replace(next) != Some(next) {
                let reached = self.after_ranges(next, rest)?;
                if *end.get_or_insert(reached) != reached {
                    return None;
                }
            }
        }
        end
    }
}
