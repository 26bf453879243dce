//! The specification's definitions in plain f64. Of the oracle, only the scripted model is used.

use logitmus_common::model::Script;
use logitmus_oracle::Token;
use logitmus_oracle::request::{ConstraintSpec, Generate, Processor, ScriptedModel};

pub(crate) const BANNED: f64 = f64::NEG_INFINITY;

pub(crate) fn logits(model: &ScriptedModel, history: &[Token]) -> Vec<f64> {
    Script::new(model).logits(history).into_iter().map(f64::from).collect()
}

pub(crate) fn log_softmax(row: &[f64]) -> Vec<f64> {
    let best = row.iter().copied().fold(BANNED, f64::max);
    let ln_sum = row.iter().map(|value| (value - best).exp()).sum::<f64>().ln();
    row.iter().map(|&value| if value == BANNED { BANNED } else { value - best - ln_sum }).collect()
}

/// One token's value after a processor. `top_p` and `min_p` are not here: their cuts need a margin.
fn processed(processor: &Processor, history: &[Token], row: &[f64], token: Token) -> f64 {
    let value = row[token as usize];
    let count = history.iter().filter(|&&seen| seen == token).count() as f64;
    let extended = [history, &[token]].concat();
    let unless = |is_banned| if is_banned { BANNED } else { value };
    match processor {
        Processor::Temperature { value: divisor } => value / divisor,
        Processor::TopK { k } => unless(row.iter().filter(|&&other| other > value).count() >= *k),
        Processor::RepetitionPenalty { .. } if count == 0.0 => value,
        Processor::RepetitionPenalty { penalty } if value > 0.0 => value / penalty,
        Processor::RepetitionPenalty { penalty } => value * penalty,
        Processor::FrequencyPenalty { penalty } => value - count * penalty,
        Processor::PresencePenalty { penalty } => value - count.min(1.0) * penalty,
        Processor::NoRepeatNgram { size } => {
            unless(history.windows(*size).any(|gram| extended.ends_with(gram)))
        }
        Processor::BadWords { sequences } => unless(sequences.iter().any(|word| extended.ends_with(word))),
        Processor::LogitBias { bias } => {
            value
                + bias.iter().filter(|entry| entry.0 == token).map(|entry| f64::from(entry.1.0)).sum::<f64>()
        }
        Processor::AllowedTokens { tokens } => unless(!tokens.contains(&token)),
        Processor::ForbiddenTokens { tokens } => unless(tokens.contains(&token)),
        other => panic!("no witness for {other:?}"),
    }
}

pub(crate) fn process(chain: &[Processor], history: &[Token], row: Vec<f64>) -> Vec<f64> {
    chain.iter().fold(row, |row, processor| {
        (0..row.len() as Token).map(|token| processed(processor, history, &row, token)).collect()
    })
}

/// Whether a constraint allows `token` after `before`, which it allows and which has no EOS.
pub(crate) fn allows(constraint: &ConstraintSpec, eos: &[Token], before: &[Token], token: Token) -> bool {
    let extended = [before, &[token]].concat();
    match constraint {
        ConstraintSpec::Trie { sequences } if eos.contains(&token) => {
            sequences.iter().any(|member| member == before)
        }
        ConstraintSpec::Trie { sequences } => sequences.iter().any(|member| member.starts_with(&extended)),
        ConstraintSpec::Automaton { start, accepting, edges } => {
            let follow = |state, &token: &Token| {
                edges.iter().find(|edge| (edge.0, edge.1) == (state, token)).map(|edge| edge.2)
            };
            let walk = |tokens: &[Token]| tokens.iter().try_fold(*start, follow);
            if eos.contains(&token) {
                walk(before).is_some_and(|state| accepting.contains(&state))
            } else {
                walk(&extended).is_some()
            }
        }
        other => panic!("no witness for {other:?}"),
    }
}

/// Bans what the minimum length and the constraint forbid after `generated`.
pub(crate) fn mask(
    constraint: Option<&ConstraintSpec>,
    eos: &[Token],
    least: usize,
    generated: &[Token],
    row: &mut [f64],
) {
    for (token, value) in (0..).zip(row) {
        let is_early = generated.len() < least && eos.contains(&token);
        if is_early || constraint.is_some_and(|constraint| !allows(constraint, eos, generated, token)) {
            *value = BANNED;
        }
    }
}

/// The row that a generation without beams chooses from, after its first prompt and `generated`.
pub(crate) fn next_row(request: &Generate, generated: &[Token]) -> Vec<f64> {
    let history = [&request.prompts[0], generated].concat();
    let mut row = logits(&request.model, &history);
    mask(request.constraint.as_ref(), &request.eos, request.min_new_tokens, generated, &mut row);
    process(&request.processors, &history, row)
}
