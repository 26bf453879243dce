//! Answers `generate` as an engine would: drafts, a forward pass, then a step, until the device is done.

use logitmus_protocol::reply::{GenerateAnswer, Output};
use logitmus_protocol::request::Generate;
use logitmus_protocol::{Token, limits};

use super::script::ModelArgs;
use super::{CudaBackend, STREAM, refuse_row_constraints};
use crate::Dtype;
use crate::device::{Arena, DevicePtr, Module, SequencesArgs, module};
use crate::error::{Error, Result};
use crate::generate::{GenerateConfig, Generator};

const SCRIPT_DRAFTS: Module = module!("script_drafts");
/// Sequences run in batches of about this many logits and tokens.
const BATCH_VALUES: usize = 1 << 22;

/// `Speculation` in script_drafts.cu.
#[repr(C)]
#[derive(Clone, Copy)]
struct SpeculationArgs {
    model: ModelArgs,
    prompts: SequencesArgs,
    generated: DevicePtr<Token>,
    lengths: DevicePtr<u32>,
    live: DevicePtr<u32>,
    extended: DevicePtr<Token>,
    drafts: DevicePtr<i64>,
    capacity: u32,
    draft_length: u32,
}

impl CudaBackend {
    pub(super) fn generate(&self, request: &Generate) -> Result<GenerateAnswer> {
        let constraint = request.validate()?;
        refuse_row_constraints(&request.row_constraints)?;
        if request.text.is_some() || request.logprobs.is_some() {
            let field = if request.text.is_some() { "text" } else { "logprobs" };
            return Err(Error::unsupported(field, "the kernels give only tokens"));
        }
        let config = GenerateConfig {
            min_new_tokens: request.min_new_tokens,
            ignore_eos: request.ignore_eos,
            eos: request.eos.clone(),
            stop_sequences: request.stop_sequences.clone(),
            stop_strings: request.stop_strings.clone(),
            vocabulary: request.vocabulary.clone().filter(|_| !request.stop_strings.is_empty()),
            processors: request.processors.clone(),
            constraint: self.upload_constraint(constraint)?,
            draft_length: request.draft.as_ref().map_or(0, |draft| draft.length),
            profile: self.profile.clone(),
            ..GenerateConfig::new(request.model.vocab_size, request.max_new_tokens)
        };
        let (prompts, count, each) = (&request.prompts, request.count, request.draws_each());
        let draws = request.random.as_ref().map(|random| {
            self.device
                .upload(&Vec::from_iter((0..prompts.len()).flat_map(|row| random.draws(row, count * each))))
        });
        let draws = draws.transpose()?;

        let longest = prompts.iter().map(Vec::len).max().unwrap_or(0) + request.max_new_tokens;
        let values_each = config.vocab_size * (config.draft_length + 1) + longest;
        let (sequences, batch) =
            (prompts.len() * count, (BATCH_VALUES / values_each).clamp(1, limits::BATCH));
        let mut outputs = Vec::new();
        for first in (0..sequences).step_by(batch) {
            let repeated: Vec<_> =
                (first..sequences).take(batch).map(|row| prompts[row / count].clone()).collect();
            let draws = draws.as_ref().map(|draws| draws.ptr().offset(first * each));
            outputs.extend(self.generate_batch(request, &config, &repeated, draws)?);
        }
        Ok(GenerateAnswer::new(outputs.chunks(count).map(<[_]>::to_vec).collect()))
    }

    fn generate_batch(
        &self,
        request: &Generate,
        config: &GenerateConfig,
        prompts: &[Vec<Token>],
        draws: Option<DevicePtr<f64>>,
    ) -> Result<Vec<Output>> {
        let mut generator = Generator::new(&self.device, config, prompts)?;
        let (sequences, capacity, draft_length) = (prompts.len(), config.max_new_tokens, config.draft_length);
        let mut arena = Arena::new(&self.device);
        let (model, logits) =
            ModelArgs::upload(&request.model, self.dtype, sequences * (draft_length + 1), &mut arena)?;
        let target = SpeculationArgs {
            model,
            prompts: arena.upload_sequences(prompts)?,
            generated: generator.histories(),
            lengths: generator.lengths(),
            live: generator.live(),
            extended: arena.allocate(&[sequences, capacity + draft_length])?,
            drafts: arena.allocate(&[sequences, draft_length])?,
            capacity: capacity as u32,
            draft_length: draft_length as u32,
        };
        let drafter = request
            .draft
            .as_ref()
            .map(|draft| ModelArgs::upload(&draft.model, Dtype::F32, sequences, &mut arena));
        let drafter = drafter.transpose()?.map(|(model, _)| SpeculationArgs { model, ..target });
        let draft = self.device.kernel(&SCRIPT_DRAFTS, c"script_draft")?;
        let forward = self.device.kernel(&SCRIPT_DRAFTS, c"script_drafted_logits")?;

        while !generator.is_done(STREAM)? {
            // SAFETY: the generator and the arena hold the arrays, and `generate` the draws.
            unsafe {
                if let Some(drafter) = &drafter {
                    draft.launch(model.grid(sequences), drafter, STREAM)?;
                }
                forward.launch(model.grid(logits.rows), &target, STREAM)?;
                generator.step(&logits, drafter.map(|drafter| drafter.drafts), draws, STREAM)?;
            }
        }
        generator.results(STREAM)?.into_iter().collect()
    }
}
