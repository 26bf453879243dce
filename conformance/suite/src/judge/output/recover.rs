//! Finds the token sequences that a correct engine could have generated, to give an output that has no ids.
//!
//! The search is depth first. It goes only where the text allows, and tries the likeliest token first.
//! Rare tokens can spell nearly anything, so sequences with fewer of them are all tried before those with more.

use std::rc::Rc;

use logitmus_oracle::arithmetic::maximum;
use logitmus_oracle::output::logprobs::applied;
use logitmus_oracle::processors::{BANNED, support};
use logitmus_oracle::sequence::Sequence;
use logitmus_protocol::Token;
use logitmus_protocol::profile::LogprobsStage;
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::Random;

use super::names::Names;
use super::seen::{Ended, Seen};
use super::usage;
use crate::judge::Hearing;
use crate::judge::tokens::Pick;

/// A sequence that is less likely than another of the same text by this exponent is not waited for: e^-21 is
/// below the judge's rate of false alarms.
pub(super) const NEGLIGIBLE: f64 = 21.0;
/// Nor is a token whose own log-probability is below this.
const LEAST_DRAWN: f64 = -40.0;
/// A token is rare below this one, unless an entry names it.
const RARE: f64 = -9.0;
/// How many tokens a search may try, beside two for each token of the vocabulary at each step. It is counted
/// and not timed, so that a verdict can be repeated.
const MOST_TRIED: usize = 1 << 15;

/// What a search found.
#[derive(Default)]
pub(super) struct Found {
    /// The conforming sequences that give all that the output shows, the likeliest first.
    pub sequences: Vec<Ended>,
    /// Of those that give its text, the one that gives the most of the rest.
    pub nearest: Option<Ended>,
    /// The conforming tokens that spell the longest beginning of its text.
    pub leading: Vec<Token>,
    /// The search did not run out of tries.
    pub is_complete: bool,
}

/// A token that may come next.
pub(super) struct Branch<'a> {
    after: Rc<Sequence<'a>>,
    pub token: Token,
    /// The log-probability of the whole sequence where the engine has a generator of its own, and otherwise 0.
    weight: f64,
    /// Every entry so far names its token.
    is_named: bool,
    is_rare: bool,
    /// It conforms, with no need to ask how a tie or a draw may go.
    is_sure: bool,
}

/// The branches that are still to be tried.
#[derive(Default)]
struct Pending<'a> {
    now: Vec<Branch<'a>>,
    /// Those with one rare token more.
    later: Vec<Branch<'a>>,
}

impl<'a> Pending<'a> {
    fn extend(&mut self, branches: Vec<Branch<'a>>) {
        for branch in branches {
            if branch.is_rare { &mut self.later } else { &mut self.now }.push(branch);
        }
    }

    fn pop(&mut self) -> Option<Branch<'a>> {
        if self.now.is_empty() {
            std::mem::swap(&mut self.now, &mut self.later);
        }
        self.now.pop()
    }
}

impl Hearing<'_> {
    /// Ends at the first sequence; or, given a `spread`, finds all that are at most that exponent less likely.
    pub(super) fn recover(&self, seen: &Seen, spread: Option<f64>) -> Found {
        let (generation, vocab_size) = (seen.generation, seen.generation.request.model.vocab_size);
        let mut tries = MOST_TRIED + 2 * generation.request.max_new_tokens * vocab_size;
        let (mut found, mut sequences) = (Found { is_complete: true, ..Found::default() }, Vec::new());
        let (mut least_weight, mut fewest_misfits) = (f64::NEG_INFINITY, usize::MAX);
        let mut pending = Pending::default();
        pending.extend(branches(seen, generation.start(seen.index.0), 0.0, true));
        while let Some(branch) = pending.pop().filter(|_| spread.is_some() || sequences.is_empty()) {
            if branch.weight < least_weight || (!branch.is_named && found.nearest.is_some()) {
                continue;
            }
            if tries == 0 {
                found.is_complete = false;
                break;
            }
            let finish = generation.finish(&branch.after, branch.token);
            if matches!(finish, None | Some(Finish::Length)) && !seen.may_hold(branch.token) {
                continue;
            }
            // Each try spells the whole sequence, so one in a long output counts for more.
            tries = tries.saturating_sub(1 + branch.after.generated().len() / 64);
            let tokens = [branch.after.generated(), &[branch.token]].concat();
            if !((finish.is_some() || seen.may_begin_with(&tokens)) && self.conforms(seen, &branch)) {
                continue;
            }
            let (lead, longest) = (seen.lead(&tokens), seen.lead(&found.leading));
            if lead > longest || (lead == longest && tokens.starts_with(&found.leading)) {
                found.leading.clone_from(&tokens);
            }
            let Some(ended) = finish.map(|finish| Ended { tokens, finish }) else {
                let mut sequence = Sequence::clone(&branch.after);
                sequence.push(branch.token);
                tries = tries.saturating_sub(vocab_size / 16);
                pending.extend(branches(seen, sequence, branch.weight, branch.is_named));
                continue;
            };
            let Some(misfits) = self.misfits(seen, &ended) else { continue };
            if misfits < fewest_misfits {
                (fewest_misfits, found.nearest) = (misfits, Some(ended.clone()));
            }
            let margin = if misfits == 0 { spread.unwrap_or(0.0) } else { NEGLIGIBLE };
            least_weight = least_weight.max(branch.weight - margin);
            sequences.extend((misfits == 0).then_some((branch.weight, ended)));
        }
        sequences.retain(|(weight, _)| *weight >= least_weight);
        sequences.sort_by(|left, right| right.0.total_cmp(&left.0));
        Found { sequences: sequences.into_iter().map(|(_, ended)| ended).collect(), ..found }
    }

    pub(super) fn conforms(&self, seen: &Seen, branch: &Branch) -> bool {
        branch.is_sure || self.aside().chooses(seen, "", &branch.after, branch.token)
    }

    /// Judges one token after `sequence`, and gives whether it conforms.
    pub(super) fn chooses(&mut self, seen: &Seen, place: &str, sequence: &Sequence, token: Token) -> bool {
        let draws = seen.choosing.draws_at(seen.generation.request, seen.index, sequence.generated().len());
        let is_available = self.picks_after(seen.choosing, place, sequence, &[], &[Pick { token, draws }]);
        is_available.is_ok() && self.exam.findings.is_empty()
    }

    /// How many other parts of the output a sequence does not give. None if it does not give the text.
    fn misfits(&self, seen: &Seen, ended: &Ended) -> Option<usize> {
        if seen.spellings(ended, seen.choices, seen.text()).is_empty() {
            return None;
        }
        let mut aside = self.aside();
        aside.beside_tokens(seen, ended);
        let is_miscounted =
            seen.own_count().is_some_and(|count| !usage::counts(ended, seen.choices).contains(&count));
        Some(
            aside.exam.findings.len()
                + usize::from(is_miscounted)
                + usize::from(!seen.may_have_ended_by(ended.finish)),
        )
    }
}

/// The tokens that may follow a sequence, the most promising last.
pub(super) fn branches<'a>(
    seen: &Seen,
    sequence: Sequence<'a>,
    weight: f64,
    is_named: bool,
) -> Vec<Branch<'a>> {
    let (request, tolerance, row) = (seen.generation.request, seen.choosing.tolerance, sequence.row());
    // A tie or a close cut may let an engine keep what the oracle cuts.
    let untruncated = applied(&request.processors, LogprobsStage::Untruncated);
    let truncates = untruncated.len() < request.processors.len();
    let wide = if truncates { sequence.row_after(&untruncated) } else { row.clone() };
    let value = |token: Token| {
        f64::from(if row[token as usize] == BANNED { wide[token as usize] } else { row[token as usize] })
    };
    let best = f64::from(maximum(&row));
    let log_total = best + support(&row).map(|token| (value(token) - best).exp()).sum::<f64>().ln();

    let (entry, after) = (seen.entry(sequence.generated().len()), Rc::new(sequence));
    let branch = |token: Token| {
        let is_kept = row[token as usize] != BANNED;
        let (step, is_sure) = match request.random {
            _ if value(token) == f64::NEG_INFINITY => return None,
            None if !truncates && best - value(token) > 2.0 * tolerance.near(best as f32) => return None,
            None => (0.0, is_kept && value(token) == best),
            Some(Random::Seed(_)) => {
                ((value(token) - log_total + tolerance.log_probability).min(0.0), is_kept)
            }
            Some(_) => (0.0, false),
        };
        let is_named = is_named && entry.is_none_or(|it| Names(request).fits(&it.chosen, token));
        let is_rare = step < RARE && !(is_named && entry.is_some());
        (step >= LEAST_DRAWN).then(|| Branch {
            after: after.clone(),
            token,
            weight: weight + step,
            is_named,
            is_rare,
            is_sure,
        })
    };
    let mut branches = Vec::from_iter((0..row.len() as Token).rev().filter_map(branch));
    branches.sort_by(|left, right| {
        left.is_named.cmp(&right.is_named).then(value(left.token).total_cmp(&value(right.token)))
    });
    branches
}
