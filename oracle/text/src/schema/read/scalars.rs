//! The keywords of strings and numbers.

use serde_json::{Number, Value};

use super::{Keyword, Reader};
use crate::schema::Result;
use crate::schema::document::{Draft, Place};
use crate::schema::formats::Format;
use crate::schema::nodes::{ANYTHING, Atom, ENDLESS, Kind, Language, LanguageId, NodeId};
use crate::schema::numbers::{self, Divisor};

impl<'s> Reader<'s> {
    /// `None` if it is no such keyword.
    pub(super) fn scalar_keyword(&mut self, keyword: Keyword<'s, '_>) -> Result<Option<NodeId>> {
        let Keyword { name, argument, .. } = keyword;
        let refused = |why| Atom::Refused(Place(argument), why);
        let atom = match name {
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                return self.bound(keyword).map(Some);
            }
            "multipleOf" => return self.multiple(argument).map(Some),
            "minLength" => Atom::Within(self.count(argument)?, ENDLESS, None),
            "maxLength" => Atom::Within(0, self.count(argument)?, None),
            "pattern" => Atom::Matches(self.pattern(self.text(argument)?, argument)?),
            "format" => match self.text(argument)? {
                "regex" | "idn-email" | "idn-hostname" => refused("there is no automaton for this format"),
                name => match Format::named(name, self.document.draft) {
                    Some((format, is_exact)) => {
                        Atom::Matches(self.formula.languages.number(Language::Format { format, is_exact }))
                    }
                    None => return Ok(None),
                },
            },
            "contentEncoding" => refused("draft 7 lets a validator decode the string"),
            "contentMediaType" if argument == "application/json" => {
                refused("draft 7 lets a validator parse the string")
            }
            _ => return Ok(None),
        };
        Ok(Some(self.atom(Kind::String, atom)))
    }

    pub(super) fn pattern(&mut self, pattern: &'s str, argument: &'s Value) -> Result<LanguageId> {
        if let Some(&language) = self.patterns.get(pattern) {
            return Ok(language);
        }
        // The translation may read the pattern again for each escape.
        self.steps.take(pattern.len().saturating_mul(8 + pattern.matches('\\').count()) / 8)?;
        let parts = jsonschema_regex::split_leading_lookaheads(pattern).unwrap_or(vec![pattern.to_owned()]);
        // This leaves `\b` as the Unicode one, which is refused later: validators differ on what it means.
        let translate = |part: &String| jsonschema_regex::to_rust_regex(part).ok().map(String::from);
        let expected = || format!("in the syntax of ECMA-262, which {pattern:?} is not");
        let parts = match parts.iter().map(translate).collect() {
            Some(parts) => parts,
            // It is well formed, so it is refused only if it is needed, as look-around is.
            None if jsonschema_regex::is_valid_ecma_regex(pattern) => vec![r"(?!)".to_owned()],
            None => return Err(self.document.malformed(argument, expected())),
        };
        let language = self.formula.languages.number(Language::Patterns(parts, Place(argument)));
        self.patterns.insert(pattern, language);
        Ok(language)
    }

    fn bound(&mut self, Keyword { name, argument, schema, .. }: Keyword<'s, '_>) -> Result<NodeId> {
        let is_lower = name.ends_with("inimum");
        let mut is_exclusive = name.starts_with("exclusive");
        if self.document.draft == Draft::V4 {
            if is_exclusive {
                return self.flag(argument).map(|_| ANYTHING);
            }
            is_exclusive = schema[if is_lower { "exclusiveMinimum" } else { "exclusiveMaximum" }] == true;
        }
        let parts = numbers::neighbours(self.number(argument)?).map(|(kind, floor, ceiling)| {
            let (low, high) = match (is_lower, is_exclusive) {
                (true, false) => (ceiling, ENDLESS),
                (true, true) => (floor + 1, ENDLESS),
                (false, false) => (-ENDLESS, floor),
                (false, true) => (-ENDLESS, ceiling - 1),
            };
            self.atom(kind, Atom::Within(low, high, None))
        });
        Ok(self.all(parts.into()))
    }

    fn multiple(&mut self, argument: &'s Value) -> Result<NodeId> {
        if argument.as_f64().is_none_or(|divisor| divisor <= 0.0) {
            return Err(self.document.malformed(argument, "a number above 0"));
        }
        let refused = Atom::Refused(Place(argument), "without its decimal point, it is above 1000");
        let atom = Divisor::new(self.number(argument)?).map_or(refused, Atom::Multiple);
        let parts = [Kind::Integer, Kind::Float].map(|kind| self.atom(kind, atom.clone()));
        Ok(self.all(parts.into()))
    }

    fn number(&self, argument: &'s Value) -> Result<&'s Number> {
        argument.as_number().ok_or_else(|| self.document.malformed(argument, "a number"))
    }
}
