//! Looks for a lawful run of the search that gives what the engine gave.

use std::collections::HashSet;
use std::iter::zip;

use logitmus_oracle::beam::{Beam, Finished};
use logitmus_protocol::profile::FinishedBeam;
use logitmus_protocol::reply::ObservedStep;
use logitmus_protocol::{Dtypes, Token};

use super::explorer::Explorer;
use super::groups::paired;
use super::{Prompt, Returned};

/// The work that the runs for one request may do, in units of one logit.
const WORK: usize = 1 << 26;
/// In half precision most comparisons are close, and a search that this does not settle seldom ends at all.
const WORK_IN_HALF_PRECISION: usize = WORK >> 3;
/// The work that comes before an answer is held to what no rounding can change.
const FIRST_LOOK: usize = WORK >> 7;
/// What a beam costs at a step besides its logits and its history.
const BEAM: usize = 256;
/// The runs that are tried even when the work is spent.
const LEAST_RUNS: usize = 4;

/// The work that is left. It is counted and not timed, so that a verdict can be repeated.
pub(crate) struct Budget {
    left: usize,
}

impl Budget {
    pub(crate) fn of_a_request(dtypes: Dtypes) -> Self {
        Self { left: if dtypes == Dtypes::default() { WORK } else { WORK_IN_HALF_PRECISION } }
    }

    pub(crate) fn for_a_first_look() -> Self {
        Self { left: FIRST_LOOK }
    }
}

pub(crate) enum Resolution {
    Found(Run),
    /// Every lawful run was tried.
    Impossible,
    /// There are too many.
    Undecided,
}

pub(crate) struct Run {
    /// The histories that were live at each step, from the first.
    pub histories: Vec<Vec<Vec<Token>>>,
    pub result: Vec<Finished>,
    pub has_a_death: bool,
}

pub(crate) fn histories_of(beams: &[Beam]) -> Vec<Vec<Token>> {
    beams.iter().map(|beam| beam.tokens.clone()).collect()
}

impl Prompt<'_> {
    /// Resolves with what was seen, and failing that without it.
    pub(super) fn settle(
        &self,
        returned: &[Returned],
        observed: &[ObservedStep],
        budget: &mut Budget,
    ) -> Resolution {
        match self.resolve(returned, observed, budget) {
            // The answer is wrong either way, but its outputs may be right and only what was seen at fault.
            Resolution::Impossible if !observed.is_empty() => match self.resolve(returned, &[], budget) {
                Resolution::Undecided => Resolution::Impossible,
                resolution => resolution,
            },
            resolution => resolution,
        }
    }

    /// A run must return these sequences, in any order, and agree with `observed` unless that is empty.
    fn resolve(&self, returned: &[Returned], observed: &[ObservedStep], budget: &mut Budget) -> Resolution {
        let request = self.search.request;
        let mut wanted: Vec<&[Token]> = returned.iter().map(|it| it.tokens.as_slice()).collect();
        wanted.sort_unstable();
        // What one group needs, another may drop, and a short list may come of a group whose pool is full.
        let is_one_search = request.beam_groups == 1;
        let needed: HashSet<&[Token]> = wanted
            .iter()
            .filter(|_| is_one_search)
            .flat_map(|tokens| (1..=tokens.len().min(request.max_new_tokens)).map(|length| &tokens[..length]))
            .collect();
        let rows = observed.iter().flat_map(|step| &step.rows);
        let seen: HashSet<&[Token]> =
            rows.flat_map(|row| [&row.hook, &row.cache]).flatten().map(Vec::as_slice).collect();

        let never_fills = is_one_search
            && wanted.len() < request.returned()
            && self.search.rules.choices.finished_beam == FinishedBeam::Leaves;
        let beam = BEAM + request.model.vocab_size + self.tokens.len();
        let mut explorer = Explorer::new(self, &needed, &seen);
        let mut runs = 0;
        while runs < LEAST_RUNS || budget.left > 0 {
            runs += 1;
            let (mut histories, mut has_a_death) = (Vec::new(), false);
            let result = self.search.run_with(self.tokens, &mut explorer, |explorer, step| {
                budget.left = budget.left.saturating_sub(step.parents.len() * (beam + step.number));
                has_a_death |= !step.died.is_empty();
                histories.push(histories_of(&step.parents));
                let held: HashSet<&[Token]> = step
                    .live
                    .iter()
                    .map(|beam| beam.tokens.as_slice())
                    .chain(step.pool.iter().map(|it| it.tokens.as_slice()))
                    .collect();
                let keeps_all =
                    wanted.iter().all(|tokens| held.contains(&tokens[..tokens.len().min(step.number)]));
                // The beams that leave this step are the ones that the next one shows.
                let next = histories_of(&step.live);
                let is_seen = step.stop.is_some() || self.agrees(step.number + 1, &next, observed);
                // A pool that ends with room has evicted nothing.
                let has_a_stranger = never_fills
                    && step.pool.iter().any(|it| wanted.binary_search(&it.tokens.as_slice()).is_err());
                explorer.is_doomed = !keeps_all || !is_seen || has_a_stranger;
            });
            if let (Ok(result), false) = (result, explorer.is_doomed) {
                let mut given: Vec<&[Token]> = result.iter().map(|it| it.tokens.as_slice()).collect();
                given.sort_unstable();
                // Two runs may give one sequence different penalties.
                let is_scored = || {
                    zip(returned, paired(returned, &result))
                        .all(|(one, due)| one.output.score.is_none() || self.has_score_of(one, due))
                };
                if given == wanted && (is_one_search || is_scored()) {
                    return Resolution::Found(Run { histories, result, has_a_death });
                }
            }
            if !explorer.advance() {
                return Resolution::Impossible;
            }
        }
        Resolution::Undecided
    }
}
