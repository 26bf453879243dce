//! GBNF grammars: `lexer` and `parser` read the text into plain `rules` over bytes, which this file
//! prunes and lays out, and `earley` recognises, within a `budget` if there is one.

mod budget;
mod earley;
mod foreign;
mod lexer;
mod parser;
mod references;
pub(crate) mod rules;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub use budget::{Budget, Metered};
pub use earley::GrammarState;
pub use references::{TokenReference, TokenSet, token_references};
use rules::{RuleId, Rules, Symbol};

use crate::TextError;

/// The texts that the rule `root` of a GBNF grammar derives, as UTF-8.
///
/// Under an ambiguous grammar, a byte can take time quadratic in the text before it.
#[derive(Clone, Debug)]
pub struct Grammar {
    /// Every alternative that derives some text, end to end. The first is `root`, then `Accept`.
    pub(crate) slots: Vec<Slot>,
    /// For each rule, the slots at which its alternatives begin.
    pub(crate) alternatives: Vec<Vec<usize>>,
    /// For each rule, whether it derives the empty text.
    nullable: Vec<bool>,
    start: Option<GrammarState>,
    /// The bytes of all its states that exist.
    held: Arc<AtomicUsize>,
}

/// What comes next at a place in an alternative.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Slot {
    Expect(Symbol),
    EndOf(RuleId),
    Accept,
}

impl Grammar {
    /// Reads a grammar. Rules may be recursive in any way, ambiguous, or derive nothing.
    ///
    /// It may name a token by id, as in `<[10]>`. Only a [`Vocabulary`](crate::Vocabulary) reads past that.
    pub fn parse(gbnf: &str) -> Result<Self, TextError> {
        let by_id_only = "there is no vocabulary in which to find this token: name it by id, as in `<[10]>`";
        Self::parse_with(gbnf, |reference| reference.id.ok_or_else(|| by_id_only.into()))
    }

    /// `resolve` gives the id that a reference names, or why it names none.
    #[doc(hidden)]
    pub fn parse_with(
        gbnf: &str,
        mut resolve: impl FnMut(&TokenReference) -> Result<u32, String>,
    ) -> Result<Self, TextError> {
        let (rules, root) = parser::parse(gbnf, &mut resolve)?;
        Ok(Self::lay_out(&rules, root))
    }

    pub(crate) fn lay_out(rules: &Rules, root: RuleId) -> Self {
        let productive = rules.productive();
        let can_finish = |symbol: &Symbol| symbol.rule().is_none_or(|rule| productive[rule]);
        let mut slots = vec![Slot::Expect(Symbol::Rule(root)), Slot::Accept];
        let mut alternatives = vec![Vec::new(); productive.len()];
        // With only these left, whatever the recogniser has begun can be finished.
        for (rule, symbols) in
            rules.alternatives().iter().filter(|(_, symbols)| symbols.iter().all(can_finish))
        {
            alternatives[*rule].push(slots.len());
            slots.extend(symbols.iter().copied().map(Slot::Expect));
            slots.push(Slot::EndOf(*rule));
        }
        let grammar =
            Self { slots, alternatives, nullable: rules.nullable(), start: None, held: Arc::default() };
        Self { start: grammar.first_state(), ..grammar }
    }
}

/// Whether a rule of a valid grammar, used or not, can begin with itself. A repetition is no recursion.
pub fn is_left_recursive(gbnf: &str) -> bool {
    parser::parse(gbnf, &mut |_| Ok(0)).is_ok_and(|(rules, _)| rules.has_left_recursion())
}
