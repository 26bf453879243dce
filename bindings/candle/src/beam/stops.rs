//! Puts the candidates of a step to a user's stop callback, and no more of them than can matter.

use std::collections::BTreeSet;

use logitmus_oracle::beam::{Beam, Rules};

use crate::{Error, Token};

/// S, the rank of the beam, and the token.
type Candidate = (f32, usize, Token);

/// Asks `stop` best first, until k candidates go on: those below can neither finish nor live. Gives those
/// that it ends.
pub(crate) fn ask(
    rules: &Rules,
    prompt: &[Token],
    beams: &[Beam],
    rows: &[&mut [f32]],
    mut stop: impl FnMut(&Beam, Token) -> Result<bool, Error>,
) -> Result<BTreeSet<(usize, Token)>, Error> {
    let mut candidates = Vec::new();
    for (rank, (beam, row)) in beams.iter().zip(rows).enumerate() {
        let own = (0..).zip(row.iter()).map(|(token, value)| (beam.sum + value, rank, token));
        candidates.extend(own.filter(|(sum, ..)| sum.is_finite()));
    }
    let (mut stopped, mut going_on, width) = (BTreeSet::new(), 0, rules.settings.beam_width);
    for (_, rank, token) in best_first(&mut candidates, width) {
        if rules.stop_rules.finish(&[prompt, &beams[rank].tokens].concat(), prompt.len(), token).is_some() {
            continue;
        }
        if stop(&beams[rank], token)? {
            stopped.insert((rank, token));
            continue;
        }
        going_on += 1;
        if going_on == width {
            break;
        }
    }
    Ok(stopped)
}

/// Sorts only as far as it is read, in runs that double from `run`.
fn best_first(mut rest: &mut [Candidate], mut run: usize) -> impl Iterator<Item = Candidate> {
    let by_rank = |left: &Candidate, right: &Candidate| {
        right.0.total_cmp(&left.0).then((left.1, left.2).cmp(&(right.1, right.2)))
    };
    let next_run = move || {
        run = (2 * run).min(rest.len());
        rest.select_nth_unstable_by(run.checked_sub(1)?, by_rank);
        let best = rest.split_off_mut(..run)?;
        best.sort_unstable_by(by_rank);
        Some(best.to_vec())
    };
    std::iter::from_fn(next_run).flatten()
}
