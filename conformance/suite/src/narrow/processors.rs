//! Which processor a failure comes from.

use logitmus_analysis::smaller::{chains, with_chains};
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Request, Rule};

use super::Witness;
use crate::judge::Finding;

/// Of a kind that a chain repeats, so many are tried alone.
const MOST_OF_A_KIND: usize = 3;

/// One processor of each kind in a request.
fn kinds(request: &Request) -> Vec<&Processor> {
    let mut kinds: Vec<&Processor> = Vec::new();
    for processor in chains(request).flatten() {
        if kinds.iter().all(|earlier| earlier.kind() != processor.kind()) {
            kinds.push(processor);
        }
    }
    kinds
}

fn without_any(request: &Request) -> Request {
    with_chains(request, |_| Vec::new())
}

fn without(request: &Request, kind: &str) -> Request {
    with_chains(request, |chain| chain.iter().filter(|it| it.kind() != kind).cloned().collect())
}

/// Each chain cut down to its first processor of a kind, to its second, and so on.
fn each_alone<'a>(request: &'a Request, kind: &'a str) -> impl Iterator<Item = Request> + 'a {
    let is_of_kind = move |processor: &&Processor| processor.kind() == kind;
    let most = chains(request).map(|chain| chain.iter().filter(is_of_kind).count()).max().unwrap_or(0);
    (0..most.min(MOST_OF_A_KIND)).map(move |index| {
        with_chains(request, |chain| Vec::from_iter(chain.iter().filter(is_of_kind).nth(index).cloned()))
    })
}

pub(super) fn questions(request: &Request) -> Vec<Request> {
    let kinds = kinds(request);
    let about =
        |it: &&Processor| [without(request, it.kind())].into_iter().chain(each_alone(request, it.kind()));
    kinds.first().map(|_| without_any(request)).into_iter().chain(kinds.iter().flat_map(about)).collect()
}

pub(super) fn blame(
    request: &Request,
    findings: &mut Vec<Finding>,
    adapter_applies: &[String],
    witness: &mut Witness,
) {
    let kinds = kinds(request);
    if kinds.is_empty() || !witness.passes(&without_any(request)) {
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

    let mut finding = match findings.iter().position(|finding| finding.rule == rule) {
        Some(index) => findings.remove(index),
        None => Finding { rule: rule.into(), cause: None, ..findings[0].clone() },
    };
    let evidence = format!("it fails with {} alone, and passes without it", culprit.kind());
    finding.cause = Some(finding.cause.map_or(evidence.clone(), |cause| format!("{evidence}; {cause}")));
    // A chain of one has no other processor, and no order.
    let refuted = Vec::from_iter(kinds.iter().map(|it| it.rule().id()).chain([Rule::ProcessInOrder.id()]));
    findings.retain(|finding| !refuted.contains(&finding.rule.as_str()));
    findings.insert(0, finding);
}
