//! The last column of a beam lattice: the finished hypotheses.

use logitmus_oracle::beam::{Finished, Search};
use logitmus_protocol::profile::{EosInOutput, Score, ShortList};
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::{Profile, Rule};

use super::Mark;
use super::claim::Claim;
use super::lattice::{Entry, Pair};
use crate::show;

/// An output that scores below this is drawn as a placeholder, where the profile allows any.
const PLACEHOLDER_SCORE: f32 = -1e6;

pub(super) fn is_placeholder(output: &Output, profile: &Profile) -> bool {
    profile.beam.short_list == ShortList::Filler
        && output.score.is_some_and(|score| score.0 < PLACEHOLDER_SCORE)
}

/// None if the `claim` is about this column, and expects a sequence that neither side has.
pub(super) fn column(search: &Search, due: &[Finished], outputs: &[Output], claim: Claim) -> Option<Pair> {
    let profile = &search.rules.profile;
    // A finding about the ranking quotes the scores that rank, whichever the engine returns.
    let is_ranking = claim.cites("output").is_none() && claim.scores() != [None; 2];
    let returned = if profile.beam.score == Score::Sum { "sum" } else { "score" };
    let may_drop_eos = profile.stop.eos_in_output != EosInOutput::Kept;
    let agree = |due: &Finished, seen: &Output| {
        let without_eos = due.tokens.split_last().filter(|_| may_drop_eos && due.finish == Finish::Eos);
        !is_placeholder(seen, profile)
            && (due.tokens == seen.tokens || without_eos.is_some_and(|(_, rest)| rest == seen.tokens))
    };
    let mark = |rank: usize| match (due.get(rank), outputs.get(rank)) {
        (Some(due), Some(seen)) if agree(due, seen) => Mark::Plain,
        (None, Some(seen)) if is_placeholder(seen, profile) => Mark::Idle,
        _ => Mark::Differs,
    };
    let entry = |rank: usize, output: &Output| {
        let score = output.score.map(|score| format!("{returned} {}", show::real(score.0)));
        let words = score.into_iter().chain(output.finish.map(|finish| finish.to_string()));
        let detail = match &output.padding {
            Some(padding) if claim.is_of(Rule::StopPadding) => format!("then {}", show::list(padding)),
            _ => Vec::from_iter(words).join(" "),
        };
        Entry { tokens: output.tokens.clone(), detail, mark: mark(rank) }
    };
    let expected = due.iter().enumerate().map(|(rank, finished)| {
        let entry = entry(rank, &search.rules.output(finished));
        let detail = if is_ranking { format!("score {}", show::real(finished.score)) } else { entry.detail };
        Entry { tokens: finished.tokens.clone(), detail, ..entry }
    });
    let seen = outputs.iter().enumerate().map(|(rank, output)| entry(rank, output));
    let mut pair = Pair { title: "result".into(), expected: expected.collect(), seen: seen.collect() };
    if claim.step_of_histories().is_some() {
        return Some(pair);
    }

    // The judge puts back an EOS that the engine drops, so the node that it names has it too.
    let named = |entry: &Entry| {
        let ends = search.request.eos.iter().filter(|_| may_drop_eos);
        let ended = ends.map(|&eos| [&entry.tokens[..], &[eos]].concat());
        let is_reordered = |tokens: &[_]| claim.is_of(Rule::BeamBestFirst) && claim.expects(tokens);
        let is_named = |tokens: &Vec<_>| claim.saw(tokens) || is_reordered(tokens);
        [entry.tokens.clone()].into_iter().chain(ended).find(is_named)
    };
    let rank = claim.cites("output").or_else(|| pair.seen.iter().position(|entry| named(entry).is_some()));
    let [expected_score, seen_score] = claim.scores();
    let mut seen = rank.and_then(|rank| pair.seen.get_mut(rank));
    if let Some(entry) = &mut seen {
        entry.tokens = named(entry).unwrap_or_else(|| entry.tokens.clone());
        entry.mark = Mark::First;
        if let Some(score) = seen_score.filter(|_| is_ranking) {
            entry.detail = format!("true score {score}");
        }
    }
    if claim.expects_tokens() {
        let row = pair.expected.iter().position(|entry| claim.expects(&entry.tokens)).or_else(|| {
            // The oracle's result lacks it: it is the engine's own sequence, or the part before a missed end.
            let tokens = &seen?.tokens;
            let stem = (0..=tokens.len()).map(|end| &tokens[..end]).find(|stem| claim.expects(stem))?;
            pair.expected.push(Entry { tokens: stem.into(), detail: String::new(), mark: Mark::First });
            Some(pair.expected.len() - 1)
        })?;
        let entry = &mut pair.expected[row];
        entry.mark = Mark::First;
        if let Some(score) = expected_score.filter(|_| !is_ranking) {
            entry.detail = format!("{returned} {score}");
        }
    }
    Some(pair)
}
