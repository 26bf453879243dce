//! Judges `generate`: each token against the row of the engine's own history, then each ending.

use std::collections::BTreeMap;

use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_oracle::generate::Generation;
use logitmus_protocol::reply::{GenerateAnswer, Output};
use logitmus_protocol::request::{Generate, Random};
use logitmus_protocol::{Refusal, Rule, Token};

use super::Hearing;
use super::ending::Endings;
use super::tokens::{Choosing, Pick};
use crate::show;

impl Hearing<'_> {
    pub(super) fn generate(&mut self, request: &Generate, answer: &GenerateAnswer) -> Result<(), Refusal> {
        let generation = Generation::new(request, self.profile)?;
        let (batch, dtypes) = (request.prompts.len(), self.greeting.dtype);
        if !self.exam.has_length("outputs", answer.outputs.len(), batch) {
            return Ok(());
        }
        let choosing = Choosing {
            random: request.random.as_ref(),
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
        for (index, outputs) in answer.outputs.iter().enumerate() {
            if self.exam.has_length(format_args!("outputs[{index}]"), outputs.len(), request.count) {
                self.generated(&generation, &choosing, index, outputs)?;
            }
        }
        Ok(())
    }

    fn generated(
        &mut self,
        generation: &Generation,
        choosing: &Choosing,
        index: usize,
        outputs: &[Output],
    ) -> Result<(), Refusal> {
        let request = generation.request;
        let prompt = &request.prompts[index];
        let endings = Endings {
            rules: generation.stop_rules,
            prompt,
            max_new_tokens: request.max_new_tokens,
            pad: request.pad,
            vocab_size: request.model.vocab_size,
        };
        let within = show::within("prompt", index, request.prompts.len());

        // Sequences that agree so far were drawn from one row, so they are walked together.
        let mut pending = vec![(generation.start(prompt), Vec::from_iter(0..outputs.len()))];
        while let Some((sequence, repeats)) = pending.pop() {
            let position = sequence.generated().len();
            let place = format!("{within}step {}, after {}", position + 1, show::path(sequence.generated()));
            let mut picks = Vec::new();
            let mut by_token: BTreeMap<Token, Vec<usize>> = BTreeMap::new();
            let mut hides_which_eos = false;
            for repeat in repeats {
                let tokens = &outputs[repeat].tokens;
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
                let draws = choosing.draws(index, repeat, request.draws_each());
                let draws =
                    draws.get(position..=position).filter(|_| request.draft.is_none()).unwrap_or_default();
                picks.push(Pick { token, draws });
                by_token.entry(token).or_default().push(repeat);
            }
            if hides_which_eos && request.random.is_some() {
                self.exam.undecided = Some("the engine does not say which of several EOS ids it drew".into());
            } else if picks.is_empty() || !self.picks_after(choosing, &place, &sequence, &[], &picks)? {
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
                for output in repeats.into_iter().map(|repeat| &outputs[repeat]) {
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
