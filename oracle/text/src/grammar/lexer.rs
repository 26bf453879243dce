//! The words of GBNF: blanks, names, literals, classes and repetition operators.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::{TextError, limits};

/// A place in a grammar's text. Copy it to look ahead, or to blame that place later.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'text> {
    source: &'text str,
    rest: &'text str,
}

impl<'text> Lexer<'text> {
    pub(super) fn new(source: &'text str) -> Self {
        Self { source, rest: source }
    }

    pub(super) fn locate(&self, error: TextError) -> TextError {
        error.at(self.source, self.source.len() - self.rest.len())
    }

    pub(super) fn invalid(&self, cause: impl std::fmt::Display) -> TextError {
        self.locate(TextError::invalid(cause))
    }

    pub(super) fn expected(&self, what: &str) -> TextError {
        match self.peek() {
            Some(found) => self.invalid(format!("expected {what}, found {found:?}")),
            None => self.invalid(format!("expected {what}, found the end of the grammar")),
        }
    }

    pub(super) fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// The bytes that are still to be read.
    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub(super) fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'text str {
        let end = self.rest.find(|character| !wanted(character)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    /// Skips spaces, line ends and comments.
    pub(super) fn skip_blanks(&mut self) {
        loop {
            self.take_while(|character| matches!(character, ' ' | '\t' | '\r' | '\n'));
            if !self.eat("#") {
                return;
            }
            self.take_while(|character| !matches!(character, '\r' | '\n'));
        }
    }

    pub(super) fn starts_a_line(&self) -> bool {
        let before = self.source[..self.source.len() - self.rest.len()].trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with(['\r', '\n'])
    }

    pub(super) fn name(&mut self) -> Option<&'text str> {
        let name = self.take_while(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
        (!name.is_empty()).then_some(name)
    }

    /// Whether `name ::=` comes next.
    pub(super) fn at_definition(mut self) -> bool {
        self.name().is_some() && {
            self.skip_blanks();
            self.eat("::=")
        }
    }

    /// The text of a literal whose opening quote has been read.
    pub(super) fn literal(&mut self) -> Result<String, TextError> {
        let mut text = String::new();
        while !self.eat("\"") {
            text.push(self.character("a closing quote")?);
        }
        Ok(text)
    }

    /// The characters of a class whose opening bracket has been read.
    pub(super) fn class(&mut self) -> Result<ClassUnicode, TextError> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let start = *self;
            let first = self.character("`]`")?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let last = if is_range { self.character("`]`")? } else { first };
            if last < first {
                return Err(start.invalid(format!("the range from {first:?} to {last:?} runs backwards")));
            }
            ranges.push(ClassUnicodeRange::new(first, last));
        }
        let listed = ClassUnicode::new(ranges);
        if !negated {
            return Ok(listed);
        }
        let mut others = any_character();
        others.difference(&listed);
        Ok(others)
    }

    fn character(&mut self, closer: &str) -> Result<char, TextError> {
        let start = *self;
        let character = self.character_on_this_line().ok_or_else(|| self.expected(closer))?;
        if character != '\\' {
            return Ok(character);
        }
        let digits = match self.character_on_this_line().ok_or_else(|| self.expected("an escape"))? {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            letter => {
                return unescape(letter).ok_or_else(|| start.invalid(format!("unknown escape `\\{letter}`")));
            }
        };
        let hex = self.rest.get(..digits).filter(|hex| hex.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let Some(value) = hex.and_then(|hex| u32::from_str_radix(hex, 16).ok()) else {
            return Err(start.invalid(format!("this escape needs {digits} hexadecimal digits")));
        };
        self.rest = &self.rest[digits..];
        char::from_u32(value)
            .ok_or_else(|| start.invalid(format!("U+{value:X} is not a Unicode scalar value")))
    }

    fn character_on_this_line(&mut self) -> Option<char> {
        let character = self.peek().filter(|character| !matches!(character, '\r' | '\n'))?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    /// The least and the greatest count of the repetition operator that comes next, if one does.
    pub(super) fn repetition(&mut self) -> Result<Option<(usize, Option<usize>)>, TextError> {
        for (operator, min, max) in [("*", 0, None), ("+", 1, None), ("?", 0, Some(1))] {
            if self.eat(operator) {
                return Ok(Some((min, max)));
            }
        }
        let start = *self;
        if !self.eat("{") {
            return Ok(None);
        }
        let min = self.count()?.ok_or_else(|| self.expected("a repetition count"))?;
        let max = if self.eat(",") { self.count()? } else { Some(min) };
        if !self.eat("}") {
            return Err(self.expected("`}`"));
        }
        if max.is_some_and(|max| max < min) {
            return Err(start.invalid("the repetition's upper bound is below its lower bound"));
        }
        Ok(Some((min, max)))
    }

    fn count(&mut self) -> Result<Option<usize>, TextError> {
        self.skip_blanks();
        let start = *self;
        let digits = self.take_while(|character| character.is_ascii_digit());
        self.skip_blanks();
        match digits.parse() {
            _ if digits.is_empty() => Ok(None),
            Ok(count) if count <= limits::REPETITIONS => Ok(Some(count)),
            _ => Err(start.locate(TextError::over_limit("the repetition count", limits::REPETITIONS))),
        }
    }
}

pub(super) fn any_character() -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)])
}

fn unescape(letter: char) -> Option<char> {
    Some(match letter {
        '0' => '\0',
        'a' => '\x07',
        'b' => '\x08',
        't' => '\t',
        'n' => '\n',
        'v' => '\x0B',
        'f' => '\x0C',
        'r' => '\r',
        'e' => '\x1B',
        _ if r#"\"'/^$.*+?()[]{}|-"#.contains(letter) => letter,
        _ => return None,
    })
}
