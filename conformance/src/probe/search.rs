//! Looks for the profile under which the fewest replies fail. There are too many to try them all.

use logitmus_protocol::Profile;
use logitmus_protocol::profile::{OwnScope, Scope};

use super::choices::{Choice, changes, pairs};
use super::evidence::{Evidence, Hypothesis};
use super::support::Support;

pub(crate) fn best_profile(evidence: &Evidence, choices: &[Choice], in_pairs: bool) -> Hypothesis {
    let mut best = evidence.weigh(Profile::default());
    loop {
        let before = best.misfit();
        for choice in choices {
            for value in &choice.values {
                best = improved(evidence, &best, choice.set(&best.profile, value)).unwrap_or(best);
            }
        }
        if best.misfit() == before {
            // Two choices can be wrong so that changing either alone makes things worse.
            let changes = if in_pairs { changes(choices, &best.profile) } else { Vec::new() };
            let better = pairs(choices, &best.profile, &changes)
                .map(|(_, profile)| profile)
                .chain(with_only_repetition_seeing_the_prompt(&best.profile))
                .find_map(|profile| improved(evidence, &best, profile));
            match better {
                Some(better) => best = better,
                None => return plainest(evidence, choices, best),
            }
        }
    }
}

/// From hiding the prompt from every processor, that takes three changes at once.
fn with_only_repetition_seeing_the_prompt(profile: &Profile) -> Option<Profile> {
    let mut other = Some(profile.clone()).filter(|it| it.process.history == Scope::Generated)?;
    other.process.history = Scope::WithPrompt;
    (other.process.count_history, other.process.ban_history) = (OwnScope::Generated, OwnScope::Generated);
    Some(other)
}

fn improved(evidence: &Evidence, best: &Hypothesis, profile: Profile) -> Option<Hypothesis> {
    if best.failures() == 0 || profile == best.profile {
        return None;
    }
    evidence.weigh_near(best, profile, best.failures()).filter(|other| other.misfit() < best.misfit())
}

/// Moves each choice to its most preferred value that does as well.
fn plainest(evidence: &Evidence, choices: &[Choice], mut best: Hypothesis) -> Hypothesis {
    loop {
        let before = best.profile.clone();
        for choice in choices {
            let present = choice.value_in(&best.profile);
            let mut preferred = choice.values.iter().take_while(|value| **value != present);
            let as_good = preferred.find_map(|value| {
                evidence.weigh_near(&best, choice.set(&best.profile, value), best.failures())
            });
            best = as_good.or_else(|| kept_promise(evidence, choice, &best)).unwrap_or(best);
        }
        if best.profile == before {
            return best;
        }
    }
}

/// `any` would excuse a fault that shows in a dead row or a draw. So a value that nine in ten of the
/// replies that show it bear out is taken for the engine's, and the rest for faults.
fn kept_promise(evidence: &Evidence, choice: &Choice, best: &Hypothesis) -> Option<Hypothesis> {
    // A padding bit shows nothing else, so there no fault can hide.
    if choice.value_in(&best.profile) != "any" || choice.id == "tree.padding_bits" {
        return None;
    }
    let strict = choice.alternatives(&best.profile).map(|value| choice.set(&best.profile, value));
    let strict =
        strict.filter_map(|it| evidence.weigh_near(best, it, usize::MAX)).min_by_key(Hypothesis::failures)?;
    let over_any = Support::of(evidence, choice, &strict).pop()?;
    (over_any.in_favour.len() >= 9 * over_any.against).then_some(strict)
}
