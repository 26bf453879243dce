//! The operations that have neither a lattice nor a tree.

use std::collections::BTreeMap;

use logitmus_oracle::generate::{Generated, Generation};
use logitmus_oracle::processors::apply;
use logitmus_oracle::{mask, output, sample};
use logitmus_protocol::reply::{Mask, Output};
use logitmus_protocol::request::{Action, Processor};
use logitmus_protocol::{Profile, Real, Refusal, Request, Token};
use logitmus_suite::show;
use serde_json::json;

use super::at_most;

pub(crate) fn draw(request: &Request, profile: &Profile) -> Result<Vec<String>, Refusal> {
    let mut lines = Vec::new();
    match request {
        Request::Process(process) => {
            process.validate()?;
            for (index, positions) in process.logits.batch().into_iter().enumerate() {
                let last = &positions[positions.len() - 1];
                lines.extend(stages(index, last, process.chain(index), &process.histories[index], profile));
            }
        }
        Request::Sample(request) => {
            for (index, tokens) in sample::run(request, profile.process)?.tokens.iter().enumerate() {
                lines.extend(stages(
                    index,
                    &request.logits[index],
                    request.chain(index),
                    request.history(index),
                    profile,
                ));
                lines.extend(tally(tokens.iter().map(|token| format!("  gives {token}"))));
            }
        }
        Request::Generate(request) => {
            let generation = Generation::new(request, profile)?;
            for (index, prompt) in request.prompts.iter().enumerate() {
                let sequences = generation.sequences(index)?;
                lines.push(format!("prompt {}", show::list(prompt)));
                if let ([only], Some(_)) = (sequences.as_slice(), &request.draft) {
                    lines.extend(at_most(blocks(only)));
                }
                let outputs =
                    sequences.into_iter().map(|it| output::of(&generation, index, it.tokens, it.finish));
                lines.extend(tally(outputs.map(|output| gives(&output))));
            }
        }
        Request::ApplyMask(request) => {
            let buffer = mask::apply(request)?.logits;
            let kept = |row: &[Real]| {
                show::set((0..).zip(row).filter(|(_, it)| it.0.is_finite()).map(|(token, _)| token))
            };
            lines = at_most(
                buffer
                    .batch()
                    .iter()
                    .enumerate()
                    .map(|(index, row)| format!("row {index} keeps {}", kept(&row[0]))),
            );
        }
        Request::Matcher(request) => {
            let answer = mask::run_script(request)?;
            lines.push(format!("at the start it {}", matcher_state(Some(&answer.mask))));
            lines.extend(at_most(request.script.iter().zip(&answer.steps).map(|(action, step)| {
                let call = match (action, step.accepted) {
                    (Action::Accept(tokens), Some(taken)) => {
                        format!("accept {} takes {taken}", show::list(tokens))
                    }
                    (Action::Rollback(count), _) => format!("roll back {count}"),
                    _ => json!(action).to_string(),
                };
                format!("{call}: it {}", matcher_state(step.mask.as_ref()))
            })));
        }
        _ => {}
    }
    Ok(lines)
}

pub(crate) fn matcher_state(mask: Option<&Mask>) -> String {
    mask.map_or("has ended".into(), |mask| format!("allows {}", show::mask(mask)))
}

/// Each distinct line once, with how often it came if it came more than once.
pub(crate) fn tally(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut counts = BTreeMap::new();
    lines.for_each(|line| *counts.entry(line).or_insert(0) += 1);
    at_most(
        counts
            .into_iter()
            .map(|(line, count)| if count == 1 { line } else { format!("{line}, {count} times") }),
    )
}

/// A row after each processor of its chain.
fn stages(
    index: usize,
    logits: &[Real],
    chain: &[Processor],
    history: &[Token],
    profile: &Profile,
) -> Vec<String> {
    let mut row: Vec<f32> = logits.iter().map(|logit| logit.0).collect();
    let mut lines = vec![format!("row {index} {}, history {}", show::list(logits), show::list(history))];
    for processor in profile.process.in_order(chain).iter() {
        apply(processor, history, &mut row, profile.process);
        lines.push(format!("  {} ─▶ {}", processor.kind(), show::list(&row)));
    }
    lines
}

fn blocks(generated: &Generated) -> impl Iterator<Item = String> {
    let mut rest = generated.tokens.as_slice();
    generated.blocks.iter().map(move |(drafted, count)| {
        let added;
        (added, rest) = rest.split_at(*count);
        format!("  drafts {} ─▶ adds {}", show::list(drafted), show::list(added))
    })
}

fn gives(output: &Output) -> String {
    let mut parts = vec![show::list(&output.tokens)];
    parts.extend(output.finish.map(|finish| finish.to_string()));
    parts.extend(output.text.as_deref().map(show::quoted));
    if let Some(chunks) = &output.stream {
        parts.push(format!(
            "in the chunks {}",
            show::list(&Vec::from_iter(chunks.iter().map(|it| show::quoted(&it.text))))
        ));
    }
    if let Some(entries) = &output.logprobs {
        parts.push(format!(
            "at {}",
            show::list(&Vec::from_iter(entries.iter().map(|it| show::real(it.chosen.value.0))))
        ));
    }
    format!("  gives {}", parts.join(" "))
}
