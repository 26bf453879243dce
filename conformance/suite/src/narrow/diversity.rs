//! Whether a search fails because of its diversity rate or its groups' penalty.

use logitmus_analysis::features::{Feature, contrast};
use logitmus_protocol::{Request, Rule};

use super::Witness;
use super::processors::{controls, with_evidence};
use crate::judge::Finding;

/// What a wrong bonus or penalty looks like.
const SYMPTOMS: [Rule; 5] = [
    Rule::BeamBestCandidates,
    Rule::BeamFinishers,
    Rule::BeamPoolKeepsBest,
    Rule::BeamStopTest,
    Rule::BeamScoreIsFrozen,
];

/// The feature that a search has, its rule, and the search without it.
fn suspect(request: &Request) -> Option<(Feature, Rule, Request)> {
    let Request::BeamSearch(_) = request else { return None };
    [
        (Feature::DiversityRate, Rule::BeamDiversityRate),
        (Feature::DiversityPenalty, Rule::BeamDiversityPenalty),
    ]
    .into_iter()
    .find_map(|(feature, rule)| Some((feature, rule, contrast(request, feature)?)))
}

pub(super) fn questions(request: &Request) -> Vec<Request> {
    suspect(request).map_or(Vec::new(), |(.., plain)| controls(&plain).chain([plain.clone()]).collect())
}

pub(super) fn blame(request: &Request, findings: &mut Vec<Finding>, witness: &mut Witness) {
    let symptom = findings.iter().position(|it| SYMPTOMS.iter().any(|rule| it.rule == rule.id()));
    let (Some(symptom), Some((feature, rule, plain))) = (symptom, suspect(request)) else { return };
    if witness.passes(&plain) && controls(&plain).all(|control| witness.fails(&control) != Some(true)) {
        let Finding { cause, .. } = findings[symptom].clone();
        let cause = Some(with_evidence(&format!("it passes without {}", feature.name()), cause));
        findings.insert(symptom, Finding { rule: rule.id().into(), cause, ..findings[symptom].clone() });
    }
}
