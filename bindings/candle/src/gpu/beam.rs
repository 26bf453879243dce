//! Beam search on logits that stay on the GPU.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::DType;
use logitmus_cuda::{BeamStepper, DeviceConstraint, Dtype, Logits};

use super::{Gpu, address, is_crowded};
use crate::beam::{Engine, Outcome, Starter};
use crate::logits::Rows;
use crate::{BeamConfig, Continuation, Error};

pub(crate) fn starter(gpu: impl Gpu, config: &BeamConfig) -> Result<Starter, Error> {
    let upload = |constraint| DeviceConstraint::with_room(gpu.device(), constraint, gpu.room());
    let own = config.with_constraint(config.constraint.as_ref().map(upload).transpose()?);
    let users = Mutex::new(Arc::new(()));
    Ok(Box::new(move |prompts| {
        let users = users.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(constraint) = &own.constraint
            && Arc::strong_count(&users) == 1
            && is_crowded(&gpu, constraint)?
        {
            // SAFETY: every earlier stepper is gone, and waited for the device as it went.
            unsafe { constraint.forget_states(gpu.stream()) }?;
            gpu.device().synchronize(gpu.stream())?;
        }
        let stepper = BeamStepper::new(gpu.device(), &own, prompts)?;
        Ok(Box::new(OnGpu { stepper, gpu: gpu.clone(), _user: users.clone() }))
    }))
}

struct OnGpu<G> {
    stepper: BeamStepper,
    gpu: G,
    /// Counts the steppers of one constraint. It is dropped after ours.
    _user: Arc<()>,
}

impl<G: Gpu> Engine for OnGpu<G> {
    fn step(&mut self, rows: Rows) -> Result<Continuation, Error> {
        let dtype = match rows.tensor.dtype() {
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::Bf16,
            _ => Dtype::F32,
        };
        let first = address(&self.gpu, "logits", rows.tensor, rows.offset)?;
        let logits = Logits::new(first, dtype, rows.count, rows.vocab_size, rows.stride)?;
        // SAFETY: the rows are a view of the tensor, which is freed no sooner than the stream's work allows.
        // The stepper's arrays have a value a row, and it waits for the device before it frees them.
        unsafe {
            self.stepper.step(&logits, self.gpu.stream())?;
            Ok(Continuation {
                parents: self.gpu.copy(self.stepper.parents(), rows.count)?,
                tokens: self.gpu.copy(self.stepper.tokens(), rows.count)?,
            })
        }
    }

    fn is_done(&self) -> Result<bool, Error> {
        Ok(self.stepper.is_done(self.gpu.stream())?)
    }

    fn results(&self) -> Result<Vec<Outcome>, Error> {
        Ok(self.stepper.results(self.gpu.stream())?.into_iter().map(|outputs| Ok(outputs?)).collect())
    }
}
