//! Judges `apply_mask` and `matcher`.

use logitmus_analysis::tolerance::{Rows, Tolerance, overflows};
use logitmus_oracle::mask;
use logitmus_protocol::known;
use logitmus_protocol::reply::{LogitsAnswer, MatcherAnswer};
use logitmus_protocol::request::{Action, ApplyMask, Matcher};
use logitmus_protocol::{Refusal, Request, Rule};

use super::process::{differences, logit_finding, logit_snapshot, values};
use super::{Finding, Hearing};
use crate::show;

/// An engine may refuse strided rows, and a mask that does not fit its logits, rather than handle them.
pub(crate) fn may_be_refused(request: &Request) -> bool {
    if let Request::Matcher(Matcher { fill: Some(fill), vocab_size, .. }) = request {
        return fill.buffer[0].len() != vocab_size.div_ceil(32);
    }
    let Request::ApplyMask(masks) = request else { return false };
    masks.view_columns() != masks.logits[0].len()
        || masks.view_words() != masks.masks[0].len()
        || masks.view_words() != masks.view_columns().div_ceil(32)
}

impl Hearing<'_> {
    pub(super) fn apply_mask(&mut self, request: &ApplyMask, answer: &LogitsAnswer) -> Result<(), Refusal> {
        let expected = mask::apply(request)?.logits;
        if !self.has_shape_of(&expected, &answer.logits) {
            return Ok(());
        }
        self.exam.check(Rule::NumbersNoNan);
        self.exam.check(Rule::MaskTouchesNothingElse);
        if expected.batch().concat() != request.logits {
            self.exam.check(Rule::MaskBansUnsetBits);
        }
        let (dtypes, masked_rows) = (self.greeting.dtype, request.masked_rows());
        for (index, (expected, seen)) in expected.batch().into_iter().zip(answer.logits.batch()).enumerate() {
            let (input, expected, seen) = (&request.logits[index], values(&expected[0]), &seen[0]);
            let tolerance = Tolerance::new(dtypes, Rows::of_row(input, dtypes), &[]);
            let mut wrong = differences(&tolerance, &values(input), &expected, seen);
            // A logit beyond the range of the engine's format is infinite from the start.
            wrong.retain(|&column| {
                let kept = expected[column];
                !overflows(kept, dtypes.logits) || seen[column].0 != f32::INFINITY.copysign(kept)
            });
            let Some(&first) = wrong.first() else { continue };
            let blame = |column: usize| {
                if seen[column].0.is_nan() {
                    (Rule::NumbersNoNan, None)
                } else if !masked_rows.contains(&index) || column >= request.view_columns() {
                    (Rule::MaskTouchesNothingElse, Some("it writes outside the row that it was given"))
                } else if expected[column].is_finite() {
                    (Rule::MaskTouchesNothingElse, Some("the token's bit is set"))
                } else if column >= 32 * request.view_words() {
                    (Rule::MaskBansUnsetBits, Some("a logit beyond the mask's last word stays allowed"))
                } else {
                    (Rule::MaskBansUnsetBits, Some("the token's bit is not set"))
                }
            };
            let row = format!("row {index}, ");
            self.exam.noise = 2.0 * tolerance.of_logit(1.0, 1.0);
            let finding = |column: usize| {
                let (rule, cause) = blame(column);
                Finding {
                    cause: cause.map(String::from),
                    ..logit_finding(rule, &row, column, expected[column], seen)
                }
            };
            self.exam.find_with(finding(first), logit_snapshot(&row, &wrong, seen));
            // A mask in the wrong place both bans too much and too little.
            if let Some(&other) = wrong.iter().find(|&&column| blame(column).0 != blame(first).0) {
                self.exam.find_with(finding(other), []);
            }
        }
        Ok(())
    }

    pub(super) fn matcher(&mut self, request: &Matcher, answer: &MatcherAnswer) -> Result<(), Refusal> {
        let expected = mask::run_script(request)?;
        if !self.exam.has_length("steps", answer.steps.len(), expected.steps.len()) {
            return Ok(());
        }
        request.fill.iter().for_each(|fill| self.stale_bits(fill, request.vocab_size, &expected, answer));
        let vocabulary = (request.vocab_size, request.eos.as_slice());
        self.compare_masks(
            Rule::MaskAllowedNext,
            "at the start",
            vocabulary,
            Some(&expected.mask),
            Some(&answer.mask),
        );
        // The engine's own mask at each length that a call left it at, on the way to where it is.
        let (mut trail, mut length, mut has_rolled_back) = (vec![(0, Some(&answer.mask))], 0, false);
        for (index, (action, (expected, seen))) in
            request.script.iter().zip(expected.steps.iter().zip(&answer.steps)).enumerate()
        {
            let (place, was_refused) = match action.known() {
                known::Action::Accept(tokens) => (
                    format!("call {index}, accept {}", show::list(tokens)),
                    expected.accepted != Some(tokens.len()),
                ),
                known::Action::Rollback(count) => (format!("call {index}, roll back {count}"), false),
            };
            let undone = if let Action::Rollback(count) = action { Some(*count) } else { None };
            length = length + expected.accepted.unwrap_or(0) - undone.unwrap_or(0);
            trail.retain(|(earlier, _)| *earlier <= length);
            // A mask that was just as wrong before is no fault of the rollback.
            let is_restored = undone.is_some() && trail.last() == Some(&(length, seen.mask.as_ref()));
            trail.push((length, seen.mask.as_ref()));
            // What a rollback leaves behind may show only at a later call.
            has_rolled_back |= undone.is_some_and(|count| count > 0 || !is_restored);
            let or_rollback = |rule| if has_rolled_back && !is_restored { Rule::MaskRollback } else { rule };
            self.exam.check(if undone.is_some() { Rule::MaskRollback } else { Rule::MaskAccept });
            match (expected.accepted, seen.accepted) {
                (Some(due), Some(taken)) if due != taken => {
                    let tokens = |count| format!("{count} accepted");
                    self.exam.find(Finding::new(
                        or_rollback(Rule::MaskAccept),
                        place,
                        tokens(due),
                        tokens(taken),
                    ));
                    // From here on the engine is somewhere else, and nothing more can be learnt.
                    break;
                }
                (Some(_), None) => {
                    self.exam.leave_untested(Rule::MaskAccept, "the engine does not say what it accepted")
                }
                _ => {}
            }
            let rule = or_rollback(if was_refused { Rule::MaskAccept } else { Rule::MaskAllowedNext });
            self.compare_masks(rule, &place, vocabulary, expected.mask.as_ref(), seen.mask.as_ref());
        }
        self.name_eos_first_if_alone();
        Ok(())
    }
}
