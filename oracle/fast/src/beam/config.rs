//! What a beam search is asked to do.

use logitmus_oracle::{Token, limits};

use crate::constraint::CpuConstraint;
use crate::error::Result;

/// Rows × vocabulary: the logits of one step.
const MAX_LOGITS: usize = 1 << 31;
/// Rows × `max_new_tokens`: the tokens of all histories.
const MAX_HISTORY_TOKENS: usize = 1 << 28;

/// The settings of a batch of searches. Every choice of the profile is followed.
pub type BeamConfig = logitmus_oracle::step::BeamConfig<CpuConstraint>;

pub(super) fn validate(config: &BeamConfig, prompts: &[Vec<Token>]) -> Result<()> {
    config.validate(prompts)?;
    let rows = prompts.len() * config.beam_width;
    limits::check("prompts × beam_width × vocab_size", &[rows, config.vocab_size], MAX_LOGITS)?;
    limits::check(
        "prompts × beam_width × max_new_tokens",
        &[rows, config.max_new_tokens],
        MAX_HISTORY_TOKENS,
    )?;
    config.constraint.iter().try_for_each(|constraint| constraint.require_fit(config.vocab_size, &config.eos))
}
