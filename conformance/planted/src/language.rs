//! Constraints. Tries and automata become a table of this engine's own; text goes to the recognisers.

use std::collections::{BTreeMap, HashSet};

use logitmus_protocol::constraint::State;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Constraint, Token};

use crate::Engine;
use crate::faults::*;

pub(crate) struct Language<'a> {
    engine: &'a Engine,
    /// It knows the vocabulary and the EOS ids, and is asked nothing else unless the constraint is on text.
    pub compiled: Constraint,
    spellings: &'a [Hex],
    pub start: Place,
    edges: BTreeMap<(u32, Token), u32>,
    accepting: HashSet<u32>,
}

/// Where a sequence stands.
#[derive(Clone)]
pub(crate) enum Place {
    Node(u32),
    Text(State),
    Ended,
}

impl<'a> Language<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        spec: &ConstraintSpec,
        compiled: Constraint,
        spellings: Option<&'a [Hex]>,
    ) -> Self {
        let mut language = Self {
            engine,
            start: Place::Text(compiled.start()),
            compiled,
            spellings: spellings.unwrap_or_default(),
            edges: BTreeMap::new(),
            accepting: HashSet::new(),
        };
        match spec {
            ConstraintSpec::Trie { sequences } => language.add_members(sequences),
            ConstraintSpec::Automaton { start, accepting, edges } => {
                let state = |state: u32| if engine.has(&STATES_IN_16_BITS) { state & 0xFFFF } else { state };
                language.start = Place::Node(state(*start));
                language.accepting = accepting.iter().copied().map(state).collect();
                language.edges =
                    edges.iter().map(|&(from, token, to)| ((state(from), token), state(to))).collect();
            }
            _ => {}
        }
        if engine.has(&ALTERNATIVES_MERGE_INTO_A_RANGE) {
            language.fill_gaps();
        }
        language
    }

    fn add_members(&mut self, members: &[Vec<Token>]) {
        self.start = Place::Node(0);
        for member in self.engine.fitted(&TRIE_HOLDS_4096_MEMBERS, 4096, members) {
            let end = member.iter().fold(0, |node, &token| {
                let fresh = self.edges.len() as u32 + 1;
                *self.edges.entry((node, token)).or_insert(fresh)
            });
            self.accepting.insert(end);
        }
        if self.engine.has(&ONLY_LEAVES_ARE_MEMBERS) {
            self.edges.keys().for_each(|(parent, _)| _ = self.accepting.remove(parent));
        }
    }

    /// Joins neighbouring edges between the same two states into one range of tokens.
    fn fill_gaps(&mut self) {
        for pair in Vec::from_iter(self.edges.clone()).windows(2) {
            let [((from, low), to), ((other_from, high), other_to)] = *pair else { continue };
            if (from, to) == (other_from, other_to) {
                self.edges.extend((low..high).map(|token| ((from, token), to)));
            }
        }
    }

    fn is_member(&self, place: &Place) -> bool {
        match place {
            Place::Node(node) => self.accepting.contains(node),
            Place::Text(state) => self.compiled.is_member(state),
            Place::Ended => false,
        }
    }

    pub(crate) fn advance(&self, place: &Place, token: Token) -> Option<Place> {
        match place {
            _ if self.compiled.eos().contains(&token) => self.is_member(place).then_some(Place::Ended),
            Place::Node(node) => self.edges.get(&(*node, token)).copied().map(Place::Node),
            Place::Text(state) => self.compiled.advance(state, token).map(Place::Text),
            Place::Ended => None,
        }
    }

    /// For a decoder, which does not look whether its token was allowed.
    pub(crate) fn follow(&self, place: &Place, token: Token) -> Place {
        self.advance(place, token).unwrap_or_else(|| place.clone())
    }

    pub(crate) fn allowed(&self, place: &Place) -> Vec<Token> {
        let (engine, eos) = (self.engine, self.compiled.eos());
        let mut tokens = match place {
            &Place::Node(node) => {
                self.edges.range((node, 0)..=(node, Token::MAX)).map(|(edge, _)| edge.1).collect()
            }
            Place::Text(state) => self.compiled.allowed(state),
            Place::Ended => return Vec::new(),
        };
        tokens.retain(|token| !eos.contains(token));
        if engine.has(&STATE_HOLDS_255_EDGES) {
            tokens.truncate(255);
        }
        if engine.has(&MASK_OMITS_TOKEN_THAT_CLOSES_RULES) && matches!(place, Place::Text(_)) {
            let completes = |token| self.is_member(&self.follow(place, token));
            tokens.retain(|&token| self.spellings[token as usize].0.len() < 2 || !completes(token));
        }
        if engine.has(&PARTIAL_CHARACTERS_ARE_MASKED) && matches!(place, Place::Text(_)) {
            tokens.retain(|&token| str::from_utf8(&self.spellings[token as usize].0).is_ok());
        }
        if self.is_member(place) || (tokens.is_empty() && engine.has(&DEAD_END_ALLOWS_EOS)) {
            tokens.extend(engine.fitted(&MASK_HAS_ONE_EOS, 1, eos));
        }
        tokens
    }
}
