//! Answers `beam_search` as an engine would: a forward pass, then a step, until the device says it is done.

use logitmus_protocol::reply::{BeamAnswer, ObservedRow, ObservedStep};
use logitmus_protocol::request::BeamSearch;

use super::script::{DeviceModel, Generation};
use super::{CudaBackend, STREAM};
use crate::beam::{BeamConfig, BeamStepper};
use crate::error::{Error, Result};

impl CudaBackend {
    pub(super) fn beam_search(&self, request: &BeamSearch) -> Result<BeamAnswer> {
        let constraint = request.validate()?;
        if let [field] = request.variety()[..] {
            return Err(Error::unsupported(field, "the kernels have no beam sampling and no diversity"));
        }
        let config = BeamConfig::of(request, self.upload_constraint(constraint)?, &self.profile);
        let mut stepper = BeamStepper::new(&self.device, &config, &request.prompts)?;
        let generation = Generation {
            prompts: &request.prompts,
            width: request.beam_width,
            capacity: request.max_new_tokens,
            lengths: stepper.steps(),
            live: stepper.live_counts(),
            tokens: stepper.tokens(),
            indirection: stepper.cache_indirection(),
        };
        let model = DeviceModel::new(&self.device, &request.model, self.dtype, generation)?;

        let mut observed =
            request.is_small_enough_to_observe().then(|| vec![Vec::new(); request.prompts.len()]);
        while !stepper.is_done(STREAM)? {
            // SAFETY: the stepper holds the generation's arrays.
            let logits = unsafe { model.forward(STREAM) }?;
            if let Some(observed) = &mut observed {
                self.observe(request, &stepper, &model, observed)?;
            }
            // SAFETY: the model holds the logits.
            unsafe { stepper.step(logits, STREAM) }?;
        }

        let mut answer = BeamAnswer::new(stepper.results(STREAM)?.into_iter().collect::<Result<_>>()?);
        answer.observed = observed;
        Ok(answer)
    }

    /// Reads back each live beam's history as the processors will see it, and as the model just did.
    fn observe(
        &self,
        request: &BeamSearch,
        stepper: &BeamStepper,
        model: &DeviceModel,
        observed: &mut [Vec<ObservedStep>],
    ) -> Result<()> {
        let (prompts, capacity) = (request.prompts.len(), request.max_new_tokens);
        // SAFETY: each array is read with the shape that its owner states.
        let download = |array, len| unsafe { self.device.download(array, len, STREAM) };
        let (steps, live) = (download(stepper.steps(), prompts)?, download(stepper.live_counts(), prompts)?);
        let hook = download(stepper.histories(), stepper.rows() * capacity)?;
        let cache = download(model.seen(), stepper.rows() * capacity)?;
        for (prompt, observed) in observed.iter_mut().enumerate().filter(|&(prompt, _)| live[prompt] > 0) {
            let length = steps[prompt] as usize;
            let rows = (0..live[prompt] as usize).map(|slot| {
                let start = (prompt * request.beam_width + slot) * capacity;
                ObservedRow::new(
                    Some(hook[start..][..length].to_vec()),
                    Some(cache[start..][..length].to_vec()),
                )
            });
            observed.push(ObservedStep::new(length + 1, rows.collect()));
        }
        Ok(())
    }
}
