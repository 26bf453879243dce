//! Constraints, in the form that beams, trees and matchers all follow.

mod state;
mod tokens;
mod vocabulary;

use std::sync::Arc;

use logitmus_common::step::checks;
use logitmus_protocol::{Constraint, Token, bitmask};
use logitmus_pushdown::{Follower, Lexicon, Markers, Mask, Position, Room};

use crate::error::Result;
pub use state::ConstraintState;
pub(crate) use state::check_work;
use tokens::DenseMasks;
pub use vocabulary::CpuVocabulary;

/// A constraint of any kind, ready for beam search, draft trees and matchers. Clones share it and the masks that it
/// keeps, and any number of threads may use it at once.
///
/// One on text keeps up to 64 MiB of masks, 32 masks of character classes, and 32 MiB of states beyond the live sequences'
/// own stacks. Spare capacity can double the last. A state that is held across a drop keeps the older stacks alive. Threads
/// take turns at working out new states, and copy masks in parallel.
#[derive(Clone, Debug)]
pub struct CpuConstraint(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    source: Arc<Constraint>,
    markers: Markers,
    /// Every token but the EOS ids, if there are markers.
    before_markers: Option<Arc<Mask>>,
    language: Language,
    start: Place,
}

#[derive(Debug)]
enum Language {
    /// The source holds the table, which is too large to copy.
    Tokens(DenseMasks),
    Text(Box<Follower>),
}

/// Where a sequence stands.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    /// So many tokens of the markers have been matched.
    Before(usize),
    Node(u32),
    Text(Position),
    /// After EOS, nothing is allowed.
    Ended,
}

/// The tokens that a place allows, EOS ids aside. It is known as a list, as a bitmask, or as both.
#[derive(Clone, Copy)]
pub(crate) struct Allowed<'a> {
    /// Ascending.
    pub listed: Option<&'a [Token]>,
    pub dense: Option<&'a [u32]>,
}

impl CpuConstraint {
    /// Takes a compiled constraint. One on text indexes its vocabulary here: see [`CpuVocabulary`] to do that once for
    /// many.
    pub fn new(source: Constraint) -> Result<Self> {
        Ok(Self::of(source.into(), None))
    }

    pub(crate) fn of(source: Arc<Constraint>, lexicon: Option<&Arc<Lexicon>>) -> Self {
        let (markers, may_end) = source.markers();
        let markers = Markers::new(markers, may_end);
        let before_markers = (markers.count() > 0).then(|| {
            let is_ordinary = |token: &Token| source.eos().binary_search(token).is_err();
            let ordinary = (0..source.vocab_size() as Token).filter(is_ordinary);
            Arc::new(Mask::of_words(bitmask::from_tokens(source.vocab_size(), ordinary)))
        });
        let (language, start) = match source.bnf() {
            None => (Language::Tokens(DenseMasks::new(&source)), Place::Node(0)),
            Some(bnf) => {
                let lexicon = lexicon.cloned().unwrap_or_else(|| vocabulary::index(&source));
                let follower = Follower::new(&bnf, lexicon, Room::default());
                let start = Place::Text(follower.start());
                (Language::Text(follower.into()), start)
            }
        };
        Self(Arc::new(Prepared { source, markers, before_markers, language, start }))
    }

    /// The state of an empty sequence.
    pub fn start(&self) -> ConstraintState {
        ConstraintState { constraint: self.clone(), place: self.first_place() }
    }

    #[doc(hidden)]
    pub fn source(&self) -> &Arc<Constraint> {
        &self.0.source
    }

    pub(crate) fn first_place(&self) -> Place {
        self.having_matched(0)
    }

    fn having_matched(&self, count: usize) -> Place {
        if count < self.0.markers.count() { Place::Before(count) } else { self.0.start.clone() }
    }

    /// Whether the EOS ids are allowed.
    pub(crate) fn is_member(&self, place: &Place) -> bool {
        match place {
            Place::Before(_) => self.0.markers.may_end,
            Place::Node(node) => tokens::table(self.source()).is_accepting(*node),
            Place::Text(position) => position.is_match(),
            Place::Ended => false,
        }
    }

    /// The place after any token, if it is allowed. A grammar adds the items that this took to `work`.
    pub(crate) fn advance(&self, place: &Place, token: Token, work: &mut usize) -> Option<Place> {
        if self.source().eos().binary_search(&token).is_ok() {
            return self.is_member(place).then_some(Place::Ended);
        }
        match (place, &self.0.language) {
            _ if token as usize >= self.source().vocab_size() => None,
            (Place::Before(count), _) => Some(self.having_matched(self.0.markers.follow(*count, token))),
            (Place::Node(node), _) => tokens::table(self.source()).follow(*node, token).map(Place::Node),
            (Place::Text(from), Language::Text(text)) => text.advance(from, token, work).map(Place::Text),
            _ => None,
        }
    }

    /// What a place allows, unless a table says so.
    pub(crate) fn mask(&self, place: &Place, work: &mut usize) -> Option<Arc<Mask>> {
        match (place, &self.0.language) {
            (Place::Before(_), _) => self.0.before_markers.clone(),
            (Place::Text(position), Language::Text(text)) => Some(text.mask(position, work)),
            _ => None,
        }
    }

    /// `mask` is what [`Self::mask`] gave for the place.
    pub(crate) fn allowed<'a>(&'a self, place: &Place, mask: Option<&'a Mask>) -> Allowed<'a> {
        let (listed, dense) = match (mask, place, &self.0.language) {
            (Some(Mask::Few(tokens)), ..) => (Some(&tokens[..]), None),
            (Some(Mask::Many(words)), ..) => (None, Some(&words[..])),
            (None, Place::Node(node), Language::Tokens(dense)) => {
                (Some(tokens::children(self.source(), *node)), dense.get(*node))
            }
            _ => (Some(&[][..]), None),
        };
        Allowed { listed, dense }
    }

    /// Fills a row of exactly the vocabulary's words.
    pub(crate) fn write_mask(&self, place: &Place, row: &mut [u32], work: &mut usize) {
        let mask = self.mask(place, work);
        let allowed = self.allowed(place, mask.as_deref());
        match allowed.dense {
            Some(words) => row.copy_from_slice(words),
            None => row.fill(0),
        }
        let listed = allowed.listed.filter(|_| allowed.dense.is_none()).unwrap_or_default();
        for token in listed.iter().chain(self.ends(place)) {
            row[*token as usize / 32] |= 1 << (token % 32);
        }
    }

    /// The EOS ids that a place allows.
    pub(crate) fn ends(&self, place: &Place) -> &[Token] {
        if self.is_member(place) { self.source().eos() } else { &[] }
    }

    pub(crate) fn starts_late(&self) -> bool {
        self.0.markers.count() > 0
    }

    pub(crate) fn require_fit(&self, vocab_size: usize, eos: &[Token]) -> Result<()> {
        checks::require_fit((self.source().vocab_size(), self.source().eos()), vocab_size, eos)
    }
}

impl Allowed<'_> {
    pub(crate) fn contains(self, token: Token) -> bool {
        match self.dense {
            Some(words) => bitmask::contains(words, token),
            None => self.listed.unwrap_or_default().binary_search(&token).is_ok(),
        }
    }

    /// Ascending.
    pub(crate) fn tokens(self) -> impl Iterator<Item = Token> {
        let unlisted = self.dense.filter(|_| self.listed.is_none()).unwrap_or_default();
        self.listed.unwrap_or_default().iter().copied().chain(bitmask::tokens(unlisted))
    }
}
