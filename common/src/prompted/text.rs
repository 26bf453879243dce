//! The test model's tokenizer.

use std::collections::HashMap;
use std::sync::LazyLock;

use logitmus_protocol::Token;

use super::{Kind, VOCAB_SIZE, kind, spelling};

/// The tokenizer's only merge, since some loaders refuse a list of none. Other pieces are only ever generated.
pub const MERGE: [&str; 2] = ["a", "b"];

/// The tokens of several bytes that text can give, and the length of the longest.
static WHOLE: LazyLock<(HashMap<Vec<u8>, Token>, usize)> = LazyLock::new(|| {
    let is_whole =
        |&token: &Token| kind(token) != Kind::Ordinary || spelling(token) == MERGE.concat().as_bytes();
    let tokens: HashMap<_, _> =
        (0..VOCAB_SIZE as Token).filter(is_whole).map(|it| (spelling(it), it)).collect();
    let longest = tokens.keys().map(Vec::len).fold(0, usize::max);
    (tokens, longest)
});

/// The ids that a server makes of a prompt's text.
pub fn encode(text: &str) -> Vec<Token> {
    let (whole, longest) = &*WHOLE;
    let (mut rest, mut tokens) = (text.as_bytes(), Vec::new());
    while let Some(&byte) = rest.first() {
        // None of them begins another.
        let found = (2..=rest.len().min(*longest)).find_map(|end| Some((*whole.get(&rest[..end])?, end)));
        let (token, length) = found.unwrap_or((byte.into(), 1));
        tokens.push(token);
        rest = &rest[length..];
    }
    tokens
}

/// The text that [`encode`] turns into these ids, if there is one. A script has one unless its lead has none.
pub fn text(tokens: &[Token]) -> Option<String> {
    let bytes = tokens.iter().copied().flat_map(spelling).collect();
    String::from_utf8(bytes).ok().filter(|text| encode(text) == tokens)
}
