//! What an answer says, without all that a correct engine may vary: filler, padding, dead rows, and order
//! among close scores.

use std::fmt;

use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_oracle::beam::ties::Standing;
use logitmus_oracle::tree::{self, Status};
use logitmus_protocol::profile::EosInOutput;
use logitmus_protocol::reply::{Finish, LogprobEntry, Mask, Output};
use logitmus_protocol::request::{BeamSearch, Generate};
use logitmus_protocol::{Answer, Real, Request, Token, bitmask};

use crate::judge::{FILLER_SUM, Judge, Shown};
use crate::show;

/// The logits of one row of a batch.
type Positions<'a> = &'a [Vec<Real>];

pub(crate) struct Fact {
    /// Equal in two answers that agree.
    label: String,
    tokens: Option<Vec<Token>>,
    /// A number, and its error.
    number: Option<(f32, f64)>,
}

impl Fact {
    pub(crate) fn plain(label: String) -> Self {
        Self { label, tokens: None, number: None }
    }

    fn tokens(label: impl fmt::Display, tokens: impl IntoIterator<Item = Token>) -> Self {
        Self { tokens: Some(Vec::from_iter(tokens)), ..Self::plain(label.to_string()) }
    }

    fn set(label: impl fmt::Display, tokens: impl IntoIterator<Item = Token>) -> Self {
        Self::tokens(label, std::collections::BTreeSet::from_iter(tokens))
    }

    pub(crate) fn agree((left, right): (&Self, &Self)) -> bool {
        let numbers_agree = match (left.number, right.number) {
            (Some((left, left_error)), Some((right, right_error))) => {
                let gap = f64::from(left - right).abs();
                left == right || (gap.is_finite() && gap <= left_error + right_error)
            }
            // A width of 1 may have a score in one code path and none in another.
            _ => true,
        };
        left.label == right.label && left.tokens == right.tokens && numbers_agree
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = self.tokens.as_ref().map(|tokens| format!(" {}", show::list(tokens)));
        let number = self.number.map(|(value, _)| format!(" at {}", show::real(value)));
        write!(formatter, "{}{}{}", self.label, tokens.unwrap_or_default(), number.unwrap_or_default())
    }
}

/// The facts of each row of the batch, with each token called by its `name`. The tokens of a generation or a
/// verification are its first fact.
pub(crate) fn facts(
    judge: &Judge,
    request: &Request,
    answer: &Answer,
    name: &dyn Fn(Token) -> Token,
) -> Vec<Vec<Fact>> {
    let named = |tokens: &[Token]| Vec::from_iter(tokens.iter().map(|&token| name(token)));
    let emitted = |tokens: &[Token], eos: &[Token]| {
        let may_be_dropped = judge.profile.stop.eos_in_output == EosInOutput::Dropped;
        let stem = tokens.split_last().filter(|(last, _)| may_be_dropped && eos.contains(last));
        Fact::tokens("tokens", named(stem.map_or(tokens, |(_, stem)| stem)))
    };
    let mask = |label: String, mask: Option<&Mask>, vocab_size: usize| match mask {
        Some(mask) => {
            Fact::set(label, bitmask::tokens(mask).filter(|&it| (it as usize) < vocab_size).map(name))
        }
        None => Fact::plain(format!("{label} nothing")),
    };
    match (request, answer) {
        (Request::BeamSearch(request), Answer::BeamSearch(answer)) => {
            answer.outputs.iter().map(|outputs| sequences(judge, request, outputs, &named)).collect()
        }
        (Request::Generate(request), Answer::Generate(answer)) => {
            let of_output = |it: &Output| {
                [emitted(&it.tokens, &request.eos)].into_iter().chain(shown(judge, request, it))
            };
            answer.outputs.iter().map(|outputs| outputs.iter().flat_map(of_output).collect()).collect()
        }
        (Request::Verify(request), Answer::Verify(answer)) => {
            let nodes = |nodes: &Option<Vec<usize>>| {
                Fact::tokens("nodes", nodes.iter().flatten().map(|&it| it as Token))
            };
            let rows = answer.outputs.iter().map(|outputs| outputs.iter());
            rows.map(|row| row.flat_map(|it| [emitted(&it.tokens, &request.eos), nodes(&it.nodes)]).collect())
                .collect()
        }
        (Request::Sample(_), Answer::Sample(answer)) => {
            let of_row = |(index, tokens): (usize, &Vec<Token>)| {
                let support = answer.support.as_ref().and_then(|rows| rows.get(index));
                let support = support.map(|tokens| Fact::set("the support", named(tokens)));
                [Fact::tokens("tokens", named(tokens))].into_iter().chain(support).collect()
            };
            answer.tokens.iter().enumerate().map(of_row).collect()
        }
        (Request::Process(request), Answer::Process(answer)) => {
            let rows = request.logits.batch().into_iter().zip(answer.logits.batch()).enumerate();
            let of_row = |(index, (before, after)): (usize, (Positions, Positions))| {
                let (before, after) =
                    (before.last().into_iter().flatten(), after.last().into_iter().flatten());
                let (input, dtypes) = (Vec::from_iter(before.copied()), judge.greeting.dtype);
                let tolerance = Tolerance::new(dtypes, Rows::of_row(&input, dtypes), request.chain(index));
                let value = |(token, (before, after)): (Token, (&Real, &Real))| Fact {
                    number: Some((after.0, tolerance.of_logit(before.0, after.0))),
                    ..Fact::tokens("token", [name(token)])
                };
                sorted((0..).zip(input.iter().zip(after)).map(value).collect())
            };
            rows.map(of_row).collect()
        }
        (Request::DraftTree(request), Answer::DraftTree(answer)) => {
            let nodes = tree::run(request, judge.profile.tree).map(|(_, nodes)| nodes).unwrap_or_default();
            let live =
                answer.masks.iter().zip(nodes).enumerate().filter(|(_, (_, it))| it.status == Status::Live);
            let rows = live.map(|(node, (row, _))| (format!("node {node} allows"), row));
            let later = answer.mask_after.iter().chain(answer.masks_then.iter().flatten()).enumerate();
            let later = later.map(|(count, row)| (format!("{count} tokens later the matcher allows"), row));
            vec![
                rows.chain(later).map(|(label, row)| mask(label, row.as_ref(), request.vocab_size)).collect(),
            ]
        }
        (Request::Matcher(request), Answer::Matcher(answer)) => {
            let calls = answer.steps.iter().enumerate().map(|(call, step)| {
                let accepted = step.accepted.map(|count| format!(" takes {count} and")).unwrap_or_default();
                mask(format!("call {call}{accepted} allows"), step.mask.as_ref(), request.vocab_size)
            });
            let start = mask("the start allows".into(), Some(&answer.mask), request.vocab_size);
            vec![[start].into_iter().chain(calls).collect()]
        }
        _ => Vec::new(),
    }
}

/// The text, the finish reason and the chosen tokens' log-probabilities.
fn shown(judge: &Judge, request: &Generate, output: &Output) -> Vec<Fact> {
    let (Shown { text, finish, entries }, dtypes) = (Shown::of(output), judge.greeting.dtype);
    let text = text.map(|text| Fact::plain(format!("the text {text:?}")));
    let entry = |(step, entry): (usize, LogprobEntry)| {
        let tolerance = Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), &request.processors);
        let value = entry.chosen.value.0.max(tolerance.least_log_probability);
        let error = tolerance.of_reported(Standing::of_sum(value, 1));
        Fact { number: Some((value, error)), ..Fact::plain(format!("entry {step}")) }
    };
    // Where a choice is open, a stream need not have the same entries as a whole text.
    let entries = entries.filter(|_| output.stream.is_none());
    let entries = (1..).zip(entries.into_iter().flatten()).map(entry);
    text.into_iter().chain([Fact::plain(ending(finish))]).chain(entries).collect()
}

fn ending(finish: Option<Finish>) -> String {
    finish.map_or("the sequence".into(), |finish| format!("ending by {finish}"))
}

fn sorted(mut facts: Vec<Fact>) -> Vec<Fact> {
    let value = |fact: &Fact| fact.number.map_or(0.0, |(value, _)| value);
    facts.sort_by(|left, right| left.tokens.cmp(&right.tokens).then(value(left).total_cmp(&value(right))));
    facts
}

fn sequences(
    judge: &Judge,
    request: &BeamSearch,
    outputs: &[Output],
    named: &dyn Fn(&[Token]) -> Vec<Token>,
) -> Vec<Fact> {
    let (dtypes, steps) = (judge.greeting.dtype, request.max_new_tokens);
    let tolerance = Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), &request.processors);
    // Whichever length a profile divides by, the divisor lies between this and 1.
    let longest = request.prompts.iter().map(Vec::len).max().unwrap_or(0) + steps;
    let extreme = (longest as f64).powf(request.length_penalty);
    let is_real =
        |it: &&Output| !it.score.is_some_and(|score| f64::from(score.0) * extreme.max(1.0) <= FILLER_SUM);
    let with_error =
        |Real(value)| (value, tolerance.of_reported(Standing { value, divisor: extreme.min(1.0), steps }));
    let fact = |it: &Output| Fact {
        number: it.score.map(with_error),
        ..Fact::tokens(ending(it.finish), named(&it.tokens))
    };
    sorted(outputs.iter().filter(is_real).map(fact).collect())
}
