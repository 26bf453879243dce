//! Judges the returned sequences one by one: filler, order and endings.

use logitmus_common::model::Script;
use logitmus_oracle::beam::ties::Contender;
use logitmus_oracle::beam::{Beam, Finished};
use logitmus_oracle::processors::Past;
use logitmus_oracle::processors::{BANNED, support};
use logitmus_protocol::profile::{Conflict, ShortList};
use logitmus_protocol::reply::Output;
use logitmus_protocol::{Rule, Token};

use super::groups::paired;
use super::{Prompt, Returned};
use crate::judge::bans::Origin;
use crate::judge::{Finding, Hearing};
use crate::show;

impl Hearing<'_> {
    /// The outputs without their filler.
    pub(super) fn real_outputs<'o>(&mut self, prompt: &Prompt, outputs: &'o [Output]) -> Vec<Returned<'o>> {
        let request = prompt.search.request;
        if outputs.len() > request.returned() {
            self.exam.has_length(format_args!("{}outputs", prompt.within), outputs.len(), request.returned());
        }
        let (mut returned, mut filler) = (Vec::<Returned>::new(), None);
        for (rank, output) in outputs.iter().enumerate() {
            let mut candidate = Returned { rank, tokens: output.tokens.clone(), output };
            let place = prompt.place(rank);
            if self.dropped_its_eos(&prompt.endings, request.beam_width, &output.tokens) {
                candidate.tokens = prompt.with_likeliest_eos(&candidate, &returned);
            }
            if output.score.is_some_and(|score| score.0.is_nan()) {
                self.exam.find(Finding::new(Rule::NumbersNoNan, &place, "a score", "nan"));
            }
            output.score.inspect(|_| self.exam.check(Rule::NumbersNoNan));
            if !prompt.is_filler(&candidate) {
                if let Some(earlier) = filler {
                    let tokens = show::list(&output.tokens);
                    let saw = format!("{tokens} after a placeholder at {earlier}");
                    let finding = Finding::new(Rule::BeamFillerIsMarked, &place, "placeholders last", saw);
                    // Baselines store these words, here and below.
                    self.exam.find_with(finding, [format!("{place}: {tokens} after filler at {earlier}")]);
                }
                returned.push(candidate);
            } else if filler.replace(rank).is_none()
                && prompt.search.rules.choices.short_list != ShortList::Filler
            {
                let (expected, saw) = ("no placeholder hypothesis", "a score that marks one");
                let finding = Finding::new(Rule::BeamFillerIsMarked, &place, expected, saw)
                    .because("if it pads short lists on purpose, its profile must say so");
                self.exam.find_with(finding, [format!("{place}: a score that marks filler")]);
            }
        }
        returned
    }

    /// Judges what is said of sequences that are themselves lawful, and are `finished` in some order.
    pub(super) fn lawful_outputs(&mut self, prompt: &Prompt, returned: &[Returned], finished: &[Finished]) {
        let mut worst_so_far: Option<&Finished> = None;
        if prompt.search.request.returned() > 1 && prompt.search.request.beam_groups == 1 {
            self.exam.check(Rule::BeamNoDuplicates);
        }
        // A list that is full has no place for filler.
        if returned.len() < prompt.search.request.returned() {
            self.exam.check(Rule::BeamFillerIsMarked);
        }
        for (Returned { rank, output, .. }, due) in returned.iter().zip(paired(returned, finished)) {
            let place = prompt.place(*rank);
            self.reported_ending(&prompt.endings, &place, output, due.finish);
            self.score(prompt, &place, output, due);
            if worst_so_far
                .is_some_and(|earlier| !prompt.tolerance.are_close(earlier.standing(), due.standing()))
            {
                self.exam.check(Rule::BeamBestFirst);
            }
            match worst_so_far {
                Some(earlier) if earlier.score < due.score => {
                    if !prompt.tolerance.are_close(earlier.standing(), due.standing()) {
                        let order = |first: &Finished, second: &Finished| {
                            format!("{} before {}", show::list(&first.tokens), show::list(&second.tokens))
                        };
                        let finding = Finding::new(
                            Rule::BeamBestFirst,
                            place,
                            order(due, earlier),
                            order(earlier, due),
                        );
                        self.exam.find(finding.because("the list is unsorted, or sorted by another score"));
                    }
                }
                _ => worst_so_far = Some(due),
            }
        }
    }
}

impl Prompt<'_> {
    pub(super) fn place(&self, rank: usize) -> String {
        format!("{}output {rank}", self.within)
    }

    /// The sequence with the best EOS that no `earlier` output has used for it.
    fn with_likeliest_eos(&self, returned: &Returned, earlier: &[Returned]) -> Vec<Token> {
        let options = self.search.request.eos.iter().map(|&eos| {
            let ended = Returned { tokens: [returned.tokens.as_slice(), &[eos]].concat(), ..*returned };
            let is_new = earlier.iter().all(|it| it.tokens != ended.tokens);
            let sum = self.replay(&ended).map_or(BANNED, |finished| finished.sum);
            ((sum.is_finite(), is_new), sum, ended.tokens)
        });
        options
            .max_by(|left, right| left.0.cmp(&right.0).then(left.1.total_cmp(&right.1)))
            .map(|best| best.2)
            .unwrap_or_default()
    }

    pub(super) fn values_after(&self, beam: &Beam) -> Vec<f32> {
        let values = self.search.values(self.tokens, beam).unwrap_or_default();
        let is_forced = self.search.rules.profile.stop.conflict == Conflict::ConstraintWins
            && support(&values).next().is_none();
        if is_forced { self.search.rules.forced_values(beam) } else { values }
    }

    /// The finding for a sequence that goes on from a beam which had no candidate.
    pub(super) fn outlived_death(&self, returned: &Returned) -> Option<Finding> {
        let length = self.endings.first(&returned.tokens).map_or(returned.tokens.len(), |(length, _)| length);
        let mut beam = self.search.rules.root();
        for &token in &returned.tokens[..length] {
            let values = self.values_after(&beam);
            if support(&values).next().is_none() {
                let expected = format!("the death of {}, which has no candidate", show::list(&beam.tokens));
                let saw = show::list(&returned.tokens);
                return Some(Finding::new(Rule::BeamDiesAlone, self.place(returned.rank), expected, saw));
            }
            let value = values.get(token as usize).filter(|value| value.is_finite())?;
            beam = self.search.rules.child(&beam, 0, token, beam.sum + value);
        }
        None
    }

    /// Scores a sequence by its own tokens, or finds the rule that it breaks whatever the other beams do.
    pub(super) fn replay(&self, returned: &Returned) -> Result<Finished, Finding> {
        let (search, tokens, place) = (self.search, &returned.tokens, self.place(returned.rank));
        let ending = self.endings.first(tokens);
        let mut beam = search.rules.root();
        for &token in &tokens[..ending.map_or(tokens.len(), |(length, _)| length)] {
            match self.values_after(&beam).get(token as usize) {
                Some(value) if value.is_finite() => {
                    beam = search.rules.child(&beam, 0, token, beam.sum + value)
                }
                _ => {
                    let history = [self.tokens, &beam.tokens].concat();
                    let origin = Origin {
                        logits: Script::new(&search.request.model).logits(&history),
                        allowed: search.rules.allowed(&beam),
                        eos: &search.request.eos,
                        too_early: search.rules.too_early(&beam),
                        chain: &search.request.processors,
                        past: Past { history: &history, prompt_length: self.tokens.len() },
                        choices: search.rules.profile.process,
                    };
                    return Err(origin.blame(&format!("{place}, after {}", show::list(&beam.tokens)), token));
                }
            }
        }
        match (self.endings.misplaced(&place, tokens), ending) {
            (None, Some((_, finish))) => {
                Ok(search.rules.finished(self.tokens, beam.tokens, beam.sum, finish))
            }
            (finding, _) => Err(finding.expect("a sequence that never ends is misplaced")),
        }
    }
}
