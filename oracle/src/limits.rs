//! The largest requests that are answered. Anything beyond is refused as `over_limit`, before allocating.

use std::fmt::Display;

use crate::{Code, Refusal};

pub const VOCAB_SIZE: usize = 1 << 20;
pub const BEAM_WIDTH: usize = 4096;
pub const BATCH: usize = 4096;
/// `max_new_tokens`, and the length of a prompt or a history.
pub const TOKENS: usize = 1 << 16;
/// Batch × width × vocabulary: the logits of one step.
pub const STEP_LOGITS: usize = 1 << 29;
/// Batch × width × vocabulary × steps: the logits of a whole request.
pub const REQUEST_LOGITS: usize = 1 << 33;
/// Batch × width × sequence length × steps: the tokens that the histories of all steps hold.
pub const HISTORY_TOKENS: usize = 1 << 33;
pub const PROCESSORS: usize = 64;
/// The draws of one request, and so the tokens of its answer.
pub const DRAWS: usize = 1 << 24;
pub const DRAFT_LENGTH: usize = 256;
pub const NODES: usize = 1 << 20;
/// Rows × words a row: the masks of one answer.
pub const MASK_WORDS: usize = 1 << 27;
/// The edges of a constraint's table.
pub const EDGES: usize = 1 << 27;
/// Built-in backends leave `observed` out of an answer in which it would hold more tokens than this.
pub const OBSERVED_TOKENS: usize = 1 << 22;

/// Refuses a product of sizes that is beyond its limit.
pub fn check(field: impl Display, factors: &[usize], limit: usize) -> Result<(), Refusal> {
    let size = factors.iter().fold(1_usize, |product, &factor| product.saturating_mul(factor));
    if size > limit {
        return Err(Refusal::at(Code::OverLimit, field, format_args!("{size} is over the limit of {limit}")));
    }
    Ok(())
}
