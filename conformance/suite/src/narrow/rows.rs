//! Whether a failure comes from the batch itself.

use logitmus_analysis::batch::{self, Size};
use logitmus_analysis::smaller;
use logitmus_protocol::{Request, Rule};

use super::Witness;
use crate::judge::Finding;

pub(super) fn blame_small_batch(request: &Request, witness: &mut Witness) -> Option<Finding> {
    let rows = if draws_as_a_batch(request) { Vec::new() } else { batch::split(request) };
    (rows.len() > 1 && rows.iter().all(|row| witness.passes(row))).then(|| {
        Finding::new(
            Rule::BatchIndependent,
            "the batch",
            "what each of its rows gives alone",
            "another result",
        )
        .because("every row passes when it is sent alone")
    })
}

/// A part of a sampled search has other draws and fewer copies of a prompt, so it may pass for no better reason.
fn draws_as_a_batch(request: &Request) -> bool {
    matches!(request, Request::BeamSearch(it) if it.random.is_some())
}

/// Whether a batch has too many rows to send each alone.
pub(super) fn is_large(request: &Request) -> bool {
    Size::of(request).batch > 1 && batch::split(request).is_empty()
}

pub(super) fn halves(request: &Request) -> Option<[Request; 2]> {
    let rows = Size::of(request).batch;
    if rows < 2 || draws_as_a_batch(request) {
        return None;
    }
    Some([smaller::with_rows(request, 0..rows / 2)?, smaller::with_rows(request, rows / 2..rows)?])
}

pub(super) fn blame_large_batch(request: &Request, findings: &mut Vec<Finding>, witness: &mut Witness) {
    if is_large(request) && findings.iter().all(|finding| finding.rule != Rule::BatchIndependent.id()) {
        findings.extend(halve(request, 0, witness));
    }
}

/// Follows a failing half down, with two requests for each halving. `part` fails, and starts at row `first`.
fn halve(part: &Request, first: usize, witness: &mut Witness) -> Option<Finding> {
    let [front, back] = halves(part)?;
    if witness.fails(&front)? {
        return halve(&front, first, witness);
    }
    if witness.fails(&back)? {
        return halve(&back, first + Size::of(&front).batch, witness);
    }
    let rows = Size::of(part).batch;
    // A failure that has gone by now was not the batch's doing.
    witness.fails(part)?.then(|| {
        let place = format!("rows {first} to {}", first + rows - 1);
        Finding::new(Rule::BatchIndependent, place, "what each half of them gives alone", "another result")
            .because(format_args!("these {rows} rows fail as one batch, and pass as two"))
    })
}
