//! Regular expressions, as a byte automaton in which every state can reach a match.

mod syntax;

use std::collections::hash_map::Entry;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::{alphabet::ByteClasses, start};
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::Hir;
use rustc_hash::FxHashMap;

use crate::limits::{DFA_BYTES, NFA_BYTES, SUBSET_BYTES};
use crate::{Recogniser, TextError};

const NO_STATE: u32 = u32::MAX;

/// The texts that a pattern matches whole, by any of its alternatives.
#[derive(Clone, Debug)]
pub struct Regex {
    /// Bytes of one class lead to the same state from every state.
    classes: ByteClasses,
    class_count: usize,
    /// `[state][class]`: the next state, or `NO_STATE`. State 0 is the start.
    edges: Vec<u32>,
    accepting: Vec<bool>,
}

impl Regex {
    /// Compiles a pattern in the syntax of Rust's `regex` crate.
    pub fn new(pattern: &str) -> Result<Self, TextError> {
        let dfa = determinise(&syntax::parse(pattern)?)?;
        Ok(Self::from_dfa(&dfa)?.without_dead_ends())
    }

    /// The states are the numbers below this one.
    #[doc(hidden)]
    pub fn state_count(&self) -> usize {
        self.accepting.len()
    }

    fn from_dfa(dfa: &dense::DFA<Vec<u32>>) -> Result<Self, TextError> {
        let classes = *dfa.byte_classes();
        let bytes: Vec<u8> = classes.representatives(..).filter_map(|unit| unit.as_u8()).collect();
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let mut found = vec![dfa.start_state(&anchored).map_err(TextError::invalid)?];
        let mut numbers = FxHashMap::from_iter([(found[0], 0)]);
        let (mut edges, mut accepting) = (Vec::new(), Vec::new());
        while let Some(&state) = found.get(accepting.len()) {
            // The library reports a match one step late, so ask what the end of the text would bring.
            accepting.push(dfa.is_match_state(dfa.next_eoi_state(state)));
            for &byte in &bytes {
                let next = dfa.next_state(state, byte);
                if let Entry::Vacant(entry) = numbers.entry(next) {
                    entry.insert(found.len() as u32);
                    found.push(next);
                }
                edges.push(numbers[&next]);
            }
        }
        Ok(Self { classes, class_count: bytes.len(), edges, accepting })
    }

    fn without_dead_ends(self) -> Self {
        let live = self.states_that_reach_a_match();
        let mut numbers = vec![NO_STATE; self.state_count()];
        for (number, &state) in (0..).zip(&live) {
            numbers[state] = number;
        }
        let edges = live.iter().flat_map(|&state| self.row(state)).map(|&next| numbers[next as usize]);
        let accepting = live.iter().map(|&state| self.accepting[state]);
        Self { edges: edges.collect(), accepting: accepting.collect(), ..self }
    }

    /// In rising order. Every state is reachable, so the start is among them unless there are none.
    fn states_that_reach_a_match(&self) -> Vec<usize> {
        let states = 0..self.state_count();
        let mut sources = vec![Vec::new(); states.len()];
        for state in states.clone() {
            for run in self.row(state).chunk_by(u32::eq) {
                sources[run[0] as usize].push(state);
            }
        }
        let mut live = self.accepting.clone();
        let mut pending: Vec<usize> = states.clone().filter(|&state| live[state]).collect();
        while let Some(state) = pending.pop() {
            pending
                .extend(sources[state].iter().filter(|&&source| !std::mem::replace(&mut live[source], true)));
        }
        states.filter(|&state| live[state]).collect()
    }

    fn row(&self, state: usize) -> &[u32] {
        &self.edges[state * self.class_count..][..self.class_count]
    }
}

impl Recogniser for Regex {
    type State = u32;

    fn start(&self) -> Option<u32> {
        (self.state_count() > 0).then_some(0)
    }

    #[inline]
    fn step(&self, state: &u32, byte: u8) -> Option<u32> {
        let edge = *state as usize * self.class_count + usize::from(self.classes.get(byte));
        self.edges.get(edge).copied().filter(|&next| next != NO_STATE)
    }

    fn is_match(&self, state: &u32) -> bool {
        self.accepting.get(*state as usize) == Some(&true)
    }
}

fn determinise(hir: &Hir) -> Result<dense::DFA<Vec<u32>>, TextError> {
    let config = thompson::Config::new().which_captures(WhichCaptures::None).nfa_size_limit(Some(NFA_BYTES));
    let nfa = thompson::Compiler::new().configure(config).build_from_hir(hir).map_err(|error| match error
        .size_limit()
    {
        Some(limit) => TextError::over_limit("the size in bytes of the pattern's NFA", limit),
        None => TextError::invalid(error),
    })?;
    let config = dense::Config::new()
        // Leftmost-first matching would forget `ab` in `a|ab`.
        .match_kind(MatchKind::All)
        .start_kind(StartKind::Anchored)
        .accelerate(false)
        .determinize_size_limit(Some(SUBSET_BYTES))
        .dfa_size_limit(Some(DFA_BYTES));
    dense::Builder::new().configure(config).build_from_nfa(&nfa).map_err(|error| {
        if error.is_size_limit_exceeded() {
            let limits = format!("{DFA_BYTES} bytes of table or {SUBSET_BYTES} bytes of state sets");
            TextError::over_limit("the pattern's DFA", limits)
        } else {
            TextError::invalid(error)
        }
    })
}
