//! From tokens to text: join their bytes, cut them at the stop, and read them as UTF-8.

use std::ops::Range;

use logitmus_protocol::Token;
use logitmus_protocol::profile::{
    BrokenEnd, EosText, InvalidBytes, LeadingSpace, MatchFrom, OutputChoices, OverlappingStops,
    StopSequenceText,
};
use logitmus_protocol::reply::{Finish, Stop};
use logitmus_protocol::request::Generate;

use crate::generate::Generation;

/// The bytes of a sequence that has ended.
pub struct Spelled {
    /// The generated tokens, after the prompt if a stop may begin there.
    pub(super) tokens: Vec<Token>,
    /// The index of the first generated one.
    pub(super) first: usize,
    /// The index of the first in which a stop may begin.
    pub(super) first_for_stops: usize,
    pub(super) bytes: Vec<u8>,
    /// Where each token's bytes begin, and then where the last one's end.
    pub(super) offsets: Vec<usize>,
    /// The bytes that are shown.
    shown: Range<usize>,
    /// The stop that cuts the text, and then any other that would cut it at the same place.
    pub stops: Vec<Stop>,
    choices: OutputChoices,
}

impl Spelled {
    pub fn new(
        generation: &Generation,
        prompt_index: usize,
        generated: &[Token],
        finish: Finish,
        choices: OutputChoices,
    ) -> Self {
        let prompt = &generation.request.prompts[prompt_index][..];
        let before = if generation.profile.stop.match_from == MatchFrom::Prompt { prompt } else { &[] };
        let (tokens, first) = ([before, generated].concat(), before.len());
        let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
        for (index, &token) in tokens.iter().enumerate() {
            let is_final_eos = finish == Finish::Eos && index + 1 == tokens.len();
            if !is_final_eos || choices.eos_text == EosText::Shown {
                bytes.extend(generation.stop_rules.bytes(token));
            }
            offsets.push(bytes.len());
        }
        let shown = offsets[first]..bytes.len();
        let first_for_stops =
            generation.stop_rules_of(prompt_index).first_in(&tokens, first).unwrap_or(tokens.len());
        let mut spelled =
            Self { tokens, first, first_for_stops, bytes, offsets, shown, stops: Vec::new(), choices };
        if finish == Finish::Stop {
            spelled.cut(generation);
        }
        spelled
    }

    fn cut(&mut self, generation: &Generation) {
        let mut matches = self.matches(generation.request);
        matches.retain(|(_, stop)| !matches!(stop, Stop::Tokens(it) if !generation.stop_rules.counts(it)));
        match self.choices.overlapping_stops {
            OverlappingStops::FirstToEnd => matches.sort_by_key(|(bytes, _)| bytes.end),
            _ => matches.sort_by_key(|(bytes, _)| (bytes.start, bytes.end)),
        }
        let start = self.shown.start;
        let cuts = Vec::from_iter(matches.into_iter().map(|(bytes, stop)| (bytes.start.max(start), stop)));
        self.shown.end = cuts.first().map_or(self.shown.end, |(cut, _)| *cut);
        self.stops =
            cuts.into_iter().filter(|(cut, _)| *cut == self.shown.end).map(|(_, stop)| stop).collect();
    }

    /// The stops that end in the last token, each with the bytes that it would take off the text.
    fn matches(&self, request: &Generate) -> Vec<(Range<usize>, Stop)> {
        let (count, end, from) = (self.tokens.len(), self.bytes.len(), self.first_for_stops);
        let sequences =
            request.stop_sequences.iter().filter(|it| self.tokens[from..].ends_with(it)).map(|sequence| {
                let is_kept = self.choices.stop_sequence_text == StopSequenceText::Kept;
                let start = if is_kept { end } else { self.offsets[count - sequence.len()] };
                (start..end, Stop::Tokens(sequence.clone()))
            });
        let strings = request.stop_strings.iter().filter_map(|string| {
            let mut ends = self.offsets[count - 1] + 1..=end;
            let end =
                ends.find(|&end| self.bytes[self.offsets[from].min(end)..end].ends_with(string.as_bytes()))?;
            Some((end - string.len()..end, Stop::String(string.clone())))
        });
        sequences.chain(strings).collect()
    }

    pub fn text(&self) -> String {
        self.characters().into_iter().map(|(character, _)| character).collect()
    }

    /// The bytes of the text.
    pub fn shown(&self) -> &[u8] {
        &self.bytes[self.shown.clone()]
    }

    /// The bytes that the stop took off it.
    pub fn cut_off(&self) -> &[u8] {
        &self.bytes[self.shown.end..]
    }

    /// How many generated tokens keep all of their bytes, and how many keep any.
    pub fn tokens_shown(&self) -> (usize, usize) {
        let offsets = &self.offsets[self.first..];
        if self.cut_off().is_empty() && !matches!(self.stops.first(), Some(Stop::Tokens(_))) {
            return (offsets.len() - 1, offsets.len() - 1);
        }
        let partly = offsets.partition_point(|&start| start < self.shown.end);
        (partly - usize::from(offsets[partly] > self.shown.end), partly)
    }

    /// Each character of the text, with how many bytes it takes to know it.
    pub(super) fn characters(&self) -> Vec<(char, usize)> {
        let (shown, choices) = (self.shown(), self.choices);
        let dropped = match choices.broken_end {
            _ if matches!(self.stops.first(), Some(Stop::String(_))) => 0,
            BrokenEnd::IncompleteDropped => unfinished_length(shown),
            BrokenEnd::InvalidDropped => invalid_length(shown),
            _ => 0,
        };
        let drops_a_space = choices.leading_space == LeadingSpace::Dropped && shown.starts_with(b" ");
        let characters =
            read(&shown[..shown.len() - dropped], choices.invalid_bytes).skip(drops_a_space.into());
        characters.map(|(character, known)| (character, self.shown.start + known)).collect()
    }
}

/// Bytes as UTF-8: each character, with how many of the bytes it takes to know it.
pub fn read(bytes: &[u8], invalid_bytes: InvalidBytes) -> impl Iterator<Item = (char, usize)> {
    let mut end = 0;
    bytes.utf8_chunks().flat_map(move |run| {
        let (start, invalid) = (end, run.invalid().len());
        end += run.valid().len() + invalid;
        let valid = run.valid().char_indices().map(move |(at, it)| (it, start + at + it.len_utf8()));
        let marks = if invalid_bytes == InvalidBytes::EachByte { invalid } else { invalid.min(1) };
        // Only the next byte shows that a character will not be completed.
        valid.chain(std::iter::repeat_n((char::REPLACEMENT_CHARACTER, end + 1), marks))
    })
}

/// How many bytes at the end begin a character and do not complete it.
pub fn unfinished_length(bytes: &[u8]) -> usize {
    let last = bytes.utf8_chunks().last().map_or(&[][..], |run| run.invalid());
    if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) { last.len() } else { 0 }
}

/// How many bytes follow the last character.
fn invalid_length(bytes: &[u8]) -> usize {
    let runs = Vec::from_iter(bytes.utf8_chunks());
    let last_valid = runs.iter().rposition(|run| !run.valid().is_empty()).unwrap_or(0);
    runs[last_valid..].iter().map(|run| run.invalid().len()).sum()
}
