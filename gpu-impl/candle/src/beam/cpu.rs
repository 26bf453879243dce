//! `logitmus-cpu` on a tensor's own storage.

use candle_core::{DType, Storage, WithDType};
use half::{bf16, f16};
use logitmus_cpu::{BeamStepper, CpuConstraint, Logit};

use super::{Continuation, Engine, Outcome, Starter, copy_options};
use crate::logits::Rows;
use crate::{BeamConfig, Error};

/// Gives none if the constraint cannot be made a table of tokens, as a grammar cannot.
pub fn starter(config: &BeamConfig) -> Option<Starter> {
    let mut own = logitmus_cpu::BeamConfig::new(config.vocab_size, config.beam_width, config.max_new_tokens);
    copy_options!(config => own);
    own.profile = config.profile.clone();
    own.constraint = config.constraint.clone().map(CpuConstraint::new).transpose().ok()?;
    Some(Box::new(move |prompts| Ok(Box::new(BeamStepper::new(&own, prompts)?))))
}

impl Engine for BeamStepper {
    fn step(&mut self, rows: Rows) -> Result<Continuation, Error> {
        match rows.tensor.dtype() {
            DType::F16 => step::<f16>(self, rows),
            DType::BF16 => step::<bf16>(self, rows),
            _ => step::<f32>(self, rows),
        }?;
        Continuation::on_cpu(self.parents(), self.tokens())
    }

    fn is_done(&self) -> Result<bool, Error> {
        Ok(self.is_done())
    }

    fn results(&self) -> Result<Vec<Outcome>, Error> {
        Ok(self.results().into_iter().map(|outputs| Ok(outputs?)).collect())
    }
}

fn step<T: Logit + WithDType>(stepper: &mut BeamStepper, rows: Rows) -> Result<(), Error> {
    let (storage, _) = rows.tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { unreachable!("the device was checked") };
    let values = &storage.as_slice::<T>()?[rows.offset..];
    Ok(stepper.step(&logitmus_cpu::Logits::new(values, rows.count, rows.vocab_size, rows.stride)?)?)
}

impl From<logitmus_cpu::Error> for Error {
    fn from(error: logitmus_cpu::Error) -> Self {
        match error {
            logitmus_cpu::Error::Refused(refusal) => Self::Refused(refusal),
            logitmus_cpu::Error::BadLogit { prompt, step } => Self::BadBeamLogit { prompt, step },
            other => Self::Backend(other.into()),
        }
    }
}
