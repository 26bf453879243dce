//! Which processor a failure comes from.

use logitmus_analysis::features::{Feature, contrast};
use logitmus_analysis::smaller::{chains, with_chains, with_seeded_model, without_kind};
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Request, Rule};

use super::Witness;
use crate::judge::Finding;

/// Of a kind that a chain repeats, so many are tried alone.
const MOST_OF_A_KIND: usize = 3;
/// The seeds of the other models on which a request must pass without its processors.
const CONTROL_SEEDS: [u32; 2] = [1, 2];
/// Besides its own rule, what a processor can break by giving wrong values. It cannot put results out of order,
/// overrun a limit or leave a cache behind: there it has only led the engine to another bug.
const SYMPTOMS: [Rule; 15] = [
    Rule::BeamBestCandidates,
    Rule::BeamFinishers,
    Rule::BeamPoolKeepsBest,
    Rule::BeamStopTest,
    Rule::BeamScoreIsFrozen,
    Rule::ProcessInOrder,
    Rule::ProcessBanHolds,
    Rule::SampleGreedy,
    Rule::SampleSupport,
    Rule::SampleFrequencies,
    Rule::SampleDraw,
    Rule::SampleNothingAllowed,
    Rule::ProcessLastPositionOnly,
    Rule::VerifyGreedy,
    Rule::VerifyDistribution,
];

/// Whether a right processor could lead to the finding too: by emptying a row, or by being shown the wrong position or
/// the history of a rejected draft. Such a finding stays first, and only gains the evidence.
fn may_not_be_its_fault(request: &Request, finding: &Finding) -> bool {
    let has_no_draft =
        matches!(request, Request::Verify(it) if it.trees.iter().all(|tree| tree.next_token.len() < 2));
    match Rule::from_id(&finding.rule) {
        Some(Rule::SampleNothingAllowed | Rule::ProcessLastPositionOnly) => true,
        Some(Rule::VerifyGreedy | Rule::VerifyDistribution) => !has_no_draft,
        _ => false,
    }
}

/// One processor of each kind in a request.
pub(super) fn kinds(request: &Request) -> Vec<&Processor> {
    let mut kinds: Vec<&Processor> = Vec::new();
    for processor in chains(request).flat_map(layers) {
        if kinds.iter().all(|earlier| earlier.kind() != processor.kind()) {
            kinds.push(processor);
        }
    }
    kinds
}

fn without_any(request: &Request) -> Request {
    with_chains(request, |_| Vec::new())
}

/// A processor changes the path of a generation, and so can lead it to a bug that is not the processor's.
/// Other models take other paths without it.
pub(super) fn controls(bare: &Request) -> impl Iterator<Item = Request> {
    CONTROL_SEEDS.into_iter().filter_map(|seed| with_seeded_model(bare, seed))
}

pub(super) fn without(request: &Request, kind: &str) -> Request {
    with_chains(request, |chain| without_kind(chain, kind))
}

/// A right processor can ban all that a constraint allows, and so lead to a bug in settling that conflict.
fn unconstrained(request: &Request) -> Option<Request> {
    contrast(
        request,
        request.constraint().map_or(Feature::RowConstraints, |it| Feature::Constraint(it.kind())),
    )
}

fn layers(chain: &[Processor]) -> impl Iterator<Item = &Processor> {
    chain.iter().flat_map(Processor::layers)
}

/// Each chain cut down to its first processor of a kind, to its second, and so on.
fn each_alone<'a>(request: &'a Request, kind: &'a str) -> impl Iterator<Item = Request> + 'a {
    let is_of_kind = move |processor: &&Processor| processor.kind() == kind;
    let most = chains(request).map(|chain| layers(chain).filter(is_of_kind).count()).max().unwrap_or(0);
    (0..most.min(MOST_OF_A_KIND)).map(move |index| {
        with_chains(request, |chain| Vec::from_iter(layers(chain).filter(is_of_kind).nth(index).cloned()))
    })
}

pub(super) fn questions(request: &Request) -> Vec<Request> {
    let (kinds, bare) = (kinds(request), without_any(request));
    if kinds.is_empty() {
        return Vec::new();
    }
    let about =
        |it: &&Processor| [without(request, it.kind())].into_iter().chain(each_alone(request, it.kind()));
    controls(&bare)
        .chain([bare.clone()])
        .chain(unconstrained(request))
        .chain(kinds.iter().flat_map(about))
        .collect()
}

pub(super) fn with_evidence(evidence: &str, cause: Option<String>) -> String {
    cause.map_or(evidence.into(), |cause| format!("{evidence}; {cause}"))
}

pub(super) fn blame(
    request: &Request,
    findings: &mut Vec<Finding>,
    adapter_applies: &[String],
    witness: &mut Witness,
) {
    let kinds = kinds(request);
    let mut symptoms = SYMPTOMS.into_iter().chain(kinds.iter().map(|it| it.rule()));
    if kinds.is_empty() || !symptoms.any(|rule| findings[0].rule == rule.id()) {
        return;
    }
    let bare = without_any(request);
    if !witness.passes(&bare) || controls(&bare).any(|control| witness.fails(&control) == Some(true)) {
        return;
    }
    let mut suspects = kinds.clone();
    suspects.retain(|it| kinds.len() == 1 || witness.passes(&without(request, it.kind())));
    // Asked last, even if it is the request itself, so that a failure that has gone by now blames nothing.
    suspects.retain(|it| each_alone(request, it.kind()).any(|alone| witness.fails(&alone) == Some(true)));
    let [culprit] = suspects[..] else { return };
    let rule = culprit.rule().id();
    if adapter_applies.iter().any(|applied| applied == rule) {
        return;
    }

    let evidence = format!("it fails with {} alone, and passes without it", culprit.kind());
    if let Some(shared) = findings.iter().position(|it| may_not_be_its_fault(request, it)) {
        findings[shared].cause = Some(with_evidence(&evidence, findings[shared].cause.take()));
        return findings[..=shared].rotate_right(1);
    }
    let own = findings.iter().position(|finding| finding.rule == rule);
    if own.is_none() && unconstrained(request).is_some_and(|free| witness.passes(&free)) {
        let evidence = format!("it fails only with both {} and the constraint", culprit.kind());
        findings[0].cause = Some(with_evidence(&evidence, findings[0].cause.take()));
        return;
    }
    let mut finding = match own {
        Some(index) => findings.remove(index),
        None => Finding { rule: rule.into(), cause: None, ..findings[0].clone() },
    };
    finding.cause = Some(with_evidence(&evidence, finding.cause));
    // A chain of one has no other processor, and no order.
    let refuted = Vec::from_iter(kinds.iter().map(|it| it.rule().id()).chain([Rule::ProcessInOrder.id()]));
    findings.retain(|finding| !refuted.contains(&finding.rule.as_str()));
    findings.insert(0, finding);
}
