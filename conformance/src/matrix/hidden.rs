//! Cells that stay untested although their cases ran, because no reply shows what the engine itself did.

use logitmus_suite::report::{CaseReport, Verdict};
use maud::{Markup, html};

use super::Topic;
use super::column::Column;
use crate::reports::causes::{counted, is_a_failure};

pub(super) const DRAFT_CASES: &str = "server/draft/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hidden {
    /// Speculative decoding in a server.
    Drafts,
    /// A feature that the adapter implements.
    Adapter,
}

impl Hidden {
    pub(super) fn of(column: &Column, topic: Topic) -> Option<Self> {
        let applied = &column.report.greeting.adapter_applies;
        match topic {
            Topic::Rule(id) if column.is_a_server() && id.starts_with("verify.") => Some(Self::Drafts),
            Topic::Feature(it) if column.is_a_server() && it.id == "drafts" => Some(Self::Drafts),
            Topic::Feature(it) if applied.iter().any(|rule| it.is_defined_by(rule)) => Some(Self::Adapter),
            _ => None,
        }
    }

    pub(super) fn explanation(self, cases: &[&CaseReport]) -> Markup {
        let failures = cases.iter().filter(|case| is_a_failure(case)).count();
        let passes = cases.iter().filter(|case| case.verdict == Verdict::Pass).count();
        html! {
            p {
                @match self {
                    Self::Drafts => {
                        "Untested: a server's replies do not show whether it used drafts. "
                        "The cases of " code { (DRAFT_CASES) } " put stops, EOS and wrong tokens "
                        "inside a draft, but a server without a draft model passes them too."
                    }
                    Self::Adapter => "Untested: the adapter implements this feature, not the engine.",
                }
            }
            p { "Of " (counted(cases.len(), "case")) " for it, " (failures) " fail and " (passes) " pass." }
        }
    }
}
