//! Logit processors, as in `docs/spec/processors.md`.

use std::cmp::Ordering;

use logitmus_common::arithmetic::ROW_BITS;
use logitmus_protocol::profile::{ProcessChoices, Scope, TopKTies, TopPEdge, TopPTies, TypicalPTies};
use logitmus_protocol::reply::LogitsAnswer;
use logitmus_protocol::request::{Process, Processor};
use logitmus_protocol::{Real, Refusal, Token, known};

use crate::arithmetic::{maximum, weight};
use crate::typical::Typicality;

/// The value of a token that may not be chosen.
pub const BANNED: f32 = f32::NEG_INFINITY;

/// Validates and answers a request. Only the last position of each batch row changes.
pub fn run(request: &Process, choices: ProcessChoices) -> Result<LogitsAnswer, Refusal> {
    request.validate()?;
    let mut logits = request.logits.clone();
    for (index, last) in logits.last_positions_mut().into_iter().enumerate() {
        let mut row: Vec<f32> = last.iter().map(|logit| logit.0).collect();
        apply_chain(request.chain(index), &request.histories[index], &mut row, choices);
        *last = row.into_iter().map(Real).collect();
    }
    Ok(LogitsAnswer::new(logits))
}

/// Applies valid processors in order.
pub fn apply_chain(chain: &[Processor], history: &[Token], row: &mut [f32], choices: ProcessChoices) {
    Past::whole(history).apply_chain(chain, row, choices);
}

/// A history that begins with a prompt, which a profile may hide from some processors.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub history: &'a [Token],
    pub prompt_length: usize,
}

impl<'a> Past<'a> {
    /// One that every processor sees whole.
    pub fn whole(history: &'a [Token]) -> Self {
        Self { history, prompt_length: 0 }
    }

    pub fn apply(self, processor: &Processor, row: &mut [f32], choices: ProcessChoices) {
        let hidden =
            if choices.scope_of(processor) == Some(Scope::Generated) { self.prompt_length } else { 0 };
        apply(processor, &self.history[hidden..], row, choices);
    }

    pub fn apply_chain(self, chain: &[Processor], row: &mut [f32], choices: ProcessChoices) {
        choices.in_order(chain).iter().for_each(|processor| self.apply(processor, row, choices));
    }
}

/// Applies one valid processor. A value that overflows upwards stays at the largest f32.
pub fn apply(processor: &Processor, history: &[Token], row: &mut [f32], choices: ProcessChoices) {
    use known::Processor::*;
    match processor.known() {
        Temperature { value } => row.iter_mut().for_each(|logit| *logit /= *value as f32),
        TopK { k } => keep_best(row, *k, choices.top_k_ties == TopKTies::Kept),
        TopP { p } => {
            let size = nucleus_size(row, &ranked(row), *p, choices.top_p_edge);
            keep_best(row, size, choices.top_p_ties == TopPTies::Kept)
        }
        TypicalP { p } => {
            let (order, typicality) = (ranked_for(processor, row), Typicality::of(row));
            let size = nucleus_size(row, &order, *p, TopPEdge::Reached);
            let keep_ties = choices.typical_p_ties == TypicalPTies::Kept;
            keep_first(row, &order, size, |last, other| keep_ties && typicality.compare(last, other).is_eq());
        }
        MinKeep { count, processor } => {
            let before = row.to_vec();
            apply(processor, history, row, choices);
            for token in ranked_for(processor, &before).into_iter().take(*count) {
                row[token as usize] = before[token as usize];
            }
        }
        PenaltyWindow { size, processor } => {
            apply(processor, &history[history.len().saturating_sub(*size)..], row, choices)
        }
        MinP { p } => {
            let (best, least) = (maximum(row), p * (1_u64 << ROW_BITS) as f64);
            row.iter_mut()
                .filter(|logit| (weight(**logit, best) as f64) < least)
                .for_each(|logit| *logit = BANNED);
        }
        RepetitionPenalty { penalty } => {
            let penalty = *penalty as f32;
            penalise(row, history, |logit, _| if logit > 0.0 { logit / penalty } else { logit * penalty });
        }
        FrequencyPenalty { penalty } => {
            penalise(row, history, |logit, count| logit - count as f32 * *penalty as f32);
        }
        PresencePenalty { penalty } => penalise(row, history, |logit, _| logit - *penalty as f32),
        NoRepeatNgram { size } => ban(row, completions(history, history.windows(*size))),
        BadWords { sequences } => ban(row, completions(history, sequences.iter().map(Vec::as_slice))),
        LogitBias { bias } => bias.iter().for_each(|&(token, amount)| row[token as usize] += amount.0),
        AllowedTokens { tokens } => keep_only(row, tokens),
        ForbiddenTokens { tokens } => ban(row, tokens.iter().copied()),
    }
    row.iter_mut().for_each(|logit| *logit = logit.min(f32::MAX));
}

/// Bans these tokens.
pub fn ban(row: &mut [f32], tokens: impl IntoIterator<Item = Token>) {
    tokens.into_iter().for_each(|token| row[token as usize] = BANNED);
}

/// Bans all other tokens.
pub fn keep_only(row: &mut [f32], tokens: &[Token]) {
    let kept: Vec<f32> = tokens.iter().map(|&token| row[token as usize]).collect();
    row.fill(BANNED);
    tokens.iter().zip(kept).for_each(|(&token, logit)| row[token as usize] = logit);
}

/// The tokens that are not banned.
pub fn support(row: &[f32]) -> impl Iterator<Item = Token> {
    (0..).zip(row).filter(|(_, logit)| logit.is_finite()).map(|(token, _)| token)
}

/// The support, best first, and by token id among equals.
pub fn ranked(row: &[f32]) -> Vec<Token> {
    let mut tokens: Vec<Token> = support(row).collect();
    tokens.sort_by(by_rank(row));
    tokens
}

/// The support, in the order of which a truncation keeps a prefix.
pub fn ranked_for(truncation: &Processor, row: &[f32]) -> Vec<Token> {
    let Processor::TypicalP { .. } = truncation.unwrapped() else { return ranked(row) };
    let (mut tokens, typicality) = (Vec::from_iter(support(row)), Typicality::of(row));
    tokens.sort_by(|&left, &right| typicality.compare(row[left as usize], row[right as usize]));
    tokens
}

fn by_rank(row: &[f32]) -> impl Fn(&Token, &Token) -> Ordering {
    // Adding zero makes -0 equal to 0.
    let value = |token: &Token| row[*token as usize] + 0.0;
    move |left, right| value(right).total_cmp(&value(left)).then(left.cmp(right))
}

/// Changes each distinct token of the history once, given its value and how often it occurs.
fn penalise(row: &mut [f32], history: &[Token], change: impl Fn(f32, u32) -> f32) {
    let mut counts = vec![0; row.len()];
    history.iter().for_each(|&token| counts[token as usize] += 1);
    for (logit, count) in row.iter_mut().zip(counts).filter(|&(_, count)| count > 0) {
        *logit = change(*logit, count);
    }
}

/// The last token of each sequence whose other tokens end the history.
fn completions<'a>(
    history: &[Token],
    sequences: impl Iterator<Item = &'a [Token]>,
) -> impl Iterator<Item = Token> {
    sequences
        .filter_map(<[Token]>::split_last)
        .filter(|(_, rest)| history.ends_with(rest))
        .map(|(&last, _)| last)
}

fn keep_best(row: &mut [f32], count: usize, keep_ties: bool) {
    let mut tokens: Vec<Token> = support(row).collect();
    if tokens.len() > count {
        tokens.select_nth_unstable_by(count - 1, by_rank(row));
        keep_first(row, &tokens, count, |last, other| keep_ties && other == last);
    }
}

/// Bans what follows the first `count` tokens of `order`, unless its value `stays_with` the last of them.
fn keep_first(row: &mut [f32], order: &[Token], count: usize, stays_with: impl Fn(f32, f32) -> bool) {
    let Some((kept, rest)) = order.split_at_checked(count) else { return };
    let last_kept = row[kept[count - 1] as usize];
    for &token in rest {
        if !stays_with(last_kept, row[token as usize]) {
            row[token as usize] = BANNED;
        }
    }
}

/// The length of the smallest prefix of `order` whose probability reaches or passes `mass`: at least 1.
fn nucleus_size(row: &[f32], order: &[Token], mass: f64, edge: TopPEdge) -> usize {
    // Only the whole support reaches 1, though the weights of its tail round to nothing.
    if mass >= 1.0 {
        return row.len();
    }
    let best = maximum(row);
    let weights: Vec<u64> = order.iter().map(|&token| weight(row[token as usize], best)).collect();
    let exact = mass * weights.iter().sum::<u64>() as f64;
    let needed = if edge == TopPEdge::Passed { exact as u64 + 1 } else { exact.ceil() as u64 };
    let mut reached = 0;
    let crossing = weights.iter().position(|weight| {
        reached += weight;
        reached >= needed
    });
    crossing.map_or(row.len(), |index| index + 1)
}
