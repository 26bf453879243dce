//! Judges a search in groups. A sum there holds penalties, so only a whole run can say what a score should be.

use std::collections::HashMap;

use logitmus_analysis::trace::Trace;
use logitmus_oracle::beam::Finished;
use logitmus_protocol::reply::{ObservedStep, Output};
use logitmus_protocol::{Refusal, Rule, Token};

use super::resolve::{Budget, Resolution, histories_of};
use super::{Prompt, Returned};
use crate::judge::{Finding, Hearing};
use crate::show;

impl Hearing<'_> {
    pub(super) fn grouped(
        &mut self,
        prompt: &Prompt,
        outputs: &[Output],
        observed: &[ObservedStep],
        budget: &mut Budget,
    ) -> Result<(), Refusal> {
        let Some(returned) = self.unambiguous_outputs(prompt, outputs) else { return Ok(()) };
        if let Some(finding) = returned.iter().find_map(|one| prompt.replay(one).err()) {
            self.exam.find(finding);
            return Ok(());
        }
        match prompt.settle(&returned, observed, budget) {
            Resolution::Found(run) => self.found(prompt, &run, &returned, observed),
            Resolution::Undecided => self.exam.undecided = Some(super::TOO_MANY_CUTS.into()),
            Resolution::Impossible => self.departure_of_a_group(prompt, &returned, observed)?,
        }
        Ok(())
    }

    fn departure_of_a_group(
        &mut self,
        prompt: &Prompt,
        returned: &[Returned],
        observed: &[ObservedStep],
    ) -> Result<(), Refusal> {
        let trace = Trace::of(prompt.search, prompt.tokens)?;
        let histories = Vec::from_iter(trace.steps.iter().map(|(step, _)| histories_of(&step.parents)));
        let due = spelled(trace.result.iter().map(|it| &it.tokens));
        let seen = spelled(returned.iter().map(|it| &it.tokens));
        self.exam.find_any(prompt.watch(&histories, observed, returned, due == seen));
        if due == seen {
            self.lawful_outputs(prompt, returned, &trace.result);
        } else {
            let place = format!("{}outputs", prompt.within);
            self.exam.find(Finding::new(Rule::BeamPoolKeepsBest, place, show::list(&due), show::list(&seen)));
        }
        Ok(())
    }
}

/// Sorted, since near ties may come in either order.
fn spelled<'a>(sequences: impl Iterator<Item = &'a Vec<Token>>) -> Vec<String> {
    let mut lines = Vec::from_iter(sequences.map(|tokens| format!("{tokens:?}")));
    lines.sort();
    lines
}

/// For each output, the hypothesis with its tokens. Where groups found one sequence twice, the best comes first.
pub(super) fn paired<'a>(returned: &[Returned], finished: &'a [Finished]) -> Vec<&'a Finished> {
    let mut by_tokens = HashMap::<&[Token], Vec<&Finished>>::new();
    finished.iter().rev().for_each(|it| by_tokens.entry(&it.tokens).or_default().push(it));
    returned.iter().filter_map(|one| by_tokens.get_mut(one.tokens.as_slice())?.pop()).collect()
}
