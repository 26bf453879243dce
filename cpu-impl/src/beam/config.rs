//! What a beam search is asked to do.

use logitmus_protocol::profile::FinishingRanks;
use logitmus_protocol::{Token, limits};

use super::plan::Plan;
use crate::constraint::CpuConstraint;
use crate::error::{Result, no_fast_path};

/// Rows × vocabulary: the logits of one step.
const MAX_LOGITS: usize = 1 << 31;
/// Rows × `max_new_tokens`: the tokens of all histories.
const MAX_HISTORY_TOKENS: usize = 1 << 28;
/// The special tokens that all beams keep room for.
const MAX_SPECIALS: usize = 1 << 26;

/// The settings of a batch of searches. A choice of the profile that has no fast path is an error, never ignored.
pub type BeamConfig = logitmus_common::step::BeamConfig<CpuConstraint>;

pub(super) fn validate(config: &BeamConfig, prompts: &[Vec<Token>]) -> Result<()> {
    config.validate(prompts)?;
    let rows = prompts.len() * config.beam_width;
    limits::check("prompts × beam_width × vocab_size", &[rows, config.vocab_size], MAX_LOGITS)?;
    limits::check(
        "prompts × beam_width × max_new_tokens",
        &[rows, config.max_new_tokens],
        MAX_HISTORY_TOKENS,
    )?;
    if config.constraint.iter().any(CpuConstraint::starts_late) && config.profile.stop.departs_before_marker()
    {
        return Err(no_fast_path("profile.stop", "a choice about what precedes a marker"));
    }
    if config.profile.beam.at_width(config.beam_width).finishing_ranks == FinishingRanks::BeforeKLive {
        return Err(no_fast_path("profile.beam.finishing_ranks", "before_k_live"));
    }
    config.constraint.iter().try_for_each(|constraint| constraint.require_fit(config.vocab_size, &config.eos))
}

/// For each prompt, the special tokens that each of its beams keeps room for.
pub(super) fn rooms_for_specials(plan: &Plan, prompts: &[Vec<Token>]) -> Result<Vec<usize>> {
    let rooms =
        Vec::from_iter(prompts.iter().map(|prompt| plan.rules.room_for_own_specials(prompt, &plan.config)));
    let field = "prompts × beam_width × the tokens that a beam's history can penalise, ban or stop at";
    let in_windows = prompts.iter().flat_map(|prompt| {
        plan.rules.windows.iter().map(|window| window.room(prompt, plan.config.max_new_tokens))
    });
    limits::check(
        field,
        &[plan.config.beam_width, in_windows.chain(rooms.iter().copied()).sum()],
        MAX_SPECIALS,
    )?;
    Ok(rooms)
}
