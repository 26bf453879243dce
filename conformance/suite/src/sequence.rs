//! Requests that go to one engine, one after another. Each must get the answer that it gets first.

use logitmus_fixtures::{Case, Relation};
use logitmus_protocol::{Reply, Rule};

use crate::judge::{Examination, Finding, Judge, Judgement, precedence};
use crate::link::Breakdown;
use crate::relations;

/// So many of the fields in which two requests differ are named.
const MOST_FIELDS: usize = 4;

/// Sends one request of a sequence, and judges the reply.
type Ask<'a> = dyn FnMut(&Case) -> (Judgement, Option<Reply>) + 'a;

/// What came of a sequence.
pub(crate) struct Hearing {
    pub judgement: Judgement,
    /// The reply to the request that failed, or else to the last.
    pub reply: Option<Reply>,
    /// The index of the request that failed.
    pub failed: Option<usize>,
}

/// Nothing else is sent until the sequence is over, which it is at its first failure or error. So a process that
/// is started again never gets the rest of one.
pub(crate) fn judge(judge: &Judge, ask: &mut Ask, case: &Case) -> Hearing {
    let sequence = case.sequence();
    // A request's reply is here if it was right.
    let mut right: Vec<Option<Reply>> = Vec::new();
    let (mut all, mut declined) = (Examination::default(), None);
    for (index, turn) in sequence.iter().enumerate() {
        let place = format!("request {} of {}", index + 1, sequence.len());
        let (judgement, reply) = ask(turn);
        let judgement = match judgement {
            Judgement::Examined(exam) if !exam.findings.is_empty() => {
                let exam = blame(judge, ask, &sequence[..=index], &right, reply.as_ref(), *exam);
                Judgement::Examined(at(&place, exam).into())
            }
            Judgement::Error(Breakdown { kind, message }) => {
                let after = change(&sequence[..=index]).map(|it| format!("; {it}")).unwrap_or_default();
                let (headline, log) = message.split_at(message.find('\n').unwrap_or(message.len()));
                Judgement::Error(Breakdown { kind, message: format!("{headline} ({place}{after}){log}") })
            }
            Judgement::Examined(exam) => {
                all.absorb(*exam);
                right.push(reply);
                continue;
            }
            // The later requests are still sent, since one of them may fail.
            Judgement::Unsupported(why) => {
                declined.get_or_insert(why);
                right.push(None);
                continue;
            }
        };
        return Hearing { judgement, reply, failed: Some(index) };
    }
    let judgement = match declined {
        Some(why) => Judgement::Unsupported(why),
        None => conclude(judge, case, &sequence, &right, all),
    };
    Hearing { judgement, reply: right.pop().flatten(), failed: None }
}

/// For a sequence whose every reply is right.
fn conclude(
    judge: &Judge,
    case: &Case,
    sequence: &[Case],
    replies: &[Option<Reply>],
    mut exam: Examination,
) -> Judgement {
    exam.check(Rule::RequestIndependent);
    // State that the adapter keeps, or that nothing shows, says nothing about the engine's.
    if let Some(why) = case.rules.iter().find_map(|rule| exam.untested.get(rule).cloned()) {
        exam.leave_untested(Rule::RequestIndependent, &why);
    }
    let first = first_twin(sequence, replies).and_then(|first| replies[first].as_ref());
    if let (Some(Relation::Again), Some(Reply::Result(first)), Some(Some(last))) =
        (case.relation, first, replies.last())
    {
        match relations::check(judge, |_| Ok(last.clone()), Relation::Again, &case.request(), first) {
            Ok(Some(finding)) => {
                let finding =
                    finding.because("when it is sent again with the same seed, after other requests");
                exam.find_with(finding, ["another answer to the same seed".into()]);
            }
            Ok(None) => exam.check(Rule::SampleSeedRepeats),
            Err(instead) => return instead,
        }
    }
    Judgement::Examined(exam.into())
}

/// The first earlier request that is the same as the last one of `sent`, and got a right reply.
fn first_twin(sent: &[Case], right: &[Option<Reply>]) -> Option<usize> {
    let (last, earlier) = sent.split_last()?;
    earlier.iter().zip(right).position(|(it, reply)| reply.is_some() && it.differences(last).is_empty())
}

/// Says what the wrong reply to the last request of `sent` has to do with the others. The rule about earlier
/// requests is named only if the engine answers one request both rightly and wrongly.
fn blame(
    judge: &Judge,
    ask: &mut Ask,
    sent: &[Case],
    right: &[Option<Reply>],
    wrong: Option<&Reply>,
    mut exam: Examination,
) -> Examination {
    let Some(change) = change(sent) else { return exam };
    let (before, last) = (&sent[sent.len() - 2], &sent[sent.len() - 1]);
    let passes = |judgement| matches!(judgement, Judgement::Examined(exam) if exam.findings.is_empty());
    let fails = |judgement| matches!(judgement, Judgement::Examined(exam) if !exam.findings.is_empty());
    let proof = match first_twin(sent, right) {
        Some(twin) => Some(format!("it was right as request {}", twin + 1)),
        None if passes(ask(last).0) => Some("it is right when sent again".into()),
        None if right.last().is_some_and(Option::is_some) && fails(ask(before).0) => {
            Some(format!("request {} was right, and is wrong when sent again", right.len()))
        }
        None => None,
    };
    let is_stale = wrong.is_some_and(|it| passes(judge.judge(&before.request(), before.exact, it)));
    let change =
        if is_stale { format!("{change}, and this answer would be right for that one") } else { change };
    precedence::order(&mut exam.findings);
    let first = &mut exam.findings[0];
    if let Some(proof) = proof {
        let finding = Finding { rule: Rule::RequestIndependent.id().into(), ..first.clone() };
        exam.findings = vec![finding.because(format_args!("{proof}; {change}"))];
    } else {
        first.cause = Some(Vec::from_iter(first.cause.take().into_iter().chain([change])).join("; "));
    }
    exam
}

/// How the last request of `sent` differs from the one before it, if there is one.
fn change(sent: &[Case]) -> Option<String> {
    let [.., before, last] = sent else { return None };
    Some(format!("the request before it {}", difference(before, last)))
}

/// Such as "differs in eos".
fn difference(one: &Case, other: &Case) -> String {
    match &one.differences(other)[..] {
        [] => "is the same".into(),
        fields if fields.len() <= MOST_FIELDS => format!("differs in {}", fields.join(", ")),
        fields => format!("differs in {} and more", fields[..MOST_FIELDS].join(", ")),
    }
}

fn at(place: &str, mut exam: Examination) -> Examination {
    for finding in &mut exam.findings {
        finding.place = format!("{place}, {}", finding.place);
    }
    exam.snapshot.insert(0, place.into());
    exam
}
