//! A step for a caller that brings its own model, processors and stop rule. Only the reference choices apply.

use std::collections::BTreeSet;

use super::step::{Candidate, by_rank};
use super::{Beam, Margins, Search, Step};
use crate::{Refusal, Token};

impl Search<'_> {
    /// Takes a step from `rows`, the processed log-probabilities of the live beams, one after another.
    /// `stops` says whether a live beam ends with a token.
    pub fn step_from<E: From<Refusal>>(
        &self,
        prompt: &[Token],
        previous: Step,
        rows: &mut [f32],
        stops: Option<impl FnMut(&Beam, Token) -> Result<bool, E>>,
    ) -> Result<Step, E> {
        let mut rows: Vec<&mut [f32]> = rows.chunks_mut(self.request.model.vocab_size).collect();
        previous.live.iter().zip(&mut rows).try_for_each(|(beam, row)| self.mask(beam, row))?;
        let stopped = stops.map(|stops| self.stopped(prompt, &previous.live, &rows, stops));
        let stopped = stopped.transpose()?.unwrap_or_default();
        let values = |rank: usize, _: &Beam| Ok(rows[rank].to_vec());
        let stops = |rank, token| stopped.contains(&(rank, token));
        Ok(self.step(prompt, previous, &mut Margins::default(), values, stops)?)
    }

    /// Asks `stops` best first, until k candidates go on: those below can neither finish nor live.
    fn stopped<E>(
        &self,
        prompt: &[Token],
        beams: &[Beam],
        rows: &[&mut [f32]],
        mut stops: impl FnMut(&Beam, Token) -> Result<bool, E>,
    ) -> Result<BTreeSet<(usize, Token)>, E> {
        let mut candidates = Vec::new();
        for (parent, (beam, row)) in beams.iter().zip(rows).enumerate() {
            let sums = (0..).zip(row.iter()).map(|(token, value)| (token, beam.sum + value));
            let finite = sums.filter(|(_, sum)| sum.is_finite());
            candidates.extend(finite.map(|(token, sum)| Candidate {
                beam,
                parent,
                token,
                sum,
                finish: None,
            }));
        }
        let (mut stopped, mut going_on) = (BTreeSet::new(), 0);
        for Candidate { beam, parent, token, .. } in best_first(&mut candidates, self.request.beam_width) {
            if self.stop_rules.finish(&[prompt, &beam.tokens].concat(), prompt.len(), token).is_some() {
                continue;
            }
            if stops(beam, token)? {
                stopped.insert((parent, token));
                continue;
            }
            going_on += 1;
            if going_on == self.request.beam_width {
                break;
            }
        }
        Ok(stopped)
    }
}

/// Sorts only as far as it is read, in runs that double from `run`.
fn best_first<'a>(mut rest: &mut [Candidate<'a>], mut run: usize) -> impl Iterator<Item = Candidate<'a>> {
    let next_run = move || {
        run = (2 * run).min(rest.len());
        rest.select_nth_unstable_by(run.checked_sub(1)?, by_rank);
        let best = rest.split_off_mut(..run)?;
        best.sort_unstable_by(by_rank);
        Some(best.to_vec())
    };
    std::iter::from_fn(next_run).flatten()
}
