//! Refuses a request whose fields are each within their limits, but which asks for too much as a whole.
//!
//! It counts the worst case, so that every backend refuses the same requests, and does so before starting.

use super::processor;
use crate::checks::Checked;
use crate::request::{BeamSettings, ConstraintSpec, Generate, Hex, Processor, Verify, VerifyTree};
use crate::{Token, limits};

/// Sorting a row costs about as much as reading it this many times.
pub(crate) const READS_A_SORT: usize = 32;

/// The sizes of one row.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub vocab_size: usize,
    pub history: usize,
    pub vocabulary: Option<&'a [Hex]>,
}

impl Row<'_> {
    /// The values that the costliest of a request's chains reads.
    pub(crate) fn chain_reads(self, shared: &[Processor], own: &[Vec<Processor>]) -> usize {
        let reads = |chain: &[Processor]| chain.iter().map(|it| processor::reads(it, self)).sum();
        own.iter().map(|chain| reads(chain)).fold(reads(shared), usize::max)
    }

    /// A text constraint reads every token's bytes, and sorts those that it allows.
    pub(crate) fn constraint_reads(self, constraint: Option<&ConstraintSpec>) -> usize {
        match constraint.is_some_and(ConstraintSpec::needs_vocabulary) {
            true => self.token_lengths().sum::<usize>() + READS_A_SORT * self.vocab_size,
            false if constraint.is_some_and(ConstraintSpec::starts_late) => self.vocab_size,
            false => 0,
        }
    }

    /// What the costliest of a request's constraints reads.
    fn row_constraint_reads(self, shared: &Option<ConstraintSpec>, own: &[Option<ConstraintSpec>]) -> usize {
        let all = own.iter().chain([shared]).flatten();
        self.constraint_reads(all.max_by_key(|it| (it.needs_vocabulary(), it.starts_late())))
    }

    fn token_lengths(self) -> impl Iterator<Item = usize> {
        self.vocabulary.into_iter().flatten().map(|token| token.0.len())
    }
}

pub(crate) fn total_length<T>(lists: &[impl AsRef<[T]>]) -> usize {
    lists.iter().map(|list| list.as_ref().len()).sum()
}

pub(crate) fn longest(lists: &[Vec<Token>]) -> usize {
    lists.iter().map(Vec::len).max().unwrap_or(0)
}

/// Limits `rows`, which `name` describes, by what their rules read for each.
pub(crate) fn rule_reads(name: &str, rows: usize, reads: usize) -> Checked {
    limits::check(format_args!("{name} × what the rules read for a row"), &[rows, reads], limits::RULE_READS)
}

/// The masks of an answer.
pub(crate) fn masks(name: &str, masks: usize, row: Row, constraint: &ConstraintSpec) -> Checked {
    limits::check(
        format_args!("{name} × mask words"),
        &[masks, row.vocab_size.div_ceil(32)],
        limits::MASK_WORDS,
    )?;
    rule_reads(name, masks, row.constraint_reads(Some(constraint)))
}

/// The rows that a generation asks of its models.
fn model_rows(name: &str, rows: usize, row: Row) -> Checked {
    limits::check(name, &[rows], limits::ROWS)?;
    limits::check(format_args!("{name} × vocab_size"), &[rows, row.vocab_size], limits::REQUEST_LOGITS)?;
    limits::check(format_args!("{name} × sequence length"), &[rows, row.history], limits::HISTORY_TOKENS)
}

impl BeamSettings<'_> {
    /// Checks the work of whole searches under valid settings.
    pub fn validate_work(&self, prompts: &[Vec<Token>], constraint: Option<&ConstraintSpec>) -> Checked {
        let Self { vocab_size, max_new_tokens: steps, stop_sequences, stop_strings, vocabulary, .. } = *self;
        let beams = prompts.len() * self.beam_width;
        let row = Row { vocab_size, history: longest(prompts) + steps, vocabulary };
        limits::check("prompts × beam_width", &[beams], limits::SEQUENCES)?;
        let name = "prompts × beam_width × max_new_tokens";
        model_rows(name, beams * steps, row)?;
        // Every token is a candidate, and meets the stop rules.
        let stop_reads = vocab_size * (self.eos.len() + stop_sequences.len() + stop_strings.len())
            + total_length(stop_sequences)
            + row.token_lengths().sum::<usize>() * total_length(stop_strings);
        let reads = row.chain_reads(self.processors, &[]) + row.constraint_reads(constraint);
        rule_reads(name, beams * steps, reads + stop_reads)
    }
}

pub(crate) fn generate(request: &Generate) -> Checked {
    let Generate { prompts, max_new_tokens: steps, .. } = request;
    let (sequences, vocab_size) = (prompts.len() * request.count, request.model.vocab_size);
    let row =
        Row { vocab_size, history: longest(prompts) + steps, vocabulary: request.vocabulary.as_deref() };
    limits::check("prompts × count", &[sequences], limits::SEQUENCES)?;
    let name = "prompts × count × max_new_tokens";
    model_rows(name, sequences * steps, row)?;
    if let Some(draft) = &request.draft {
        model_rows(&format!("{name} × (1 + draft.length)"), sequences * steps * (1 + draft.length), row)?;
    }
    let longest_token = row.token_lengths().fold(1, usize::max);
    shown(request, name, sequences * steps, longest_token)?;
    // Only the chosen token meets the stop rules.
    let stop_reads = request.eos.len()
        + total_length(&request.stop_sequences)
        + longest_token * total_length(&request.stop_strings);
    let reads = row.chain_reads(&request.processors, &[])
        + row.row_constraint_reads(&request.constraint, &request.row_constraints);
    // Log-probabilities make the row a second time, and rank it.
    let logprob_reads = request.logprobs.map_or(0, |_| reads + READS_A_SORT * vocab_size);
    rule_reads(name, sequences * steps, reads + stop_reads + logprob_reads)
}

/// The text and the log-probabilities of so many `tokens`, which `name` describes.
fn shown(request: &Generate, name: &str, tokens: usize, longest_token: usize) -> Checked {
    let (name, entries) = match (request.logprobs, &request.text) {
        (Some(top), _) => {
            (format!("{name} × (1 + logprobs)"), tokens * (1 + top.min(request.model.vocab_size)))
        }
        (None, Some(_)) => (name.to_string(), tokens),
        (None, None) => return Ok(()),
    };
    limits::check(&name, &[entries], limits::ENTRIES)?;
    limits::check(format_args!("{name} × the longest token"), &[entries, longest_token], limits::TEXT_BYTES)
}

pub(crate) fn verify(request: &Verify) -> Checked {
    let Verify { trees, count, .. } = request;
    let levels = Vec::from_iter(trees.iter().map(VerifyTree::levels));
    let lengths =
        trees.iter().zip(&levels).map(|(tree, levels)| tree.prompt.len() + tree.prefix.len() + levels);
    let (vocab_size, vocabulary) = (request.model.vocab_size, request.vocabulary.as_deref());
    let row = Row { vocab_size, history: lengths.max().unwrap_or(0), vocabulary };
    limits::check("trees × count", &[trees.len(), *count], limits::SEQUENCES)?;
    // A verification copies its history, and may look at every node.
    let tokens =
        trees.iter().map(|tree| tree.prompt.len() + tree.prefix.len() + tree.draft_tokens.len()).sum();
    limits::check("count × the tokens of the trees", &[*count, tokens], limits::HISTORY_TOKENS)?;
    let reads = row.chain_reads(&request.processors, &request.row_processors)
        + row.row_constraint_reads(&request.constraint, &request.row_constraints);
    let probabilities = trees.iter().map(|tree| total_length(&tree.draft_probs)).sum();
    limits::check("draft_probs", &[probabilities], limits::GIVEN_LOGITS)?;
    limits::check("count × draft_probs", &[*count, probabilities], limits::REQUEST_LOGITS)?;
    rule_reads("count × levels", count * levels.iter().sum::<usize>(), reads)
}
