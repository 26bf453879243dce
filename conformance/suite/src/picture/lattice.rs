//! A beam search: the histories that are live at each step, and the result.

use std::collections::HashSet;

use logitmus_analysis::trace::Trace;
use logitmus_oracle::beam::Search;
use logitmus_protocol::profile::{EosInOutput, ShortList};
use logitmus_protocol::reply::{BeamAnswer, Finish, ObservedRow, ObservedStep, Output};
use logitmus_protocol::request::BeamSearch;
use logitmus_protocol::{Profile, Rule, Token};

use super::{Mark, Picture, Sketch, Stage, cited, excerpt, trim, window};
use crate::judge::Finding;
use crate::show;

/// An output that scores below this is drawn as filler, where the profile allows any.
const FILLER_SCORE: f32 = -1e6;

/// A history or an output.
struct Entry<'a> {
    tokens: &'a [Token],
    detail: String,
    mark: Mark,
}

/// One column of each drawing.
struct Pair<'a> {
    title: String,
    expected: Vec<Entry<'a>>,
    seen: Vec<Entry<'a>>,
}

pub(crate) fn draw(
    request: &BeamSearch,
    profile: &Profile,
    answer: &BeamAnswer,
    findings: &[Finding],
) -> Option<Picture> {
    let prompt = findings.iter().find_map(|finding| cited(finding, "prompt")).unwrap_or(0);
    let findings = Vec::from_iter(findings.iter().filter(|it| cited(it, "prompt").unwrap_or(0) == prompt));
    let search = Search::new(request, profile).ok()?;
    let trace = Trace::of(&search, request.prompts.get(prompt)?).ok()?;
    let due = Vec::from_iter(trace.result.iter().map(|finished| search.rules.output(finished)));
    let outputs = answer.outputs.get(prompt)?;
    let observed = answer.observed.as_ref().and_then(|all| all.get(prompt)).map_or(&[][..], Vec::as_slice);

    let rows = || observed.iter().flat_map(|step| &step.rows);
    let blames_cache = findings.iter().any(|finding| finding.rule == Rule::BeamCacheFollowsParent.id());
    let (has_hook, has_cache) = (rows().any(|row| row.hook.is_some()), rows().any(|row| row.cache.is_some()));
    let (view, source): (Option<View>, _) = match (has_hook, has_cache) {
        (_, true) if blames_cache || !has_hook => (Some(|row| row.cache.as_deref()), "what its cache held"),
        (true, _) => (Some(|row| row.hook.as_deref()), "what its hook was given"),
        _ => (None, "only the stems of its outputs, since it shows no steps"),
    };

    let mut pairs = Vec::new();
    for (step, _) in &trace.steps {
        let expected = step.parents.iter().map(|beam| Entry {
            tokens: &beam.tokens,
            detail: format!("sum {}", show::real(beam.sum)),
            mark: Mark::Plain,
        });
        let seen = match view {
            Some(view) => watched(observed, step.number, view),
            None => stems(outputs, step.number - 1, profile),
        };
        let mut pair = Pair { title: format!("step {}", step.number), expected: expected.collect(), seen };
        pair.compare_histories(view.is_some());
        pairs.push(pair);
    }
    let mut result = results(&due, outputs, profile, &findings);

    // The oracle settles a tie one way and an engine may take the other, so the judge says where to look.
    let differs =
        |pair: &Pair| pair.expected.iter().chain(&pair.seen).any(|entry| entry.mark == Mark::Differs);
    let from = findings.iter().filter_map(|finding| cited(finding, "step")).min();
    let first =
        from.and_then(|step| (step.saturating_sub(1)..pairs.len()).find(|&index| differs(&pairs[index])));
    match first {
        Some(index) => {
            pairs[index].mark_first(findings.iter().find_map(|finding| cited(finding, "slot")), false)
        }
        None => result.mark_first(findings.iter().find_map(|finding| cited(finding, "output")), true),
    }

    let (count, shown) = (pairs.len(), window(first.unwrap_or(pairs.len()), pairs.len()));
    let mut caption = format!(
        "The beam lattice{}",
        match request.prompts.len() {
            1 => String::new(),
            _ => format!(" of prompt {prompt}"),
        }
    );
    if shown.len() < count {
        caption += &format!(", steps {} to {} of {count}", shown.start + 1, shown.end);
    }
    caption += &format!(". The engine's side is {source}.");
    let columns = Vec::from_iter(pairs[shown].iter().chain([&result]));
    Some(Picture {
        caption,
        expected: side(&columns, |pair| &pair.expected, |pair| &pair.seen),
        seen: side(&columns, |pair| &pair.seen, |pair| &pair.expected),
    })
}

type View = fn(&ObservedRow) -> Option<&[Token]>;

fn watched(observed: &[ObservedStep], number: usize, view: View) -> Vec<Entry<'_>> {
    let rows = observed.iter().filter(|step| step.step == number).flat_map(|step| &step.rows);
    let entry =
        |(slot, row)| Some(Entry { tokens: view(row)?, detail: format!("slot {slot}"), mark: Mark::Plain });
    rows.enumerate().filter_map(entry).collect()
}

fn is_filler(output: &Output, profile: &Profile) -> bool {
    profile.beam.short_list == ShortList::Filler && output.score.is_some_and(|score| score.0 < FILLER_SCORE)
}

fn stems<'a>(outputs: &'a [Output], length: usize, profile: &Profile) -> Vec<Entry<'a>> {
    let mut distinct = HashSet::new();
    let going_on =
        outputs.iter().filter(|output| output.tokens.len() > length && !is_filler(output, profile));
    going_on
        .map(|output| &output.tokens[..length])
        .filter(|stem| distinct.insert(*stem))
        .map(|tokens| Entry { tokens, detail: "inferred".into(), mark: Mark::Plain })
        .collect()
}

fn results<'a>(
    due: &'a [Output],
    outputs: &'a [Output],
    profile: &Profile,
    findings: &[&Finding],
) -> Pair<'a> {
    let blames_padding = findings.iter().any(|finding| finding.rule == Rule::StopPadding.id());
    let may_drop_eos = profile.stop.eos_in_output != EosInOutput::Kept;
    let agree = |due: &Output, seen: &Output| {
        let without_eos = due.tokens.split_last().filter(|_| may_drop_eos && due.finish == Some(Finish::Eos));
        !is_filler(seen, profile)
            && (due.tokens == seen.tokens || without_eos.is_some_and(|(_, rest)| rest == seen.tokens))
    };
    let entry = |(rank, output): (usize, &'a Output)| {
        let mark = match (due.get(rank), outputs.get(rank)) {
            _ if findings.iter().any(|finding| cited(finding, "output") == Some(rank)) => Mark::Differs,
            (Some(due), Some(seen)) if agree(due, seen) => Mark::Plain,
            (None, Some(seen)) if is_filler(seen, profile) => Mark::Idle,
            _ => Mark::Differs,
        };
        let words = output.score.map(|score| show::real(score.0)).into_iter();
        let detail = match &output.padding {
            Some(padding) if blames_padding => format!("then {}", show::list(padding)),
            _ => Vec::from_iter(words.chain(output.finish.map(|finish| finish.to_string()))).join(" "),
        };
        Entry { tokens: &output.tokens, detail, mark }
    };
    let entries = |list: &'a [Output]| list.iter().enumerate().map(entry).collect();
    Pair { title: "result".into(), expected: entries(due), seen: entries(outputs) }
}

impl Pair<'_> {
    /// As for the judge, surplus rows are filler unless a live history is missing.
    fn compare_histories(&mut self, is_watched: bool) {
        let live: HashSet<&[Token]> = self.expected.iter().map(|entry| entry.tokens).collect();
        let mut shown: HashSet<&[Token]> = self.seen.iter().map(|entry| entry.tokens).collect();
        let lacks_one = !live.is_subset(&shown);
        for entry in self.expected.iter_mut().filter(|entry| is_watched && !shown.contains(entry.tokens)) {
            entry.mark = Mark::Differs;
        }
        for entry in &mut self.seen {
            let is_repeat = !shown.remove(entry.tokens);
            if is_repeat || !live.contains(entry.tokens) {
                entry.mark = if lacks_one || !is_watched { Mark::Differs } else { Mark::Idle };
            }
        }
    }

    /// Marks the `row` that the judge named, else the topmost difference. Only outputs pair up by row.
    fn mark_first(&mut self, row: Option<usize>, is_ranked: bool) {
        for (entries, row) in [(&mut self.expected, row.filter(|_| is_ranked)), (&mut self.seen, row)] {
            let row = row.or_else(|| entries.iter().position(|entry| entry.mark == Mark::Differs));
            if let Some(entry) = row.and_then(|row| entries.get_mut(row)) {
                entry.mark = Mark::First;
            }
        }
    }
}

type Side = for<'p, 'a> fn(&'p Pair<'a>) -> &'p Vec<Entry<'a>>;

fn side(pairs: &[&Pair], own: Side, other: Side) -> Vec<super::Column> {
    let stage = |index: usize| -> Stage {
        let before = index.checked_sub(1).map_or(&[][..], |before| own(pairs[before]));
        let rival = other(pairs[index]).iter().find(|entry| entry.mark == Mark::First);
        let sketches = own(pairs[index]).iter().map(|entry| {
            let stem = entry.tokens.split_last().map(|(_, stem)| stem);
            // Of a long history, the first difference shows the token at which it parts from its rival.
            let parting = rival.filter(|_| entry.mark == Mark::First).and_then(|rival| {
                entry.tokens.iter().zip(rival.tokens).position(|(own, other)| own != other)
            });
            let focus = parting.unwrap_or(entry.tokens.len());
            Sketch {
                parent: before.iter().position(|parent| Some(parent.tokens) == stem),
                mark: entry.mark,
                words: Box::new(move || {
                    (format!("[{}]", excerpt(entry.tokens, focus)), entry.detail.clone())
                }),
            }
        });
        (pairs[index].title.clone(), sketches.collect())
    };
    trim(&Vec::from_iter((0..pairs.len()).map(stage)))
}
