//! Judges `beam_search`. An answer is right if some lawful way of settling the close calls gives it.

mod bounds;
#[cfg(test)]
mod bounds_tests;
mod diagnose;
mod explorer;
mod groups;
mod observed;
mod outcomes;
mod outputs;
mod resolve;
mod sampled;
mod scores;

use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_oracle::beam::Search;
use logitmus_protocol::reply::{BeamAnswer, ObservedStep, Output};
use logitmus_protocol::request::BeamSearch;
use logitmus_protocol::{LogitsVia, Refusal, Rule, Token};

use super::ending::Endings;
use super::{Finding, Hearing};
use crate::show;
use resolve::{Budget, Resolution, Run};
use sampled::Tallies;

pub(crate) use scores::FILLER_SUM;

const TOO_MANY_CUTS: &str = "too many cuts are within the engine's rounding error to try them all";

/// The search of one prompt, as the judge sees it.
struct Prompt<'a> {
    search: &'a Search<'a>,
    tokens: &'a [Token],
    endings: Endings<'a>,
    tolerance: Tolerance,
    /// Names the prompt, in a batch.
    within: String,
}

impl<'a> Prompt<'a> {
    fn new(search: &'a Search<'a>, tokens: &'a [Token], tolerance: Tolerance, within: String) -> Self {
        let request = search.request;
        let endings = Endings {
            rules: search.rules.stop_rules,
            prompt: tokens,
            max_new_tokens: request.max_new_tokens,
            pad: request.pad,
            vocab_size: request.model.vocab_size,
        };
        Self { search, tokens, endings, tolerance, within }
    }
}

/// An output that is not filler, with any EOS that the engine dropped put back.
struct Returned<'a> {
    rank: usize,
    tokens: Vec<Token>,
    output: &'a Output,
}

impl Hearing<'_> {
    pub(super) fn beam_search(&mut self, request: &BeamSearch, answer: &BeamAnswer) -> Result<(), Refusal> {
        let search = Search::new(request, self.profile)?;
        let (batch, dtypes) = (request.prompts.len(), self.greeting.dtype);
        let watched = answer.observed.as_ref().map_or(batch, Vec::len);
        if !self.exam.has_length("outputs", answer.outputs.len(), batch)
            || !self.exam.has_length("observed", watched, batch)
        {
            return Ok(());
        }
        self.note_what_was_watched(answer);
        self.note_padding(&answer.outputs);
        let tolerance = Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), &request.processors);
        let (mut budget, mut tallies) = (Budget::of_a_request(dtypes), Tallies::default());
        for (index, (tokens, outputs)) in request.prompts.iter().zip(&answer.outputs).enumerate() {
            let prompt = Prompt::new(&search, tokens, tolerance, show::within("prompt", index, batch));
            let observed = answer.observed.as_ref().map_or(&[][..], |observed| &observed[index]);
            match request.random {
                Some(_) => self.sampled(&prompt, outputs, observed, &mut tallies),
                None if request.beam_groups > 1 => self.grouped(&prompt, outputs, observed, &mut budget)?,
                None => self.searched(&prompt, outputs, observed, &mut budget)?,
            }
        }
        self.outcome_frequencies(&tallies);
        Ok(())
    }

    fn searched(
        &mut self,
        prompt: &Prompt,
        outputs: &[Output],
        observed: &[ObservedStep],
        budget: &mut Budget,
    ) -> Result<(), Refusal> {
        let returned = self.real_outputs(prompt, outputs);
        let settle = |budget: &mut Budget| prompt.settle(&returned, observed, budget);
        // Trying every close call is costly, and most wrong answers are wrong however those go.
        let mut resolution = settle(&mut Budget::for_a_first_look());
        if let Resolution::Undecided = resolution {
            let replayed = prompt.replay_all(&returned);
            if !replayed.findings.is_empty() {
                return self.diagnose(prompt, &returned, observed);
            }
            let beyond_rounding = prompt.out_of_bounds(&replayed.finished);
            if beyond_rounding.is_none() {
                resolution = settle(budget);
            }
            if let Resolution::Undecided = resolution {
                self.exam.find_any(beyond_rounding);
                self.exam.find_any(prompt.watch(
                    &observed::stems_by_step(&returned),
                    observed,
                    &returned,
                    true,
                ));
                self.lawful_outputs(prompt, &returned, &replayed.finished);
                self.exam.undecided = Some(TOO_MANY_CUTS.into());
                return Ok(());
            }
        }
        let Resolution::Found(run) = resolution else { return self.diagnose(prompt, &returned, observed) };
        self.found(prompt, &run, &returned, observed);
        Ok(())
    }

    /// Judges the rest of an answer whose sequences `run` gives.
    fn found(&mut self, prompt: &Prompt, run: &Run, returned: &[Returned], observed: &[ObservedStep]) {
        self.exam.find_any(prompt.watch(&run.histories, observed, returned, true));
        self.lawful_outputs(prompt, returned, &run.result);
        let request = prompt.search.request;
        self.exam.expose((request.diversity_rate > 0.0).then_some(Rule::BeamDiversityRate));
        self.exam.expose((request.beam_groups > 1).then_some(Rule::BeamDiversityPenalty));
        self.exam.expose([
            Rule::BeamBestCandidates,
            Rule::BeamFinishers,
            Rule::BeamPoolKeepsBest,
            Rule::BeamStopTest,
        ]);
        self.exam.expose(run.has_a_death.then_some(Rule::BeamDiesAlone));
        let has_an_empty_slot = run.histories.iter().skip(1).any(|live| live.len() < request.beam_width);
        self.exam.expose(has_an_empty_slot.then_some(Rule::BeamFillerIsMarked));
        // The empty history of step 1 has no ancestry.
        if run.histories.len() > 1 {
            self.exam.expose([Rule::BeamHookSeesAncestry, Rule::BeamCacheFollowsParent]);
        }
    }

    fn note_what_was_watched(&mut self, answer: &BeamAnswer) {
        let rows = || answer.observed.iter().flatten().flatten().flat_map(|step| &step.rows);
        // The empty history of step 1 shows nothing.
        let shows = |history: &Option<Vec<Token>>| history.as_ref().is_some_and(|tokens| !tokens.is_empty());
        let prompts = || answer.observed.iter().flatten().map(|steps| observed::is_watched(steps));
        if let Some(index) =
            prompts().position(|watched| !watched).filter(|_| prompts().any(|watched| watched))
        {
            let place = format!("observed[{index}]");
            self.exam.find(Finding::new(
                Rule::ProtocolReplyShape,
                place,
                "histories, as for the other prompts",
                "none",
            ));
        }
        if !rows().any(|row| shows(&row.hook)) {
            self.exam.leave_untested(
                Rule::BeamHookSeesAncestry,
                "the engine does not show what its logits processor was given",
            );
        }
        match (self.greeting.logits_via, rows().any(|row| shows(&row.cache))) {
            (Some(LogitsVia::Hook), _) => self.exam.leave_untested(
                Rule::BeamCacheFollowsParent,
                "logits enter by a logits processor, not through the KV cache",
            ),
            (None, false) => self.exam.leave_untested(
                Rule::BeamCacheFollowsParent,
                "the engine neither shows its KV cache nor says that logits depend on it",
            ),
            _ => {}
        }
    }
}
