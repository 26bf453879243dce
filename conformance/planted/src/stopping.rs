//! What ends a sequence, and how sequences are handed back.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{EosInOutput, IgnoredEos, MatchFrom, Minimum, StopsBeforeMarker};
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::request::{ConstraintSpec, Hex};

use crate::Engine;
use crate::faults::*;
use crate::numbers::BANNED;

#[derive(Clone, Copy)]
pub(crate) struct Stopping<'a> {
    pub engine: &'a Engine,
    pub eos: &'a [Token],
    pub ignores_eos: bool,
    pub pad: Option<Token>,
    pub min_new_tokens: usize,
    pub max_new_tokens: usize,
    pub sequences: &'a [Vec<Token>],
    pub strings: &'a [String],
    pub spellings: &'a [Hex],
    pub constraint: Option<&'a ConstraintSpec>,
}

/// The stop rules of a `beam_search` or a `generate` request, which name their fields alike.
macro_rules! stopping_of {
    ($engine:expr, $request:expr) => {
        $crate::stopping::Stopping {
            engine: $engine,
            eos: &$request.eos,
            ignores_eos: false,
            pad: $request.pad,
            min_new_tokens: $request.min_new_tokens,
            max_new_tokens: $request.max_new_tokens,
            sequences: &$request.stop_sequences,
            strings: &$request.stop_strings,
            spellings: $request.vocabulary.as_deref().unwrap_or_default(),
            constraint: $request.constraint.as_ref(),
        }
    };
}
pub(crate) use stopping_of;

/// What a stop rule may begin in.
#[derive(Default)]
pub(crate) struct Tail {
    tokens: Vec<Token>,
    text: Vec<u8>,
    generated: usize,
    awaits_marker: bool,
}

impl Stopping<'_> {
    pub(crate) fn cap(&self, prompt: &[Token]) -> usize {
        if self.engine.has(&CAP_COUNTS_THE_PROMPT) {
            return self.max_new_tokens.saturating_sub(prompt.len()).max(1);
        }
        self.max_new_tokens + self.engine.one_if(&CAP_IS_ONE_LATE)
    }

    /// Bans EOS while the sequence is too short.
    pub(crate) fn hold_back_eos(&self, row: &mut [f32], prompt: &[Token], generated: usize) {
        let engine = self.engine;
        let length = generated
            + engine.one_if(&MINIMUM_COUNTS_THE_EOS)
            + if engine.has(&MINIMUM_COUNTS_THE_PROMPT) { prompt.len() } else { 0 };
        if self.min_new_tokens > 0 && length < self.min_new_tokens + engine.one_if(&MIN_TOKENS_OFF_BY_ONE) {
            let last = [row.len() as Token - 1];
            let is_unset =
                (self.ignores_eos || self.eos.is_empty()) && engine.has(&MIN_LENGTH_MASKS_LAST_VOCAB_ID);
            engine
                .fitted(&MINIMUM_BANS_ONE_EOS, 1, if is_unset { &last } else { self.eos })
                .iter()
                .for_each(|&eos| row[eos as usize] = BANNED);
            for sequence in self.sequences.iter().filter(|_| engine.profile.stop.minimum != Minimum::BansEos)
            {
                if let [token] = sequence[..] {
                    row[token as usize] = BANNED;
                }
            }
        }
    }

    pub(crate) fn ban_ignored_eos(&self, row: &mut [f32]) {
        let engine = self.engine;
        let bans =
            engine.profile.stop.ignored_eos == IgnoredEos::Banned || engine.has(&IGNORED_EOS_IS_BANNED);
        self.eos.iter().filter(|_| self.ignores_eos && bans).for_each(|&eos| row[eos as usize] = BANNED);
    }

    /// Whether `ignore_eos` leaves a stop sequence in force.
    pub(crate) fn counts(&self, sequence: &[Token]) -> bool {
        let ignores_stop_tokens = self.engine.profile.stop.ignored_eos == IgnoredEos::WithStopTokens;
        !(self.ignores_eos && ignores_stop_tokens && sequence.len() == 1)
    }

    pub(crate) fn is_eos(&self, token: Token) -> bool {
        let engine = self.engine;
        if self.ignores_eos && engine.fitted(&ONLY_THE_FIRST_EOS_IS_IGNORED, 1, self.eos).contains(&token) {
            return false;
        }
        let ids =
            engine.fitted(&FOUR_EOS_IDS_FIT, 4, engine.fitted(&RUNS_PAST_MODEL_STOP_TOKEN, 1, self.eos));
        (ids.contains(&token) && !(token == 0 && engine.has(&EOS_ZERO_IS_TAKEN_FOR_NONE)))
            || (Some(token) == self.pad && engine.has(&PAD_ENDS_A_SEQUENCE))
    }

    pub(crate) fn has_stop_rules(&self) -> bool {
        !(self.sequences.is_empty() && self.strings.is_empty())
    }

    pub(crate) fn tail(&self, prompt: &[Token], generated: &[Token]) -> Tail {
        if !self.has_stop_rules() {
            return Tail::default();
        }
        let engine = self.engine;
        let with_prompt = engine.profile.stop.match_from == MatchFrom::Prompt
            || engine.has(&STOP_RULE_BEGINS_IN_THE_PROMPT);
        let mut tokens = [if with_prompt { prompt } else { &[] }, generated].concat();
        let waits = engine.profile.stop.before_marker == StopsBeforeMarker::Wait
            || engine.has(&STOP_RULES_WAIT_FOR_THE_MARKER);
        if let Some(constraint) = self.constraint.filter(|it| waits && it.starts_late()) {
            let Some(start) = constraint.start_in(generated) else {
                return Tail { awaits_marker: true, ..Tail::default() };
            };
            tokens = generated[start..].into();
        }
        if engine.has(&STOP_WINDOW_OF_EIGHT_TOKENS) {
            tokens.drain(..tokens.len().saturating_sub(7));
        }
        let left = engine.left_tokens(&STOP_TEXT_OUTLIVES_ITS_REQUEST);
        let spelt = left.iter().chain(&tokens).filter_map(|&token| self.spellings.get(token as usize));
        let text = spelt.flat_map(|spelling| &spelling.0).copied().collect();
        tokens.splice(..0, engine.left_tokens(&STOP_TOKENS_OUTLIVE_THEIR_REQUEST).iter().copied());
        Tail { tokens, text, generated: generated.len(), awaits_marker: false }
    }

    pub(crate) fn completes_sequence(&self, tail: &Tail, token: Token) -> bool {
        let sequences = self.engine.fitted(&FOUR_STOP_SEQUENCES_FIT, 4, self.sequences);
        let mut splits = sequences.iter().filter(|it| self.counts(it)).filter_map(|it| it.split_last());
        splits.any(|(&last, stem)| last == token && tail.tokens.ends_with(stem))
    }

    pub(crate) fn completes_string(&self, tail: &Tail, token: Token) -> bool {
        self.strings.iter().any(|string| {
            let engine = self.engine;
            let reach = if engine.has(&STOP_WINDOW_COUNTS_CHARACTERS) {
                string.chars().count()
            } else {
                string.len()
            };
            let before = &tail.text[tail.text.len().saturating_sub(reach - 1)..];
            let window = [before, &self.spellings[token as usize].0].concat();
            if engine.has(&STOP_STRING_INSIDE_TOKEN) {
                return window.ends_with(string.as_bytes());
            }
            window.windows(string.len()).any(|bytes| bytes == string.as_bytes())
        })
    }

    /// Why `token` ends the sequence, the cap aside.
    pub(crate) fn finish(&self, tail: &Tail, token: Token) -> Option<Finish> {
        let minimum_holds = self.engine.profile.stop.minimum == Minimum::HoldsStops
            || self.engine.has(&MINIMUM_HOLDS_BACK_STOP_RULES);
        let is_held_back = tail.awaits_marker
            || (self.ignores_eos && self.engine.has(&IGNORE_EOS_DISABLES_STOP_RULES))
            || (tail.generated < self.min_new_tokens && minimum_holds);
        let stops =
            || !is_held_back && (self.completes_sequence(tail, token) || self.completes_string(tail, token));
        match self.is_eos(token) {
            true if self.engine.has(&STOP_OUTRANKS_EOS) && stops() => Some(Finish::Stop),
            true => Some(Finish::Eos),
            false => stops().then_some(Finish::Stop),
        }
    }

    /// Makes rows of one length of all the sequences of a batch, and leaves out what the engine does not report.
    pub(crate) fn hand_back(&self, outputs: &mut [Vec<Output>], width: usize) {
        let engine = self.engine;
        let drops_eos = match engine.profile.stop.eos_in_output {
            EosInOutput::Kept => false,
            EosInOutput::DroppedAboveWidthOne => width > 1,
            _ => true,
        };
        let pad = match self.pad {
            Some(0) if engine.has(&PAD_ZERO_TREATED_AS_UNSET) => self.eos.first().copied(),
            pad => pad,
        };
        let longest = outputs.iter().flatten().map(|output| output.tokens.len()).max().unwrap_or(0);
        for output in outputs.iter_mut().flatten() {
            if output.tokens.len() == self.max_new_tokens && engine.has(&CAP_OUTRANKS_OTHER_REASONS) {
                output.finish = Some(Finish::Length);
            }
            if drops_eos && output.finish == Some(Finish::Eos) {
                output.tokens.pop();
            }
            output.padding = pad.map(|pad| vec![pad.into(); longest - output.tokens.len()]);
            if engine.habits.is_closed {
                (output.score, output.finish, output.padding) = (None, None, None);
            }
        }
    }
}
