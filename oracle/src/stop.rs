//! What ends a sequence before its cap.

use std::cell::LazyCell;

use logitmus_protocol::profile::{IgnoredEos, MatchFrom, Minimum, StopsBeforeMarker};
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Profile, Token};

/// The EOS ids and stop rules of a valid request.
#[derive(Clone, Copy)]
pub struct StopRules<'a> {
    /// The EOS ids.
    pub eos: &'a [Token],
    /// The ids that would be in `eos`, but for `ignore_eos`.
    pub ignored_eos: &'a [Token],
    ignores_stop_tokens: bool,
    sequences: &'a [Vec<Token>],
    strings: &'a [String],
    vocabulary: &'a [Hex],
    /// The special tokens that add no bytes.
    skipped: &'a [Token],
    match_from: MatchFrom,
    /// How many generated tokens must precede the last token of a stop.
    minimum: usize,
    /// The constraint whose marker they wait for.
    awaited: Option<&'a ConstraintSpec>,
}

impl<'a> StopRules<'a> {
    pub(crate) fn new(
        eos: &'a [Token],
        sequences: &'a [Vec<Token>],
        strings: &'a [String],
        vocabulary: Option<&'a [Hex]>,
        constraint: Option<&'a ConstraintSpec>,
        profile: &Profile,
    ) -> Self {
        let (vocabulary, match_from) = (vocabulary.unwrap_or_default(), profile.stop.match_from);
        let (ignored_eos, ignores_stop_tokens, skipped, minimum, awaited) = Default::default();
        Self {
            eos,
            ignored_eos,
            ignores_stop_tokens,
            sequences,
            strings,
            vocabulary,
            skipped,
            match_from,
            minimum,
            awaited,
        }
        .under(constraint, profile)
    }

    /// The same rules, for a sequence under `constraint`.
    pub(crate) fn under(self, constraint: Option<&'a ConstraintSpec>, profile: &Profile) -> Self {
        let waits = profile.stop.before_marker == StopsBeforeMarker::Wait;
        Self { awaited: constraint.filter(|it| waits && it.starts_late()), ..self }
    }

    /// The same rules, held back by the minimum length if the profile says so.
    pub(crate) fn with_minimum(self, min_new_tokens: usize, profile: &Profile) -> Self {
        Self { minimum: if profile.stop.minimum == Minimum::HoldsStops { min_new_tokens } else { 0 }, ..self }
    }

    /// The same rules, under `ignore_eos` if it is set.
    pub(crate) fn ignoring_eos(self, ignore_eos: bool, profile: &Profile) -> Self {
        let ignores_stop_tokens = profile.stop.ignored_eos == IgnoredEos::WithStopTokens;
        if ignore_eos { Self { eos: &[], ignored_eos: self.eos, ignores_stop_tokens, ..self } } else { self }
    }

    /// Whether one of the request's stop sequences is in force.
    pub(crate) fn counts(&self, sequence: &[Token]) -> bool {
        sequence.len() > 1 || !self.ignores_stop_tokens
    }

    /// The first token of a history in which a stop may begin. None while the rules wait for a marker.
    pub(crate) fn first_in(&self, history: &[Token], prompt_length: usize) -> Option<usize> {
        match self.awaited {
            Some(constraint) => Some(prompt_length + constraint.start_in(&history[prompt_length..])?),
            None => Some(if self.match_from == MatchFrom::Prompt { 0 } else { prompt_length }),
        }
    }

    /// The same rules, for a text that leaves some tokens out.
    pub(crate) fn skipping(self, skipped: &'a [Token]) -> Self {
        Self { skipped, ..self }
    }

    /// The same rules, but for the stop strings.
    pub fn without_strings(self) -> Self {
        Self { strings: &[], ..self }
    }

    /// Why `token` would end a history whose first `prompt_length` tokens are the prompt, if it would.
    pub fn finish(&self, history: &[Token], prompt_length: usize, token: Token) -> Option<Finish> {
        self.after(history, prompt_length)(token)
    }

    /// The same for any number of tokens after one history.
    pub(crate) fn after(&self, history: &[Token], prompt_length: usize) -> impl Fn(Token) -> Option<Finish> {
        let first =
            self.first_in(history, prompt_length).filter(|_| history.len() >= prompt_length + self.minimum);
        let before = first.map_or(&[][..], |first| &history[first..]);
        let text = LazyCell::new(|| self.last_bytes(before));
        move |token| {
            let completes = |sequence: &Vec<Token>| {
                self.counts(sequence)
                    && sequence
                        .split_last()
                        .is_some_and(|(&last, rest)| last == token && before.ends_with(rest))
            };
            // An occurrence may end anywhere inside the token.
            let completes_string = |string: &[u8]| {
                let bytes = self.bytes(token);
                (1..=bytes.len()).map(|end| &bytes[..end]).any(|head| {
                    head.ends_with(string)
                        || string.strip_suffix(head).is_some_and(|rest| text.ends_with(rest))
                })
            };
            if self.eos.contains(&token) {
                Some(Finish::Eos)
            } else if first.is_some()
                && (self.sequences.iter().any(completes)
                    || self.strings.iter().map(String::as_bytes).any(completes_string))
            {
                Some(Finish::Stop)
            } else {
                None
            }
        }
    }

    /// The bytes that a token adds to the text.
    pub fn bytes(&self, token: Token) -> &'a [u8] {
        if self.skipped.contains(&token) { &[] } else { &self.vocabulary[token as usize].0 }
    }

    /// The end of the text of `tokens`, as far back as a stop string could begin.
    fn last_bytes(&self, tokens: &[Token]) -> Vec<u8> {
        let longest = self.strings.iter().map(String::len).max().unwrap_or(0);
        let mut text =
            Vec::from_iter(tokens.iter().flat_map(|&token| self.bytes(token)).rev().take(longest).copied());
        text.reverse();
        text
    }
}
