//! A case whose reply is a chat's message. It is asked again, whole or without its format, to tell what is at fault.

use logitmus_fixtures::http::{Http, MessageForm};
use logitmus_protocol::request::Generate;
use logitmus_protocol::{Request, Rule};

use crate::judge::message::{Due, difference};
use crate::judge::{Examination, Finding, Judge, Judgement};
use crate::link::{Link, Said};

struct Examined {
    said: Said,
    due: Due,
    exam: Examination,
}

pub(crate) fn judge(judge: &Judge, link: &mut dyn Link, request: &Request, http: &Http) -> Judgement {
    let Request::Generate(request) = request else {
        return Judgement::Unsupported("http.message: only a generation has one".into());
    };
    let mut ask = |request: &Generate, http: &Http| examine(judge, link, request, http);
    let Examined { said, due, mut exam } = match ask(request, http) {
        Ok(examined) => examined,
        Err(instead) => return instead,
    };
    let mut if_right =
        |request: &Generate, http: &Http| ask(request, http).ok().filter(|it| it.exam.is_clean());

    let has_a_loose_end = due.has_a_loose_end() || due.is_overrun_by(&said);
    if request.text.as_ref().is_some_and(|text| text.stream) && !has_a_loose_end {
        let mut whole = request.clone();
        whole.text.iter_mut().for_each(|text| text.stream = false);
        match if_right(&whole, http).map(|whole| difference(&whole.said, &said)) {
            Some(None) => exam.check(Rule::ChatStreamJoins),
            Some(Some(finding)) => exam = only(finding),
            None => _ = exam.passed_over.insert(Rule::ChatStreamJoins, "the whole message is not right"),
        }
    }
    if http.message == Some(MessageForm::AfterReasoning)
        && let Some(finding) = exam.findings.iter().find(|it| it.rule == Rule::ChatParts.id())
    {
        let (mut free, mut http) = (request.clone(), http.clone());
        free.constraint = None;
        if http.with.shift_remove("response_format").is_some() && if_right(&free, &http).is_some() {
            // The reasoning is free, so a mask that changes it has banned the best token.
            let is_early = !due.has_the_reasoning_of(&said);
            let rule = if is_early { Rule::SampleGreedy } else { Rule::ConstraintOutputObeys };
            let finding = Finding { rule: rule.id().into(), ..finding.clone() };
            exam = only(finding.because("without `response_format`, the message is right"));
        }
    }
    for flaw in said.flaws {
        exam.find(Finding::new(Rule::ProtocolReplyShape, flaw.place, flaw.expected, flaw.saw));
    }
    match exam.undecided.take() {
        Some(why) if exam.findings.is_empty() => Judgement::Unsupported(why),
        _ => Judgement::Examined(exam.into()),
    }
}

fn examine(
    judge: &Judge,
    link: &mut dyn Link,
    request: &Generate,
    http: &Http,
) -> Result<Examined, Judgement> {
    let said =
        link.ask_for_message(request, http).map_err(Judgement::Error)?.map_err(Judgement::Unsupported)?;
    let due = Due::new(request, http, &judge.profile).map_err(Judgement::Unsupported)?;
    Ok(Examined { exam: due.examine(&said), said, due })
}

fn only(finding: Finding) -> Examination {
    let mut exam = Examination::default();
    exam.find(finding);
    exam
}
