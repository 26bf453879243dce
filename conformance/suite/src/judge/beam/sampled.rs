//! Judges beam sampling: each output by what holds for any draws, and a small search by all of its outcomes.

use std::collections::BTreeMap;

use logitmus_analysis::cuts::{Margin, search_cuts_are_clear};
use logitmus_oracle::beam::{Beam, Finished};
use logitmus_oracle::processors::support;
use logitmus_protocol::reply::{ObservedStep, Output};
use logitmus_protocol::{Rule, Token};

use super::observed::stems_by_step;
use super::outcomes::{Outcome, Outcomes, WORK};
use super::{Prompt, Returned};
use crate::judge::frequencies::{Doubts, could_fail, worst_excess};
use crate::judge::{Finding, Hearing};
use crate::show;

/// What the copies of each prompt gave, where all outcomes are known.
pub(super) struct Tallies {
    work: usize,
    by_prompt: BTreeMap<Vec<Token>, Option<Tally>>,
}

struct Tally {
    due: Outcomes,
    /// By an outcome's place among those that are due.
    counts: BTreeMap<Token, usize>,
}

impl Default for Tallies {
    fn default() -> Self {
        Self { work: WORK, by_prompt: BTreeMap::new() }
    }
}

impl Hearing<'_> {
    pub(super) fn sampled(
        &mut self,
        prompt: &Prompt,
        outputs: &[Output],
        observed: &[ObservedStep],
        tallies: &mut Tallies,
    ) {
        let Some(returned) = self.unambiguous_outputs(prompt, outputs) else { return };
        if !returned.iter().all(|one| prompt.path_is_clear(&one.tokens)) {
            self.exam.undecided =
                Some("the cut of a truncation is within the engine's rounding error".into());
            return;
        }
        // What an engine draws is its own affair, so a baseline keeps none of it.
        let earlier_lines = self.exam.snapshot.len();
        let replayed = prompt.replay_all(&returned);
        self.lawful_outputs(prompt, &replayed.lawful, &replayed.finished);
        if replayed.findings.is_empty() {
            self.exam.find_any(prompt.watch(&stems_by_step(&returned), observed, &returned, true));
            if returned.iter().any(|one| one.tokens.len() > 1) {
                self.exam.expose([Rule::BeamHookSeesAncestry, Rule::BeamCacheFollowsParent]);
            }
            self.outcome(prompt, &replayed.finished, tallies);
        }
        replayed.findings.into_iter().for_each(|finding| self.exam.find(finding));
        self.exam.snapshot.truncate(earlier_lines);
    }

    /// The outputs without their filler, unless only a known search could tell which EOS the engine dropped.
    pub(super) fn unambiguous_outputs<'o>(
        &mut self,
        prompt: &Prompt,
        outputs: &'o [Output],
    ) -> Option<Vec<Returned<'o>>> {
        let returned = self.real_outputs(prompt, outputs);
        if prompt.search.request.eos.len() > 1 && returned.iter().any(|it| it.tokens != it.output.tokens) {
            self.exam.undecided = Some("the engine does not show which EOS id ended a sequence".into());
            return None;
        }
        Some(returned)
    }

    fn outcome(&mut self, prompt: &Prompt, finished: &[Finished], tallies: &mut Tallies) {
        let Tallies { work, by_prompt } = tallies;
        let tally = by_prompt
            .entry(prompt.tokens.to_vec())
            .or_insert_with(|| Some(Tally { due: prompt.outcomes(work)?, counts: BTreeMap::new() }));
        let Some(Tally { due, counts }) = tally else {
            let why = "the search has too many outcomes to list, or a close call in one of them";
            self.exam.passed_over.insert(Rule::BeamDrawnCandidates, why);
            return self.short_list(prompt, finished);
        };
        let mut seen = Vec::from_iter(finished.iter().map(|it| it.tokens.clone()));
        seen.sort_unstable();
        self.exam.expose([Rule::BeamFinishers, Rule::BeamPoolKeepsBest, Rule::BeamStopTest]);
        // Where there is no more to draw than is drawn, the one outcome is a full test.
        self.exam.expose((due.probabilities.len() == 1).then_some(Rule::BeamDrawnCandidates));
        match due.probabilities.keys().position(|it| *it == seen) {
            Some(place) => *counts.entry(place as Token).or_default() += 1,
            None => {
                let likeliest = due.probabilities.iter().max_by(|left, right| left.1.total_cmp(right.1));
                let example = likeliest.map(|(it, _)| spelled(it)).unwrap_or_default();
                let expected = format!("a result that some draws give, such as {example}");
                let place = format!("{}outputs", prompt.within);
                self.exam.find(Finding::new(Rule::BeamDrawnCandidates, place, expected, spelled(&seen)));
            }
        }
    }

    /// A beam that is live at the last step fills the pool, if it has enough candidates.
    fn short_list(&mut self, prompt: &Prompt, finished: &[Finished]) {
        let request = prompt.search.request;
        if finished.len() >= request.returned() {
            return;
        }
        let mut longest = finished.iter().filter(|it| it.tokens.len() == request.max_new_tokens);
        let has_enough = |it: &Finished| {
            let parent = prompt.ancestors(&it.tokens).pop();
            parent.is_some_and(|beam| support(&prompt.values_after(&beam)).count() >= request.returned())
        };
        if longest.any(has_enough) {
            let (due, saw) =
                (format!("{} sequences", request.returned()), format!("only {}", finished.len()));
            let finding =
                Finding::new(Rule::BeamPoolKeepsBest, format!("{}outputs", prompt.within), due, saw);
            self.exam.find(finding.because("the last step has enough candidates to fill the list"));
        } else {
            self.exam.undecided =
                Some("the list is short, and the search has too many outcomes to list".into());
        }
    }

    /// Tests how often the copies of each prompt gave each outcome.
    pub(super) fn outcome_frequencies(&mut self, tallies: &Tallies) {
        let (rule, prompts) = (Rule::BeamDrawnCandidates, tallies.by_prompt.len());
        for (tokens, tally) in &tallies.by_prompt {
            let Some(Tally { due, counts }) = tally.as_ref().filter(|it| it.due.probabilities.len() > 1)
            else {
                continue;
            };
            let probabilities = Vec::from_iter(due.probabilities.values().copied());
            if !could_fail(&probabilities, counts.values().sum(), due.error, prompts) {
                self.exam.passed_over.insert(rule, "there are too few copies of a prompt to show a bias");
                continue;
            }
            self.exam.expose([rule]);
            let Some(excess) =
                worst_excess(&probabilities, counts, &Doubts::default(), (due.error, 0.0), prompts)
            else {
                continue;
            };
            let (first, last) = excess.tokens.into_inner();
            let outcome = due.probabilities.keys().nth(last as usize).map(spelled).unwrap_or_default();
            let others = if first == last { "" } else { ", or a result with lower ids," };
            let times = excess.probability * excess.draws as f64;
            let expected = format!("{outcome}{others} about {times:.0} times in {}", excess.draws);
            let place = format!("the copies of prompt {}", show::list(tokens));
            let finding = Finding::new(rule, place, expected, format_args!("{} times", excess.count));
            self.exam.find_with(finding.because("the draws follow another distribution"), []);
        }
    }
}

fn spelled(outcome: &Outcome) -> String {
    show::list(&Vec::from_iter(outcome.iter().map(|tokens| show::list(tokens))))
}

impl Prompt<'_> {
    pub(super) fn truncations_are_clear(&self, beam: &Beam) -> bool {
        let error = self.tolerance.log_probability;
        search_cuts_are_clear(self.search, self.tokens, beam, 2.0 * error, Margin::Relative(error))
    }

    fn path_is_clear(&self, tokens: &[Token]) -> bool {
        !self.search.request.processors.iter().any(|it| it.truncates())
            || self.ancestors(tokens).iter().all(|beam| self.truncations_are_clear(beam))
    }

    /// The beam before each token, without its sum, up to the end of the sequence or an id that is no token.
    fn ancestors(&self, tokens: &[Token]) -> Vec<Beam> {
        let (rules, request) = (&self.search.rules, self.search.request);
        let length = self.endings.first(tokens).map_or(tokens.len(), |(length, _)| length);
        let stem = tokens[..length.saturating_sub(1)].iter();
        let mut beams = vec![rules.root()];
        for &token in stem.take_while(|&&token| (token as usize) < request.model.vocab_size) {
            beams.push(rules.child(&beams[beams.len() - 1], 0, token, 0.0));
        }
        beams
    }
}
