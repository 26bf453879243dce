//! The fields that vary the beams of a search: `random`, `diversity_rate`, `beam_groups` and `diversity_penalty`.

use super::{validate_chain, work};
use crate::checks::{Checked, within};
use crate::request::{BeamSearch, BeamSettings, Random};
use crate::{Refusal, limits};

const LARGEST_DIVERSITY: f64 = 1e4;

/// Checks the settings, with the truncations that only sampling allows, and then those fields.
pub(super) fn check(search: &BeamSearch) -> Checked {
    let settings = search.settings();
    let processors = if search.random.is_some() { &[] } else { settings.processors };
    BeamSettings { processors, ..settings }.validate(&search.prompts, Some(&search.model), search.pad)?;

    within("diversity_rate", search.diversity_rate, 0.0..=LARGEST_DIVERSITY)?;
    within("diversity_penalty", search.diversity_penalty, 0.0..=LARGEST_DIVERSITY)?;
    within("beam_groups", search.beam_groups, 1..=search.beam_width)?;
    if !search.beam_width.is_multiple_of(search.beam_groups) {
        let cause = format_args!("{} does not divide a width of {}", search.beam_groups, search.beam_width);
        return Err(Refusal::invalid("beam_groups", cause));
    }
    if let [first, second, ..] = search.variety()[..] {
        return Err(Refusal::invalid(second, format_args!("cannot be given together with {first}")));
    }
    match search.random {
        None => Ok(()),
        Some(Random::Draws(_)) => Err(Refusal::invalid("random", "a beam search takes a seed, and no draws")),
        Some(Random::Seed(_)) => {
            validate_chain("processors", &search.processors, settings.vocab_size)?;
            // A draw for each candidate costs about as much as sorting them.
            let rows = [search.prompts.len(), search.beam_width, search.max_new_tokens, settings.vocab_size];
            let name = "with random, prompts × beam_width × max_new_tokens × vocab_size";
            limits::check(name, &rows, limits::RULE_READS / work::READS_A_SORT)
        }
    }
}
