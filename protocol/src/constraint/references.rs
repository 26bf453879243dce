//! Holds a grammar's token references against the request's vocabulary.

use std::cell::LazyCell;
use std::collections::HashMap;

use logitmus_text::{Grammar, TextError, TokenReference, token_references};

use crate::Token;
use crate::request::Hex;

pub(super) fn grammar(gbnf: &str, spellings: &[Hex], eos: &[Token]) -> Result<Grammar, TextError> {
    let by_name = LazyCell::new(|| {
        let mut tokens = HashMap::<&[u8], Vec<Token>>::new();
        for (token, spelling) in (0..).zip(spellings).filter(|(_, spelling)| spelling.0.starts_with(b"<")) {
            tokens.entry(&spelling.0).or_default().push(token);
        }
        tokens
    });
    Grammar::parse_with(gbnf, |reference| {
        let name = &gbnf[reference.span.clone()];
        let token = match reference.id {
            Some(id) => id,
            None => match by_name.get(name.as_bytes()).map_or(&[][..], Vec::as_slice) {
                [token] => *token,
                [] => return Err(format!("no token is spelled `{name}`")),
                [one, other, ..] => {
                    return Err(format!("tokens {one} and {other} are both spelled `{name}`"));
                }
            },
        };
        if token as usize >= spellings.len() {
            return Err(format!("token {token} is outside the vocabulary of {}", spellings.len()));
        }
        if eos.contains(&token) && !reference.is_negated {
            return Err(format!("token {token} is an EOS id, which no member holds"));
        }
        Ok(token)
    })
}

/// A valid grammar with each reference that `rewrite` gives a text for replaced by it, any `!` included.
pub fn with_references(gbnf: &str, mut rewrite: impl FnMut(&TokenReference) -> Option<String>) -> String {
    let (mut rewritten, mut copied) = (String::new(), 0);
    for reference in token_references(gbnf) {
        if let Some(text) = rewrite(&reference) {
            rewritten += &gbnf[copied..reference.span.start - usize::from(reference.is_negated)];
            rewritten += &text;
            copied = reference.span.end;
        }
    }
    rewritten + &gbnf[copied..]
}
