//! Strings that match patterns, from a walk of their automata.

use std::collections::{HashMap, HashSet};

use jsonschema_regex::{pattern_example, split_leading_lookaheads, to_rust_regex};
use logitmus_text::{Recogniser, Regex};

use crate::shape::distinct;

/// The most steps of all walks for one schema, and the most automata.
const STEPS: usize = 6 << 20;
const AUTOMATA: usize = 256;
/// The most strings of one length that a walk continues.
const WIDTH: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Alphabet {
    LettersFirst,
    /// For a second string, which takes other branches.
    Reversed,
}

type Request = (Vec<String>, usize, Alphabet);

#[derive(Default)]
pub(super) struct Patterns {
    automata: HashMap<String, Option<Regex>>,
    strings: HashMap<Request, Option<String>>,
    steps: usize,
}

impl Patterns {
    /// A shortest string of at least `length` characters that seems to match all the patterns: as a whole
    /// if possible, because only that is plain.
    pub(super) fn string(&mut self, patterns: &[&str], length: usize, alphabet: Alphabet) -> Option<String> {
        let request = (patterns.iter().map(|&pattern| pattern.to_owned()).collect(), length, alphabet);
        if let Some(known) = self.strings.get(&request) {
            return known.clone();
        }
        let found = ["", "(?s:.*)"]
            .into_iter()
            .find_map(|padding| self.walk(&sources(patterns, padding)?, length, &letters(patterns, alphabet)))
            .or_else(|| pattern_example(patterns.first()?));
        self.strings.insert(request, found.clone());
        found
    }

    fn walk(&mut self, sources: &[String], least: usize, letters: &[char]) -> Option<String> {
        for source in sources {
            if self.automata.len() < AUTOMATA && !self.automata.contains_key(source) {
                self.automata.insert(source.clone(), Regex::new(source).ok());
            }
        }
        let automata: Vec<&Regex> =
            sources.iter().map(|source| self.automata.get(source)?.as_ref()).collect::<Option<_>>()?;
        let start: Vec<u32> = automata.iter().map(|regex| regex.start()).collect::<Option<_>>()?;
        let mut layer = vec![(start, String::new())];
        let mut seen = HashSet::new();
        for length in 0..=super::INSTANCE_BYTES {
            let is_match =
                |states: &[u32]| automata.iter().zip(states).all(|(regex, state)| regex.is_match(state));
            if length < least {
                // Until it is long enough, a string must be able to come back to a state.
                seen.clear();
            } else if let Some((_, text)) = layer.iter().find(|(states, _)| is_match(states)) {
                return Some(text.clone());
            }
            self.steps += layer.len() * letters.len();
            if layer.is_empty() || self.steps > STEPS {
                break;
            }
            let longer = layer.iter().flat_map(|entry| letters.iter().map(move |&letter| (entry, letter)));
            layer = longer
                .filter_map(|((states, text), letter)| {
                    let next = advance(&automata, states, letter).filter(|next| !seen.contains(next))?;
                    seen.insert(next.clone());
                    Some((next, format!("{text}{letter}")))
                })
                .take(WIDTH)
                .collect();
        }
        None
    }
}

fn advance(automata: &[&Regex], states: &[u32], letter: char) -> Option<Vec<u32>> {
    let mut buffer = [0; 4];
    let bytes = letter.encode_utf8(&mut buffer).as_bytes();
    let step =
        |(regex, &state): (&&Regex, &u32)| bytes.iter().try_fold(state, |at, &byte| regex.step(&at, byte));
    automata.iter().zip(states).map(step).collect()
}

/// The patterns in Rust's syntax. A leading look-ahead becomes a pattern of its own.
fn sources(patterns: &[&str], padding: &str) -> Option<Vec<String>> {
    let parts = patterns
        .iter()
        .flat_map(|&pattern| split_leading_lookaheads(pattern).unwrap_or(vec![pattern.into()]));
    let source = |part: String| Some(format!("{padding}(?:{}){padding}", to_rust_regex(&part).ok()?));
    parts.map(|part| source(part.replace(r"\b", ""))).collect()
}

fn letters(patterns: &[&str], alphabet: Alphabet) -> Vec<char> {
    let mut letters: Vec<char> = ('a'..='z').chain('0'..='9').chain('A'..='Z').collect();
    if alphabet == Alphabet::Reversed {
        letters.reverse();
    }
    let own =
        patterns.iter().flat_map(|pattern| pattern.chars()).filter(|letter| !letter.is_ascii()).take(64);
    distinct(letters.into_iter().chain("-_.".chars()).chain(' '..='~').chain(['é', '\n', '\t']).chain(own))
}
