//! The largest requests that are answered, in the order of `docs/limits.md`. Anything beyond is refused as
//! `over_limit`, before allocating.

use std::fmt::Display;

pub use logitmus_text::limits as text;

use crate::{Code, Refusal};

pub const VOCAB_SIZE: usize = 1 << 20;
pub const BEAM_WIDTH: usize = 4096;
pub const BATCH: usize = 4096;
/// The length of a prompt, a prefix or a history.
pub const CONTEXT: usize = 1 << 21;
/// `max_new_tokens` and `min_new_tokens`.
pub const NEW_TOKENS: usize = 1 << 18;
/// The length of a stop, a bad word or an n-gram.
pub const TOKENS: usize = 1 << 16;
pub const EOS_IDS: usize = 4096;
pub const PROCESSORS: usize = 64;
/// The different constraints on text among the rows of a batch.
pub const TEXT_CONSTRAINTS: usize = 64;
pub const DRAFT_LENGTH: usize = 256;
/// The tokens of all markers of a constraint.
pub const MARKER_TOKENS: usize = 64;
pub const NODES: usize = 1 << 20;
/// The edges of a constraint's table.
pub const EDGES: usize = 1 << 27;

// These bound an answer, so that it fits a line of the protocol.

/// The beams of one step, or the repeats of a whole batch.
pub const SEQUENCES: usize = 1 << 20;
/// The rows that a request may ask of its models, and so the tokens of its answer.
pub const ROWS: usize = 1 << 23;
pub const DRAWS: usize = 1 << 23;
/// Rows × words a row: the masks of one answer.
pub const MASK_WORDS: usize = 1 << 24;
/// The bytes of the texts of one answer, and of the names in its log-probabilities.
pub const TEXT_BYTES: usize = 1 << 23;
/// The chunks of one answer, or its log-probabilities.
pub const ENTRIES: usize = 1 << 19;
/// The logits that a request holds itself.
pub const GIVEN_LOGITS: usize = 10_000_000;
/// The same for `sample`, whose answer does not repeat them.
pub const SAMPLED_LOGITS: usize = 20_000_000;

// These bound the work.

/// Batch × width × vocabulary: the logits of one step.
pub const STEP_LOGITS: usize = 1 << 29;
/// Rows × vocabulary: the logits of a whole request.
pub const REQUEST_LOGITS: usize = 1 << 37;
/// Rows × sequence length: the tokens that the histories of all steps hold.
pub const HISTORY_TOKENS: usize = 1 << 38;
/// Rows × what processors, stop rules and a constraint read for one. See `validate/work.rs`.
pub const RULE_READS: usize = 1 << 42;
/// States × the bytes of all tokens, to build a pattern's table.
pub const TABLE_BYTES_READ: usize = 1 << 34;

/// Built-in backends leave `observed` out of an answer in which it would hold more tokens than this.
pub const OBSERVED_TOKENS: usize = 1 << 22;

/// Refuses a product of sizes that is beyond its limit.
pub fn check(field: impl Display, factors: &[usize], limit: usize) -> Result<(), Refusal> {
    let size = factors.iter().fold(1_usize, |product, &factor| product.saturating_mul(factor));
    if size > limit {
        let or_more = if size == usize::MAX { " or more" } else { "" };
        return Err(Refusal::at(
            Code::OverLimit,
            field,
            format_args!("{size}{or_more} is over the limit of {limit}"),
        ));
    }
    Ok(())
}
