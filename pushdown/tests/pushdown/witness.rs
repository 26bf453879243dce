//! Walks a constraint three ways at once, and compares every mask and every step.

use std::sync::Arc;

use logitmus_protocol::constraint::State;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Constraint, bitmask};
use logitmus_pushdown::flat::{Bounds, Overflow, Pushdown, Stacks};
use logitmus_pushdown::{Follower, Lexicon, Markers, Position, Room};
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

pub(crate) const BOUNDS: Bounds = Bounds { stacks: 32, depth: 160 };
/// So little that states are dropped at nearly every step, also in the middle of a mask.
pub(crate) const CRAMPED: Room = Room { masks: 300, states: 700 };

pub(crate) struct Witness {
    spec: Value,
    pub oracle: Constraint,
    pub lexicon: Arc<Lexicon>,
    pub follower: Follower,
    pub flat: Pushdown,
}

#[derive(Clone)]
pub(crate) struct Place {
    tokens: Vec<u32>,
    oracle: State,
    /// None under markers, which a follower leaves to its caller.
    follower: Option<Position>,
    pub flat: Result<Stacks, Overflow>,
}

impl Witness {
    /// The last token is EOS.
    pub(crate) fn new(spec: Value, tokens: &[Vec<u8>], room: Room) -> Self {
        let (spellings, eos) = (Vec::from_iter(tokens.iter().cloned().map(Hex)), [tokens.len() as u32 - 1]);
        let mut parsed = serde_json::from_value(spec.clone()).unwrap();
        // Only a profile sets this, so the marker's length stands in for one.
        if let ConstraintSpec::After { marker, may_end, .. } = &mut parsed {
            *may_end = marker.len() % 2 == 0;
        }
        let oracle = Constraint::compile(&parsed, tokens.len(), &eos, Some(&spellings)).unwrap();
        let (bnf, vocabulary) = (oracle.bnf().unwrap(), oracle.vocabulary().unwrap());
        let lexicon = Arc::new(Lexicon::new((0..=eos[0]).map(|token| vocabulary.bytes(token))));
        let (markers, may_end) = oracle.markers();
        let flat = Pushdown::new(&bnf, &lexicon, &Markers::new(markers, may_end), &eos).unwrap();
        Self { follower: Follower::new(&bnf, lexicon.clone(), room), spec, oracle, lexicon, flat }
    }

    pub(crate) fn start(&self) -> Place {
        let follower = (!self.oracle.starts_late()).then(|| self.follower.start());
        Place {
            tokens: Vec::new(),
            oracle: self.oracle.start(),
            follower,
            flat: Ok(Stacks::start(&self.flat)),
        }
    }

    /// The allowed tokens other than EOS, on which all agree.
    pub(crate) fn allowed(&self, place: &Place) -> Vec<u32> {
        let (mut allowed, is_member) =
            (self.oracle.allowed(&place.oracle), self.oracle.is_member(&place.oracle));
        allowed.retain(|token| !self.oracle.eos().contains(token));
        let check = |who: &str, mask: &[u32], is_match: bool| {
            let seen = Vec::from_iter(bitmask::tokens(mask));
            assert_eq!(
                (&seen, is_match),
                (&allowed, is_member),
                "{who} after {:?} in {}",
                place.tokens,
                self.spec
            );
        };
        if let Some(position) = &place.follower {
            let mut row = vec![u32::MAX; self.lexicon.words()];
            self.follower.mask(position, &mut 0).write(&mut row);
            check("the follower", &row, position.is_match());
        }
        if let Ok(stacks) = &place.flat
            && let Ok(row) = stacks.mask(&self.flat, &self.lexicon, BOUNDS)
        {
            check("the flat form", &row, stacks.is_match);
        }
        allowed
    }

    pub(crate) fn advance(&self, place: &Place, token: u32) -> Option<Place> {
        let oracle = self.oracle.advance(&place.oracle, token);
        let follower = place.follower.as_ref().map(|from| self.follower.advance(from, token, &mut 0));
        let flat = place.flat.clone().and_then(|from| from.advance(&self.flat, &self.lexicon, token, BOUNDS));
        let tokens = [&place.tokens[..], &[token]].concat();
        for is_taken in [follower.as_ref().map(Option::is_some), flat.as_ref().ok().map(Option::is_some)] {
            assert!(is_taken.is_none_or(|it| it == oracle.is_some()), "{tokens:?} in {}", self.spec);
        }
        Some(Place { oracle: oracle?, follower: follower.flatten(), flat: flat.map(Option::unwrap), tokens })
    }

    /// Grows a random tree that is mostly one branch, and gives its nodes.
    pub(crate) fn wander(&self, steps: usize, random: &mut ChaCha8Rng) -> Vec<Place> {
        let mut places = vec![self.start()];
        let mut current = 0;
        for _ in 0..steps {
            self.advance(&places[current], random.random_range(0..self.oracle.eos()[0]));
            let allowed = self.allowed(&places[current]);
            // Without a leaning to these, a walk would stay in the first string that it enters.
            let is_mark =
                |&token: &u32| self.lexicon.spellings.get(token).iter().any(|it| b"\"\n".contains(it));
            let marks = Vec::from_iter(allowed.iter().copied().filter(is_mark));
            let choices = if marks.is_empty() || random.random_ratio(3, 4) { allowed } else { marks };
            let next = choices.choose(random).and_then(|&token| self.advance(&places[current], token));
            let goes_on = next.is_some() && random.random_ratio(15, 16);
            places.extend(next);
            current = if goes_on { places.len() - 1 } else { random.random_range(0..places.len()) };
        }
        places
    }

    /// Reads a text by its longest tokens.
    pub(crate) fn read(&self, mut text: &[u8]) -> Place {
        let (mut place, spelling) = (self.start(), |token| self.lexicon.spellings.get(token));
        while !text.is_empty() {
            let fitting = self.allowed(&place).into_iter().filter(|&token| text.starts_with(spelling(token)));
            let token = fitting.max_by_key(|&token| spelling(token).len());
            let token = token.unwrap_or_else(|| panic!("{} stops at {}", self.spec, text.escape_ascii()));
            (place, text) = (self.advance(&place, token).unwrap(), &text[spelling(token).len()..]);
        }
        self.allowed(&place);
        assert!(self.oracle.is_member(&place.oracle), "{}", self.spec);
        place
    }
}
