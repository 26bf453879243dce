//! Plain context-free rules over bytes, into which groups, classes and repetitions are rewritten.

use std::collections::HashSet;

use regex_syntax::{hir::ClassUnicode, utf8::Utf8Sequences};

use super::TokenSet;
use crate::{TextError, limits};

pub(crate) type RuleId = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Symbol {
    /// One byte from the first to the second, both included.
    Byte(u8, u8),
    /// One whole token.
    Token(TokenSet),
    Rule(RuleId),
}

impl Symbol {
    pub(super) fn rule(self) -> Option<RuleId> {
        match self {
            Self::Rule(rule) => Some(rule),
            Self::Byte(..) | Self::Token(_) => None,
        }
    }
}

pub(crate) type Sequence = Vec<Symbol>;

#[derive(Default)]
pub(crate) struct Rules {
    alternatives: Vec<(RuleId, Sequence)>,
    /// The rules that stand for a repetition without end, and so begin with themselves.
    loops: HashSet<RuleId>,
    rule_count: usize,
    symbol_count: usize,
}

impl Rules {
    pub(super) fn alternatives(&self) -> &[(RuleId, Sequence)] {
        &self.alternatives
    }

    /// A new rule, with no alternatives yet.
    pub(crate) fn declare(&mut self) -> RuleId {
        self.rule_count += 1;
        self.rule_count - 1
    }

    pub(crate) fn define(&mut self, rule: RuleId, alternatives: Vec<Sequence>) -> Result<(), TextError> {
        for symbols in alternatives {
            self.symbol_count += symbols.len() + 1;
            if self.symbol_count > limits::SYMBOLS {
                return Err(TextError::over_limit(
                    "the number of symbols in the expanded grammar",
                    limits::SYMBOLS,
                ));
            }
            self.alternatives.push((rule, symbols));
        }
        Ok(())
    }

    /// One symbol that stands for any of the alternatives.
    pub(crate) fn choice(&mut self, alternatives: Vec<Sequence>) -> Result<Symbol, TextError> {
        if let [only] = &alternatives[..]
            && let [symbol] = only[..]
        {
            return Ok(symbol);
        }
        let rule = self.declare();
        self.define(rule, alternatives)?;
        Ok(Symbol::Rule(rule))
    }

    /// The UTF-8 encodings of a class's characters, and no other bytes.
    pub(crate) fn class(&mut self, class: &ClassUnicode) -> Result<Symbol, TextError> {
        let encodings = class.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end()));
        let alternatives = encodings.map(|encoding| {
            encoding.as_slice().iter().map(|bytes| Symbol::Byte(bytes.start, bytes.end)).collect()
        });
        self.choice(alternatives.collect())
    }

    /// From `min` to `max` of `item`, written so as to add no ambiguity of its own.
    pub(crate) fn repeat(
        &mut self,
        item: Symbol,
        min: usize,
        max: Option<usize>,
    ) -> Result<Symbol, TextError> {
        let required = vec![item; min];
        let Some(max) = max else {
            let rule = self.declare();
            self.loops.insert(rule);
            self.define(rule, vec![required, vec![Symbol::Rule(rule), item]])?;
            return Ok(Symbol::Rule(rule));
        };
        let mut optional = None;
        for _ in min..max {
            let one_more = std::iter::once(item).chain(optional).collect();
            optional = Some(self.choice(vec![Vec::new(), one_more])?);
        }
        self.choice(vec![required.into_iter().chain(optional).collect()])
    }

    /// For each rule, whether it derives any text.
    pub(super) fn productive(&self) -> Vec<bool> {
        self.derive_from(|_| true)
    }

    /// For each rule, whether it derives the empty text.
    pub(super) fn nullable(&self) -> Vec<bool> {
        self.derive_from(|symbols| symbols.iter().all(|symbol| symbol.rule().is_some()))
    }

    /// Takes away rules that no other can begin with, until none is left, or only cycles and what they begin with.
    pub(super) fn has_left_recursion(&self) -> bool {
        let nullable = self.nullable();
        let (mut begins_with, mut begun) =
            (vec![Vec::new(); self.rule_count], vec![0_usize; self.rule_count]);
        for (rule, symbols) in &self.alternatives {
            for first in symbols.iter().map_while(|symbol| symbol.rule()) {
                if first != *rule || !self.loops.contains(rule) {
                    begins_with[*rule].push(first);
                    begun[first] += 1;
                }
                if !nullable[first] {
                    break;
                }
            }
        }
        let mut free = Vec::from_iter((0..self.rule_count).filter(|&rule| begun[rule] == 0));
        while let Some(rule) = free.pop() {
            for &first in &begins_with[rule] {
                begun[first] -= 1;
                free.extend((begun[first] == 0).then_some(first));
            }
        }
        begun.iter().any(|&count| count > 0)
    }

    /// Which rules have a finite derivation by `usable` alternatives alone, in linear time.
    fn derive_from(&self, usable: impl Fn(&Sequence) -> bool) -> Vec<bool> {
        let mut unproven = vec![0_usize; self.alternatives.len()];
        let mut uses = vec![Vec::new(); self.rule_count];
        let mut proven = Vec::new();
        for (index, (rule, symbols)) in self.alternatives.iter().enumerate() {
            if !usable(symbols) {
                continue;
            }
            for used in symbols.iter().filter_map(|symbol| symbol.rule()) {
                uses[used].push(index);
                unproven[index] += 1;
            }
            if unproven[index] == 0 {
                proven.push(*rule);
            }
        }
        let mut derives = vec![false; self.rule_count];
        while let Some(rule) = proven.pop() {
            derives[rule] = true;
            for index in std::mem::take(&mut uses[rule]) {
                unproven[index] -= 1;
                if unproven[index] == 0 {
                    proven.push(self.alternatives[index].0);
                }
            }
        }
        derives
    }
}
