//! Judges where and why a sequence ends, with or without beams.

use logitmus_oracle::generate::Generation;
use logitmus_oracle::stop::StopRules;
use logitmus_protocol::known::EosInOutput;
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::{Rule, Token};

use super::{Finding, Hearing};
use crate::show;

/// All that ends the sequences of one prompt.
pub(crate) struct Endings<'a> {
    pub rules: StopRules<'a>,
    pub prompt: &'a [Token],
    pub max_new_tokens: usize,
    pub pad: Option<Token>,
    pub vocab_size: usize,
}

impl<'a> Endings<'a> {
    pub(crate) fn of(generation: &Generation<'a>, prompt_index: usize) -> Self {
        let request = generation.request;
        Self {
            rules: generation.stop_rules_of(prompt_index),
            prompt: &request.prompts[prompt_index],
            max_new_tokens: request.max_new_tokens,
            pad: request.pad,
            vocab_size: request.model.vocab_size,
        }
    }

    /// The length at which `tokens` end, and why, if they do.
    pub(crate) fn first(&self, tokens: &[Token]) -> Option<(usize, Finish)> {
        let history = [self.prompt, tokens].concat();
        let known = tokens.iter().take_while(|&&token| (token as usize) < self.vocab_size);
        known.enumerate().find_map(|(index, &token)| {
            let at_cap = (index + 1 == self.max_new_tokens).then_some(Finish::Length);
            let finish = self.rules.finish(&history[..self.prompt.len() + index], self.prompt.len(), token);
            Some((index + 1, finish.or(at_cap)?))
        })
    }

    /// The rule that `tokens` break by ending too late or too soon.
    pub(crate) fn misplaced(&self, place: &str, tokens: &[Token]) -> Option<Finding> {
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= self.vocab_size) {
            return Some(Finding::new(
                Rule::ProtocolReplyShape,
                place,
                format_args!("tokens below {}", self.vocab_size),
                format_args!("token {token}"),
            ));
        }
        let Some((length, finish)) = self.first(tokens) else {
            if tokens.last().is_some_and(|last| self.rules.ignored_eos.contains(last)) {
                let finding = Finding::new(Rule::StopIgnoreEos, place, "more tokens", show::list(tokens));
                return Some(finding.because("it ends at an EOS that it was told to ignore"));
            }
            let finding = Finding::new(
                Rule::StopOnlyForCause,
                place,
                "an EOS, a stop or max_new_tokens at the end",
                show::list(tokens),
            );
            return Some(match self.rules.eos {
                [] => finding,
                _ => finding.because("if the engine drops a final EOS on purpose, its profile must say so"),
            });
        };
        let by_sequence = Endings { rules: self.rules.without_strings(), ..*self };
        let (rule, cause) = match finish {
            _ if length == tokens.len() => return None,
            Finish::Eos => (Rule::StopNothingAfterEos, "it goes on after EOS"),
            Finish::Stop if by_sequence.first(tokens) == Some((length, finish)) => {
                (Rule::StopSequences, "it goes on after a stop sequence")
            }
            Finish::Stop => (Rule::StopStrings, "it goes on after a stop string"),
            _ => (Rule::StopMaxLength, "it goes on after max_new_tokens"),
        };
        Some(Finding::new(rule, place, show::list(&tokens[..length]), show::list(tokens)).because(cause))
    }
}

impl Hearing<'_> {
    /// Whether an output lacks an EOS that the profile lets the engine drop.
    pub(super) fn dropped_its_eos(&self, endings: &Endings, width: usize, tokens: &[Token]) -> bool {
        let drops = match self.profile.stop.eos_in_output.known() {
            EosInOutput::Kept => false,
            EosInOutput::DroppedAboveWidthOne => width > 1,
            EosInOutput::Dropped => true,
        };
        drops && !endings.rules.eos.is_empty() && endings.first(tokens).is_none()
    }

    /// Judges what an output says of a sequence that ended lawfully, for the reason `due`.
    pub(super) fn reported_ending(&mut self, endings: &Endings, place: &str, output: &Output, due: Finish) {
        let tokens = show::list(&output.tokens);
        self.exam.check(Rule::StopOnlyForCause);
        match output.finish {
            None => self.exam.leave_untested(Rule::StopFinishReason, "the engine reports no finish reason"),
            Some(finish) if finish != due => {
                self.exam.find(Finding::new(
                    Rule::StopFinishReason,
                    place,
                    format_args!("{tokens} {due}"),
                    format_args!("{tokens} {finish}"),
                ));
            }
            Some(_) => self.exam.check(Rule::StopFinishReason),
        }
        match (&output.padding, endings.pad) {
            (Some(padding), Some(pad)) if padding.iter().any(|&id| id != i64::from(pad)) => {
                let expected = format!("{tokens}, then only the pad id {pad}");
                let finding = Finding::new(
                    Rule::StopPadding,
                    place,
                    expected,
                    format_args!("{tokens}, then {}", show::list(padding)),
                );
                let is_eos = |id: &i64| endings.rules.eos.iter().any(|&eos| i64::from(eos) == *id);
                self.exam.find(if padding.iter().all(is_eos) {
                    finding.because("it pads with EOS")
                } else {
                    finding
                });
            }
            (Some(padding), Some(_)) if !padding.is_empty() => self.exam.check(Rule::StopPadding),
            _ => {}
        }
    }

    /// Padding is tested only where some was seen.
    pub(super) fn note_padding(&mut self, outputs: &[Vec<Output>]) {
        if outputs.iter().flatten().all(|output| output.padding.as_ref().is_none_or(Vec::is_empty)) {
            self.exam.leave_untested(Rule::StopPadding, "the engine returned no padding");
        }
    }
}
