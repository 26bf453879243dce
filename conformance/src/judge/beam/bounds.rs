//! What holds however the close calls went, for a search that has too many of them to try.
//!
//! Step by step, it keeps the beams that may be live and marks those that must be. An answer is wrong if it
//! needs a beam that cannot be live, or lacks a sequence that must have finished.

use std::collections::HashSet;

use logitmus_fixtures::Rule;
use logitmus_oracle::Token;
use logitmus_oracle::beam::{Beam, Contender, Finished, Standing};
use logitmus_oracle::profile::{AtCap, Candidates, FinishedBeam, FinishingRanks};
use logitmus_oracle::reply::Finish;

use super::Prompt;
use crate::judge::Finding;
use crate::show;

/// Beyond this many beams in doubt for each slot, only those that must be live are followed.
const DOUBTFUL_PER_SLOT: usize = 4;

struct Held {
    beam: Beam,
    is_sure: bool,
}

#[derive(Clone, Copy)]
struct Candidate {
    parent: usize,
    token: Token,
    standing: Standing,
    finish: Option<Finish>,
    /// Its parent is live, and it passes any cut among its siblings.
    is_sure: bool,
}

/// Candidates, best first, with the counts that bound a rank.
struct Ranking<'a> {
    prompt: &'a Prompt<'a>,
    all: Vec<Candidate>,
}

impl<'a> Ranking<'a> {
    fn new(prompt: &'a Prompt<'a>, mut all: Vec<Candidate>) -> Self {
        all.sort_unstable_by(|left, right| right.standing.value.total_cmp(&left.standing.value));
        Self { prompt, all }
    }

    /// The standing of the `rank`-th best that `counts`.
    fn nth(&self, rank: usize, counts: impl Fn(&Candidate) -> bool) -> Option<Standing> {
        self.all.iter().filter(|it| counts(it)).nth(rank - 1).map(|it| it.standing)
    }

    /// Whether a candidate is among the first `places` that `count`, whatever the rounding.
    fn surely_within(&self, places: usize, counts: impl Fn(&Candidate) -> bool) -> impl Fn(Standing) -> bool {
        let first_out = self.nth(places + 1, counts);
        move |standing| first_out.is_none_or(|first_out| self.prompt.beats(standing, first_out))
    }

    /// Whether `places` of those that `count` are ahead of a candidate, whatever the rounding.
    fn surely_beyond(&self, places: usize, counts: impl Fn(&Candidate) -> bool) -> impl Fn(Standing) -> bool {
        let last_in = self.nth(places, counts);
        move |standing| last_in.is_some_and(|last_in| self.prompt.beats(last_in, standing))
    }
}

/// Neither EOS nor a stop rule ends it.
fn is_ordinary(candidate: &Candidate) -> bool {
    matches!(candidate.finish, None | Some(Finish::Length))
}

impl Prompt<'_> {
    fn beats(&self, better: Standing, worse: Standing) -> bool {
        better.value > worse.value && !self.tolerance.are_close(better, worse)
    }

    /// The candidates of one beam, less those that k of their siblings surely keep out.
    fn children(&self, parent: usize, held: &Held) -> Vec<Candidate> {
        let (search, width) = (self.search, self.search.request.beam_width);
        let (history, steps) = ([self.tokens, &held.beam.tokens].concat(), held.beam.tokens.len() + 1);
        let is_capped = steps == search.request.max_new_tokens && search.choices.at_cap == AtCap::Candidates;
        let candidate = |(token, value): (Token, f32)| Candidate {
            parent,
            token,
            standing: Standing { value: held.beam.sum + value, divisor: 1.0, steps },
            finish: (search.stop_rules.finish(&history, self.tokens.len(), token))
                .or(is_capped.then_some(Finish::Length)),
            is_sure: held.is_sure,
        };
        let values = (0..).zip(search.values(self.tokens, &held.beam).unwrap_or_default());
        let own = Ranking::new(self, values.filter(|(_, value)| value.is_finite()).map(candidate).collect());
        let is_cut = search.choices.candidates == Candidates::TwiceWidthPerBeam;
        let (passes, is_out) =
            (own.surely_within(2 * width, |_| true), own.surely_beyond(width, is_ordinary));
        (own.all.iter().filter(|it| !is_out(it.standing)))
            .map(|it| Candidate { is_sure: it.is_sure && (!is_cut || passes(it.standing)), ..*it })
            .collect()
    }

    /// A fault of `returned`, which are distinct and each lawful by itself, that no rounding excuses.
    pub(super) fn out_of_bounds(&self, returned: &[Finished]) -> Option<Finding> {
        let (search, request, width) = (self.search, self.search.request, self.search.request.beam_width);
        if search.choices.finished_beam == FinishedBeam::KeepsSlot {
            return None;
        }
        // A list is short only if the pool never filled, and then no stop test held.
        let is_short = returned.len() < request.returned();
        let longest = returned.iter().map(|it| it.tokens.len()).max().unwrap_or(0);
        let considered = match search.choices.candidates {
            Candidates::TwiceWidth => 2 * width,
            Candidates::WidthPerEos => (1 + request.eos.len()).max(2) * width,
            _ => usize::MAX - 1,
        };
        let given: HashSet<&[Token]> = returned.iter().map(|it| it.tokens.as_slice()).collect();
        let worst = returned.iter().min_by(|left, right| left.score.total_cmp(&right.score));

        let (mut held, mut has_all) = (vec![Held { beam: search.root(), is_sure: true }], true);
        for number in 1..=if is_short { request.max_new_tokens } else { longest } {
            let place = format!("{}step {number}", self.within);
            let all = held.iter().enumerate().flat_map(|(parent, held)| self.children(parent, held));
            let ranking = Ranking::new(self, all.collect());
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
            let cannot_live = ranking.surely_beyond(width, |it| it.is_sure && is_ordinary(it));
            let cannot_finish = ranking.surely_beyond(width, |it| it.is_sure);
            let possible: Vec<(Vec<Token>, &Candidate)> = (ranking.all.iter())
                .filter(|it| !cannot_live(it.standing) && (is_ordinary(it) || !cannot_finish(it.standing)))
                .map(|it| (tokens(it), it))
                .collect();
            let stems: HashSet<&[Token]> = possible.iter().map(|(tokens, _)| tokens.as_slice()).collect();
            let mut needed = HashSet::new();
            for one in returned.iter().filter(|it| it.tokens.len() >= number) {
                let (stem, ends) = (&one.tokens[..number], one.tokens.len() == number);
                let may_rank_anywhere = ends && search.choices.finishing_ranks == FinishingRanks::All;
                if !stems.contains(stem) && !may_rank_anywhere {
                    let rule = if ends { Rule::BeamFinishers } else { Rule::BeamBestCandidates };
                    let due = format!("one of the best {width} candidates");
                    let finding = Finding::new(rule, place, due, show::list(stem));
                    return Some(finding.because("that many are ahead of it by more than any rounding"));
                }
                needed.insert(stem);
            }

            let is_considered = ranking.surely_within(considered, |_| true);
            let is_first_k = ranking.surely_within(width, |_| true);
            let goes_on = ranking.surely_within(width, |it| it.finish.is_none());
            let mut next = Vec::new();
            for (tokens, it) in &possible {
                let (is_sure, sum) = (has_all && it.is_sure, it.standing.value);
                let Some(finish) = it.finish else {
                    let is_sure = needed.contains(tokens.as_slice())
                        || (is_sure && is_considered(it.standing) && goes_on(it.standing));
                    next.push((it, is_sure));
                    continue;
                };
                if is_sure && is_first_k(it.standing) && !given.contains(tokens.as_slice()) {
                    let lost = search.finished(self.tokens, tokens.clone(), sum, finish);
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
            let child = |(it, is_sure): (&&Candidate, bool)| Held {
                beam: search.child(&held[it.parent].beam, it.parent, it.token, it.standing.value),
                is_sure,
            };
            let next = next.into_iter().map(child).collect();
            held = next;
        }
        None
    }
}
