//! Judges how a stream ends, which does not depend on its tokens.

use logitmus_protocol::Rule;

use super::seen::Seen;
use crate::judge::{Finding, Hearing};
use crate::show;

impl Hearing<'_> {
    pub(super) fn chunks(&mut self, seen: &Seen) {
        let Some(chunks) = &seen.output.stream else { return };
        let finding = |saw: &str| {
            Finding::new(Rule::StreamOneFinish, seen.at("the stream"), "one finish reason, at the end", saw)
        };
        let reasons = Vec::from_iter(chunks.iter().filter_map(|chunk| chunk.finish));
        let later = Vec::from_iter(chunks.iter().skip_while(|chunk| chunk.finish.is_none()).skip(1));
        let late_text = String::from_iter(later.iter().map(|chunk| chunk.text.as_str()));
        self.exam.find(match reasons[..] {
            [] if seen.shown.finish.is_none() && !seen.output.hides_tokens => {
                return self
                    .exam
                    .leave_untested(Rule::StreamOneFinish, "the engine reports no finish reason");
            }
            [] => finding("no finish reason"),
            [_, _, ..] => finding(&format!("the finish reasons {}", show::list(&reasons))),
            [only] if !late_text.is_empty() => {
                finding(&format!("{only}, and then {}", show::quoted(&late_text)))
            }
            [only] if later.iter().any(|chunk| !chunk.logprobs.is_empty()) => {
                finding(&format!("{only}, and then log-probabilities"))
            }
            [only] if seen.shown.finish != Some(only) => {
                finding(&format!("{only}, which is not the output's"))
            }
            [_] => return self.exam.check(Rule::StreamOneFinish),
        });
    }
}
