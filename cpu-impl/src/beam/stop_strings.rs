//! Which tokens would complete a stop string.

use std::collections::BTreeMap;

use logitmus_protocol::Token;
use logitmus_protocol::request::Hex;

use super::history::History;

#[derive(Debug, Default)]
pub(super) struct StopStrings {
    /// The tokens that hold a whole stop string, and so end any beam.
    pub whole: Vec<Token>,
    /// For each proper beginning of a stop string, the tokens that begin with the rest of it. A beginning
    /// is its string's index and its length, since copies of them all would take quadratic memory.
    endings: BTreeMap<(usize, usize), Vec<Token>>,
    strings: Vec<String>,
    vocabulary: Vec<Hex>,
}

impl StopStrings {
    pub(crate) fn new(strings: &[String], vocabulary: &[Hex]) -> Self {
        let mut stops = Self::default();
        for (index, string) in strings.iter().map(String::as_bytes).enumerate() {
            for (token, Hex(bytes)) in (0..).zip(vocabulary) {
                if bytes.windows(string.len()).any(|window| window == string) {
                    stops.whole.push(token);
                    continue;
                }
                let heads = (1..=bytes.len().min(string.len() - 1)).map(|length| &bytes[..length]);
                for beginning in heads.filter_map(|head| string.strip_suffix(head)) {
                    stops.endings.entry((index, beginning.len())).or_default().push(token);
                }
            }
        }
        if !stops.endings.is_empty() {
            (stops.strings, stops.vocabulary) = (strings.to_vec(), vocabulary.to_vec());
        }
        stops
    }

    /// The tokens that would complete a stop string that has begun in `history`.
    pub(crate) fn completions(&self, history: History) -> impl Iterator<Item = Token> {
        let bytes = |token: Token| self.vocabulary[token as usize].0.iter().rev();
        let has_begun = move |&(index, length): &(usize, usize)| {
            let beginning = &self.strings[index].as_bytes()[..length];
            history.backwards().flat_map(bytes).take(beginning.len()).eq(beginning.iter().rev())
        };
        self.endings
            .iter()
            .filter(move |(beginning, _)| has_begun(beginning))
            .flat_map(|(_, tokens)| tokens)
            .copied()
    }

    /// Every token that `completions` can give.
    pub(crate) fn possible_completions(&self) -> impl Iterator<Item = Token> {
        self.endings.values().flatten().copied()
    }
}
