//! Constraints: which tokens may follow a sequence.

mod catalogue;
mod marker;
mod references;
mod rows;
mod source;
mod steps;
mod table;
mod text;
mod trie;
mod words;

use std::borrow::Cow;

pub use logitmus_text::is_left_recursive;
use logitmus_text::{Budget, Grammar, GrammarState, Recogniser, Regex, Vocabulary};
use marker::Markers;
#[doc(hidden)]
pub use references::with_references;
#[doc(hidden)]
pub use rows::RowConstraints;
pub use table::Table;
use text::Text;
pub use words::Words;

use crate::request::{ConstraintSpec, Hex};
use crate::{Refusal, Token, checks};

/// A constraint, checked and compiled for one vocabulary and its EOS ids.
#[derive(Clone, Debug)]
pub struct Constraint {
    vocab_size: usize,
    eos: Vec<Token>,
    /// What must come before the language begins.
    markers: Markers,
    language: Language,
}

#[derive(Clone, Debug)]
enum Language {
    Tokens(Table),
    Regex(Box<Text<Regex>>),
    Grammar(Box<Text<Grammar>>),
}

/// Where a sequence stands in a constraint.
#[derive(Clone, Debug)]
pub struct State(Place);

#[derive(Clone, Debug)]
enum Place {
    /// So many tokens of the markers have been matched.
    Before(usize),
    Node(u32),
    Parse(GrammarState),
    /// The start of a text constraint that has no member.
    Nowhere,
    /// After EOS, nothing is allowed.
    Ended,
}

impl State {
    /// Whether the sequence ended with EOS.
    pub fn has_ended(&self) -> bool {
        matches!(self.0, Place::Ended)
    }

    /// Equal numbers mean equal states. A grammar's states have none, nor have those before a marker.
    pub fn number(&self) -> Option<u32> {
        match self.0 {
            Place::Node(node) => Some(node),
            _ => None,
        }
    }
}

impl Constraint {
    /// Checks and compiles `spec`. Regular expressions, grammars and JSON Schemas need `vocabulary`.
    pub fn compile(
        spec: &ConstraintSpec,
        vocab_size: usize,
        eos: &[Token],
        vocabulary: Option<&[Hex]>,
    ) -> Result<Self, Refusal> {
        Self::compile_with(spec, vocab_size, eos, vocabulary, None)
    }

    /// `sorted` is the [`Self::vocabulary`] of a constraint with the same tokens and EOS ids, to share.
    #[doc(hidden)]
    pub fn compile_with(
        spec: &ConstraintSpec,
        vocab_size: usize,
        eos: &[Token],
        vocabulary: Option<&[Hex]>,
        sorted: Option<&Vocabulary>,
    ) -> Result<Self, Refusal> {
        let mut compiled = Self::compile_innermost(spec.innermost(), vocab_size, eos, vocabulary, sorted)
            .map_err(|refusal| refusal.nested("constraint", spec.markers().count()))?;
        checks::markers(spec, vocab_size, eos)?;
        spec.markers().for_each(|marker| compiled.markers.push(marker));
        compiled.markers.may_end = matches!(spec, ConstraintSpec::After { may_end: true, .. });
        Ok(compiled)
    }

    fn compile_innermost(
        spec: &ConstraintSpec,
        vocab_size: usize,
        eos: &[Token],
        vocabulary: Option<&[Hex]>,
        sorted: Option<&Vocabulary>,
    ) -> Result<Self, Refusal> {
        checks::constraint(spec, vocab_size, eos, vocabulary)?;
        let spellings = vocabulary.unwrap_or_default();
        let tokens = || sorted.cloned().unwrap_or_else(|| text::vocabulary(spellings, eos));
        let grammar = |field, parsed| Text::new(field, parsed, tokens).map(Box::new);
        let language = match spec {
            ConstraintSpec::Trie { sequences } => {
                Language::Tokens(trie::table(sequences.len(), |index| &sequences[index]))
            }
            ConstraintSpec::Automaton { start, accepting, edges } => {
                Language::Tokens(Table::from_automaton(*start, accepting, edges)?)
            }
            ConstraintSpec::Regex { pattern } => {
                Language::Regex(Text::new("constraint.pattern", Regex::new(pattern), tokens)?.into())
            }
            ConstraintSpec::Grammar { gbnf } => {
                Language::Grammar(grammar("constraint.gbnf", references::grammar(gbnf, spellings, eos))?)
            }
            ConstraintSpec::JsonSchema { schema } => {
                Language::Grammar(grammar("constraint.schema", Grammar::from_json_schema(schema))?)
            }
            ConstraintSpec::After { .. } => unreachable!("the innermost constraint holds no other"),
        };
        Ok(Self::new(vocab_size, eos, language))
    }

    /// Checks and compiles a trie from borrowed members, in any order and perhaps repeated. A large
    /// catalogue need not be a vector for each member:
    ///
    /// ```
    /// let ids_of_three_tokens = [7, 1, 4, 2, 9, 9, 7, 1, 5];
    /// let catalogue = logitmus_protocol::Constraint::trie(ids_of_three_tokens.chunks(3), 16, &[0])?;
    /// # Ok::<(), logitmus_protocol::Refusal>(())
    /// ```
    pub fn trie<'a>(
        members: impl IntoIterator<Item = &'a [Token], IntoIter: Clone>,
        vocab_size: usize,
        eos: &[Token],
    ) -> Result<Self, Refusal> {
        let members = members.into_iter();
        checks::trie(members.clone(), vocab_size, eos)?;
        let members = Vec::from_iter(members);
        Ok(Self::new(vocab_size, eos, Language::Tokens(trie::table(members.len(), |index| members[index]))))
    }

    fn new(vocab_size: usize, eos: &[Token], language: Language) -> Self {
        let mut eos = eos.to_vec();
        eos.sort_unstable();
        eos.dedup();
        Self { vocab_size, eos, markers: Markers::default(), language }
    }

    /// Every token but the EOS ids.
    fn ordinary(&self) -> impl Iterator<Item = Token> + Clone {
        (0..self.vocab_size as Token).filter(|token| self.eos.binary_search(token).is_err())
    }

    /// The place at which so many tokens of the markers have been matched.
    fn having_matched(&self, count: usize) -> Place {
        match &self.language {
            _ if count < self.markers.len() => Place::Before(count),
            Language::Tokens(_) => Place::Node(0),
            Language::Regex(text) => text.recogniser.start().map_or(Place::Nowhere, Place::Node),
            Language::Grammar(text) => text.recogniser.start().map_or(Place::Nowhere, Place::Parse),
        }
    }

    /// The size of the vocabulary that it was compiled for.
    #[inline]
    pub fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    /// Its EOS ids, ascending.
    #[inline]
    pub fn eos(&self) -> &[Token] {
        &self.eos
    }
}

#[doc(hidden)]
impl Constraint {
    /// The constraint as a token automaton. A grammar has none; a regular expression's is built on demand.
    pub fn table(&self) -> Result<Option<Cow<'_, Table>>, Refusal> {
        let table = match &self.language {
            Language::Tokens(table) => Cow::Borrowed(table),
            Language::Regex(text) => Cow::Owned(text.table()?),
            Language::Grammar(_) => return Ok(None),
        };
        Ok(Some(if self.starts_late() {
            Cow::Owned(self.markers.before(&table, self.ordinary())?)
        } else {
            table
        }))
    }

    pub fn starts_late(&self) -> bool {
        self.markers.len() > 0
    }

    pub fn start(&self) -> State {
        State(self.having_matched(0))
    }

    pub fn is_member(&self, state: &State) -> bool {
        match (&self.language, &state.0) {
            (_, Place::Before(_)) => self.markers.may_end,
            (Language::Tokens(table), Place::Node(node)) => table.is_accepting(*node),
            (Language::Regex(text), Place::Node(node)) => text.recogniser.is_match(node),
            (Language::Grammar(text), Place::Parse(parse)) => text.recogniser.is_match(parse),
            _ => false,
        }
    }

    /// The state after `token`, if it is allowed, whatever that costs.
    pub fn advance(&self, state: &State, token: Token) -> Option<State> {
        self.advance_within(&Budget::of(None), state, token).expect("there is no limit to pass")
    }

    /// The tokens that may come next, EOS ids last, whatever that costs.
    pub fn allowed(&self, state: &State) -> Vec<Token> {
        self.allowed_within(&Budget::of(None), state).expect("there is no limit to pass")
    }

    /// The state after `tokens`, which a request gives in `field` and which must all be allowed.
    pub fn accept(&self, state: State, field: &str, tokens: &[Token]) -> Result<State, Refusal> {
        self.accept_within(&Budget::default(), state, field, tokens)
    }

    /// The table that a trie or an automaton already is. Its states are those of [`State::number`].
    #[inline]
    pub fn token_table(&self) -> Option<&Table> {
        match &self.language {
            Language::Tokens(table) => Some(table),
            _ => None,
        }
    }
}
