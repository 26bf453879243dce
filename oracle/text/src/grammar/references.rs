//! llama.cpp's token references: `<[10]>`, `<think>`, and either after `!`.

use std::ops::Range;

use super::lexer::Lexer;
use super::parser;
use crate::TextError;

/// The tokens that a reference matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TokenSet {
    /// The token of this id.
    Only(u32),
    /// Every other token that has bytes.
    AllBut(u32),
}

impl TokenSet {
    pub(crate) fn contains(self, token: u32, has_bytes: bool) -> bool {
        match self {
            Self::Only(id) => token == id,
            Self::AllBut(id) => token != id && has_bytes,
        }
    }
}

/// A reference, as it is written.
#[derive(Clone, Debug)]
pub struct TokenReference {
    /// Its bytes in the grammar, from `<` to `>`. They spell its token unless it has an `id`.
    pub span: Range<usize>,
    /// The number in `<[10]>`.
    pub id: Option<u32>,
    /// Whether `!` comes before it.
    pub is_negated: bool,
}

/// Gives the id that a reference names, or why it names none.
pub(super) type Resolve<'a> = &'a mut dyn FnMut(&TokenReference) -> Result<u32, String>;

/// The references of a valid grammar, used or not, in the order of its text.
pub fn token_references(gbnf: &str) -> Vec<TokenReference> {
    let mut found = Vec::new();
    let mut note = |reference: &TokenReference| {
        found.push(reference.clone());
        Ok(0)
    };
    let is_valid = gbnf.contains('<') && parser::parse(gbnf, &mut note).is_ok();
    if is_valid { found } else { Vec::new() }
}

/// Reads the reference that comes next, if one does, in a grammar of `length` bytes.
pub(super) fn read(
    lexer: &mut Lexer,
    length: usize,
    resolve: Resolve,
) -> Result<Option<TokenSet>, TextError> {
    let start = *lexer;
    let is_negated = lexer.eat("!<");
    if !is_negated && !lexer.eat("<") {
        return Ok(None);
    }
    let first = length - lexer.remaining() - 1;
    let (id, closer) = if lexer.eat("[") {
        (Some(id(lexer)?), "]>")
    } else {
        lexer.take_while(|character| !matches!(character, '>' | '\r' | '\n'));
        (None, ">")
    };
    if !lexer.eat(closer) {
        return Err(lexer.expected(&format!("`{closer}`")));
    }
    let reference = TokenReference { span: first..length - lexer.remaining(), id, is_negated };
    let token = resolve(&reference).map_err(|cause| start.invalid(cause))?;
    Ok(Some(if is_negated { TokenSet::AllBut(token) } else { TokenSet::Only(token) }))
}

fn id(lexer: &mut Lexer) -> Result<u32, TextError> {
    let start = *lexer;
    match lexer.take_while(|character| character.is_ascii_digit()) {
        "" => Err(start.expected("a token id")),
        digits => digits.parse().map_err(|_| start.invalid("a token id has at most 32 bits")),
    }
}
