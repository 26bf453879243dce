//! The structure of GBNF: definitions, alternatives, sequences and groups.

use std::collections::HashMap;

use super::foreign;
use super::lexer::{Lexer, any_character};
use super::references::{self, Resolve};
use super::rules::{RuleId, Rules, Sequence, Symbol};
use crate::{TextError, limits};

/// The rules of a grammar, and which of them is `root`.
pub(super) fn parse(gbnf: &str, resolve: Resolve) -> Result<(Rules, RuleId), TextError> {
    if gbnf.len() > limits::GRAMMAR_BYTES {
        return Err(TextError::over_limit("the grammar's length in bytes", limits::GRAMMAR_BYTES));
    }
    let text = gbnf.strip_prefix('\u{FEFF}').unwrap_or(gbnf);
    let (rules, names, macro_calls) = Default::default();
    let mut parser =
        Parser { lexer: Lexer::new(text), length: gbnf.len(), resolve, macro_calls, rules, names };
    match parser.grammar() {
        Ok(root) => Ok((parser.rules, root)),
        // A macro's arguments are no GBNF, so the error that they cause would mislead.
        Err(error) => Err(foreign::refuse_macros(text, &parser.macro_calls).unwrap_or(error)),
    }
}

struct Parser<'text, 'caller> {
    lexer: Lexer<'text>,
    /// The bytes of the whole grammar.
    length: usize,
    resolve: Resolve<'caller>,
    /// The first place at which each of xgrammar's macros seems to be called.
    macro_calls: Vec<(&'text str, Lexer<'text>)>,
    rules: Rules,
    names: HashMap<&'text str, NamedRule<'text>>,
}

struct NamedRule<'text> {
    rule: RuleId,
    first_mention: Lexer<'text>,
    defined: bool,
}

impl<'text> Parser<'text, '_> {
    /// Reads every definition, and gives `root`.
    fn grammar(&mut self) -> Result<RuleId, TextError> {
        let start = self.lexer;
        self.lexer.skip_blanks();
        while self.lexer.peek().is_some() {
            self.definition()?;
        }
        let undefined = self.names.iter().filter(|(_, named)| !named.defined);
        if let Some((name, named)) = undefined.min_by_key(|(_, named)| named.rule) {
            return Err(named.first_mention.invalid(format!("the rule `{name}` is not defined")));
        }
        Ok(self.names.get("root").ok_or_else(|| start.invalid("the grammar has no rule `root`"))?.rule)
    }

    fn definition(&mut self) -> Result<(), TextError> {
        let start = self.lexer;
        foreign::refuse_next(start)?;
        let name = self.lexer.name().ok_or_else(|| start.expected("a rule name"))?;
        if !start.starts_a_line() {
            return Err(start.invalid(format!("the definition of `{name}` must start a line")));
        }
        self.lexer.skip_blanks();
        if !self.lexer.eat("::=") {
            return Err(self.lexer.expected("`::=`"));
        }
        let named = self.mention(name, start);
        if std::mem::replace(&mut named.defined, true) {
            return Err(start.invalid(format!("the rule `{name}` is defined twice")));
        }
        let rule = named.rule;
        let alternatives = self.alternatives(0)?;
        if self.lexer.peek() == Some(')') {
            return Err(self.lexer.invalid("this `)` closes no group"));
        }
        self.rules.define(rule, alternatives).map_err(|error| start.locate(error))
    }

    fn mention(&mut self, name: &'text str, first_mention: Lexer<'text>) -> &mut NamedRule<'text> {
        let declare = || NamedRule { rule: self.rules.declare(), first_mention, defined: false };
        self.names.entry(name).or_insert_with(declare)
    }

    fn alternatives(&mut self, depth: usize) -> Result<Vec<Sequence>, TextError> {
        let mut alternatives = vec![self.sequence(depth)?];
        while self.lexer.eat("|") {
            alternatives.push(self.sequence(depth)?);
        }
        Ok(alternatives)
    }

    fn sequence(&mut self, depth: usize) -> Result<Sequence, TextError> {
        let mut symbols = Vec::new();
        self.lexer.skip_blanks();
        while !matches!(self.lexer.peek(), None | Some('|' | ')')) && !self.lexer.at_definition() {
            let start = self.lexer;
            let mut element = self.element(depth)?;
            self.lexer.skip_blanks();
            while let Some((min, max)) = self.lexer.repetition()? {
                let repeated =
                    self.rules.choice(vec![element]).and_then(|item| self.rules.repeat(item, min, max));
                element = vec![repeated.map_err(|error| start.locate(error))?];
                self.lexer.skip_blanks();
            }
            symbols.extend(element);
        }
        Ok(symbols)
    }

    fn element(&mut self, depth: usize) -> Result<Sequence, TextError> {
        let start = self.lexer;
        foreign::refuse_next(start)?;
        if let Some(name) = foreign::macro_call(start)
            && self.macro_calls.iter().all(|(earlier, _)| *earlier != name)
        {
            self.macro_calls.push((name, start));
        }
        if self.lexer.eat("\"") {
            return Ok(self.lexer.literal()?.bytes().map(|byte| Symbol::Byte(byte, byte)).collect());
        }
        let symbol = if self.lexer.eat("[") {
            self.rules.class(&self.lexer.class()?)
        } else if self.lexer.eat(".") {
            self.rules.class(&any_character())
        } else if self.lexer.eat("(") {
            if depth == limits::NESTING {
                return Err(start.locate(TextError::over_limit("nesting", limits::NESTING)));
            }
            let alternatives = self.alternatives(depth + 1)?;
            if !self.lexer.eat(")") {
                return Err(start.invalid("this `(` is never closed"));
            }
            self.rules.choice(alternatives)
        } else if let Some(name) = self.lexer.name() {
            Ok(Symbol::Rule(self.mention(name, start).rule))
        } else if let Some(tokens) = references::read(&mut self.lexer, self.length, self.resolve)? {
            Ok(Symbol::Token(tokens))
        } else {
            return Err(start.expected("a literal, a class, `.`, a group or a rule name"));
        };
        Ok(vec![symbol.map_err(|error| start.locate(error))?])
    }
}
