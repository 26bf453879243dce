//! Answers `matcher`.

use logitmus_protocol::reply::{MatcherAnswer, MatcherStep};
use logitmus_protocol::{bitmask, known, request};

use crate::constraint::CpuConstraint;
use crate::error::Result;
use crate::matcher::Matcher;

pub(super) fn run_script(request: &request::Matcher) -> Result<MatcherAnswer> {
    let mut matcher = Matcher::new(&CpuConstraint::new(request.validate()?)?);
    let mask = |matcher: &Matcher| {
        let mut mask = vec![u32::MAX; bitmask::words(request.vocab_size)];
        matcher.write_mask(&mut mask).map(|()| mask)
    };
    let mut answer = MatcherAnswer::new(mask(&matcher)?, Vec::new());
    for action in &request.script {
        let accepted = match action.known() {
            known::Action::Accept(tokens) => Some(matcher.accept(tokens)?),
            known::Action::Rollback(count) => matcher.rollback(*count).map(|()| None)?,
        };
        answer.steps.push(MatcherStep::new(accepted, Some(mask(&matcher)?).filter(|_| !matcher.has_ended())));
    }
    Ok(answer)
}
