//! Answers `process` and `sample`.

use logitmus_protocol::Token;
use logitmus_protocol::reply::{LogitsAnswer, SampleAnswer};
use logitmus_protocol::request::{self, Process, Processor, Sample};

use super::{CudaBackend, STREAM, upload};
use crate::device::Arena;
use crate::error::{Error, Result};
use crate::logits::Logits;
use crate::rows::{Sampler, SamplerConfig};
use crate::verify::unpadded;

impl CudaBackend {
    pub(super) fn process(&self, request: &Process) -> Result<LogitsAnswer> {
        request.validate()?;
        let batch = request.logits.batch();
        let (positions, vocab_size) = (batch[0].len(), batch[0][0].len());
        let (buffer, logits) =
            self.upload_logits(&Vec::from_iter(batch.into_iter().flatten()), vocab_size)?;
        let logits = logits.last_positions(positions)?;
        let mut arena = Arena::new(&self.device);
        let histories = upload::histories(&mut arena, &request.histories)?;
        let mut sampler = self.sampler(&logits, &request.processors, &request.row_processors)?;
        // SAFETY: the buffer and the arena outlive the read.
        unsafe { sampler.process(&logits, &histories, STREAM) }?;

        let rows = self.read_logits(&buffer, vocab_size)?;
        Ok(LogitsAnswer::new(match request.logits {
            request::Logits::Rows(_) => request::Logits::Rows(rows),
            request::Logits::Positions(_) => {
                request::Logits::Positions(rows.chunks(positions).map(<[_]>::to_vec).collect())
            }
        }))
    }

    pub(super) fn sample(&self, request: &Sample) -> Result<SampleAnswer> {
        request.validate()?;
        let (rows, vocab_size, count) = (request.logits.len(), request.logits[0].len(), request.count);
        let (_buffer, logits) = self.upload_logits(&Vec::from_iter(&request.logits), vocab_size)?;
        let mut arena = Arena::new(&self.device);
        let histories = upload::histories(&mut arena, &request.histories)?;
        let draws = request
            .random
            .as_ref()
            .map(|random| arena.upload(&Vec::from_iter((0..rows).flat_map(|row| random.draws(row, count)))));
        let tokens = self.device.allocate(rows * count)?;
        let mut sampler = self.sampler(&logits, &request.processors, &request.row_processors)?;
        // SAFETY: the buffers and the arena have these shapes, and outlive the read.
        let processed = unsafe {
            sampler.sample(&logits, &histories, draws.transpose()?, tokens.ptr(), count, STREAM)?;
            self.device.download(sampler.processed(), rows * vocab_size, STREAM)?
        };
        let faults = sampler.read_faults(STREAM)?;
        if let Some((row, fault)) = (0..).zip(faults).find_map(|(row, fault)| Some((row, fault?))) {
            return Err(Error::Row { row, fault });
        }

        let mut answer = SampleAnswer::new(tokens.read(STREAM)?.chunks(count).map(unpadded).collect());
        let support =
            |row: &[f32]| (0..row.len() as Token).filter(|&id| row[id as usize].is_finite()).collect();
        answer.support = Some(processed.chunks(vocab_size).map(support).collect());
        Ok(answer)
    }

    fn sampler(&self, logits: &Logits, shared: &[Processor], own: &[Vec<Processor>]) -> Result<Sampler> {
        let mut config = SamplerConfig::new(logits.rows, logits.args.vocab as usize);
        (config.processors, config.row_processors) = (shared.to_vec(), own.to_vec());
        config.profile = self.profile.clone();
        Sampler::new(&self.device, &config)
    }
}
