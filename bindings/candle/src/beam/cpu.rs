//! `logitmus-cpu` on a tensor's own storage.

use candle_core::{DType, Storage, WithDType};
use half::{bf16, f16};
use logitmus_cpu::{BeamStepper, CpuConstraint, Logit};

use super::{Continuation, Engine, Outcome, Starter};
use crate::logits::Rows;
use crate::{BeamConfig, Error};

pub(crate) fn starter(config: &BeamConfig) -> Result<Starter, Error> {
    let own = config.with_constraint(config.constraint.clone().map(CpuConstraint::new).transpose()?);
    Ok(Box::new(move |prompts| Ok(Box::new(BeamStepper::new(&own, prompts)?.with_threads(None)?))))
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
