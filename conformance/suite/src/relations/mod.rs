//! Relations between an engine's answers to two requests. No right answer enters the comparison; the oracle
//! only says which rows a request reads, and whether a close call could make the answers differ.

mod facts;
mod twins;

use logitmus_fixtures::Relation;
use logitmus_protocol::{Answer, Code, Reply, Request, Rule};

use crate::judge::{Finding, Judge, Judgement};
use crate::link::{Breakdown, ErrorKind};
use crate::{show, ties};
use facts::{Fact, facts};

/// What a relation is called in a summary.
pub fn name(relation: Relation) -> &'static str {
    match relation {
        Relation::Alone => "alone and batched",
        Relation::Relabelled { .. } => "relabelled tokens",
        Relation::Shifted { .. } => "a constant added",
        Relation::Plain => "speculative and plain",
        Relation::Whole => "streamed and whole",
        Relation::Again => "one seed twice",
    }
}

/// The rule that its failure is reported under, and how the second request differs. Two of them follow from
/// all rules together, and have ids of their own.
fn rule_and_change(relation: Relation) -> (&'static str, String) {
    match relation {
        Relation::Alone => (Rule::BatchIndependent.id(), "when it is sent alone".into()),
        Relation::Relabelled { pivot } => {
            ("relation.relabelled", format!("when each token t is called {pivot} - t, modulo the vocabulary"))
        }
        Relation::Shifted { constant } => {
            ("relation.shifted", format!("when {constant} is added to some rows"))
        }
        Relation::Plain => (Rule::VerifyGreedy.id(), "when it is generated without drafts".into()),
        Relation::Whole => (Rule::StreamJoins.id(), "when it is not streamed".into()),
        Relation::Again => (Rule::SampleSeedRepeats.id(), "when it is sent again with the same seed".into()),
    }
}

/// Asks the engine the requests that `relation` ties to one that it has answered, and gives the first
/// difference. The error says why nothing was compared: an engine that falls over breaks no relation.
pub fn check(
    judge: &Judge,
    mut ask: impl FnMut(&Request) -> Result<Reply, Judgement>,
    relation: Relation,
    request: &Request,
    answer: &Answer,
) -> Result<Option<Finding>, Judgement> {
    let declined = |why: &str| Judgement::Unsupported(why.into());
    let twins = twins::of(&judge.profile, relation, request, answer)
        .filter(|twins| !twins.is_empty())
        .ok_or(declined("the specification does not promise the relation for this request"))?;
    // An engine rounds one request the same way twice.
    let is_repeated = matches!(relation, Relation::Again);
    if !is_repeated && !twins.iter().chain([request]).all(|request| ties::is_clear(judge, request)) {
        return Err(declined("a close call could make the related answers differ"));
    }
    let vocab_size = logitmus_analysis::batch::Size::of(request).vocab_size;
    let own = facts(judge, request, answer, &|token| token);
    let old_name = |token| match relation {
        Relation::Relabelled { pivot } => twins::mirror(pivot, vocab_size, token),
        _ => token,
    };

    // Each twin stands for the whole batch, or for one row of it.
    let rows_each = (own.len() / twins.len()).max(1);
    for (index, (twin, expected)) in twins.iter().zip(own.chunks(rows_each)).enumerate() {
        let fell_over = |kind, message| {
            let message =
                format!("{message}\nthis was on the related request, {}", rule_and_change(relation).1);
            Judgement::Error(Breakdown { kind, message })
        };
        let mut seen = match ask(twin) {
            Ok(Reply::Result(answer)) => facts(judge, twin, &answer, &old_name),
            Ok(Reply::Rejected(refusal)) if refusal.code != Code::OverLimit => {
                vec![vec![Fact::plain(format!("rejected as {}", refusal.code))]]
            }
            Ok(Reply::Error { message }) => return Err(fell_over(ErrorKind::Reported, message)),
            Err(Judgement::Error(Breakdown { kind, message })) if kind != ErrorKind::NotRecorded => {
                return Err(fell_over(kind, message));
            }
            Err(beyond_reach @ Judgement::Unsupported(_)) => return Err(beyond_reach),
            _ => return Err(declined("the engine does not take the related request")),
        };
        seen.resize_with(expected.len(), Vec::new);
        // Two operations have only the tokens in common.
        let shared = if twin.op() == request.op() { usize::MAX } else { 1 };
        for (row, (expected, seen)) in expected.iter().zip(&seen).enumerate() {
            let places = 0..expected.len().max(seen.len()).min(shared);
            let mut pairs = places.map(|place| (expected.get(place), seen.get(place)));
            if let Some((expected, saw)) = pairs.find(|(due, saw)| !due.zip(*saw).is_some_and(Fact::agree)) {
                let (rule, change) = rule_and_change(relation);
                let spell = |fact: Option<&Fact>| fact.map_or("nothing more".into(), Fact::to_string);
                return Ok(Some(Finding {
                    rule: rule.into(),
                    place: format!("{}the answer", show::within("row", index * rows_each + row, own.len())),
                    expected: spell(expected),
                    saw: spell(saw),
                    cause: Some(change),
                }));
            }
        }
    }
    Ok(None)
}
