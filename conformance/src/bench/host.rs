//! What the backends that run on the CPU share under the benchmark: their buffers and their floors.

use std::time::Duration;

use anyhow::Result;
use logitmus_cpu::Logits;
use logitmus_cpu::internal::Floor;

use super::TreeRun;
use super::beams::{BeamWorkload, Values};
use super::measure::timed;
use super::trees::TreeWorkload;

pub(crate) fn logits(workload: &BeamWorkload, index: usize) -> Result<Logits<'_>> {
    let (window, rows, vocab) = (workload.window(index), workload.rows(), workload.config.vocab_size);
    Ok(match &workload.logits {
        Values::F32(values) => Logits::new(&values[window], rows, vocab, vocab),
        Values::Bf16(values) => Logits::new(&values[window], rows, vocab, vocab),
    }?)
}

/// The quicker of two ways to read a step's logits.
pub(crate) fn read_time(floor: &mut Floor, workload: &BeamWorkload, index: usize) -> Result<Duration> {
    let logits = logits(workload, index)?;
    let [one, four] =
        [false, true].map(|in_four_streams| timed(|| _ = floor.read(&logits, in_four_streams)).1);
    Ok(one.min(four))
}

/// A run whose `traverse` fills the masks, and says how long that took.
pub(crate) fn trees<'a>(
    workload: &TreeWorkload,
    threads: usize,
    compile_time: Duration,
    traverse: impl FnMut(&mut [u32]) -> Result<Duration> + 'a,
) -> Result<Box<dyn TreeRun + 'a>> {
    let words = workload.words();
    let floor = Floor::new(threads, workload.draft_tokens.len(), words)?;
    // Not zeros, whose pages the system would supply during the first call.
    let masks = vec![u32::MAX; workload.expected.len()];
    Ok(Box::new(Trees { traverse, masks, words, floor, compile_time }))
}

struct Trees<F> {
    traverse: F,
    masks: Vec<u32>,
    words: usize,
    floor: Floor,
    compile_time: Duration,
}

impl<F: FnMut(&mut [u32]) -> Result<Duration>> TreeRun for Trees<F> {
    fn compile_time(&self) -> Duration {
        self.compile_time
    }

    fn traverse(&mut self) -> Result<Duration> {
        (self.traverse)(&mut self.masks)
    }

    fn floor(&mut self) -> Result<Duration> {
        Ok(timed(|| self.floor.write(&mut self.masks, self.words)).1)
    }

    fn masks(&self) -> Result<Vec<u32>> {
        Ok(self.masks.clone())
    }
}
