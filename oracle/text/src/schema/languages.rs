//! The automata of a formula's languages, each built when it is first needed.

use std::rc::Rc;

use super::Result;
use super::automaton::Automaton;
use super::document::Place;
use super::nodes::{Kind, Language, LanguageId, NodeId};
use super::shape::Claim;
use super::solver::Solver;

/// To ignore case in a class visits each of its characters.
const STEPS_A_FOLDED_CLASS: usize = 1 << 15;

impl<'s> Solver<'s> {
    pub(super) fn automaton(&mut self, language: LanguageId) -> Result<Rc<Automaton>> {
        if let Some(automaton) = self.automata.get(&language) {
            return Ok(automaton.clone());
        }
        let automaton = match &self.formula.languages[language] {
            Language::Words(words) => Automaton::of_words(words, self.steps)?.into(),
            Language::Patterns(patterns, place) => self.search(patterns, *place)?.into(),
            Language::Format { format, .. } => format.automaton(self.steps)?.into(),
            Language::Outside(others) => {
                self.strings(&Vec::from_iter(others.iter().map(|&it| (it, false))))?
            }
            Language::Misfits(node, place) => self.misfits(*node, *place)?.into(),
        };
        self.automata.insert(language, Rc::clone(&automaton));
        Ok(automaton)
    }

    /// The strings that are in each language marked true, and in none marked false.
    pub(super) fn strings(&mut self, languages: &[(LanguageId, bool)]) -> Result<Rc<Automaton>> {
        let (mut strings, rest) = match languages {
            [(first, true), rest @ ..] => (self.automaton(*first)?, rest),
            all => (Automaton::anything().into(), all),
        };
        for &(language, is_in) in rest {
            strings = strings.filter(&*self.automaton(language)?, is_in, self.steps)?.into();
        }
        Ok(strings)
    }

    pub(super) fn has_string(&mut self, language: LanguageId, text: &str) -> Result<bool> {
        self.steps.take(1 + text.len() / 4)?;
        Ok(self.automaton(language)?.matches(text))
    }

    pub(super) fn is_exact(&self, language: LanguageId) -> bool {
        !matches!(self.formula.languages[language], Language::Format { is_exact: false, .. })
    }

    fn search(&self, patterns: &[String], Place(argument): Place) -> Result<Automaton> {
        patterns.iter().try_fold(Automaton::anything(), |strings, pattern| {
            let has_flags = pattern.split("(?").skip(1).any(|rest| rest.starts_with(char::is_alphabetic));
            let classes = pattern.matches(['[', '{']).count();
            self.steps.take(if has_flags { STEPS_A_FOLDED_CLASS * classes } else { 0 })?;
            match Automaton::of_pattern(&format!("(?s:.*)(?:{pattern})(?s:.*)"), self.steps) {
                Ok(found) => strings.filter(&found, true, self.steps),
                Err(error) if error.is_over_limit() => Err(error),
                Err(_) => Err(self
                    .document
                    .unsupported(argument, "it needs look-around, a word boundary or a back-reference")),
            }
        })
    }

    fn misfits(&mut self, node: NodeId, Place(argument): Place) -> Result<Automaton> {
        let mut misfits = Automaton::anything();
        for shape in self.shapes(Kind::String, &[Claim::fits(node)])? {
            if let Some((Place(argument), why)) = shape.refusal {
                return Err(self.document.unsupported(argument, why));
            }
            if shape.languages.iter().any(|&(language, _)| !self.is_exact(language)) {
                return Err(self
                    .document
                    .unsupported(argument, "it has a format that is enforced too strictly"));
            }
            let lengths = Automaton::of_length(shape.low, shape.high, self.steps)?;
            let fitting = self.strings(&shape.languages)?.filter(&lengths, true, self.steps)?;
            misfits = misfits.filter(&fitting, false, self.steps)?;
        }
        Ok(misfits)
    }
}
