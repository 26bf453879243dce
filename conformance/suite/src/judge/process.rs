//! Judges `process`.

use logitmus_analysis::smaller::without_kind;
use logitmus_analysis::tolerance::{Rows, Tolerance, overflows, saturates};
use logitmus_oracle::processors::{BANNED, Past, apply, apply_chain};
use logitmus_protocol::reply::LogitsAnswer;
use logitmus_protocol::request::{Effect, Logits, Process, Processor};
use logitmus_protocol::{Real, Refusal, Rule, Token};

use super::{Finding, Hearing};
use crate::show;

pub(crate) fn values(row: &[Real]) -> Vec<f32> {
    row.iter().map(|value| value.0).collect()
}

/// The tokens at which a row is not what `before` should have become.
pub(crate) fn differences(
    tolerance: &Tolerance,
    before: &[f32],
    expected: &[f32],
    seen: &[Real],
) -> Vec<usize> {
    let agrees = |token: &usize| {
        let (expected, seen) = (expected[*token], seen[*token].0);
        let gap = (f64::from(expected) - f64::from(seen)).abs();
        expected == seen || (gap.is_finite() && gap <= tolerance.of_logit(before[*token], expected))
    };
    (0..expected.len()).filter(|token| !agrees(token)).collect()
}

impl Hearing<'_> {
    pub(super) fn process(&mut self, request: &Process, answer: &LogitsAnswer) -> Result<(), Refusal> {
        request.validate()?;
        if !self.has_shape_of(&request.logits, &answer.logits) {
            return Ok(());
        }
        let (batch, dtypes) = (request.logits.batch(), self.greeting.dtype);
        let mut is_wrong = vec![false; batch.len()];
        for (index, (positions, seen_positions)) in batch.iter().zip(answer.logits.batch()).enumerate() {
            for (position, (input, seen)) in positions.iter().zip(seen_positions).enumerate() {
                let is_last = position + 1 == positions.len();
                let (chain, history) =
                    (if is_last { request.chain(index) } else { &[] }, &request.histories[index]);
                let tolerance = Tolerance::new(dtypes, Rows::of_row(input, dtypes), chain);
                let (before, mut expected) = (values(input), values(input));
                let was_kept = |token| seen[token as usize].0.is_finite();
                let is_decided =
                    self.apply_chain(chain, Past::whole(history), &mut expected, &tolerance, was_kept);
                let mut wrong = differences(&tolerance, &before, &expected, seen);
                self.exam.check(Rule::NumbersNoNan);
                match is_last {
                    true => {
                        chain.iter().flat_map(Processor::layers).for_each(|it| self.exam.check(it.rule()))
                    }
                    false => self.exam.check(Rule::ProcessLastPositionOnly),
                }
                // Where a cut is in doubt, any token may have fallen to it.
                wrong.retain(|&token| is_decided || seen[token].0 != BANNED);
                // A logit below the range of the engine's format is -inf from the start.
                wrong.retain(|&token| seen[token].0 != BANNED || !overflows(before[token], dtypes.logits));
                // No answer is right where the format cannot hold the result.
                let count = wrong.len();
                wrong.retain(|&token| !saturates(expected[token], seen[token].0, dtypes.logits));
                if wrong.len() < count {
                    self.exam.undecided =
                        Some(format!("a processed logit is too large for {}", dtypes.logits));
                }
                let Some(&first) = wrong.first() else { continue };
                is_wrong[index] = true;

                let (rule, cause) = if seen[first].0.is_nan() {
                    (Rule::NumbersNoNan, None)
                } else if !is_last {
                    (
                        Rule::ProcessLastPositionOnly,
                        Some("the chain is applied to an earlier position".into()),
                    )
                } else {
                    let explains = |other: &[Processor]| {
                        let mut row = before.clone();
                        apply_chain(other, history, &mut row, self.profile.process);
                        differences(&tolerance, &before, &row, seen).is_empty()
                    };
                    // Only a processor that bans can have banned a token that should have stayed.
                    let banner = chain
                        .iter()
                        .rfind(|it| matches!(it.effect(), Effect::Bans | Effect::Truncates))
                        .filter(|_| seen[first].0 == BANNED);
                    blame(chain, explains, || {
                        banner.or_else(|| self.last_to_change(chain, history, &before, first))
                    })
                };
                let row = show::within("row", index, batch.len())
                    + &show::within("position", position, positions.len());
                let mut finding = logit_finding(rule, &row, first, expected[first], seen);
                finding.cause =
                    cause.or((wrong.len() > 1).then(|| format!("{} values of the row differ", wrong.len())));
                self.exam.noise = self.exam.noise.max(2.0 * tolerance.of_logit(1.0, 1.0));
                self.exam.find_with(finding, logit_snapshot(&row, &wrong, seen));
            }
        }
        // A batch that is too large to be sent again row by row may still hold its own proof.
        let asked = |index: usize| (batch[index], &request.histories[index], request.chain(index));
        let twins = (0..batch.len()).filter(|&index| is_wrong[index]).find_map(|wrong| {
            Some((wrong, (0..batch.len()).find(|&right| !is_wrong[right] && asked(right) == asked(wrong))?))
        });
        if let Some((wrong, right)) = twins {
            let expected = format!("what row {right} gives");
            let finding =
                Finding::new(Rule::BatchIndependent, format_args!("row {wrong}"), expected, "another result");
            self.exam.find_with(finding.because("the two have the same logits, history and chain"), []);
        }
        Ok(())
    }

    pub(super) fn has_shape_of(&mut self, expected: &Logits, seen: &Logits) -> bool {
        let shape = |logits: &Logits| {
            let lengths =
                logits.batch().into_iter().map(|positions| positions.iter().map(Vec::len).collect());
            (matches!(logits, Logits::Rows(_)), lengths.collect::<Vec<Vec<usize>>>())
        };
        let is_same = shape(expected) == shape(seen);
        if !is_same {
            self.exam.find(Finding::new(
                Rule::ProtocolReplyShape,
                "logits",
                "the shape of the request's",
                "another shape",
            ));
        }
        is_same
    }

    /// The last processor of a chain that changes one token's value.
    fn last_to_change<'c>(
        &self,
        chain: &'c [Processor],
        history: &[Token],
        row: &[f32],
        token: usize,
    ) -> Option<&'c Processor> {
        let mut row = row.to_vec();
        chain.iter().fold(None, |last, processor| {
            let before = row[token];
            apply(processor, history, &mut row, self.profile.process);
            if row[token] == before { last } else { Some(processor) }
        })
    }
}

/// The rule that a wrong row breaks, found by asking which other chain `explains` it.
fn blame<'c>(
    chain: &'c [Processor],
    explains: impl Fn(&[Processor]) -> bool,
    last_to_change: impl Fn() -> Option<&'c Processor>,
) -> (Rule, Option<String>) {
    let without = |index: usize| [&chain[..index], &chain[index + 1..]].concat();
    for (index, processor) in chain.iter().enumerate() {
        let moved = |to: usize| {
            let mut other = without(index);
            other.insert(to, processor.clone());
            other
        };
        for layer in processor.layers() {
            let rest = without_kind(&chain[index..=index], layer.kind());
            if explains(&[&chain[..index], &rest, &chain[index + 1..]].concat()) {
                return (layer.rule(), Some(format!("{} has no effect", layer.kind())));
            }
        }
        if let Some(to) = (0..chain.len()).find(|&to| to != index && explains(&moved(to))) {
            return (
                Rule::ProcessInOrder,
                Some(format!("{} runs at place {to} of the chain, not {index}", processor.kind())),
            );
        }
    }
    if let Some(count) = (1..chain.len()).find(|&count| explains(&chain[..count])) {
        return (Rule::ProcessInOrder, Some(format!("the chain ends after {count} of its processors")));
    }
    match chain {
        [only] => (only.rule(), None),
        _ => (last_to_change().map_or(Rule::ProcessInOrder, Processor::rule), None),
    }
}

pub(crate) fn logit_finding(rule: Rule, row: &str, token: usize, expected: f32, seen: &[Real]) -> Finding {
    Finding::new(rule, format_args!("{row}token {token}"), show::real(expected), show::real(seen[token].0))
}

pub(crate) fn logit_snapshot(row: &str, wrong: &[usize], seen: &[Real]) -> Vec<String> {
    wrong.iter().map(|&token| format!("{row}token {token}: {}", show::real(seen[token].0))).collect()
}
