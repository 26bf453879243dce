//! The corpus and a judge, for tests that alter the oracle's answers.

use std::sync::LazyLock;

use logitmus::{Answer, Greeting, Oracle, Profile, Reply, Request};
use logitmus_fixtures::Case;
use logitmus_suite::judge::{Judge, Judgement};

pub(crate) static CASES: LazyLock<Vec<Case>> =
    LazyLock::new(|| logitmus_fixtures::embedded().unwrap().into_iter().filter(|case| !case.scale).collect());

pub(crate) fn case(id: &str) -> &'static Case {
    CASES.iter().find(|case| case.id == id).unwrap_or_else(|| panic!("there is no case {id}"))
}

pub(crate) fn judge(profile: &Profile) -> Judge {
    Judge {
        greeting: Greeting::new("test", "1", Request::OPS),
        profile: profile.clone(),
        is_bit_exact: false,
    }
}

pub(crate) fn answer(profile: &Profile, request: &Request) -> Option<Answer> {
    Oracle::new(profile.clone()).answer(request).ok()
}

/// The rules that an answer breaks, or why it was not judged.
pub(crate) fn broken_rules(judge: &Judge, case: &Case, answer: Answer) -> Result<Vec<String>, String> {
    match judge.judge(&case.request(), case.exact, &Reply::Result(answer)) {
        Judgement::Examined(exam) => Ok(exam.findings.into_iter().map(|finding| finding.rule).collect()),
        Judgement::Unsupported(why) => Err(why),
        Judgement::Error(breakdown) => Err(breakdown.message),
    }
}
