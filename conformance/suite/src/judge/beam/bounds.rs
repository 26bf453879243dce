//! What holds however the close calls went, for a search that has too many of them to try.
//!
//! Step by step, it keeps the beams that may be live and marks those that must be. An answer is wrong if it
//! needs a beam that cannot be live, or lacks a sequence that must have finished.

use std::collections::HashSet;

use logitmus_analysis::live::{Candidate, Held, Ranking};
use logitmus_oracle::beam::Finished;
use logitmus_oracle::beam::ties::{Contender, Standing};
use logitmus_protocol::profile::{FinishedBeam, FinishingRanks};
use logitmus_protocol::{Rule, Token};

use super::Prompt;
use crate::judge::Finding;
use crate::show;

/// Beyond this many beams in doubt for each slot, only those that must be live are followed.
const DOUBTFUL_PER_SLOT: usize = 4;

impl Prompt<'_> {
    fn beats(&self, better: Standing, worse: Standing) -> bool {
        better.value > worse.value && !self.tolerance.are_close(better, worse)
    }

    /// The candidates of one beam, less those that k of their siblings surely keep out.
    fn children(&self, parent: usize, held: &Held) -> Vec<Candidate> {
        let (rules, beats) = (&self.search.rules, |better, worse| self.beats(better, worse));
        let values = self.search.values(self.tokens, &held.beam).unwrap_or_default();
        let own = Ranking::new(held.candidates(rules, self.tokens, parent, values), &beats);
        let passes = own.surely_within(rules.considered_per_beam(), |_| true);
        let is_out = own.surely_beyond(rules.settings.beam_width, Candidate::is_ordinary);
        let in_the_running = own.all.iter().filter(|it| !is_out(it));
        in_the_running.map(|it| Candidate { is_sure: it.is_sure && passes(it), ..*it }).collect()
    }

    /// A fault of `returned`, which are distinct and each lawful by itself, that no rounding excuses.
    pub(super) fn out_of_bounds(&self, returned: &[Finished]) -> Option<Finding> {
        let (search, request, width) = (self.search, self.search.request, self.search.request.beam_width);
        if search.rules.choices.finished_beam == FinishedBeam::KeepsSlot || !request.variety().is_empty() {
            return None;
        }
        // A list is short only if the pool never filled, and then no stop test held.
        let is_short = returned.len() < request.returned();
        let longest = returned.iter().map(|it| it.tokens.len()).max().unwrap_or(0);
        let beats = |better, worse| self.beats(better, worse);
        let given: HashSet<&[Token]> = returned.iter().map(|it| it.tokens.as_slice()).collect();
        let worst = returned.iter().min_by(|left, right| left.score.total_cmp(&right.score));

        let (mut held, mut has_all) = (vec![Held::root(&search.rules)], true);
        for number in 1..=if is_short { request.max_new_tokens } else { longest } {
            let place = format!("{}step {number}", self.within);
            let all = held.iter().enumerate().flat_map(|(parent, held)| self.children(parent, held));
            let ranking = Ranking::new(all.collect(), &beats);
            let sure = ranking.all.iter().filter(|it| it.is_sure).count();
            if sure == 0 {
                // The constraint may have won a conflict, with other values.
                return None;
            }
            if is_short && number == request.max_new_tokens && sure >= request.returned() {
                let (due, saw) = (format!("{} sequences", request.returned()), returned.len());
                let finding = Finding::new(Rule::BeamPoolKeepsBest, place, due, format_args!("only {saw}"));
                return Some(finding.because("the last step has enough candidates to fill the list"));
            }

            let tokens = |it: &Candidate| [held[it.parent].beam.tokens.as_slice(), &[it.token]].concat();
            let cannot_live = ranking.cannot_live(width);
            let cannot_finish = ranking.surely_beyond(width, |it| it.is_sure);
            let possible: Vec<(Vec<Token>, &Candidate)> = (ranking.all.iter())
                .filter(|it| !cannot_live(it) && (it.is_ordinary() || !cannot_finish(it)))
                .map(|it| (tokens(it), it))
                .collect();
            let stems: HashSet<&[Token]> = possible.iter().map(|(tokens, _)| tokens.as_slice()).collect();
            let mut needed = HashSet::new();
            for one in returned.iter().filter(|it| it.tokens.len() >= number) {
                let (stem, ends) = (&one.tokens[..number], one.tokens.len() == number);
                let may_rank_anywhere =
                    ends && search.rules.choices.finishing_ranks != FinishingRanks::AmongFirstK;
                if !stems.contains(stem) && !may_rank_anywhere {
                    let rule = if ends { Rule::BeamFinishers } else { Rule::BeamBestCandidates };
                    let due = format!("one of the best {width} candidates");
                    let finding = Finding::new(rule, place, due, show::list(stem));
                    return Some(finding.because("that many are ahead of it by more than any rounding"));
                }
                needed.insert(stem);
            }

            let must_live = ranking.must_live(width, search.rules.considered_overall());
            let is_first_k = ranking.surely_within(width, |_| true);
            let mut next = Vec::new();
            for (tokens, it) in &possible {
                let (is_sure, sum) = (has_all && it.is_sure, it.standing.value);
                let Some(finish) = it.finish else {
                    let is_sure = needed.contains(tokens.as_slice()) || (has_all && must_live(it));
                    next.push((it, is_sure));
                    continue;
                };
                if is_sure && is_first_k(it) && !given.contains(tokens.as_slice()) {
                    let lost = search.rules.finished(self.tokens, tokens.clone(), sum, finish);
                    if is_short || worst.is_some_and(|worst| self.beats(lost.standing(), worst.standing())) {
                        let due = format!("{} at {}", show::list(tokens), show::real(lost.score));
                        let finding = Finding::new(Rule::BeamPoolKeepsBest, place, due, "a list without it");
                        return Some(finding.because("a better sequence never finished, or was evicted"));
                    }
                }
            }
            if next.len() > (1 + DOUBTFUL_PER_SLOT) * width {
                has_all = false;
                next.retain(|(_, is_sure)| *is_sure);
            }
            let next = next.into_iter().map(|(it, is_sure)| it.held(&search.rules, &held, is_sure)).collect();
            held = next;
        }
        None
    }
}
