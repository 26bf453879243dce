//! Edits that take something out of a script of the test model.

use logitmus_common::prompted::{BLANK, STEPS, Track, WINDOW};
use logitmus_protocol::{Profile, Request, Token};

use super::Failure;
use super::edits::{Edit, edit};

/// Blanks each track but the first, and then takes out each step.
pub(crate) fn shorten(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let Request::Generate(request) = &failure.trial.request else { return Vec::new() };
    if !request.model.is_prompted() {
        return Vec::new();
    }
    let blank =
        |track: usize| edit(move |request| tracks(request).skip(track).take(1).for_each(|it| it.fill(BLANK)));
    let without_step = |step: usize| {
        edit(move |request| {
            for track in tracks(request) {
                track[step..].rotate_left(1);
                track[STEPS - 1] = BLANK;
            }
            if let Request::Generate(request) = request {
                request.max_new_tokens -= usize::from(step < request.max_new_tokens);
            }
        })
    };
    let steps = (0..request.max_new_tokens.min(STEPS)).rev();
    (1..Track::ALL.len()).map(blank).chain(steps.map(without_step)).collect()
}

/// Those of the first prompt, in the order of [`Track::ALL`].
fn tracks(request: &mut Request) -> impl Iterator<Item = &mut [Token]> {
    let prompt = if let Request::Generate(it) = request { it.prompts.first_mut() } else { None };
    prompt.into_iter().flat_map(|prompt| prompt.rchunks_exact_mut(STEPS).take(WINDOW / STEPS))
}
