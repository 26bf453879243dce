//! What an engine returned in a failing case, as lines that a baseline keeps and a person reviews.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::show;

const MOST_LINES: usize = 8;
const MOST_LINES_OF_FORMAT_1: usize = 16;

/// What an engine returned, where it was wrong.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    /// A line for each wrong part, as a baseline of format 1 keeps them.
    pub lines: Vec<String>,
    /// How far a real number may move, relative to the larger of it and 1.
    noise: f64,
    /// What a baseline of format 2 keeps. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<Whole>,
}

/// Every wrong part of a reply, without what differs from one run of the same engine to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Whole {
    /// The first lines, then a digest of the others.
    pub lines: Vec<String>,
    /// The real numbers of those others, between spaces. A digest could not let them move within the noise.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub numbers: String,
}

/// A word with a decimal point is a real number; any other must match exactly.
fn real(word: &str) -> Option<f64> {
    word.parse().ok().filter(|_| word.contains('.'))
}

fn digest<'a>(words: impl Iterator<Item = &'a str>) -> String {
    show::digest(&Vec::from_iter(words).join(" "))
}

fn words(lines: &[String]) -> impl Iterator<Item = &str> {
    lines.iter().flat_map(|line| line.split(' '))
}

/// Tied outputs may come in any order, so a line keeps neither an output's rank nor which one it follows.
fn without_rank(line: &str) -> String {
    static RANK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\boutput \d+:").unwrap());
    static LATE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\boutput: \[.*\] before ").unwrap());
    LATE.replace(&RANK.replace(line, "output:"), "output: too late: ").into_owned()
}

/// An error without its addresses, UUIDs, and ids of processes and threads. Any other number may be the news.
fn without_identities(message: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let owner = r"[pt]id|ppid|proc|(?:sub)?process|thread(?: '[^']*')?|worker|child";
        [
            r"()\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b()",
            r"()\b(?:0x[0-9a-f]{6,}|[0-9a-f]{12,})\b()",
            &format!(r#"((?:\b|_)(?:{owner})(?:[ _]?id)?[ :=#/(\["'-]*)\d+\b()"#),
            r"(==|^\[)\d+(==|\])",
        ]
        .map(|pattern| Regex::new(&format!("(?i){pattern}")).unwrap())
    });
    PATTERNS.iter().fold(message.into(), |text, pattern| pattern.replace_all(&text, "${1}*${2}").into_owned())
}

/// Sorts by the words that must match exactly, ids by their value, so that noise cannot move a line past another.
fn sort(lines: &mut [String]) {
    lines.sort_by_cached_key(|line| {
        let (reals, exact): (Vec<&str>, Vec<&str>) = line.split(' ').partition(|word| real(word).is_some());
        let padded = |word: &&str| format!("{:>12}", word.trim_end_matches([',', ':', ']']));
        let in_order = |value: f64| if value < 0.0 { !value.to_bits() } else { value.to_bits() | 1 << 63 };
        let reals = Vec::from_iter(reals.into_iter().filter_map(real).map(in_order));
        (String::from_iter(exact.iter().map(padded)), exact.join(" "), reals)
    });
}

impl Whole {
    fn of(lines: &[String]) -> Self {
        // A finding, which has a place, may be made once a draw. A sequence that is returned twice counts twice.
        let mut seen = HashSet::new();
        let distinct = lines.iter().filter(|line| !line.contains(": ") || seen.insert(*line));
        let mut lines = Vec::from_iter(distinct.map(|line| without_rank(line)));
        sort(&mut lines);
        let mut numbers = String::new();
        if lines.len() > MOST_LINES {
            let rest = lines.split_off(MOST_LINES - 1);
            numbers = Vec::from_iter(words(&rest).filter(|word| real(word).is_some())).join(" ");
            let digest = digest(words(&rest).map(|word| if real(word).is_some() { "." } else { word }));
            lines.push(format!("and {} more lines, digest {digest}", rest.len()));
        }
        Self { lines, numbers }
    }
}

fn in_format_1(lines: Vec<String>) -> Vec<String> {
    static LIST_DIGEST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" more #[0-9a-f]{6}\)").unwrap());
    let mut lines =
        Vec::from_iter(lines.iter().map(|line| LIST_DIGEST.replace_all(line, " more)").into_owned()));
    let mut seen = HashSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    if lines.len() > MOST_LINES_OF_FORMAT_1 {
        let rest = lines.split_off(MOST_LINES_OF_FORMAT_1 - 1);
        let digest = digest(words(&rest).filter(|word| real(word).is_none()));
        lines.push(format!("and {} more lines, digest {digest}", rest.len()));
    }
    lines
}

impl Snapshot {
    pub fn new(lines: Vec<String>, noise: f64) -> Self {
        Self { whole: Some(Whole::of(&lines)), lines: in_format_1(lines), noise }
    }

    pub fn of_error(headline: String) -> Self {
        let whole = Whole { lines: vec![without_identities(&headline)], numbers: String::new() };
        Self { lines: vec![headline], noise: 0.0, whole: Some(whole) }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// It comes from a report of the first release.
    pub fn has_only_format_1(&self) -> bool {
        self.whole.is_none() && !self.is_empty()
    }

    /// The first line that differs from a baseline of format 1 by more than noise: what was stored, and what is now.
    pub fn first_change_in_format_1(&self, stored: &[String]) -> Option<(String, String)> {
        self.first_changed_line(stored, &self.lines)
    }

    /// The same for format 2, where a number beyond the kept lines may also be the change.
    pub fn first_change(&self, lines: &[String], numbers: &str) -> Option<(String, String)> {
        let Some(whole) = &self.whole else { return self.first_change_in_format_1(lines) };
        self.first_changed_line(lines, &whole.lines).or_else(|| {
            let [old, new] = [numbers, &whole.numbers].map(|all| Vec::from_iter(all.split_whitespace()));
            let (index, old, new) = self.first_difference(&old, &new)?;
            let spell = |number| format!("{number} as number {} of the lines that are not shown", index + 1);
            Some((spell(old), spell(new)))
        })
    }

    fn first_changed_line(&self, old: &[String], new: &[String]) -> Option<(String, String)> {
        self.first_difference(old, new).map(|(_, old, new)| (old.into(), new.into()))
    }

    fn first_difference<'a, T: AsRef<str>>(
        &self,
        old: &'a [T],
        new: &'a [T],
    ) -> Option<(usize, &'a str, &'a str)> {
        // Five decimals are printed.
        let noise = self.noise.max(2e-5);
        let same_word = |(old, new): (&str, &str)| match real(old).zip(real(new)) {
            Some((old, new)) => (old - new).abs() <= noise * old.abs().max(1.0),
            None => old == new,
        };
        let item = |items: &'a [T], index: usize| items.get(index).map_or("(nothing)", T::as_ref);
        (0..old.len().max(new.len())).map(|index| (index, item(old, index), item(new, index))).find(
            |(_, old, new)| {
                old.split(' ').count() != new.split(' ').count()
                    || !old.split(' ').zip(new.split(' ')).all(same_word)
            },
        )
    }
}

#[cfg(test)]
mod tests;
