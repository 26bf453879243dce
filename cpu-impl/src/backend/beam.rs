//! Answers `beam_search` with a model whose cache knows only the stepper's tokens and parents.

use half::{bf16, f16};
use logitmus_common::model::Script;
use logitmus_protocol::profile::FinishingRanks;
use logitmus_protocol::reply::{BeamAnswer, ObservedRow, ObservedStep};
use logitmus_protocol::request::BeamSearch;
use logitmus_protocol::{Dtype, Token};

use super::CpuBackend;
use crate::beam::{BeamConfig, BeamStepper};
use crate::constraint::CpuConstraint;
use crate::error::{Result, no_fast_path};
use crate::logits::{Logit, Logits};

/// A batch is split so that the logits or the histories of a part hold about this many values.
const VALUES_AT_ONCE: usize = 1 << 26;

impl CpuBackend {
    /// None if a field or a choice has no fast path.
    pub(super) fn beam_search(&self, request: &BeamSearch) -> Result<Option<BeamAnswer>> {
        let constraint = request.validate()?.map(CpuConstraint::new).transpose()?;
        let choices = self.profile.beam.at_width(request.beam_width);
        if choices.finishing_ranks == FinishingRanks::BeforeKLive || !request.variety().is_empty() {
            return Ok(None);
        }
        let config = BeamConfig::of(request, constraint, &self.profile);
        let script = Script::new(&request.model);
        let mut answer = BeamAnswer::default();
        answer.observed = request.is_small_enough_to_observe().then(Vec::new);

        let values_each = config.beam_width * config.vocab_size.max(config.max_new_tokens);
        for prompts in request.prompts.chunks(VALUES_AT_ONCE.div_ceil(values_each)) {
            let stepper = BeamStepper::new(&config, prompts)?
                .with_threads(None)?
                .with_instruction_set(self.instruction_set);
            match self.dtype {
                Dtype::F32 => search(stepper, &config, prompts, &script, f32::from, &mut answer),
                Dtype::F16 => search(stepper, &config, prompts, &script, f16::from_f32, &mut answer),
                Dtype::Bf16 => search(stepper, &config, prompts, &script, bf16::from_f32, &mut answer),
                other => Err(no_fast_path("dtype", other)),
            }?;
        }
        Ok(Some(answer))
    }
}

/// Searches some prompts, and adds what it finds to `answer`.
fn search<T: Logit + Copy>(
    mut stepper: BeamStepper,
    config: &BeamConfig,
    prompts: &[Vec<Token>],
    script: &Script,
    round: impl Fn(f32) -> T,
    answer: &mut BeamAnswer,
) -> Result<()> {
    let (width, vocab) = (config.beam_width, config.vocab_size);
    let mut logits = vec![round(0.0); stepper.rows() * vocab];
    let mut caches: Vec<Vec<Token>> = vec![Vec::new(); stepper.rows()];
    let mut observed = vec![Vec::new(); prompts.len()];
    while !stepper.is_done() {
        for (index, prompt) in prompts.iter().enumerate() {
            let live = index * width..index * width + stepper.live_counts()[index] as usize;
            for row in live.clone() {
                let exact = script.logits(&[prompt.as_slice(), &caches[row]].concat());
                logits[row * vocab..].iter_mut().zip(exact).for_each(|(logit, exact)| *logit = round(exact));
            }
            if answer.observed.is_some() && !live.is_empty() {
                let rows = live.map(|row| {
                    ObservedRow::new(stepper.history(row).map(Vec::from), Some(caches[row].clone()))
                });
                observed[index].push(ObservedStep::new(stepper.steps()[index] as usize + 1, rows.collect()));
            }
        }
        stepper.step(&Logits::new(&logits, stepper.rows(), vocab, vocab)?)?;
        let links = stepper.parents().iter().zip(stepper.tokens());
        caches =
            links.map(|(&parent, &token)| [caches[parent as usize].as_slice(), &[token]].concat()).collect();
    }
    answer.outputs.extend(stepper.results().into_iter().collect::<Result<Vec<_>>>()?);
    if let Some(earlier) = &mut answer.observed {
        earlier.extend(observed);
    }
    Ok(())
}
