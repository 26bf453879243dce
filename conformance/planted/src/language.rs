//! Constraints. Tries and automata become a table of this engine's own; text goes to the recognisers.

use std::collections::{BTreeMap, HashSet};

use logitmus_protocol::constraint::State;
use logitmus_protocol::profile::EosBeforeMarker;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Constraint, Token};

use crate::Engine;
use crate::faults::*;

pub(crate) struct Language<'a> {
    engine: &'a Engine,
    /// It knows the vocabulary and the EOS ids, and is asked nothing else unless the constraint is on text.
    pub compiled: Constraint,
    spellings: &'a [Hex],
    /// What must come, in this order, before `inner_start`.
    markers: Vec<Vec<Token>>,
    inner_start: Place,
    pads_json: bool,
    edges: BTreeMap<(u32, Token), u32>,
    accepting: HashSet<u32>,
}

/// Where a sequence stands.
#[derive(Clone)]
pub(crate) enum Place {
    /// Marker number `awaited` has not come yet. `recent` are the last tokens, which may begin it.
    Waiting {
        awaited: usize,
        recent: Vec<Token>,
    },
    /// The last marker has come, and the engine will notice after one more token.
    Lagging,
    Node(u32),
    Text(State),
    Ended,
}

impl Place {
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting { .. })
    }
}

impl<'a> Language<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        spec: &ConstraintSpec,
        compiled: Constraint,
        spellings: Option<&'a [Hex]>,
    ) -> Self {
        let compiled = engine.as_compiled(spec, compiled, spellings);
        let past_markers = |state: State, &token: &Token| compiled.advance(&state, token).unwrap_or(state);
        let mut language = Self {
            engine,
            markers: spec.markers().map(Vec::from).collect(),
            inner_start: Place::Text(spec.markers().flatten().fold(compiled.start(), past_markers)),
            pads_json: engine.habits.pads_json && spec.schema().is_some(),
            compiled,
            spellings: spellings.unwrap_or_default(),
            edges: BTreeMap::new(),
            accepting: HashSet::new(),
        };
        match spec.innermost() {
            ConstraintSpec::Trie { sequences } => language.add_members(sequences),
            ConstraintSpec::Automaton { start, accepting, edges } => {
                let state = |state: u32| if engine.has(&STATES_IN_16_BITS) { state & 0xFFFF } else { state };
                language.inner_start = Place::Node(state(*start));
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

    pub(crate) fn start(&self, prompt: &[Token]) -> Place {
        let holds = |marker: &Vec<Token>| prompt.windows(marker.len()).any(|it| it == marker);
        let is_prompted = self.engine.has(&MARKER_IN_THE_PROMPT_COUNTS) && self.markers.iter().any(holds);
        let recent = if self.engine.has(&MARKER_MAY_BEGIN_IN_THE_PROMPT) { prompt } else { &[] };
        self.awaiting(usize::from(is_prompted), recent)
    }

    /// Where a sequence stands once every marker has come.
    pub(crate) fn inner_start(&self) -> Place {
        self.inner_start.clone()
    }

    fn awaiting(&self, awaited: usize, recent: &[Token]) -> Place {
        match self.markers.get(awaited) {
            Some(marker) => {
                Place::Waiting { awaited, recent: recent[recent.len().saturating_sub(marker.len())..].into() }
            }
            None => self.inner_start(),
        }
    }

    fn wait(&self, awaited: usize, recent: &[Token], token: Token) -> Place {
        let (engine, marker, recent) = (self.engine, &self.markers[awaited], [recent, &[token]].concat());
        let sought = if engine.has(&MARKER_IS_ITS_LAST_TOKEN) { &marker[marker.len() - 1..] } else { marker };
        if !recent.ends_with(sought) {
            let forgets = engine.has(&MISMATCH_FORGETS_THE_MARKER) && !marker.starts_with(&recent);
            return self.awaiting(awaited, if forgets { &[] } else { &recent });
        }
        match self.awaiting(awaited + 1, &[]) {
            place if place.is_waiting() => place,
            _ if engine.has(&CONSTRAINT_STARTS_A_TOKEN_LATE) => Place::Lagging,
            place if engine.has(&MATCHER_IS_GIVEN_THE_MARKER) => self.follow(&place, token),
            place => place,
        }
    }

    fn add_members(&mut self, members: &[Vec<Token>]) {
        self.inner_start = Place::Node(0);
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
            Place::Waiting { .. } => {
                self.engine.profile.stop.eos_before_marker == EosBeforeMarker::Allowed
                    || self.engine.has(&EOS_MAY_PRECEDE_THE_MARKER)
            }
            Place::Lagging | Place::Ended => false,
        }
    }

    pub(crate) fn advance(&self, place: &Place, token: Token) -> Option<Place> {
        match place {
            _ if self.compiled.eos().contains(&token) => self.is_member(place).then_some(Place::Ended),
            _ if token as usize >= self.compiled.vocab_size() => None,
            Place::Waiting { awaited, recent } => Some(self.wait(*awaited, recent, token)),
            Place::Lagging => Some(self.inner_start()),
            Place::Text(_) if self.is_padding(place, token) => Some(place.clone()),
            Place::Node(node) => self.edges.get(&(*node, token)).copied().map(Place::Node),
            Place::Text(state) => self.compiled.advance(state, token).map(Place::Text),
            Place::Ended => None,
        }
    }

    /// Whether a token is white space after a whole JSON text, which an engine may allow.
    fn is_padding(&self, place: &Place, token: Token) -> bool {
        self.pads_json
            && self.spellings[token as usize].0 == b" "
            && self.is_member(place)
            && self.is_closed(place)
    }

    fn is_closed(&self, place: &Place) -> bool {
        let Place::Text(state) = place else { return false };
        self.compiled.allowed(state).iter().all(|token| self.compiled.eos().contains(token))
    }

    /// For a decoder, which does not look whether its token was allowed.
    pub(crate) fn follow(&self, place: &Place, token: Token) -> Place {
        self.advance(place, token).unwrap_or_else(|| place.clone())
    }

    pub(crate) fn allowed(&self, place: &Place) -> Vec<Token> {
        let (engine, eos) = (self.engine, self.compiled.eos());
        let mut tokens: Vec<Token> = match place {
            &Place::Node(node) => {
                self.edges.range((node, 0)..=(node, Token::MAX)).map(|(edge, _)| edge.1).collect()
            }
            Place::Waiting { .. } | Place::Lagging => (0..self.compiled.vocab_size() as Token).collect(),
            Place::Text(state) => {
                let padding = (0..self.spellings.len() as Token).filter(|&it| self.is_padding(place, it));
                self.compiled.allowed(state).into_iter().chain(padding).collect()
            }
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
        if engine.has(&SCHEMA_MASK_OMITS_CLOSING_PAIRS) && matches!(place, Place::Text(_)) {
            tokens.retain(|&token| !self.spellings[token as usize].0.ends_with(b"\"}"));
        }
        if engine.has(&FORCED_TEXT_HAS_ONE_SPELLING)
            && matches!(place, Place::Text(_))
            && !self.is_member(place)
        {
            let spelling = |token: &Token| &self.spellings[*token as usize].0;
            let longest = tokens.iter().copied().max_by_key(|token| spelling(token).len());
            if let Some(longest) =
                longest.filter(|it| tokens.iter().all(|token| spelling(it).starts_with(spelling(token))))
            {
                tokens = vec![longest];
            }
        }
        if self.is_member(place) || (tokens.is_empty() && engine.has(&DEAD_END_ALLOWS_EOS)) {
            tokens.extend(engine.fitted(&MASK_HAS_ONE_EOS, 1, eos));
        }
        tokens
    }
}
