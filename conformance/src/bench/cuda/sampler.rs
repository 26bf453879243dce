//! A `Sampler` under the benchmark.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use logitmus_cuda::timing::Graph;
use logitmus_cuda::{Buffer, Dtype, Histories, Logits, Sampler, SamplerConfig};

use super::super::beams::VOCAB_SIZE;
use super::super::sampling::{SampleRun, SampleWorkload};
use super::{Stopwatch, time_after};

pub(super) struct Batch {
    stopwatch: Rc<Stopwatch>,
    sampler: Sampler,
    sampling: Graph,
    floor: Graph,
    tokens: Buffer<i64>,
    _inputs: (Buffer<f32>, Buffer<f64>),
}

impl Batch {
    pub(super) fn new(stopwatch: &Rc<Stopwatch>, workload: &SampleWorkload) -> Result<Self> {
        let (Stopwatch { device, queue, floor, .. }, rows) = (&**stopwatch, workload.draws.len());
        let mut config = SamplerConfig::new(rows, VOCAB_SIZE);
        config.processors.clone_from(&workload.chain);
        let (mut sampler, tokens) = (Sampler::new(device, &config)?, device.allocate(rows)?);
        let (values, draws) = (device.upload(&workload.logits)?, device.upload(&workload.draws)?);
        let logits = Logits::new(values.ptr().address(), Dtype::F32, rows, VOCAB_SIZE, VOCAB_SIZE)?;
        Ok(Self {
            // SAFETY: nothing runs during a capture.
            sampling: queue.capture(|stream| unsafe {
                sampler.sample(&logits, &Histories::EMPTY, Some(draws.ptr()), tokens.ptr(), 1, stream)
            })?,
            floor: queue.capture(|stream| floor.read(&values, stream))?,
            stopwatch: stopwatch.clone(),
            sampler,
            tokens,
            _inputs: (values, draws),
        })
    }
}

impl SampleRun for Batch {
    fn sample(&mut self) -> Result<Duration> {
        // SAFETY: `self` holds the memory.
        unsafe { time_after(&self.stopwatch.read_spare, &self.sampling) }
    }

    fn floor(&mut self) -> Result<Duration> {
        // SAFETY: `self` holds the memory.
        unsafe { time_after(&self.stopwatch.read_spare, &self.floor) }
    }

    fn results(&self) -> Result<(Vec<f32>, Vec<i64>)> {
        let Stopwatch { device, queue, .. } = &*self.stopwatch;
        let tokens = self.tokens.read(queue.stream())?;
        // SAFETY: the sampler has a row for each token.
        let rows =
            unsafe { device.download(self.sampler.processed(), tokens.len() * VOCAB_SIZE, queue.stream()) };
        Ok((rows?, tokens))
    }
}
