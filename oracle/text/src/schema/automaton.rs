//! Deterministic automata over code points, which can be intersected and subtracted.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::nodes::{ENDLESS, Numbered};
use super::{Result, Steps};
use crate::{Recogniser, Regex};

/// The first and the last code point of a range, and where they lead.
pub(super) type Edge<S> = (u32, u32, S);

/// All but the surrogates.
pub(super) const CHARACTERS: [(u32, u32); 2] = [(0, 0xD7FF), (0xE000, 0x10_FFFF)];

/// What a state costs beside its edges, and what a state of a pattern's DFA has cost.
const STEPS_A_STATE: usize = 4;
const STEPS_A_BYTE_STATE: usize = 64;
/// A DFA's state sets can grow with the square of its states, until they reach a limit of their own.
const STEPS_FOR_STATE_SETS: usize = 1 << 19;

/// State 0 is the start, and every state leads to an accepting one. The empty language has no state.
#[derive(Clone)]
pub(super) struct Automaton {
    pub(super) states: Vec<State>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) accepts: bool,
    /// In rising order.
    pub(super) edges: Vec<Edge<usize>>,
}

impl Automaton {
    /// `visit` says whether a state accepts, and gives its edges in rising order.
    pub(super) fn explore<S: Clone + Eq + Hash>(
        start: S,
        steps: &Steps,
        mut visit: impl FnMut(&S) -> (bool, Vec<Edge<S>>),
    ) -> Result<Self> {
        let (mut found, mut states) = (Numbered::default(), Vec::new());
        found.number(start);
        while states.len() < found.len() {
            let (accepts, edges) = visit(&found[states.len()]);
            steps.take(STEPS_A_STATE + edges.len())?;
            let edges =
                joined(edges.into_iter().map(|(first, last, next)| (first, last, found.number(next))));
            states.push(State { accepts, edges });
        }
        Ok(Self::without_dead_ends(states))
    }

    /// The strings of `least` to `most` characters.
    pub(super) fn of_length(least: i128, most: i128, steps: &Steps) -> Result<Self> {
        Self::explore(0, steps, |&length| {
            let next = if most == ENDLESS { least.min(length + 1) } else { length + 1 };
            let edges = CHARACTERS.iter().filter(|_| length < most).map(|&(first, last)| (first, last, next));
            (length >= least, edges.collect())
        })
    }

    pub(super) fn anything() -> Self {
        let edges = CHARACTERS.map(|(first, last)| (first, last, 0)).into();
        Self { states: vec![State { accepts: true, edges }] }
    }

    pub(super) fn of_words(words: &[&str], steps: &Steps) -> Result<Self> {
        let mut words = words.to_vec();
        words.sort_unstable();
        let mut states = vec![State::default(); usize::from(!words.is_empty())];
        for word in words {
            steps.take(STEPS_A_STATE * word.len())?;
            let mut state = 0;
            for point in word.chars().map(u32::from) {
                let fresh = states.len();
                if states[state].edges.last().is_none_or(|edge| edge.0 != point) {
                    states[state].edges.push((point, point, fresh));
                    states.push(State::default());
                }
                state = states[state].edges.last().map_or(fresh, |edge| edge.2);
            }
            states[state].accepts = true;
        }
        Ok(Self { states })
    }

    /// The strings that a pattern in the syntax of the `regex` crate matches whole.
    pub(super) fn of_pattern(pattern: &str, steps: &Steps) -> Result<Self> {
        let regex = Regex::new(pattern)?;
        let count = regex.state_count();
        steps.take(
            STEPS_A_BYTE_STATE * count
                + 8 * pattern.len()
                + STEPS_FOR_STATE_SETS.min(count.saturating_mul(count) / 8),
        )?;
        let Some(start) = regex.start() else { return Ok(Self { states: Vec::new() }) };
        let mut decoder = Decoder { regex: &regex, tails: FxHashMap::default() };
        Self::explore(start, steps, |&state| (regex.is_match(&state), decoder.characters(state)))
    }

    /// Its strings that are in `other`, or those that are not.
    pub(super) fn filter(&self, other: &Self, is_in: bool, steps: &Steps) -> Result<Self> {
        if self.is_empty() {
            return Ok(self.clone());
        }
        let mut passed = 0;
        let product = Self::explore((0, (!other.is_empty()).then_some(0)), steps, |&(own, theirs)| {
            let theirs = theirs.map(|state: usize| &other.states[state]);
            let their_edges = theirs.map_or(&[][..], |state| &state.edges);
            let mut edges = Vec::new();
            passed += self.states[own].edges.len();
            for &(mut first, last, next) in &self.states[own].edges {
                while first <= last {
                    let (end, their_next) =
                        match their_edges.get(their_edges.partition_point(|it| it.1 < first)) {
                            Some(&(start, end, target)) if start <= first => (end, Some(target)),
                            Some(&(start, ..)) => (start - 1, None),
                            None => (last, None),
                        };
                    if their_next.is_some() || !is_in {
                        edges.push((first, end.min(last), (next, their_next)));
                    }
                    first = end + 1;
                }
            }
            (self.states[own].accepts && theirs.is_some_and(|state| state.accepts) == is_in, edges)
        })?;
        steps.take(passed / 4)?;
        Ok(product)
    }

    /// Merges the states that have the same edges, from the last to the first. That minimises one without cycles,
    /// if its edges lead to later states.
    pub(super) fn merged(&self, steps: &Steps) -> Result<Self> {
        if self.is_empty() {
            return Ok(self.clone());
        }
        let mut twins = Vec::from_iter(0..self.states.len());
        let row = |state: usize, twins: &[usize]| {
            let State { accepts, edges } = &self.states[state];
            (*accepts, joined(edges.iter().map(|&(first, last, next)| (first, last, twins[next]))))
        };
        let mut rows = FxHashMap::default();
        for state in (0..twins.len()).rev() {
            twins[state] = *rows.entry(row(state, &twins)).or_insert(state);
        }
        Self::explore(twins[0], steps, |&state| row(state, &twins))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let step = |state: &State, point: u32| {
            let edge = state.edges.get(state.edges.partition_point(|edge| edge.1 < point))?;
            (edge.0 <= point).then(|| &self.states[edge.2])
        };
        let end = self.states.first().and_then(|start| text.chars().map(u32::from).try_fold(start, step));
        end.is_some_and(|state| state.accepts)
    }

    fn without_dead_ends(mut states: Vec<State>) -> Self {
        let mut sources = vec![Vec::new(); states.len()];
        for (source, state) in states.iter().enumerate() {
            state.edges.iter().for_each(|edge| sources[edge.2].push(source));
        }
        let mut live = Vec::from_iter(states.iter().map(|state| state.accepts));
        let mut pending = Vec::from_iter((0..states.len()).filter(|&state| live[state]));
        while let Some(state) = pending.pop() {
            pending.extend(sources[state].iter().filter(|&&it| !std::mem::replace(&mut live[it], true)));
        }
        let kept = Vec::from_iter((0..states.len()).filter(|&state| live[state]));
        let renumbered = kept.iter().map(|&old| {
            let mut state = std::mem::take(&mut states[old]);
            state.edges.retain_mut(|edge| kept.binary_search(&edge.2).map(|new| edge.2 = new).is_ok());
            state
        });
        Self { states: renumbered.collect() }
    }
}

/// Makes one edge of neighbours that lead to the same state.
fn joined<S: PartialEq>(edges: impl IntoIterator<Item = Edge<S>>) -> Vec<Edge<S>> {
    let mut joined: Vec<Edge<S>> = Vec::new();
    for edge in edges {
        match joined.last_mut() {
            Some(before) if before.1 + 1 == edge.0 && before.2 == edge.2 => before.1 = edge.1,
            _ => joined.push(edge),
        }
    }
    joined
}

/// Reads a DFA over UTF-8 a character at a time.
struct Decoder<'r> {
    regex: &'r Regex,
    /// By state and number of continuation bytes: the ranges of the bits in them, and where those lead.
    tails: FxHashMap<(u32, u32), Vec<Edge<u32>>>,
}

impl Decoder<'_> {
    fn characters(&mut self, state: u32) -> Vec<Edge<u32>> {
        let leads = [(0x00..=0x7F, 0x7F), (0xC2..=0xDF, 0x1F), (0xE0..=0xEF, 0x0F), (0xF0..=0xF4, 0x07)];
        joined((0..).zip(leads).flat_map(|(more, (bytes, mask))| self.edges(state, bytes, mask, more)))
    }

    /// The edges that begin with one of `bytes`, whose bits are those of `mask`, and take `more` after it.
    fn edges(
        &mut self,
        state: u32,
        bytes: std::ops::RangeInclusive<u8>,
        mask: u8,
        more: u32,
    ) -> Vec<Edge<u32>> {
        let mut edges = Vec::new();
        for byte in bytes {
            let Some(next) = self.regex.step(&state, byte) else { continue };
            let high = u32::from(byte & mask) << (6 * more);
            if more == 0 {
                edges.push((high, high, next));
                continue;
            }
            if !self.tails.contains_key(&(next, more)) {
                let tail = self.edges(next, 0x80..=0xBF, 0x3F, more - 1);
                self.tails.insert((next, more), tail);
            }
            edges.extend(
                self.tails[&(next, more)].iter().map(|&(first, last, end)| (high + first, high + last, end)),
            );
        }
        joined(edges)
    }
}
