//! Token t is bit t % 32 of word t / 32.

use crate::Token;
use crate::reply::Mask;

pub fn words(vocab_size: usize) -> usize {
    vocab_size.div_ceil(32)
}

pub fn from_tokens(vocab_size: usize, tokens: impl IntoIterator<Item = Token>) -> Mask {
    let mut mask = vec![0; words(vocab_size)];
    for token in tokens {
        mask[token as usize / 32] |= 1 << (token % 32);
    }
    mask
}

/// A token beyond the last word is not in the mask.
#[inline]
pub fn contains(mask: &[u32], token: Token) -> bool {
    mask.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
}

/// Every set bit, padding included.
pub fn tokens(mask: &[u32]) -> impl Iterator<Item = Token> {
    (0..mask.len() as Token * 32).filter(|&token| contains(mask, token))
}
