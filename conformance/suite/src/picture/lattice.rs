//! A beam search: the histories that are live at each step, and the result.

use std::collections::HashSet;

use logitmus_analysis::trace::Trace;
use logitmus_oracle::beam::Search;
use logitmus_protocol::reply::{BeamAnswer, ObservedRow, ObservedStep, Output};
use logitmus_protocol::request::BeamSearch;
use logitmus_protocol::{Profile, Rule, Token};

use super::claim::Claim;
use super::results::{self, is_placeholder};
use super::{Mark, Picture, Sketch, Stage, excerpt, trim, window};
use crate::judge::Finding;
use crate::show;

/// A history or an output.
pub(super) struct Entry {
    pub tokens: Vec<Token>,
    pub detail: String,
    pub mark: Mark,
}

/// One column of each drawing.
pub(super) struct Pair {
    pub title: String,
    pub expected: Vec<Entry>,
    pub seen: Vec<Entry>,
}

/// It marks just what one finding names. The oracle settles a tie one way and an engine may take the other, so the
/// first place at which the two sides differ need not be a bug.
pub(crate) fn draw(
    request: &BeamSearch,
    profile: &Profile,
    answer: &BeamAnswer,
    findings: &[Finding],
) -> Option<Picture> {
    let claim = Claim::first_of(findings)?;
    let prompt = claim.cites("prompt").unwrap_or(0);
    let search = Search::new(request, profile).ok()?;
    let trace = Trace::of(&search, request.prompts.get(prompt)?).ok()?;
    let outputs = answer.outputs.get(prompt)?;
    let observed = answer.observed.as_ref().and_then(|all| all.get(prompt)).map_or(&[][..], Vec::as_slice);

    let rows = || observed.iter().flat_map(|step| &step.rows);
    let blames_cache = claim.is_of(Rule::BeamCacheFollowsParent);
    let (has_hook, has_cache) = (rows().any(|row| row.hook.is_some()), rows().any(|row| row.cache.is_some()));
    let (view, source): (Option<View>, _) = match (has_hook, has_cache) {
        (_, true) if blames_cache || !has_hook => {
            (Some(|row| row.cache.as_deref()), "what its KV cache held")
        }
        (true, _) => (Some(|row| row.hook.as_deref()), "what its logits processor was given"),
        _ => (None, "only the stems of its outputs, since it shows no steps"),
    };

    let focus = claim.cites("step").map(|step| step.saturating_sub(1));
    let count = trace.steps.len();
    let shown = window(focus.unwrap_or(count), count);
    let pair = |index: usize| {
        let step = &trace.steps[index].0;
        let expected = step.parents.iter().map(|beam| Entry {
            tokens: beam.tokens.clone(),
            detail: format!("sum {}", show::real(beam.sum)),
            mark: Mark::Plain,
        });
        let seen = match view {
            Some(view) => watched(observed, step.number, view),
            None => stems(outputs, step.number - 1, profile),
        };
        let mut pair = Pair { title: format!("step {}", step.number), expected: expected.collect(), seen };
        pair.compare_histories(view.is_some());
        pair
    };
    let mut pairs = Vec::from_iter(shown.clone().map(pair));
    if let Some(step) = claim.step_of_histories() {
        pairs.get_mut(step.checked_sub(shown.start + 1)?)?.mark_history(claim)?;
    }
    pairs.push(results::column(&search, &trace.result, outputs, claim)?);

    let mut caption = String::from("The beam search");
    if request.prompts.len() > 1 {
        caption += &format!(" of prompt {prompt}");
    }
    if shown.len() < count {
        caption += &format!(", steps {} to {} of {count}", shown.start + 1, shown.end);
    }
    caption += &format!(". A step shows the beams that enter it. The engine's side is {source}.");
    Some(Picture {
        caption,
        rule: Some(claim.0.rule.clone()),
        expected: side(&pairs, claim, |pair| &pair.expected, |pair| &pair.seen),
        seen: side(&pairs, claim, |pair| &pair.seen, |pair| &pair.expected),
    })
}

type View = fn(&ObservedRow) -> Option<&[Token]>;

fn watched(observed: &[ObservedStep], number: usize, view: View) -> Vec<Entry> {
    let rows = observed.iter().filter(|step| step.step == number).flat_map(|step| &step.rows);
    let entry = |(slot, row)| {
        Some(Entry { tokens: view(row)?.into(), detail: format!("slot {slot}"), mark: Mark::Plain })
    };
    rows.enumerate().filter_map(entry).collect()
}

fn stems(outputs: &[Output], length: usize, profile: &Profile) -> Vec<Entry> {
    let mut distinct = HashSet::new();
    let going_on =
        outputs.iter().filter(|output| output.tokens.len() > length && !is_placeholder(output, profile));
    going_on
        .map(|output| &output.tokens[..length])
        .filter(|stem| distinct.insert(*stem))
        .map(|stem| Entry { tokens: stem.into(), detail: "inferred".into(), mark: Mark::Plain })
        .collect()
}

impl Pair {
    /// As for the judge, surplus rows are placeholders unless a live history is missing.
    fn compare_histories(&mut self, is_watched: bool) {
        let histories = |entries: &[Entry]| HashSet::from_iter(entries.iter().map(|it| it.tokens.clone()));
        let (live, mut shown): (HashSet<_>, HashSet<_>) = (histories(&self.expected), histories(&self.seen));
        let lacks_one = !live.is_subset(&shown);
        for entry in self.expected.iter_mut().filter(|entry| is_watched && !shown.contains(&entry.tokens)) {
            entry.mark = Mark::Differs;
        }
        for entry in &mut self.seen {
            let is_repeat = !shown.remove(&entry.tokens);
            if is_repeat || !live.contains(&entry.tokens) {
                entry.mark = if lacks_one || !is_watched { Mark::Differs } else { Mark::Idle };
            }
        }
    }

    /// None if the history that is missing is live only where a tie goes the other way than the oracle's.
    fn mark_history(&mut self, claim: Claim) -> Option<()> {
        if claim.expects_tokens() {
            self.expected.iter_mut().find(|entry| claim.expects(&entry.tokens))?.mark = Mark::First;
        }
        if let Some(slot) = claim.cites("slot") {
            self.seen.iter_mut().find(|entry| entry.detail == format!("slot {slot}"))?.mark = Mark::First;
        }
        Some(())
    }
}

type Side = fn(&Pair) -> &Vec<Entry>;

fn side(pairs: &[Pair], claim: Claim, own: Side, other: Side) -> Vec<super::Column> {
    let stage = |index: usize| -> Stage {
        let before = index.checked_sub(1).map_or(&[][..], |before| own(&pairs[before]));
        let rival = other(&pairs[index]).iter().find(|entry| entry.mark == Mark::First);
        let sketches = own(&pairs[index]).iter().map(|entry| {
            let tokens = &entry.tokens;
            let stem = tokens.split_last().map(|(_, stem)| stem);
            // Of a long history, a marked node shows the token that is named, or at which it parts from its rival.
            let parting = || match rival {
                Some(rival) => tokens.iter().zip(&rival.tokens).position(|(own, other)| own != other),
                None => (0..tokens.len()).find(|&length| claim.is_after(&tokens[..length])),
            };
            let focus = (entry.mark == Mark::First).then(parting).flatten().unwrap_or(tokens.len());
            Sketch {
                parent: before.iter().position(|parent| Some(&parent.tokens[..]) == stem),
                mark: entry.mark,
                words: Box::new(move || (format!("[{}]", excerpt(tokens, focus)), entry.detail.clone())),
            }
        });
        (pairs[index].title.clone(), sketches.collect())
    };
    trim(&Vec::from_iter((0..pairs.len()).map(stage)))
}
