//! Tokens, numbers and masks as a person reads them.

use std::fmt::Display;

use logitmus_protocol::{Real, Token, bitmask};

const LONGEST_LIST: usize = 24;

fn shortened<T: Display>(items: &[T]) -> String {
    let join = |items: &[T]| items.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
    match items.len().checked_sub(LONGEST_LIST) {
        None | Some(0) => join(items),
        Some(hidden) => {
            let half = LONGEST_LIST / 2;
            format!("{}, ({hidden} more), {}", join(&items[..half]), join(&items[half + hidden..]))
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

/// Names a place within one item of a batch. A batch of one needs no name.
pub fn within(noun: &str, index: usize, batch: usize) -> String {
    if batch == 1 { String::new() } else { format!("{noun} {index}, ") }
}

/// Text from an engine, with whatever a terminal would act on spelled out.
pub fn inert(text: &str) -> String {
    let spell = |letter: char| {
        if letter.is_control() && letter != '\n' {
            letter.escape_default().to_string()
        } else {
            letter.into()
        }
    };
    text.chars().map(spell).collect()
}

/// Text from an engine, for a document: inert, of bounded length, lawful in XML, and read in its own order.
pub fn printable(text: &str) -> String {
    const LONGEST: usize = 4000;
    let spell = |letter: char| match letter {
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
            letter.escape_default().to_string()
        }
        _ => letter.into(),
    };
    let rest = text.chars().nth(LONGEST).map(|_| "…".into());
    inert(&text.chars().take(LONGEST).map(spell).chain(rest).collect::<String>())
}
