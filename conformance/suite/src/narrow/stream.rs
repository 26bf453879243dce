//! Whether a failure comes from streaming.

use logitmus_analysis::features::{Feature, contrast};
use logitmus_protocol::{Request, Rule};

use super::Witness;
use crate::judge::Finding;

/// The same request without streaming, if it is streamed.
pub(super) fn question(request: &Request) -> Option<Request> {
    request.output_field().and_then(|_| contrast(request, Feature::Stream))
}

/// Chunks that are lost or repeated look like wrong tokens, where the engine gives no ids.
pub(super) fn blame(request: &Request, findings: &mut [Finding], witness: &mut Witness) {
    let first = &mut findings[0];
    if first.rule.starts_with("stream.") || !question(request).is_some_and(|whole| witness.passes(&whole)) {
        return;
    }
    let evidence = "it passes without streaming";
    let areas = ["logprobs.", "usage.", "protocol.", "request.", "batch.", "numbers."];
    let is_beside_the_text = areas.iter().any(|area| first.rule.starts_with(area))
        || [Rule::StopFinishReason, Rule::TextMatchedStop].iter().any(|rule| first.rule == rule.id());
    let own_cause = first.cause.take().filter(|_| is_beside_the_text || first.rule.starts_with("text."));
    first.cause = Some(own_cause.map_or(evidence.into(), |cause| format!("{evidence}; {cause}")));
    if !is_beside_the_text {
        first.rule = Rule::StreamJoins.id().into();
    }
}
