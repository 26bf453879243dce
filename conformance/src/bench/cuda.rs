//! The `cuda` backend under the benchmark. Each time is that of one replay of a graph, between two CUDA events.

mod sampler;

use std::iter::repeat;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use logitmus_cuda::timing::{Floor, Graph, Queue};
use logitmus_cuda::{
    BeamStepper, Bitmasks, Buffer, Device, DeviceConstraint, DevicePtr, DraftTrees, Dtype, Logits, Plain,
    TreeMasker,
};
use logitmus_protocol::Constraint;
use logitmus_protocol::profile::TreeChoices;

use super::beams::{BeamWorkload, LiveBeam, Values, live_rows};
use super::measure::timed;
use super::report::Setting;
use super::sampling::{SampleRun, SampleWorkload};
use super::trees::{NODES, TreeWorkload};
use super::{BeamRun, Subject, TreeRun};

/// Five times an H100's L2 cache.
pub(crate) const SPARE_BYTES: usize = 256 << 20;

pub(crate) struct Cuda(Rc<Stopwatch>);

/// Every timed replay follows a sweep of a spare buffer. So it finds nothing of its own in the cache, and the
/// host has queued it before the GPU is free, which keeps the host's latency out of the time.
struct Stopwatch {
    device: Device,
    queue: Queue,
    floor: Floor,
    read_spare: Graph,
    /// Leaves the cache full of lines to write back, so that a timed write cannot end by merely filling it.
    write_spare: Graph,
    _spare: Buffer<u8>,
}

impl Cuda {
    pub(crate) fn new(device: Device, spare_bytes: usize) -> Result<Self> {
        let (queue, floor, mut spare) =
            (Queue::new(&device)?, Floor::new(&device)?, device.allocate(spare_bytes)?);
        let read_spare = queue.capture(|stream| floor.read(&spare, stream))?;
        let write_spare = queue.capture(|stream| floor.write(&mut spare, stream))?;
        Ok(Self(Rc::new(Stopwatch { device, queue, floor, read_spare, write_spare, _spare: spare })))
    }
}

/// # Safety
/// The memory of both graphs must be live.
unsafe fn time_after(sweep: &Graph, graph: &Graph) -> Result<Duration> {
    // SAFETY: as the caller promises, and `time` waits for both.
    let micros = unsafe { sweep.replay().and_then(|()| graph.time()) }?;
    Ok(Duration::from_nanos((micros * 1e3).round() as u64))
}

impl Subject for Cuda {
    type Trie = DeviceConstraint;

    fn setting(&self) -> Setting {
        Setting { instruction_set: self.0.device.name().into(), threads: 1 }
    }

    fn prepare(&self, trie: Constraint) -> Result<DeviceConstraint> {
        Ok(DeviceConstraint::new(&self.0.device, &trie)?)
    }

    fn sampling(&self, workload: &SampleWorkload) -> Result<Box<dyn SampleRun>> {
        Ok(Box::new(sampler::Batch::new(&self.0, workload)?))
    }

    fn beams<'a>(
        &self,
        workload: &'a BeamWorkload,
        trie: Option<DeviceConstraint>,
    ) -> Result<Box<dyn BeamRun + 'a>> {
        let Stopwatch { device, queue, floor, .. } = &*self.0;
        let config = workload.config.with_constraint(trie);
        let mut stepper = BeamStepper::new(device, &config, &workload.prompts)?;

        let (dtype, size, bytes): (_, _, Vec<u8>) = match &workload.logits {
            Values::F32(values) => (Dtype::F32, 4, values.iter().flat_map(|it| it.to_le_bytes()).collect()),
            Values::Bf16(values) => (Dtype::Bf16, 2, values.iter().flat_map(|it| it.to_le_bytes()).collect()),
        };
        let (all_steps, one_step) = (device.upload(&bytes)?, device.upload(&bytes[..workload.bytes()])?);
        let capture_step = |index| {
            let address = all_steps.ptr().offset(workload.window(index).start * size).address();
            let logits = Logits::new(address, dtype, workload.rows(), config.vocab_size, config.vocab_size)?;
            // SAFETY: nothing runs during a capture.
            queue.capture(|stream| unsafe { stepper.step(&logits, stream) })
        };
        Ok(Box::new(Beams {
            steps: (0..workload.expected.len()).map(capture_step).collect::<Result<_, _>>()?,
            floor: queue.capture(|stream| floor.read(&one_step, stream))?,
            stopwatch: self.0.clone(),
            stepper,
            width: config.beam_width,
            _logits: [all_steps, one_step],
        }))
    }

    fn trees<'a>(&self, workload: &'a TreeWorkload) -> Result<Box<dyn TreeRun + 'a>> {
        let (Stopwatch { device, queue, floor, .. }, trees) = (&*self.0, workload.prefixes.len());
        let (compiled, compile_time) = timed(|| {
            let constraint = DeviceConstraint::new(device, &workload.compile()?)?;
            anyhow::Ok((TreeMasker::new(&constraint, trees, NODES, TreeChoices::default())?, constraint))
        });
        let (mut masker, constraint) = compiled?;

        let longest = workload.prefixes.iter().map(Vec::len).max().unwrap_or(0);
        let padded = workload
            .prefixes
            .iter()
            .flat_map(|prefix| prefix.iter().map(|&token| i64::from(token)).chain(repeat(-1)).take(longest));
        let prefixes = device.upload(&Vec::from_iter(padded))?;
        let roots = device.upload(&vec![DeviceConstraint::START; trees])?;
        // SAFETY: the buffers have these shapes, and outlive the wait.
        unsafe { constraint.accept(roots.ptr(), prefixes.ptr(), trees, longest, queue.stream()) }?;
        device.synchronize(queue.stream())?;

        let arrays = device
            .upload(&[&workload.next_token[..], &workload.next_sibling, &workload.draft_tokens].concat())?;
        let [next_token, next_sibling, draft_tokens] =
            [0, 1, 2].map(|array| arrays.ptr().offset(array * trees * NODES));
        let batch = DraftTrees { next_token, next_sibling, draft_tokens, root_states: roots.ptr() };
        let mut masks = device.upload(&vec![u32::MAX; workload.expected.len()])?;
        Ok(Box::new(Trees {
            // SAFETY: nothing runs during a capture.
            traversal: queue.capture(|stream| unsafe {
                masker.write_masks(
                    &batch,
                    &Bitmasks::new(masks.ptr(), workload.words(), workload.words())?,
                    stream,
                )
            })?,
            floor: queue.capture(|stream| floor.write(&mut masks, stream))?,
            stopwatch: self.0.clone(),
            masks,
            compile_time,
            _inputs: (masker, arrays, roots),
        }))
    }
}

struct Beams {
    stopwatch: Rc<Stopwatch>,
    stepper: BeamStepper,
    width: usize,
    /// One for each step, since each has its own logits.
    steps: Vec<Graph>,
    floor: Graph,
    _logits: [Buffer<u8>; 2],
}

impl Beams {
    fn download<T: Plain>(&self, array: DevicePtr<T>, len: usize) -> Result<Vec<T>> {
        // SAFETY: it is given only the stepper's arrays, and no more than their lengths.
        Ok(unsafe { self.stopwatch.device.download(array, len, self.stopwatch.queue.stream()) }?)
    }
}

impl BeamRun for Beams {
    fn reset(&mut self) -> Result<()> {
        Ok(self.stepper.reset(self.stopwatch.queue.stream())?)
    }

    fn step(&mut self, index: usize) -> Result<Duration> {
        // SAFETY: `self` holds the memory.
        let time = unsafe { time_after(&self.stopwatch.read_spare, &self.steps[index]) }?;
        // A step of a search that has ended does nothing, and would look fast.
        let taken = self.download(self.stepper.steps(), 1)?[0] as usize;
        anyhow::ensure!(taken == index + 1, "step {} was timed, but the search has taken {taken}", index + 1);
        Ok(time)
    }

    fn floor(&mut self, _: usize) -> Result<Duration> {
        // SAFETY: `self` holds the memory.
        unsafe { time_after(&self.stopwatch.read_spare, &self.floor) }
    }

    fn live(&self) -> Result<Vec<LiveBeam>> {
        let (stepper, rows) = (&self.stepper, self.stepper.rows());
        let counts = self.download(stepper.live_counts(), rows / self.width)?;
        let (parents, tokens) =
            (self.download(stepper.parents(), rows)?, self.download(stepper.tokens(), rows)?);
        let sums = self.download(stepper.sums(), rows)?;
        let beam = |row: usize| LiveBeam { parent: parents[row], token: tokens[row], sum: sums[row] };
        Ok(live_rows(&counts, self.width).map(beam).collect())
    }

    fn device_bytes(&self) -> Option<usize> {
        Some(self.stepper.device_bytes())
    }
}

struct Trees {
    stopwatch: Rc<Stopwatch>,
    traversal: Graph,
    floor: Graph,
    masks: Buffer<u32>,
    compile_time: Duration,
    _inputs: (TreeMasker, Buffer<i64>, Buffer<u32>),
}

impl TreeRun for Trees {
    fn compile_time(&self) -> Duration {
        self.compile_time
    }

    fn traverse(&mut self) -> Result<Duration> {
        // SAFETY: `self` holds the memory.
        unsafe { time_after(&self.stopwatch.write_spare, &self.traversal) }
    }

    fn floor(&mut self) -> Result<Duration> {
        // SAFETY: `self` holds the memory.
        unsafe { time_after(&self.stopwatch.write_spare, &self.floor) }
    }

    fn masks(&self) -> Result<Vec<u32>> {
        Ok(self.masks.read(self.stopwatch.queue.stream())?)
    }
}

#[cfg(test)]
mod tests {
    use logitmus_cuda::Emulation;

    use super::super::rows::{self, Work};
    use super::super::tests::SMALL_RETRIEVAL;
    use super::super::trees::{Tokens, TreeShape};
    use super::super::{measure, sampling};
    use super::*;

    /// The emulator keeps no time: its events count 1,000 for each launch between them.
    #[test]
    fn on_the_emulator_each_kind_of_row_is_checked_and_only_its_own_launches_are_timed() {
        let cuda = Cuda::new(Device::emulator(Emulation::default()).unwrap(), 4096).unwrap();
        let globs = ["beam-step*/k2", "sample/1", "tree-batch/*"].map(String::from);
        let rows = rows::select(&globs, false, |_| true).unwrap();
        assert!(rows.len() >= 6, "f32, bf16, a trie, sampling, and trees under a pattern and a grammar");
        for (name, work) in rows {
            let (row, launches) = match work {
                Work::Beams(shape) => (measure::beams(&cuda, shape, None), 4.0),
                Work::Trees(shape) => {
                    let small = TreeShape { trees: 5, tokens: Tokens::Seeded(3000), ..shape };
                    (measure::trees(&cuda, small, None, None), 2.0)
                }
                Work::Sampling(rows) => (sampling::measure(&cuda, rows + 1), 3.0),
                Work::Schemas => unreachable!("it was not selected"),
            };
            let row = row.unwrap();
            assert_eq!((row.median_us, row.floor_us), (1000.0 * launches, 1000.0), "{name}");
        }
        let search = measure::beams(&cuda, SMALL_RETRIEVAL, None).unwrap();
        assert_eq!((search.median_us, search.floor_us), (4.0 * 4000.0, 3.0 * 1000.0));
    }
}
