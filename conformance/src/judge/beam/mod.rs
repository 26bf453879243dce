//! Judges `beam_search`. An answer is right if some lawful way of settling the close calls gives it.

mod diagnose;
mod explorer;
mod observed;
mod outputs;
mod resolve;

use logitmus_fixtures::Rule;
use logitmus_oracle::beam::Search;
use logitmus_oracle::reply::{BeamAnswer, ObservedStep, Output};
use logitmus_oracle::request::BeamSearch;
use logitmus_oracle::{LogitsVia, Refusal, Token};

use super::Hearing;
use super::ending::Endings;
use super::tolerance::{Rows, Tolerance};
use crate::show;
use resolve::Resolution;

/// The search of one prompt, as the judge sees it.
struct Prompt<'a> {
    search: &'a Search<'a>,
    tokens: &'a [Token],
    endings: Endings<'a>,
    tolerance: Tolerance,
    /// Names the prompt, in a batch.
    within: String,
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
        for (index, (tokens, outputs)) in request.prompts.iter().zip(&answer.outputs).enumerate() {
            let endings = Endings {
                rules: search.stop_rules,
                prompt: tokens,
                max_new_tokens: request.max_new_tokens,
                pad: request.pad,
                vocab_size: request.model.vocab_size,
            };
            let prompt = Prompt {
                search: &search,
                tokens,
                endings,
                tolerance,
                within: show::within("prompt", index, batch),
            };
            self.searched(
                &prompt,
                outputs,
                answer.observed.as_ref().map_or(&[], |observed| &observed[index]),
            )?;
        }
        Ok(())
    }

    fn searched(
        &mut self,
        prompt: &Prompt,
        outputs: &[Output],
        observed: &[ObservedStep],
    ) -> Result<(), Refusal> {
        let returned = self.real_outputs(prompt, outputs);
        let mut resolution = prompt.resolve(&returned, observed);
        if !observed.is_empty() && matches!(resolution, Resolution::Impossible) {
            resolution = prompt.resolve(&returned, &[]);
        }
        match resolution {
            Resolution::Found(run) => {
                prompt
                    .watch(&run.histories, observed, true)
                    .into_iter()
                    .for_each(|finding| self.exam.find(finding));
                self.lawful_outputs(prompt, &returned, &run.result);
            }
            Resolution::Impossible => self.diagnose(prompt, &returned, observed)?,
            Resolution::Undecided => {
                // However the close calls went, each output's stems were live.
                let stems = |length| {
                    returned
                        .iter()
                        .filter(|it| it.tokens.len() > length)
                        .map(|it| it.tokens[..length].to_vec())
                        .collect()
                };
                let histories: Vec<Vec<_>> =
                    (0..).map(stems).take_while(|live: &Vec<_>| !live.is_empty()).collect();
                prompt
                    .watch(&histories, observed, true)
                    .into_iter()
                    .for_each(|finding| self.exam.find(finding));
                let replayed: Result<Vec<_>, _> = returned.iter().map(|it| prompt.replay(it)).collect();
                match replayed {
                    Ok(finished) => self.lawful_outputs(prompt, &returned, &finished),
                    Err(finding) => self.exam.find(finding),
                }
                self.exam.undecided =
                    Some("too many cuts are within the engine's rounding error to try them all".into());
            }
        }
        Ok(())
    }

    fn note_what_was_watched(&mut self, answer: &BeamAnswer) {
        let rows = || answer.observed.iter().flatten().flatten().flat_map(|step| &step.rows);
        if rows().all(|row| row.hook.is_none()) {
            self.exam.leave_untested(
                Rule::BeamHookSeesAncestry,
                "the engine does not show what its hook was given",
            );
        }
        match (self.greeting.logits_via, rows().any(|row| row.cache.is_some())) {
            (Some(LogitsVia::Hook), _) => self.exam.leave_untested(
                Rule::BeamCacheFollowsParent,
                "logits enter by a hook, not through the cache",
            ),
            (None, false) => self.exam.leave_untested(
                Rule::BeamCacheFollowsParent,
                "the engine neither shows its cache nor says that logits depend on it",
            ),
            _ => {}
        }
    }
}
