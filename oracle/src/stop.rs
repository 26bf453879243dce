//! What ends a sequence before its cap.

use crate::profile::MatchFrom;
use crate::reply::Finish;
use crate::request::Hex;
use crate::{Profile, Token};

/// The EOS ids and stop rules of a valid request.
#[derive(Clone, Copy)]
pub struct StopRules<'a> {
    pub eos: &'a [Token],
    pub sequences: &'a [Vec<Token>],
    pub strings: &'a [String],
    pub vocabulary: &'a [Hex],
    pub match_from: MatchFrom,
}

impl<'a> StopRules<'a> {
    pub fn new(
        eos: &'a [Token],
        sequences: &'a [Vec<Token>],
        strings: &'a [String],
        vocabulary: Option<&'a [Hex]>,
        profile: &Profile,
    ) -> Self {
        let (vocabulary, match_from) = (vocabulary.unwrap_or_default(), profile.stop.match_from);
        Self { eos, sequences, strings, vocabulary, match_from }
    }

    /// Why `token` would end a history whose first `prompt_length` tokens are the prompt, if it would.
    pub fn finish(&self, history: &[Token], prompt_length: usize, token: Token) -> Option<Finish> {
        let before = match self.match_from {
            MatchFrom::Generated => &history[prompt_length..],
            MatchFrom::Prompt => history,
        };
        let completes = |sequence: &Vec<Token>| {
            sequence.split_last().is_some_and(|(&last, rest)| last == token && before.ends_with(rest))
        };
        if self.eos.contains(&token) {
            Some(Finish::Eos)
        } else if self.sequences.iter().any(completes)
            || self.strings.iter().any(|string| self.completes_string(before, token, string.as_bytes()))
        {
            Some(Finish::Stop)
        } else {
            None
        }
    }

    /// Whether an occurrence of `string` ends somewhere inside `token`.
    fn completes_string(&self, before: &[Token], token: Token, string: &[u8]) -> bool {
        let bytes = |token: &Token| self.vocabulary[*token as usize].0.as_slice();
        (1..=bytes(&token).len()).any(|end| {
            let text = before.iter().flat_map(bytes).chain(&bytes(&token)[..end]);
            text.rev().take(string.len()).eq(string.iter().rev())
        })
    }
}
