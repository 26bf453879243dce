//! Answers `matcher`.

use logitmus_protocol::reply::{MatcherAnswer, MatcherStep};
use logitmus_protocol::{bitmask, known, request};

use crate::constraint::CpuConstraint;
use crate::error::Result;
use crate::matcher::Matcher;

pub(super) fn run_script(request: &request::Matcher) -> Result<MatcherAnswer> {
    let mut matcher = Matcher::new(&CpuConstraint::new(request.validate()?)?);
    let words = bitmask::words(request.vocab_size);
    let (mut buffer, row) = request
        .fill
        .as_ref()
        .map_or((vec![vec![u32::MAX; words]], 0), |fill| (fill.buffer.clone(), fill.row));
    let mut mask = |matcher: &Matcher| {
        let mask = &mut buffer[row][..words];
        matcher.write_mask(mask).map(|()| mask.to_vec())
    };
    let mut answer = MatcherAnswer::new(mask(&matcher)?, Vec::new());
    for action in &request.script {
        let accepted = match action.known() {
            known::Action::Accept(tokens) => Some(matcher.accept(tokens)?),
            known::Action::Rollback(count) => matcher.rollback(*count).map(|()| None)?,
        };
        let mask = (!matcher.has_ended()).then(|| mask(&matcher)).transpose()?;
        answer.steps.push(MatcherStep::new(accepted, mask));
    }
    answer.buffer = request.fill.is_some().then_some(buffer);
    Ok(answer)
}
