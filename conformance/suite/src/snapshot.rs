//! What an engine returned in a failing case, as lines that a baseline keeps and a person reviews.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const MOST_LINES: usize = 16;

/// What an engine returned, where it was wrong.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    /// A line for each wrong part.
    pub lines: Vec<String>,
    /// How far a real number may move, relative to the larger of it and 1.
    noise: f64,
}

/// A word with a decimal point is a real number; any other must match exactly.
fn real(word: &str) -> Option<f64> {
    word.parse().ok().filter(|_| word.contains('.'))
}

impl Snapshot {
    /// Lines beyond the first few are kept as a digest, without their real numbers.
    pub fn new(mut lines: Vec<String>, noise: f64) -> Self {
        let mut seen = std::collections::HashSet::new();
        lines.retain(|line| seen.insert(line.clone()));
        if lines.len() > MOST_LINES {
            let rest = lines.split_off(MOST_LINES - 1);
            let words = rest.iter().flat_map(|line| line.split(' ')).filter(|word| real(word).is_none());
            let digest = Sha256::digest(words.collect::<Vec<_>>().join(" "));
            lines.push(format!("and {} more lines, digest {}", rest.len(), hex::encode(&digest[..6])));
        }
        Self { lines, noise }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The first line that differs from `stored` by more than noise: what was stored, and what is now.
    pub fn first_change<'a>(&'a self, stored: &'a [String]) -> Option<(&'a str, &'a str)> {
        // Five decimals are printed.
        let noise = self.noise.max(2e-5);
        let same_word = |(old, new): (&str, &str)| match real(old).zip(real(new)) {
            Some((old, new)) => (old - new).abs() <= noise * old.abs().max(1.0),
            None => old == new,
        };
        let line = |lines: &'a [String], index: usize| lines.get(index).map_or("(nothing)", String::as_str);
        (0..self.lines.len().max(stored.len()))
            .map(|index| (line(stored, index), line(&self.lines, index)))
            .find(|(old, new)| {
                old.split(' ').count() != new.split(' ').count()
                    || !old.split(' ').zip(new.split(' ')).all(same_word)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(old: &str, new: &str) -> bool {
        Snapshot::new(vec![new.into()], 1e-3).first_change(&[old.into()]).is_some()
    }

    #[test]
    fn real_numbers_may_move_within_the_noise_and_ids_may_not() {
        assert!(!changes("[2, 7] eos -0.25690", "[2, 7] eos -0.25710"));
        assert!(changes("[2, 7] eos -0.25690", "[2, 7] eos -0.26000"));
        assert!(changes("token 100000", "token 100001"));
        assert!(changes("[2, 7] eos -0.25690", "[2, 7] eos nan"));
        assert!(changes("[2, 7] eos", "[2, 7] eos -0.25690"));
    }

    #[test]
    fn a_change_beyond_the_kept_lines_shows_in_the_digest() {
        let lines = |last: &str| (0..40).map(|index| format!("node {index}")).chain([last.into()]).collect();
        let stored = Snapshot::new(lines("[1] -1.00000"), 0.0).lines;
        assert_eq!(stored.len(), MOST_LINES);
        assert_eq!(Snapshot::new(lines("[1] -1.00001"), 0.0).first_change(&stored), None);
        assert!(Snapshot::new(lines("[2] -1.00000"), 0.0).first_change(&stored).is_some());
    }
}
