//! Judges `generate`: each token against the row of the engine's own history, then each ending, then
//! what else the outputs show.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_oracle::generate::Generation;
use logitmus_protocol::profile::SpecialTokens;
use logitmus_protocol::reply::{GenerateAnswer, Output};
use logitmus_protocol::request::{Generate, Random};
use logitmus_protocol::{Refusal, Rule, Token};

use super::ending::Endings;
use super::frequencies::Doubts;
use super::output::Reading;
use super::tokens::{Choosing, Pick};
use super::{Examination, Hearing};
use crate::show;

/// The tokens of an output, as far as they are known.
pub(super) struct Told {
    /// None if no conforming sequence gives an output that hides its tokens.
    pub output: Option<Output>,
    /// The other sequences that it may have been. None if they are not known.
    pub rivals: Option<Vec<Vec<Token>>>,
}

impl Told {
    /// Whether it surely has these tokens up to and including `position`.
    fn is_sure_at(&self, position: usize) -> bool {
        let Self { output: Some(output), rivals: Some(rivals) } = self else { return false };
        rivals.iter().all(|rival| rival.get(..=position) == output.tokens.get(..=position))
    }

    /// The tokens that it may have after `start`.
    fn after(&self, start: &[Token]) -> Option<BTreeSet<Token>> {
        let sequences = self.rivals.as_ref()?.iter().chain(self.output.as_ref().map(|it| &it.tokens));
        Some(sequences.filter_map(|tokens| tokens.strip_prefix(start)?.first().copied()).collect())
    }
}

impl Hearing<'_> {
    pub(super) fn generate(&mut self, request: &Generate, answer: &GenerateAnswer) -> Result<(), Refusal> {
        let is_unsaid =
            request.text.as_ref().is_some_and(|it| it.keep_special.is_none() && !it.special.is_empty());
        if !is_unsaid || self.profile.output.special_tokens != SpecialTokens::Any {
            return self.generations(request, answer);
        }
        // This choice also decides where a stop string is found, so the whole reply is judged under each value.
        let mut outcomes = Vec::new();
        for &value in SpecialTokens::DEFINITE {
            let mut profile = self.profile.clone();
            profile.output.special_tokens = value;
            let mut hearing = Hearing { profile: &profile, ..self.aside() };
            outcomes.push(hearing.generations(request, answer).map(|()| hearing.exam));
            if outcomes.iter().flatten().any(Examination::is_clean) {
                break;
            }
        }
        outcomes.sort_by_key(|it| {
            it.as_ref().map_or((usize::MAX, true), |it| (it.findings.len(), !it.is_clean()))
        });
        self.exam.absorb(outcomes.swap_remove(0)?);
        self.exam.leave_untested(
            Rule::TextSpecialTokens,
            "neither the request nor the profile says if they are kept",
        );
        Ok(())
    }

    fn generations(&mut self, request: &Generate, answer: &GenerateAnswer) -> Result<(), Refusal> {
        let generation = Generation::new(request, self.profile)?;
        let (batch, dtypes) = (request.prompts.len(), self.greeting.dtype);
        if !self.exam.has_length("outputs", answer.outputs.len(), batch) {
            return Ok(());
        }
        let choosing = Choosing {
            random: request.random.as_ref(),
            doubts: &Doubts::default(),
            proposals: &[],
            previous: None,
            tolerance: Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), &request.processors),
            rows: batch * request.count * request.max_new_tokens,
            greedy_rule: if request.draft.is_some() { Rule::VerifyGreedy } else { Rule::SampleGreedy },
            frequency_rule: if request.draft.is_some() {
                Rule::VerifyDistribution
            } else {
                Rule::SampleFrequencies
            },
        };
        if request.draft.is_some() && matches!(request.random, Some(Random::Draws(_))) {
            self.exam.leave_untested(
                Rule::SampleDraw,
                "how a speculative generation spends its draws is its own affair",
            );
        }
        self.exam.expose(request.draft.as_ref().map(|_| Rule::VerifyBonus));
        self.note_padding(&answer.outputs);
        let (shows_more, mut all) = (request.text.is_some() || request.logprobs.is_some(), Vec::new());
        for (index, outputs) in answer.outputs.iter().enumerate() {
            if !self.exam.has_length(format_args!("outputs[{index}]"), outputs.len(), request.count) {
                continue;
            }
            let plain = |output: &Output| Told { output: Some(output.clone()), rivals: Some(Vec::new()) };
            if !shows_more && !outputs.iter().any(|output| output.hides_tokens) {
                self.generated(&generation, &choosing, index, &Vec::from_iter(outputs.iter().map(plain)))?;
                continue;
            }
            let readings = self.read(&generation, &choosing, index, outputs)?;
            self.generated(
                &generation,
                &choosing,
                index,
                &Vec::from_iter(readings.iter().map(Reading::told)),
            )?;
            readings.iter().for_each(|reading| self.shown(reading));
            all.extend(readings);
        }
        if all.len() == batch * request.count {
            self.usage(&all);
        }
        // A server gives all the prompts of one request the same seed.
        self.exam.pool.is_spoilt |= batch > 1 && request.model.is_prompted();
        // An engine may sort its repeats by score, which says nothing of the tokens of a flat row if all are as long.
        let outputs = || answer.outputs.iter().flatten();
        let is_in_order = request.eos.is_empty()
            && request.stop_sequences.is_empty()
            && request.stop_strings.is_empty()
            && !outputs().any(|output| output.hides_tokens);
        self.pooled_draws(is_in_order.then(|| outputs().flat_map(|it| it.tokens.iter().copied())));
        Ok(())
    }

    fn generated(
        &mut self,
        generation: &Generation,
        choosing: &Choosing,
        index: usize,
        told: &[Told],
    ) -> Result<(), Refusal> {
        let request = generation.request;
        let endings = Endings::of(generation, index);
        let within = show::within("prompt", index, request.prompts.len());
        let doubtful =
            Vec::from_iter(told.iter().filter(|it| it.rivals.as_ref().is_none_or(|it| !it.is_empty())));

        self.exam.pool.is_spoilt |= !doubtful.is_empty() || told.iter().any(|it| it.output.is_none());

        // Sequences that agree so far were drawn from one row, so they are walked together.
        let known = told.iter().enumerate().filter_map(|(repeat, it)| Some((repeat, it.output.as_ref()?)));
        let mut pending = vec![(generation.start(index), Vec::from_iter(known))];
        while let Some((sequence, repeats)) = pending.pop() {
            let position = sequence.generated().len();
            let place = format!("{within}step {}, after {}", position + 1, show::path(sequence.generated()));
            let mut picks = Vec::new();
            let mut by_token: BTreeMap<Token, Vec<_>> = BTreeMap::new();
            let mut hides_which_eos = false;
            for (repeat, output) in repeats {
                let tokens = &output.tokens;
                let token = match tokens.get(position) {
                    Some(&token) => token,
                    None if self.dropped_its_eos(&endings, 1, tokens) => {
                        hides_which_eos = request.eos.len() > 1;
                        let row = sequence.row();
                        let likeliest = request
                            .eos
                            .iter()
                            .max_by(|left, right| row[**left as usize].total_cmp(&row[**right as usize]));
                        likeliest.copied().unwrap_or_default()
                    }
                    None => {
                        self.exam.find_any(endings.misplaced(&place, tokens));
                        continue;
                    }
                };
                let draws = choosing.draws_at(request, (index, repeat), position);
                // A token that was recovered conforms by itself. If it is in doubt, it is no evidence of a bias.
                picks.extend(told[repeat].is_sure_at(position).then_some(Pick { token, draws }));
                by_token.entry(token).or_default().push((repeat, output));
            }
            let mut doubts = Doubts::default();
            for told in doubtful.iter().filter(|it| !it.is_sure_at(position)) {
                doubts.add(told.after(sequence.generated()));
            }
            let choosing = &Choosing { doubts: &doubts, ..*choosing };
            if hides_which_eos && request.random.is_some() {
                self.exam.undecided = Some("the engine does not say which of several EOS ids it drew".into());
            } else if !picks.is_empty() && !self.picks_after(choosing, &place, &sequence, &[], &picks)? {
                continue;
            }

            by_token.retain(|&token, _| (token as usize) < endings.vocab_size);
            // The last branch takes the original, so that one long output is never copied.
            let copies = std::iter::repeat_n(sequence, by_token.len());
            for ((token, repeats), mut sequence) in by_token.into_iter().zip(copies) {
                let Some(finish) = generation.finish(&sequence, token) else {
                    sequence.push(token);
                    pending.push((sequence, repeats));
                    continue;
                };
                let place = format!("{within}step {}", position + 1);
                for (_, output) in repeats {
                    match endings.misplaced(&place, &output.tokens).filter(|_| output.tokens.len() > position)
                    {
                        Some(finding) => self.exam.find(finding),
                        None => self.reported_ending(&endings, &place, output, finish),
                    }
                }
            }
        }
        Ok(())
    }
}
