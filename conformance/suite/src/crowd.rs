//! Requests that are served at once. Each must get the answer that it gets alone.

use logitmus_fixtures::Member;
use logitmus_protocol::Rule;

use crate::judge::{Examination, Finding, Judge, Judgement};
use crate::link::{Heard, Link};
use crate::narrow::lookalike;

/// The judgement of the crowd, and the number of the first member that did not pass.
pub(crate) fn judge(judge: &Judge, link: &mut dyn Link, crowd: &[Member]) -> (Judgement, Option<usize>) {
    let heard = match link.ask_together(crowd) {
        Ok(heard) => heard,
        Err((number, breakdown)) => return (Judgement::Error(breakdown), Some(number)),
    };
    for (number, heard) in heard {
        let case = &crowd[number].case;
        let request = case.request();
        let exam = match judge.judge_heard(&request, false, &heard) {
            Judgement::Examined(exam) if exam.findings.is_empty() => continue,
            Judgement::Examined(exam) => *exam,
            other => return (other, Some(number)),
        };
        link.turn_to(case);
        let alone = link.ask(&request).map(|reply| Heard { reply, flaws: link.flaws() });
        let exam = match alone.map(|heard| (judge.judge_heard(&request, false, &heard), heard.reply)) {
            Ok((Judgement::Examined(alone), _)) if alone.findings.is_empty() => blame_the_crowd(exam),
            Ok((Judgement::Examined(mut alone), reply)) => {
                lookalike::blame_ignored_processor(judge, &request, false, &reply, &mut alone.findings);
                *alone
            }
            _ => exam,
        };
        return (Judgement::Examined(of_member(number, exam).into()), Some(number));
    }
    let mut all = Examination::default();
    all.check(Rule::BatchIndependent);
    (Judgement::Examined(all.into()), None)
}

/// Which request suffers, and how, depends on timing, so a baseline keeps neither.
fn blame_the_crowd(mut beside_others: Examination) -> Examination {
    let first = beside_others.findings.swap_remove(0);
    let finding = Finding { rule: Rule::BatchIndependent.id().into(), ..first };
    let mut exam = Examination::default();
    exam.find_with(finding.because("it is right when it is sent alone"), []);
    exam
}

fn of_member(number: usize, mut exam: Examination) -> Examination {
    for finding in &mut exam.findings {
        finding.place = format!("request {number}, {}", finding.place);
    }
    exam
}
