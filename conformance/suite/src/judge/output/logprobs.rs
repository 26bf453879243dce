//! Judges the log-probabilities of a sequence whose tokens are known.

use std::ops::RangeInclusive;

use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::output::logprobs::{self, entered};
use logitmus_oracle::output::text::Spelled;
use logitmus_oracle::processors::support;
use logitmus_oracle::sequence::Sequence;
use logitmus_protocol::profile::{CutEntries, EosEntry, LogprobsStage, OutputChoices};
use logitmus_protocol::reply::{Finish, LogprobEntry};
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Rule, Token};

use super::names::{self, Names};
use super::seen::{Ended, Seen};
use super::text::undeclared;
use super::values::Values;
use crate::judge::{Examination, Finding, Hearing};
use crate::show;

/// How many entries a sequence may have, if it is spelled in one of these ways.
fn counts(ended: &Ended, spellings: &[Spelled], choices: OutputChoices) -> Vec<RangeInclusive<usize>> {
    let (mut fewest, length) = (choices, ended.tokens.len());
    if choices.eos_entry == EosEntry::Any {
        fewest.eos_entry = EosEntry::Absent;
    }
    if choices.cut_entries == CutEntries::Any {
        fewest.cut_entries = CutEntries::None;
    }
    let of = |spelled| {
        entered(length, ended.finish, spelled, fewest)..=entered(length, ended.finish, spelled, choices)
    };
    if spellings.is_empty() { vec![of(None)] } else { spellings.iter().map(Some).map(of).collect() }
}

impl Hearing<'_> {
    pub(super) fn logprobs(&mut self, seen: &Seen, ended: &Ended, spellings: &[Spelled]) {
        let entries = seen.shown.entries.as_deref().unwrap_or_default();
        let admits = |choices| counts(ended, spellings, choices).iter().any(|it| it.contains(&entries.len()));
        if !admits(seen.choices) {
            let cause = match ended.finish {
                _ if entries.is_empty() => Some("it gives no log-probabilities".into()),
                _ if !admits(OutputChoices::open()) => None,
                Finish::Eos => Some(undeclared("eos_entry")),
                _ => Some(undeclared("cut_entries")),
            };
            let due = *counts(ended, spellings, seen.choices)[0].end();
            return self.exam.find(Finding { cause, ..wrong_entries(seen, &ended.tokens[..due], entries) });
        }
        // Values that are out of step would all be wrong for that one reason.
        if is_out_of_step(seen, &ended.tokens, entries) {
            return self.exam.find(wrong_entries(seen, &ended.tokens, entries));
        }
        self.exam.check(Rule::LogprobsEntries);
        self.names(seen, &ended.tokens, entries);

        let under = |stage| self.at_stage(seen, &ended.tokens, entries, stage);
        let mut exams = Vec::from_iter(seen.choices.logprobs.admitted().iter().map(|&stage| under(stage)));
        exams.sort_by_key(|exam| (exam.snapshot.len(), exam.undecided.is_some()));
        let mut exam = exams.swap_remove(0);
        if !exam.findings.is_empty() && LogprobsStage::DEFINITE.iter().any(|&it| under(it).is_clean()) {
            exam.findings[0].cause = Some(undeclared("logprobs"));
        }
        self.exam.absorb(exam);
    }

    fn names(&mut self, seen: &Seen, tokens: &[Token], entries: &[LogprobEntry]) {
        let names = Names(seen.generation.request);
        for (step, (&token, LogprobEntry { chosen, .. })) in (1..).zip(tokens.iter().zip(entries)) {
            if !names.fits(chosen, token) {
                let place = seen.at(format_args!("entry {step}"));
                self.exam.find(Finding::new(
                    Rule::LogprobsNames,
                    place,
                    names.token(token),
                    names::given(chosen),
                ));
            } else if names.can_check(chosen) {
                self.exam.check(Rule::LogprobsNames);
            }
        }
    }

    /// What is found of the values, if they are taken to be those of one stage.
    fn at_stage(
        &self,
        seen: &Seen,
        tokens: &[Token],
        entries: &[LogprobEntry],
        stage: LogprobsStage,
    ) -> Examination {
        let (request, dtypes, mut aside) = (seen.generation.request, self.greeting.dtype, self.aside());
        let chain = logprobs::applied(&request.processors, stage);
        let tolerance = Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), &chain);
        let (names, mut sequence) = (Names(request), seen.generation.start(seen.index.0));
        for (step, (&token, entry)) in (1..).zip(tokens.iter().zip(entries)) {
            let is_listed = |other| {
                let mut listed = entry.top.iter().filter(|it| it.value.0 > tolerance.least_log_probability);
                other == token || listed.any(|it| names.fits(it, other))
            };
            let row = match chain.iter().any(Processor::truncates) {
                true => aside.truncated_row(&sequence, &tolerance, is_listed),
                false => Some(logprobs::row(&sequence, stage)),
            };
            if let Some(row) = row {
                let values = Values {
                    row: &row,
                    tolerance: &tolerance,
                    names,
                    place: seen.at(format_args!("entry {step}")),
                };
                values.judge(&mut aside.exam, token, entry, request.logprobs.unwrap_or(0));
            }
            sequence.push(token);
        }
        aside.exam
    }

    /// The processed log-probabilities, with ties settled as the engine shows. None if a cut is too close to call.
    fn truncated_row(
        &mut self,
        sequence: &Sequence,
        tolerance: &Tolerance,
        kept: impl Fn(Token) -> bool,
    ) -> Option<Vec<f32>> {
        let mut row = sequence.masked_row();
        self.apply_chain(sequence.decoder.chain, sequence.past(), &mut row, tolerance, kept).then_some(())?;
        if support(&row).next().is_none() {
            row = sequence.row();
        }
        log_softmax(&mut row);
        Some(row)
    }
}

/// Whether some entry names the token before or after its own.
fn is_out_of_step(seen: &Seen, tokens: &[Token], entries: &[LogprobEntry]) -> bool {
    let names = Names(seen.generation.request);
    entries.iter().zip(tokens).enumerate().any(|(index, (LogprobEntry { chosen, .. }, &own))| {
        let neighbours = &tokens[index.saturating_sub(1)..tokens.len().min(index + 2)];
        let is_named = |&other: &Token| {
            other != own && chosen.token.map_or(names.spells(chosen, other), |id| id == other)
        };
        !names.fits(chosen, own) && neighbours.iter().any(is_named)
    })
}

fn wrong_entries(seen: &Seen, due: &[Token], entries: &[LogprobEntry]) -> Finding {
    let names = Names(seen.generation.request);
    let (due, saw) =
        (due.iter().map(|&token| names.token(token)), entries.iter().map(|it| names::given(&it.chosen)));
    let counted = |names: Vec<String>| format!("{}: {}", names.len(), show::list(&names));
    Finding::new(
        Rule::LogprobsEntries,
        seen.at("the entries"),
        counted(due.collect()),
        counted(saw.collect()),
    )
}
