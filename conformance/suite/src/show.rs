//! Tokens, numbers and masks as a person reads them.

use std::fmt::Display;

use logitmus_protocol::{Real, Token, bitmask};
use sha2::{Digest, Sha256};

const LONGEST_LIST: usize = 24;
/// In characters.
const LONGEST_QUOTE: usize = 160;

pub(crate) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

/// The middle of a long list gives way to a digest, so that two lists read the same only if they are.
fn shortened<T: Display>(items: &[T]) -> String {
    let join = |items: &[T]| items.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
    match items.len().checked_sub(LONGEST_LIST) {
        None | Some(0) => join(items),
        Some(hidden) => {
            let half = LONGEST_LIST / 2;
            let digest = &digest(&join(&items[half..half + hidden]))[..6];
            format!("{}, ({hidden} more #{digest}), {}", join(&items[..half]), join(&items[half + hidden..]))
        }
    }
}

pub fn list<T: Display>(items: &[T]) -> String {
    format!("[{}]", shortened(items))
}

pub fn set(tokens: impl IntoIterator<Item = Token>) -> String {
    format!("{{{}}}", shortened(&Vec::from_iter(tokens)))
}

pub fn mask(words: &[u32]) -> String {
    set(bitmask::tokens(words))
}

/// Always with a decimal point if finite, which is how a baseline tells a real number from an id.
pub fn real(value: f32) -> String {
    match value.abs() {
        size if !size.is_finite() => Real(value).to_string(),
        size if size < 1e6 => format!("{value:.5}"),
        _ => format!("{value:.5e}"),
    }
}

/// Generated text, in quotes and inert. A long one is cut short.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        None => format!("{text:?}"),
        Some((end, _)) => format!("{:?} and {} bytes more", &text[..end], text.len() - end),
    }
}

/// Bytes that should be text, in quotes. If they are not, those beyond ASCII are in hexadecimal.
pub fn bytes(bytes: &[u8]) -> String {
    let escaped = |_| format!("\"{}\"", bytes[..bytes.len().min(LONGEST_QUOTE)].escape_ascii());
    str::from_utf8(bytes).map_or_else(escaped, quoted)
}

/// How many bytes two texts have in common at their start, and how many at their end.
pub fn shared_ends(left: &[u8], right: &[u8]) -> (usize, usize) {
    let is_shared = |(left, right): &(&u8, &u8)| left == right;
    let from_the_end = left.iter().rev().zip(right.iter().rev());
    (left.iter().zip(right).take_while(is_shared).count(), from_the_end.take_while(is_shared).count())
}

/// Two texts in quotes. Of long ones, it is the part where they begin to differ.
pub fn differing(left: &str, right: &str) -> (String, String) {
    let (shared, _) = shared_ends(left.as_bytes(), right.as_bytes());
    if shared < LONGEST_QUOTE * 3 / 4 {
        return (quoted(left), quoted(right));
    }
    let start = left.floor_char_boundary(shared - LONGEST_QUOTE / 4);
    let rest = |text: &str| format!("after {start} bytes, {}", quoted(&text[start..]));
    (rest(left), rest(right))
}

/// Names a place within one item of a batch. A batch of one needs no name.
pub fn within(noun: &str, index: usize, batch: usize) -> String {
    if batch == 1 { String::new() } else { format!("{noun} {index}, ") }
}

/// Whether a terminal would act on it, or it would end a line or change the order in which one reads.
fn is_active(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn spelled_out(text: impl Iterator<Item = char>, is_spelled: impl Fn(char) -> bool) -> String {
    text.map(|letter| if is_spelled(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

/// Lines of text from an engine, with whatever else a terminal would act on spelled out.
pub fn inert(text: &str) -> String {
    spelled_out(text.chars(), |letter| letter != '\n' && is_active(letter))
}

/// Text from an engine that belongs on one line, such as its name. Line feeds are spelled out too.
pub fn line(text: &str) -> String {
    spelled_out(text.chars(), is_active)
}

/// Text from an engine, for a document: inert, of bounded length, and valid in XML.
pub fn printable(text: &str) -> String {
    const LONGEST: usize = 4000;
    let shortened = text.chars().take(LONGEST).chain(text.chars().nth(LONGEST).map(|_| '…'));
    inert(&spelled_out(shortened, |letter| matches!(letter, '\u{fffe}' | '\u{ffff}')))
}
