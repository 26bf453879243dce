//! One output, whole or streamed, and the token sequences that would show its text.

use std::fmt::Display;

use logitmus_oracle::generate::Generation;
use logitmus_oracle::output::stream;
use logitmus_oracle::output::text::{Spelled, read, unfinished_length};
use logitmus_protocol::Token;
use logitmus_protocol::profile::{InvalidBytes, OutputChoices};
use logitmus_protocol::reply::{Finish, LogprobEntry, Output};

use crate::judge::tokens::Choosing;
use crate::show;

/// What an output shows, with its chunks joined.
pub(crate) struct Shown {
    pub text: Option<String>,
    pub finish: Option<Finish>,
    pub entries: Option<Vec<LogprobEntry>>,
}

impl Shown {
    pub(crate) fn of(output: &Output) -> Self {
        let chunks = || output.stream.iter().flatten();
        let joined = output.stream.as_ref().map(|_| String::from_iter(chunks().map(|it| it.text.as_str())));
        let entries = Vec::from_iter(chunks().flat_map(|chunk| chunk.logprobs.iter().cloned()));
        Self {
            text: joined.or_else(|| output.text.clone()),
            finish: output.finish.or_else(|| chunks().find_map(|chunk| chunk.finish)),
            entries: Some(entries).filter(|it| !it.is_empty()).or_else(|| output.logprobs.clone()),
        }
    }
}

/// A sequence that has ended.
#[derive(Clone)]
pub(crate) struct Ended {
    pub tokens: Vec<Token>,
    pub finish: Finish,
}

/// An output in its place in an answer.
pub(crate) struct Seen<'a> {
    pub generation: &'a Generation<'a>,
    pub choosing: &'a Choosing<'a>,
    pub choices: OutputChoices,
    /// The index of its prompt, and its own among that prompt's outputs.
    pub index: (usize, usize),
    pub output: &'a Output,
    pub shown: Shown,
    plain_text: String,
    /// The bytes that a token may have unless a stop or EOS hides it.
    alphabet: [bool; 256],
}

impl<'a> Seen<'a> {
    pub(super) fn new(
        generation: &'a Generation,
        choosing: &'a Choosing,
        choices: OutputChoices,
        index: (usize, usize),
        output: &'a Output,
    ) -> Self {
        let shown = Shown::of(output);
        let plain_text = plain(shown.text.as_deref().unwrap_or_default());
        let (request, mut alphabet) = (generation.request, std::array::from_fn(|byte| byte >= 0x80));
        if request.text.is_some() {
            let sequences =
                request.stop_sequences.iter().flatten().map(|&token| generation.stop_rules.bytes(token));
            let texts =
                request.stop_strings.iter().map(String::as_bytes).chain([plain_text.as_bytes(), b" "]);
            texts.chain(sequences).flatten().for_each(|&byte| alphabet[usize::from(byte)] = true);
        }
        Self { generation, choosing, choices, index, output, shown, plain_text, alphabet }
    }

    /// Whether a token could be in its text, or in a stop. It is quick, and errs towards yes.
    pub(super) fn may_hold(&self, token: Token) -> bool {
        self.generation.stop_rules.bytes(token).iter().all(|&byte| self.alphabet[usize::from(byte)])
    }

    /// Its count of generated tokens, if that is its alone.
    pub(super) fn own_count(&self) -> Option<usize> {
        self.output.usage.filter(|usage| usage.outputs == 1)?.generated
    }

    pub(super) fn prompt(&self) -> &[Token] {
        &self.generation.request.prompts[self.index.0]
    }

    pub(super) fn text(&self) -> &str {
        self.shown.text.as_deref().unwrap_or_default()
    }

    pub(super) fn entry(&self, position: usize) -> Option<&LogprobEntry> {
        self.shown.entries.as_ref()?.get(position)
    }

    /// The place of one of its parts, for a finding.
    pub(super) fn at(&self, part: impl Display) -> String {
        let request = self.generation.request;
        let owner = if request.count > 1 { format!(" of output {}", self.index.1) } else { String::new() };
        format!("{}{part}{owner}", show::within("prompt", self.index.0, request.prompts.len()))
    }

    /// Whether its finish reason, if it has one, may stand for `due`.
    pub(super) fn may_have_ended_by(&self, due: Finish) -> bool {
        self.shown.finish.is_none_or(|finish| {
            finish == due || (self.output.hides_tokens && (finish, due) == (Finish::Stop, Finish::Eos))
        })
    }

    pub(super) fn spelled(&self, ended: &Ended, choices: OutputChoices) -> Spelled {
        Spelled::new(self.generation, self.index.0, &ended.tokens, ended.finish, choices)
    }

    /// Each way that `choices` admit to spell a sequence as `text`.
    pub(super) fn spellings(&self, ended: &Ended, choices: OutputChoices, text: &str) -> Vec<Spelled> {
        let mut definite = vec![choices];
        macro_rules! settle {
            ($($choice:ident),*) => {{$(
                definite = Vec::from_iter(definite.into_iter().flat_map(|settled| {
                    choices.$choice.admitted().iter().map(move |&value| {
                        let mut settled = settled;
                        settled.$choice = value;
                        settled
                    })
                }));
            )*}};
        }
        match ended.finish {
            Finish::Eos => settle!(eos_text),
            Finish::Stop => settle!(stop_sequence_text, overlapping_stops),
            _ => {}
        }
        settle!(leading_space);
        let mut all = Vec::new();
        for cut in std::mem::take(&mut definite) {
            let spelled = self.spelled(ended, cut);
            if str::from_utf8(spelled.shown()).is_ok() { all.push(spelled) } else { definite.push(cut) }
        }
        settle!(invalid_bytes, broken_end);
        all.extend(definite.into_iter().map(|choices| self.spelled(ended, choices)));
        all.retain(|spelled| spelled.text() == text);
        all
    }

    /// Whether a sequence that goes on from `tokens` could show its text. It errs towards yes.
    pub(super) fn may_begin_with(&self, tokens: &[Token]) -> bool {
        let so_far = Spelled::new(self.generation, self.index.0, tokens, Finish::Length, self.choices);
        let settled = stream::settled(self.generation.request, &so_far);
        let (whole, unfinished) = settled.split_at(settled.len() - unfinished_length(settled));
        let begins = |known: &str| match self.text().strip_prefix(known) {
            Some(rest) => {
                rest.as_bytes().starts_with(unfinished) || rest.chars().next().is_none_or(is_a_mark)
            }
            // Invalid bytes at the end may be dropped.
            None => known.strip_prefix(self.text()).is_some_and(|rest| rest.chars().all(is_a_mark)),
        };
        InvalidBytes::DEFINITE.iter().any(|&invalid_bytes| {
            let known = String::from_iter(read(whole, invalid_bytes).map(|(character, _)| character));
            begins(&known) || known.strip_prefix(' ').is_some_and(begins)
        })
    }

    /// How much of its text `tokens` spell, if all their bytes are in it.
    pub(super) fn lead(&self, tokens: &[Token]) -> Option<usize> {
        let rules = &self.generation.stop_rules;
        let with_eos = |has_eos: bool| {
            let said = tokens.iter().filter(|token| has_eos || !rules.eos.contains(token));
            let bytes = Vec::from_iter(said.flat_map(|&token| rules.bytes(token)).copied());
            self.length_of(&bytes)
                .or_else(|| self.length_of(plain(&String::from_utf8_lossy(&bytes)).as_bytes()))
        };
        with_eos(true).or_else(|| with_eos(false))
    }

    /// Whether `tokens` spell all of its text.
    pub(super) fn is_spelled_by(&self, tokens: &[Token]) -> bool {
        self.lead(tokens) == Some(self.plain_text.len())
    }

    /// The length of `start`, if the text begins with it, or would but for a leading space.
    fn length_of(&self, start: &[u8]) -> Option<usize> {
        let mut forms = [Some(start), start.strip_prefix(b" ")].into_iter().flatten();
        forms.find(|form| self.plain_text.as_bytes().starts_with(form)).map(<[u8]>::len)
    }
}

fn is_a_mark(character: char) -> bool {
    character == char::REPLACEMENT_CHARACTER
}

/// A text with one U+FFFD for each run of them, so that it does not matter how they are counted.
fn plain(text: &str) -> String {
    let mut characters = Vec::from_iter(text.chars());
    characters.dedup_by(|next, last| next == last && is_a_mark(*last));
    String::from_iter(characters)
}
