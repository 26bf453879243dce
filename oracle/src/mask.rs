//! Applying bitmasks, and matcher scripts, as in `docs/spec/masks.md`.

use logitmus_protocol::reply::{LogitsAnswer, MatcherAnswer, MatcherStep};
use logitmus_protocol::request::{ApplyMask, Logits, Matcher};
use logitmus_protocol::{Real, Refusal, bitmask, known};
use logitmus_text::Budget;

use crate::processors::BANNED;

/// Bans each column of the view whose bit is not set, and touches nothing else.
pub fn apply(request: &ApplyMask) -> Result<LogitsAnswer, Refusal> {
    request.validate()?;
    let mut buffer = request.logits.clone();
    for row in request.masked_rows() {
        let mask = &request.masks[row][..request.view_words()];
        for (token, logit) in (0..).zip(&mut buffer[row][..request.view_columns()]) {
            if !bitmask::contains(mask, token) {
                *logit = Real(BANNED);
            }
        }
    }
    Ok(LogitsAnswer::new(Logits::Rows(buffer)))
}

/// Runs a script on a matcher that simply keeps the state after every accepted token.
pub fn run_script(request: &Matcher) -> Result<MatcherAnswer, Refusal> {
    let (constraint, budget) = (request.validate()?, Budget::default());
    let (mut state, mut earlier) = (constraint.start(), Vec::new());
    let mut answer =
        MatcherAnswer::new(constraint.mask_within(&budget, &state)?.unwrap_or_default(), Vec::new());
    for action in &request.script {
        let accepted = match action.known() {
            known::Action::Accept(tokens) => {
                let before = earlier.len();
                for &token in tokens {
                    let Some(next) = constraint.advance_within(&budget, &state, token)? else { break };
                    earlier.push(std::mem::replace(&mut state, next));
                }
                Some(earlier.len() - before)
            }
            known::Action::Rollback(count) => {
                state = earlier.drain(earlier.len() - count..).next().unwrap_or(state);
                None
            }
        };
        answer.steps.push(MatcherStep::new(accepted, constraint.mask_within(&budget, &state)?));
    }
    if let Some(fill) = &request.fill {
        // Each mask replaces the one before it, and a matcher that has ended writes none.
        let last = answer.steps.iter().rev().find_map(|step| step.mask.as_ref()).unwrap_or(&answer.mask);
        let mut buffer = fill.buffer.clone();
        buffer[fill.row][..last.len()].copy_from_slice(last);
        answer.buffer = Some(buffer);
    }
    Ok(answer)
}
