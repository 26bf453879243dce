//! Finds what a failure depends on, by asking the engine smaller requests. No answer changes a verdict.

mod diversity;
pub(crate) mod lookalike;
mod processors;
mod rows;
mod stream;

use logitmus_protocol::Request;

use crate::judge::{Finding, Judgement, precedence};
use crate::link::ErrorKind;

/// Asks the engine, and judges its reply.
type Ask<'a> = dyn FnMut(&Request) -> Judgement + 'a;

/// The engine, for as long as it does not fall over: a hang costs the whole time limit.
struct Witness<'a> {
    ask: &'a mut Ask<'a>,
    has_fallen_over: bool,
}

impl Witness<'_> {
    /// None if the reply shows neither.
    fn fails(&mut self, request: &Request) -> Option<bool> {
        if self.has_fallen_over {
            return None;
        }
        match (self.ask)(request) {
            Judgement::Examined(exam) => Some(!exam.findings.is_empty()),
            Judgement::Unsupported(_) => None,
            Judgement::Error(breakdown) => {
                self.has_fallen_over = breakdown.kind == ErrorKind::Lost;
                None
            }
        }
    }

    fn passes(&mut self, request: &Request) -> bool {
        self.fails(request) == Some(false)
    }
}

/// The finding if each row of a small batch passes alone.
pub(crate) fn by_single_rows(
    request: &Request,
    mut ask: impl FnMut(&Request) -> Judgement,
) -> Option<Finding> {
    rows::blame_small_batch(request, &mut Witness { ask: &mut ask, has_fallen_over: false })
}

/// Corrects the `findings` of a request by what its halves and its shorter chains show. The rules in
/// `adapter_applies` are not the engine's to break.
pub(crate) fn by_halves_and_chains(
    request: &Request,
    findings: &mut Vec<Finding>,
    adapter_applies: &[String],
    mut ask: impl FnMut(&Request) -> Judgement,
) {
    let witness = &mut Witness { ask: &mut ask, has_fallen_over: false };
    rows::blame_large_batch(request, findings, witness);
    stream::blame(request, findings, witness);
    processors::blame(request, findings, adapter_applies, witness);
    precedence::order(findings);
    diversity::blame(request, findings, witness);
}

/// What may be asked after a request has failed, besides its single rows, as far as that is known beforehand:
/// a large batch's first two halves, the request without streaming, and every shorter chain.
pub fn questions(request: &Request) -> Vec<Request> {
    let halves = rows::is_large(request).then(|| rows::halves(request)).flatten();
    halves
        .into_iter()
        .flatten()
        .chain(stream::question(request))
        .chain(processors::questions(request))
        .chain(diversity::questions(request))
        .collect()
}
