//! The rules of strings and numbers. A string has one spelling: only what must be escaped is.

use std::collections::BTreeMap;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use serde_json::Value;

use super::{Writer, bytes, one_more};
use crate::grammar::rules::Symbol;
use crate::schema::Result;
use crate::schema::automaton::{Automaton, CHARACTERS};
use crate::schema::formats::Format;
use crate::schema::nodes::{ENDLESS, Kind, Language, LanguageId};
use crate::schema::numbers;
use crate::schema::shape::Shape;

const ESCAPED: [(u32, u32); 3] = [(0x00, 0x1F), (0x22, 0x22), (0x5C, 0x5C)];
const ASCII_UNESCAPED: [(u32, u32); 3] = [(0x20, 0x21), (0x23, 0x5B), (0x5D, 0x7F)];
const WIDE: [(u32, u32); 1] = [(0x80, 0x10_FFFF)];

/// From this `maxLength` on, a URI may have no host in brackets. Those take nine in ten of its states, and each
/// state takes a rule for each length.
const LONG_URI: i128 = 256;

impl Writer<'_> {
    pub(super) fn number(&mut self, shape: &Shape) -> Result<Symbol> {
        // `-0.0` is a float, and so is `-0`.
        let least_negative = i128::from(shape.kind == Kind::Integer);
        let signs =
            [("", (shape.low.max(0), shape.high)), ("-", (least_negative.max(-shape.high), -shape.low))];
        let mut alternatives = Vec::new();
        for (sign, range) in signs.into_iter().filter(|(_, (low, high))| low <= high) {
            let key = (shape.kind, range, shape.divisors.clone());
            if !self.magnitudes.contains_key(&key) {
                let texts = numbers::magnitudes(
                    shape.kind,
                    range,
                    &shape.divisors,
                    &mut self.patterns,
                    self.solver.steps,
                )?;
                let symbol = self.spell(&texts, "", &Shape::any(Kind::String))?;
                self.magnitudes.insert(key.clone(), symbol);
            }
            alternatives.push([bytes(sign), vec![self.magnitudes[&key]]].concat());
        }
        self.rules.choice(alternatives)
    }

    pub(super) fn string(&mut self, shape: &Shape) -> Result<Symbol> {
        if shape.languages.is_empty() {
            let character = self.class(CHARACTERS.into())?;
            let characters = self.repeat(character, shape.low, shape.high)?;
            return self.rules.choice(vec![[bytes("\""), characters, bytes("\"")].concat()]);
        }
        let mut strings = self.solver.strings(&shape.languages)?;
        let is_uri = |&(language, is_in): &(LanguageId, bool)| {
            is_in
                && matches!(
                    self.solver.formula.languages[language],
                    Language::Format { format: Format::Uri { .. }, .. }
                )
        };
        if (LONG_URI..ENDLESS).contains(&shape.high) && shape.languages.iter().any(is_uri) {
            strings = strings
                .filter(&Automaton::of_pattern(r"[^\[]*", self.solver.steps)?, true, self.solver.steps)?
                .into();
        }
        self.spell(&strings, "\"", shape)
    }

    /// The automaton's strings that are as long as `lengths` allows, between two of `quote`.
    pub(super) fn spell(&mut self, automaton: &Automaton, quote: &str, lengths: &Shape) -> Result<Symbol> {
        if automaton.is_empty() {
            return self.rules.choice(Vec::new());
        }
        let mut exits = Vec::new();
        for state in &automaton.states {
            self.solver.steps.take(1 + state.edges.len())?;
            let mut ranges = BTreeMap::<_, Vec<_>>::new();
            state
                .edges
                .iter()
                .for_each(|&(first, last, next)| ranges.entry(next).or_default().push((first, last)));
            let classes = ranges.into_iter().map(|(next, ranges)| Ok((self.class(ranges)?, next)));
            exits.push(classes.collect::<Result<Vec<_>>>()?);
        }
        self.machine(quote, (0, 0), |_, &(state, length): &(usize, i128)| {
            let onward = exits[state].iter().filter(|_| length < lengths.high);
            let onward =
                onward.map(|&(class, next)| (vec![class], Some((next, one_more(length, lengths, 0)))));
            let may_end = automaton.states[state].accepts && length >= lengths.low;
            Ok(onward.chain(may_end.then(|| (bytes(quote), None))).collect())
        })
    }

    /// One character of the ranges. Classes share the rules for their escapes and their wide characters.
    fn class(&mut self, ranges: Vec<(u32, u32)>) -> Result<Symbol> {
        if let Some(&symbol) = self.classes.get(&ranges) {
            return Ok(symbol);
        }
        let (escaped, wide) = (overlap(&ranges, &ESCAPED), overlap(&ranges, &WIDE));
        let symbol = if escaped == ranges {
            let spelled = |point: u32| Value::from(char::from(point as u8).to_string()).to_string();
            let quoted = escaped.iter().flat_map(|&(first, last)| first..=last).map(spelled);
            let tails = self.rules.choice(quoted.map(|text| bytes(&text[2..text.len() - 1])).collect())?;
            self.rules.choice(vec![[bytes("\\"), vec![tails]].concat()])?
        } else if wide == ranges {
            let range =
                |&(first, last)| Some(ClassUnicodeRange::new(char::from_u32(first)?, char::from_u32(last)?));
            self.rules.class(&ClassUnicode::new(wide.iter().filter_map(range)))?
        } else {
            let plain = overlap(&ranges, &ASCII_UNESCAPED).into_iter();
            let mut alternatives =
                Vec::from_iter(plain.map(|(first, last)| vec![Symbol::Byte(first as u8, last as u8)]));
            for part in [escaped, wide].into_iter().filter(|part| !part.is_empty()) {
                alternatives.push(vec![self.class(part)?]);
            }
            self.rules.choice(alternatives)?
        };
        self.classes.insert(ranges, symbol);
        Ok(symbol)
    }
}

fn overlap(ranges: &[(u32, u32)], others: &[(u32, u32)]) -> Vec<(u32, u32)> {
    let pairs =
        ranges.iter().flat_map(|one| others.iter().map(|other| (one.0.max(other.0), one.1.min(other.1))));
    pairs.filter(|(first, last)| first <= last).collect()
}
