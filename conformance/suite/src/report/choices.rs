//! Which of an engine's choices a right reply depends on.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_fixtures::Case;
use logitmus_protocol::{Profile, Reply, Rule};
use serde_json::json;

use crate::judge::{Examination, Finding, Judge, Judgement};

/// The choices that are not the reference's, such as `beam.score`, with their values.
pub fn departures(profile: &Profile) -> BTreeMap<String, String> {
    let (own, reference) = (json!(profile), json!(Profile::default()));
    let mut found = BTreeMap::new();
    for (group, choices) in own.as_object().into_iter().flatten().filter(|(group, _)| *group != "server") {
        for (name, value) in choices.as_object().into_iter().flatten() {
            if *value != reference[group][name] {
                let spelling = value.as_str().map_or_else(|| value.to_string(), String::from);
                found.insert(format!("{group}.{name}"), spelling);
            }
        }
    }
    found
}

fn with_reference_value(profile: &Profile, choice: &str) -> Option<Profile> {
    let (mut own, reference) = (json!(profile), json!(Profile::default()));
    let pointer = format!("/{}", choice.replace('.', "/"));
    *own.pointer_mut(&pointer)? = reference.pointer(&pointer)?.clone();
    serde_json::from_value(own).ok()
}

/// No choice touches ancestry. Histories that another profile does not expect are those of other live beams.
fn rule_at_issue(finding: Finding) -> String {
    match Rule::from_id(&finding.rule) {
        Some(Rule::BeamHookSeesAncestry | Rule::BeamCacheFollowsParent) => {
            Rule::BeamBestCandidates.to_string()
        }
        _ => finding.rule,
    }
}

/// Judges a right reply again under the reference profile. If it is wrong there, each choice is taken back
/// in turn, to find the rules that would be broken without it.
pub(crate) fn relied_on(judge: &Judge, case: &Case, reply: &Reply) -> BTreeMap<String, BTreeSet<String>> {
    let choices = Vec::from_iter(departures(&judge.profile).into_keys());
    let mut by_rule = BTreeMap::<String, BTreeSet<String>>::new();
    if choices.is_empty() {
        return by_rule;
    }
    let request = case.request();
    let examine = |profile| {
        let judge = Judge { greeting: judge.greeting.clone(), profile, is_bit_exact: false };
        match judge.judge(&request, case.exact, reply) {
            Judgement::Examined(exam) => *exam,
            _ => Examination::default(),
        }
    };
    let broken_under = |profile| Vec::from_iter(examine(profile).findings.into_iter().map(rule_at_issue));
    let under_reference = broken_under(Profile::default());
    if under_reference.is_empty() {
        return by_rule;
    }
    for choice in &choices {
        for rule in with_reference_value(&judge.profile, choice).map(broken_under).unwrap_or_default() {
            by_rule.entry(rule).or_default().insert(choice.clone());
        }
    }
    // Where either of two choices makes the reply right, no single one is to be named.
    by_rule.retain(|rule, _| under_reference.contains(rule));
    for rule in under_reference {
        by_rule.entry(rule).or_default();
    }
    // A profile that promises nothing about a rule leaves it untested, which is not to be right about it.
    for rule in examine(judge.profile.clone()).untested.keys() {
        by_rule.remove(rule.id());
    }
    by_rule
}
