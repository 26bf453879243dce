//! Candidates for a string.

use serde_json::{Value, json};

use super::INSTANCE_BYTES;
use super::patterns::Alphabet;
use super::sampler::Sampler;
use crate::formats::format;
use crate::shape::{Shape, distinct};

/// One character each, but not one byte, one UTF-16 unit or one character of the JSON text.
const AWKWARD: [char; 5] = ['é', '\n', '"', '😀', '\\'];
/// Between them they miss every format, by so much that no approximation of it excuses an engine.
const MALFORMED: [&str; 2] = ["no such (thing {", "?"];

pub(super) fn seeds(sampler: &mut Sampler, shape: &Shape) -> Vec<Value> {
    let least = shape.least("minLength");
    let examples = examples(shape).map(str::to_owned);
    let is_only_format = has_format(shape) && least == 0 && shape.each("pattern").next().is_none();
    let lengths = [least.max(1), least].into_iter().filter(|_| !is_only_format);
    let others = lengths.filter_map(|length| of_length(sampler, shape, length, Alphabet::LettersFirst));
    distinct(examples.chain(others)).into_iter().map(Value::from).collect()
}

pub(super) fn variations(sampler: &mut Sampler, shape: &Shape) -> Vec<Value> {
    let (least, most) = (shape.least("minLength"), shape.most("maxLength"));
    let has_pattern = shape.each("pattern").next().is_some();
    let edges = distinct([Some(least).filter(|&least| least > 0), most].into_iter().flatten());
    let beyond = least.checked_sub(1).into_iter().chain(most.map(|most| most.saturating_add(1)));
    let mut texts = Vec::new();
    if has_format(shape) {
        texts.extend(MALFORMED.map(|text| format!("{text:!<width$}", width = least.min(INSTANCE_BYTES))));
        // Anything else may miss the format narrowly.
        if !has_pattern && edges.is_empty() {
            return texts.into_iter().map(Value::from).collect();
        }
    }
    for length in edges.iter().copied().chain(beyond) {
        let Some(text) = of_length(sampler, shape, length, Alphabet::LettersFirst) else { continue };
        texts.push(text.clone());
        if length > 0 && !has_format(shape) {
            texts.extend(AWKWARD[..4].iter().map(|&letter| with_last(&text, letter)));
        }
    }
    if has_pattern {
        let usual = of_length(sampler, shape, least.max(1), Alphabet::LettersFirst).unwrap_or_default();
        texts.extend(near_misses(&usual));
        texts.extend(of_length(sampler, shape, usual.chars().count() + 3, Alphabet::Reversed));
        texts.extend(of_length(sampler, shape, least, Alphabet::Reversed));
        texts.extend(AWKWARD.map(|letter| with_last(&usual, letter)));
    } else if edges.is_empty() {
        texts.extend(["é\n".to_owned(), "\"😀\\\t".to_owned()]);
    }
    let filler = least.clamp(1, INSTANCE_BYTES);
    if !has_format(shape) {
        texts.extend([String::new(), "z".repeat(filler)]);
    }
    if has_pattern {
        texts.push("!".repeat(filler));
    }
    distinct(texts).into_iter().map(Value::from).collect()
}

/// Texts one edit away. The first is never the text itself.
pub(super) fn near_misses(text: &str) -> Vec<String> {
    let mut shorter = text.to_owned();
    shorter.pop();
    let other_case = if text.to_uppercase() == text { text.to_lowercase() } else { text.to_uppercase() };
    vec![
        format!("{text}x"),
        shorter,
        with_last(text, '!'),
        other_case,
        format!("!{text}"),
        format!("{text}!"),
    ]
}

/// A run of neighbours, for arrays of distinct items and for keys.
pub(super) fn run(first: &str, count: usize) -> Vec<String> {
    let letters = ('b'..='z').chain('0'..='9').chain('A'..='Z').take(count.saturating_add(36));
    let changed = letters.map(|letter| with_last(first, letter));
    changed.chain((0..count).map(|index| format!("{first}{index}"))).collect()
}

/// With a pattern it can be longer.
fn of_length(sampler: &mut Sampler, shape: &Shape, length: usize, alphabet: Alphabet) -> Option<String> {
    let patterns: Vec<_> = shape.strings("pattern").collect();
    if length > INSTANCE_BYTES {
        None
    } else if !patterns.is_empty() {
        sampler.patterns.string(&patterns, length, alphabet)
    } else if let Some(format) = shape.strings("format").find_map(format) {
        let walked = sampler.patterns.string(&[&format.everyday], length, alphabet)?;
        // The pattern is wider than the format, and a narrow miss of that would be unfair.
        let names: Vec<_> = shape.strings("format").map(|name| json!({"format": name})).collect();
        sampler.document.fits_alone(&json!({"allOf": names}), &walked.as_str().into()).then_some(walked)
    } else {
        Some("a".repeat(length))
    }
}

fn examples(shape: &Shape) -> impl Iterator<Item = &'static str> {
    shape.strings("format").filter_map(format).flat_map(|format| format.examples)
}

fn has_format(shape: &Shape) -> bool {
    examples(shape).next().is_some()
}

fn with_last(text: &str, letter: char) -> String {
    let mut changed = text.to_owned();
    changed.pop();
    changed.push(letter);
    changed
}
