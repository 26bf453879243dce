//! Which histories an engine can ask a seeded model about.

use logitmus_analysis::live::{Candidate, Held, Ranking};
use logitmus_analysis::trace::Trace;
use logitmus_common::model::Script;
use logitmus_oracle::beam::Search;
use logitmus_oracle::beam::ties::Standing;
use logitmus_protocol::profile::{
    DeadEnd, FinishedBeam, MaskStage, MatchFrom, Minimum, OwnScope, ProcessChoices, Scope, StopTest,
};
use logitmus_protocol::request::{BeamSearch, Draft, Processor};
use logitmus_protocol::{Profile, Token};

use super::table::Histories;

/// Sums this close may be ranked either way. It is far above the rounding of an f32 engine.
const CLOSE: f32 = 0.01;

/// Every continuation of a prompt that has a next token, unless there are more than `room`.
pub(crate) fn every_history(request: &BeamSearch, room: usize) -> Option<Histories> {
    let mut level: Histories = request.prompts.iter().cloned().collect();
    let mut all = level.clone();
    for _ in 1..request.max_new_tokens {
        if all.len() + level.len() * request.model.vocab_size > room {
            return None;
        }
        level = children(&level, request.model.vocab_size).collect();
        all.extend(level.iter().cloned());
    }
    (all.len() <= room).then_some(all)
}

/// Adds the first step off the path, if all of it fits in `room`.
pub(crate) fn with_children(mut histories: Histories, request: &BeamSearch, room: usize) -> Histories {
    if histories.len() * request.model.vocab_size <= room {
        let longest = request.prompts.iter().map(Vec::len).max().unwrap_or(0) + request.max_new_tokens;
        let next: Vec<_> = children(&histories, request.model.vocab_size).collect();
        histories.extend(next.into_iter().filter(|history| history.len() < longest));
    }
    histories
}

/// Adds what the draft model reads as it drafts from each history, whichever best token it takes. It stops
/// just past `most` histories, which the caller refuses.
pub(crate) fn with_drafts(mut histories: Histories, draft: &Draft, most: usize) -> Histories {
    let script = Script::new(&draft.model);
    let mut level = Vec::from_iter(histories.iter().cloned());
    for _ in 1..draft.length {
        for history in std::mem::take(&mut level) {
            let row = script.logits(&history);
            let best = row.iter().copied().fold(f32::MIN, f32::max);
            for (token, _) in (0..).zip(row).filter(|&(_, logit)| logit == best) {
                let longer = [&history[..], &[token]].concat();
                level.extend(histories.insert(longer.clone()).then_some(longer));
                if histories.len() > most {
                    return histories;
                }
            }
        }
    }
    histories
}

fn children(parents: &Histories, vocab_size: usize) -> impl Iterator<Item = Vec<Token>> {
    parents
        .iter()
        .flat_map(move |parent| (0..vocab_size as Token).map(|token| [parent, &[token][..]].concat()))
}

/// The histories that are live in some lawful search, whatever its choices and however its close calls go.
pub(crate) fn lawful(request: &BeamSearch, most_rows: usize) -> Result<Histories, String> {
    let too_many = || format!("model.default: a search can reach more than {most_rows} seeded rows");
    if request.beam_width.saturating_mul(request.prompts.len()) > most_rows {
        return Err(too_many());
    }
    let mut histories = Histories::new();
    for profile in ways_to_rank(request) {
        let search = Search::new(request, &profile).map_err(|refusal| refusal.message)?;
        for prompt in &request.prompts {
            let mut live = vec![Held::root(&search.rules)];
            for step in 1..=request.max_new_tokens {
                histories.extend(live.iter().map(|held| [prompt.as_slice(), &held.beam.tokens].concat()));
                if histories.len() > most_rows {
                    return Err(too_many());
                }
                if step < request.max_new_tokens {
                    live = advance(&search, prompt, &live, most_rows);
                }
            }
        }
    }
    // Where finished beams keep their slots, the search is narrower than `advance` foresees.
    for mut profile in ways_to_rank(request) {
        (profile.beam.finished_beam, profile.beam.stop_test) = (FinishedBeam::KeepsSlot, StopTest::Never);
        let search = Search::new(request, &profile).map_err(|refusal| refusal.message)?;
        for prompt in &request.prompts {
            let steps = Trace::of(&search, prompt).into_iter().flat_map(|trace| trace.steps);
            let beams = steps.flat_map(|(step, _)| step.parents);
            histories.extend(beams.map(|beam| [prompt.as_slice(), &beam.tokens].concat()));
        }
    }
    Ok(histories)
}

/// The choices that change a candidate's sum, or whether it ends.
fn ways_to_rank(request: &BeamSearch) -> Vec<Profile> {
    let mut ways = Vec::new();
    for mask_stage in [MaskStage::AfterSoftmax, MaskStage::BeforeSoftmax] {
        for history in [Scope::WithPrompt, Scope::Generated] {
            for match_from in [MatchFrom::Generated, MatchFrom::Prompt] {
                let mut profile = Profile::default();
                (profile.beam.mask_stage, profile.beam.dead_end) = (mask_stage, DeadEnd::Dies);
                (profile.process.history, profile.stop.match_from) = (history, match_from);
                ways.push(profile);
            }
        }
    }
    // These are crossed in only where they can matter, since each multiplies the work.
    let mut cross = |matters: bool, change: &dyn Fn(&mut Profile)| {
        let mut others = if matters { ways.clone() } else { Vec::new() };
        others.iter_mut().for_each(change);
        ways.extend(others);
    };
    let reads_history = |it: &&Processor| ProcessChoices::default().scope_of(it).is_some();
    let has_several_readers = request.processors.iter().filter(reads_history).count() > 1;
    cross(has_several_readers, &|it| it.process.count_history = OwnScope::Generated);
    cross(has_several_readers, &|it| it.process.ban_history = OwnScope::Generated);
    let has_stops = !(request.stop_sequences.is_empty() && request.stop_strings.is_empty());
    for minimum in [Minimum::BansStopTokens, Minimum::HoldsStops] {
        cross(has_stops && request.min_new_tokens > 0, &|it| it.stop.minimum = minimum);
    }
    ways
}

/// From the beams that may be live to those of the next step. No stop test is applied. It stops just past
/// `most` beams, which the caller refuses.
fn advance(search: &Search, prompt: &[Token], live: &[Held], most: usize) -> Vec<Held> {
    let (rules, width) = (&search.rules, search.request.beam_width);
    let candidates = |(parent, held): (usize, &Held)| {
        let own =
            held.candidates(rules, prompt, parent, search.values(prompt, &held.beam).unwrap_or_default());
        if !own.is_empty() {
            return own;
        }
        // Under some profiles the constraint wins a conflict.
        let forced = held.candidates(rules, prompt, parent, rules.forced_values(&held.beam));
        forced.into_iter().map(|it| Candidate { is_sure: false, ..it }).collect()
    };
    let beats = |better: Standing, worse: Standing| worse.value < better.value - CLOSE;
    let ranking = Ranking::new(live.iter().enumerate().flat_map(candidates).collect(), &beats);
    // No engine looks at fewer than 2k candidates.
    let (cannot_live, must_live) = (ranking.cannot_live(width), ranking.must_live(width, 2 * width));
    let kept = ranking.all.iter().filter(|it| it.finish.is_none() && !cannot_live(it)).take(most + 1);
    kept.map(|it| it.held(rules, live, must_live(it))).collect()
}
