//! Judges the counts of tokens.

use std::ops::RangeInclusive;

use logitmus_protocol::Rule;
use logitmus_protocol::profile::{EosUsage, OutputChoices};
use logitmus_protocol::reply::{Finish, Usage};

use super::Reading;
use super::recover::NEGLIGIBLE;
use super::seen::{Ended, Seen};
use super::text::undeclared;
use crate::judge::{Finding, Hearing};

/// What the count of a sequence's tokens may be.
pub(super) fn counts(ended: &Ended, choices: OutputChoices) -> RangeInclusive<usize> {
    let less = |is_so: bool| ended.tokens.len() - usize::from(is_so && ended.finish == Finish::Eos);
    less(choices.eos_usage != EosUsage::Counted)..=less(choices.eos_usage == EosUsage::Uncounted)
}

/// The least and the most that outputs can have together, if each is one of its sequences.
fn total(each: &[Vec<Ended>], choices: OutputChoices) -> RangeInclusive<usize> {
    let least = |sequences: &Vec<Ended>| sequences.iter().map(|it| *counts(it, choices).start()).min();
    let most = |sequences: &Vec<Ended>| sequences.iter().map(|it| *counts(it, choices).end()).max();
    each.iter().filter_map(least).sum()..=each.iter().filter_map(most).sum()
}

fn place(count: &str, covered: &[Reading]) -> String {
    let first = covered[0].seen.at(count);
    if covered.len() == 1 { first } else { format!("{first} and the next {}", covered.len() - 1) }
}

impl Hearing<'_> {
    /// Judges the counts of all outputs of an answer, in their order.
    pub(crate) fn usage(&mut self, readings: &[Reading]) {
        for (first, Reading { seen, .. }) in readings.iter().enumerate() {
            let Some(usage) = seen.output.usage else { continue };
            match readings[first..].get(..usage.outputs).filter(|covered| !covered.is_empty()) {
                Some(covered) => {
                    self.prompt_count(usage, covered);
                    self.generated_count(usage, covered);
                }
                None => {
                    let due = format!("counts of 1 to {} outputs", readings.len() - first);
                    self.exam.find(Finding::new(
                        Rule::ProtocolReplyShape,
                        seen.at("the usage"),
                        due,
                        usage.outputs,
                    ));
                }
            }
        }
        for rule in [Rule::UsagePrompt, Rule::UsageGenerated] {
            self.exam.passed_over.entry(rule).or_insert("the engine gives no such count");
        }
    }

    fn prompt_count(&mut self, usage: Usage, covered: &[Reading]) {
        let Some(count) = usage.prompt else { return };
        let prompts = covered.chunk_by(|left, right| left.seen.index.0 == right.seen.index.0);
        let due: usize = prompts.map(|outputs| outputs[0].seen.prompt().len()).sum();
        self.exam.check(Rule::UsagePrompt);
        if count != due {
            let finding = Finding::new(Rule::UsagePrompt, place("the prompt tokens", covered), due, count);
            let is_repeated = count == covered.iter().map(|it| it.seen.prompt().len()).sum::<usize>();
            let cause = is_repeated.then(|| "the prompt is counted once for each of its sequences".into());
            self.exam.find(Finding { cause, ..finding });
        }
    }

    fn generated_count(&mut self, usage: Usage, covered: &[Reading]) {
        let (seen, Some(count)) = (&covered[0].seen, usage.generated) else { return };
        let likeliest = covered.iter().map(|it| it.ended.clone().map(|ended| vec![ended]));
        let Some(mut each) = likeliest.collect::<Option<Vec<_>>>() else { return };
        let due = total(&each, seen.choices);
        // The count of one output has had its say in the search for that output's tokens.
        if !due.contains(&count) && covered.len() > 1 {
            for (sequences, reading) in each.iter_mut().zip(covered) {
                let Some(others) = self.other_sequences(&reading.seen) else {
                    self.exam
                        .passed_over
                        .insert(Rule::UsageGenerated, "too many token sequences give the texts");
                    return;
                };
                sequences.extend(others);
            }
        }
        self.exam.check(Rule::UsageGenerated);
        if !total(&each, seen.choices).contains(&count) {
            let finding =
                Finding::new(Rule::UsageGenerated, place("the generated tokens", covered), due.end(), count);
            let is_of_one = |sequences: &Vec<Ended>| counts(&sequences[0], seen.choices).contains(&count);
            let cause = match covered.len() {
                1 => total(&each, OutputChoices::open()).contains(&count).then(|| undeclared("eos_usage")),
                _ => each.iter().any(is_of_one).then(|| "it is the count of one of them".into()),
            };
            self.exam.find(Finding { cause, ..finding });
        }
    }

    /// All that may have given an output, unless they are too many.
    fn other_sequences(&self, seen: &Seen) -> Option<Vec<Ended>> {
        if !seen.output.hides_tokens {
            return Some(Vec::new());
        }
        let found = self.recover(seen, Some(NEGLIGIBLE));
        found.is_complete.then_some(found.sequences)
    }
}
