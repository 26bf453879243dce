//! Speculative decoding in a server. It has cases, but no reply shows whether the server used drafts.

use logitmus_suite::report::{CaseReport, Verdict};
use maud::{Markup, html};

use super::Topic;
use super::column::Column;
use crate::reports::causes::{counted, is_a_failure};

const AREA: &str = "server/draft/";

/// Whether this is a server's cell for speculative decoding, which is therefore untested.
pub(super) fn are_hidden(column: &Column, topic: Topic) -> bool {
    column.is_a_server()
        && match topic {
            Topic::Feature(feature) => feature.id == "drafts",
            Topic::Rule(id) => id.starts_with("verify."),
        }
}

pub(super) fn cases<'a>(column: &Column<'a>) -> Vec<&'a CaseReport> {
    column.report.cases.iter().filter(|case| case.id.starts_with(AREA)).collect()
}

pub(super) fn explanation(cases: &[&CaseReport]) -> Markup {
    let failures = cases.iter().filter(|case| is_a_failure(case)).count();
    let passes = cases.iter().filter(|case| case.verdict == Verdict::Pass).count();
    html! {
        p { "Untested: a server's replies do not show whether it used drafts." }
        p {
            "The cases of " code { (AREA) } " put stops, EOS and wrong tokens inside a draft, "
            "but a server without a draft model passes them too. "
            "This run has " (counted(cases.len(), "such case")) ": " (failures) " fail, " (passes) " pass."
        }
    }
}
