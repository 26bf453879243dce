//! Which histories an engine can ask a seeded model about.

use logitmus_oracle::beam::{Beam, Search};
use logitmus_oracle::profile::{DeadEnd, FinishedBeam, MaskStage, MatchFrom, Scope, StopTest};
use logitmus_oracle::request::BeamSearch;
use logitmus_oracle::{Profile, Token};

use super::table::Histories;

/// Sums this close may be ranked either way. It is far above the rounding of an f32 engine.
const CLOSE: f32 = 0.01;

/// Every continuation of a prompt that has a next token, unless there are more than `room`.
pub fn every_history(request: &BeamSearch, room: usize) -> Option<Histories> {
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
pub fn with_children(mut histories: Histories, request: &BeamSearch, room: usize) -> Histories {
    if histories.len() * request.model.vocab_size <= room {
        let longest = request.prompts.iter().map(Vec::len).max().unwrap_or(0) + request.max_new_tokens;
        let next: Vec<_> = children(&histories, request.model.vocab_size).collect();
        histories.extend(next.into_iter().filter(|history| history.len() < longest));
    }
    histories
}

fn children(parents: &Histories, vocab_size: usize) -> impl Iterator<Item = Vec<Token>> {
    parents
        .iter()
        .flat_map(move |parent| (0..vocab_size as Token).map(|token| [parent, &[token][..]].concat()))
}

/// The histories that are live in some lawful search, whatever its choices and however its close calls go.
pub fn lawful(request: &BeamSearch, most_rows: usize) -> Result<Histories, String> {
    let too_many = || format!("model.default: a search can reach more than {most_rows} seeded rows");
    if request.beam_width.saturating_mul(request.prompts.len()) > most_rows {
        return Err(too_many());
    }
    let mut histories = Histories::new();
    for profile in ways_to_rank() {
        let search = Search::new(request, &profile).map_err(|refusal| refusal.message)?;
        for prompt in &request.prompts {
            let mut live = vec![(search.root(), true)];
            for step in 1..=request.max_new_tokens {
                histories.extend(live.iter().map(|(beam, _)| [prompt.as_slice(), &beam.tokens].concat()));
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
    for mut profile in ways_to_rank() {
        (profile.beam.finished_beam, profile.beam.stop_test) = (FinishedBeam::KeepsSlot, StopTest::Never);
        let search = Search::new(request, &profile).map_err(|refusal| refusal.message)?;
        for prompt in &request.prompts {
            let steps = search.trace(prompt).into_iter().flat_map(|trace| trace.steps);
            let beams = steps.flat_map(|(step, _)| step.parents);
            histories.extend(beams.map(|beam| [prompt.as_slice(), &beam.tokens].concat()));
        }
    }
    Ok(histories)
}

/// The choices that change a candidate's sum, or whether it ends.
fn ways_to_rank() -> Vec<Profile> {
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
    ways
}

struct Candidate<'a> {
    beam: &'a Beam,
    token: Token,
    sum: f32,
    ends: bool,
    is_certain: bool,
}

/// From the beams that may be live, each with whether it is live in every search, to those of the next step.
/// No stop test is applied. It stops just past `most` beams, which the caller refuses.
fn advance(search: &Search, prompt: &[Token], live: &[(Beam, bool)], most: usize) -> Vec<(Beam, bool)> {
    let width = search.request.beam_width;
    let mut candidates = Vec::new();
    for (beam, is_certain) in live {
        let history = [prompt, &beam.tokens].concat();
        let (mut values, mut is_certain) = (search.values(prompt, beam).unwrap_or_default(), *is_certain);
        if !values.iter().any(|value| value.is_finite()) {
            (values, is_certain) = (search.forced_values(beam), false);
        }
        for (token, value) in (0..).zip(values).filter(|(_, value)| value.is_finite()) {
            let ends = search.stop_rules.finish(&history, prompt.len(), token).is_some();
            candidates.push(Candidate { beam, token, sum: beam.sum + value, ends, is_certain });
        }
    }
    let sum_at = |rank: usize, counts: fn(&Candidate) -> bool| {
        let mut sums: Vec<f32> = candidates.iter().filter(|it| counts(it)).map(|it| it.sum).collect();
        if rank < sums.len() {
            *sums.select_nth_unstable_by(rank, |left, right| right.total_cmp(left)).1
        } else {
            f32::NEG_INFINITY
        }
    };
    // Every search has k candidates above this, so none keeps a lower one.
    let floor = sum_at(width - 1, |it| it.is_certain && !it.ends) - CLOSE;
    // Above this a candidate is among the first k that go on, and among the 2k that any engine looks at.
    let safe = sum_at(width, |it| !it.ends).max(sum_at(2 * width, |_| true)) + CLOSE;
    let kept = candidates.iter().filter(|it| !it.ends && it.sum >= floor).take(most + 1);
    kept.map(|it| (search.child(it.beam, 0, it.token, it.sum), it.is_certain && it.sum > safe)).collect()
}
