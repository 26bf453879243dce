//! Beam search on either device.

use half::{bf16, f16};
use logitmus_cpu::Logits;
use logitmus_cuda::{DevicePtr, Dtype, Stream};
use logitmus_protocol::Token;
use logitmus_protocol::reply::{self, Finish};

use crate::array::{Array, Element, Output, Rows};
use crate::constraint::Kept;
use crate::device::Device;
use crate::error::{Error, Kind, Result};
use crate::settings::BeamSettings;

#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub tokens: Vec<Token>,
    pub score: f32,
    pub finish: Finish,
}

/// What a step writes. `logitmus_cpu::BeamStepper` describes each.
#[derive(Clone, Debug)]
pub struct BeamOutputs {
    pub tokens: Output,
    pub parents: Output,
    pub sums: Output,
    pub steps: Output,
    pub live_counts: Output,
    /// Only on CUDA.
    pub cache_indirection: Option<Output>,
}

#[derive(Debug)]
enum Search {
    Cpu(Box<logitmus_cpu::BeamStepper>),
    Cuda(Box<logitmus_cuda::BeamStepper>),
}

#[derive(Debug)]
pub struct BeamStepper {
    /// First, so that it is dropped first.
    _kept: Option<Kept>,
    search: Search,
    device: Device,
    prompts: usize,
    width: usize,
    vocab_size: usize,
    max_new_tokens: usize,
}

impl BeamStepper {
    pub fn new(settings: &BeamSettings, prompts: &[Vec<Token>], device: Device) -> Result<Self> {
        let constraint = settings.constraint.as_ref();
        let config = settings.config(constraint.map(|it| it.cpu.clone()));
        let mut kept = None;
        let search = match &device {
            Device::Cpu => {
                let search = logitmus_cpu::BeamStepper::new(&config, prompts)?;
                Search::Cpu(search.with_threads(Some(settings.threads))?.into())
            }
            Device::Cuda(cuda, ordinal) => {
                let config = config.with_constraint(constraint.map(|it| it.on(cuda, *ordinal)).transpose()?);
                let search = logitmus_cuda::BeamStepper::new(cuda, &config, prompts)?;
                kept = constraint.map(|it| it.keep(*ordinal, search.live_states()));
                Search::Cuda(search.into())
            }
        };
        let (width, vocab_size, max_new_tokens) =
            (config.beam_width, config.vocab_size, config.max_new_tokens);
        Ok(Self { _kept: kept, search, device, prompts: prompts.len(), width, vocab_size, max_new_tokens })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn rows(&self) -> usize {
        self.prompts * self.width
    }

    pub fn outputs(&self) -> BeamOutputs {
        let ([tokens, parents, steps, live_counts], sums, indirection) = match &self.search {
            Search::Cpu(it) => (
                [it.tokens(), it.parents(), it.steps(), it.live_counts()].map(|it| it.as_ptr() as usize),
                it.sums().as_ptr() as usize,
                None,
            ),
            Search::Cuda(it) => (
                [it.tokens(), it.parents(), it.steps(), it.live_counts()].map(|it| it.address() as usize),
                it.sums().address() as usize,
                Some(it.cache_indirection().address() as usize),
            ),
        };
        let (rows, output) = (self.rows(), |at, shape: &[usize]| Output::integers(&self.device, at, shape));
        BeamOutputs {
            tokens: output(tokens, &[rows]),
            parents: output(parents, &[rows]),
            sums: Output { element: Element::Float(32), ..output(sums, &[rows]) },
            steps: output(steps, &[self.prompts]),
            live_counts: output(live_counts, &[self.prompts]),
            cache_indirection: indirection.map(|at| output(at, &[rows, self.max_new_tokens])),
        }
    }

    /// Takes `[rows, vocab_size]` logits, or the last position of `[rows, positions, vocab_size]`.
    ///
    /// # Safety
    /// See [`Array`].
    pub unsafe fn step(&mut self, logits: &Array, stream: Stream) -> Result<()> {
        logits.require(self.device.memory(), Element::LOGITS)?;
        let rows = self.last_positions(logits)?;
        let Rows { address, count, length, stride } = rows;
        let dtype = match logits.element {
            Element::Float(32) => Dtype::F32,
            Element::Float(16) => Dtype::F16,
            _ => Dtype::Bf16,
        };
        // SAFETY: the type and the memory are the array's, and the caller vouches for the rest.
        let stepped = unsafe {
            match &mut self.search {
                Search::Cpu(search) => search.step(&match dtype {
                    Dtype::F32 => Logits::new(rows.values::<f32>(), count, length, stride),
                    Dtype::F16 => Logits::new(rows.values::<f16>(), count, length, stride),
                    _ => Logits::new(rows.values::<bf16>(), count, length, stride),
                }?),
                Search::Cuda(search) => search
                    .step(&logitmus_cuda::Logits::new(address as u64, dtype, count, length, stride)?, stream),
            }
        };
        Ok(stepped?)
    }

    fn last_positions(&self, logits: &Array) -> Result<Rows> {
        let (rows, vocab) = (self.rows(), self.vocab_size);
        match (logits.shape, logits.strides) {
            _ if logits.has_shape(&[rows, vocab]) => logits.rows(),
            (&[count, positions, length], &[stride, apart, step])
                if (count, length) == (rows as i64, vocab as i64) && positions > 0 =>
            {
                let skipped = usize::try_from(if positions == 1 { 0 } else { apart }).ok();
                let skipped = skipped.and_then(|it| it.checked_mul(positions as usize - 1));
                let address = skipped
                    .and_then(|it| logits.address.checked_add(it.checked_mul(logits.element.bytes())?));
                let address = address.filter(|_| logits.address != 0).ok_or_else(|| {
                    logits.invalid(format_args!(
                        "the strides are {:?}, but the positions must ascend",
                        logits.strides
                    ))
                })?;
                Array { address, shape: &[count, length], strides: &[stride, step], ..*logits }.rows()
            }
            _ => Err(logits.wrong_shape(format_args!("[{rows}, {vocab}] or [{rows}, positions, {vocab}]"))),
        }
    }

    pub fn reset(&mut self, stream: Stream) -> Result<()> {
        match &mut self.search {
            Search::Cpu(search) => search.reset(),
            Search::Cuda(search) => search.reset(stream)?,
        }
        Ok(())
    }

    pub fn is_done(&self, stream: Stream) -> Result<bool> {
        match &self.search {
            Search::Cpu(search) => Ok(search.is_done()),
            Search::Cuda(search) => Ok(search.is_done(stream)?),
        }
    }

    /// The tokens that the beam in `row` has generated, if it is live.
    pub fn history(&self, row: usize, stream: Stream) -> Result<Option<Vec<Token>>> {
        if row >= self.rows() {
            return Err(Error::invalid("row", format_args!("is {row}, but there are {}", self.rows())));
        }
        let search = match &self.search {
            Search::Cpu(search) => return Ok(search.history(row).map(Vec::from)),
            Search::Cuda(search) => search,
        };
        let read = |from: DevicePtr<u32>, len| {
            // SAFETY: each range below lies in one of the search's arrays.
            unsafe { Output::integers(&self.device, from.address() as usize, &[len]).read(stream) }
        };
        let (prompt, slot) = (row / self.width, row % self.width);
        if slot >= read(search.live_counts().offset(prompt), 1)?[0] as usize {
            return Ok(None);
        }
        let steps = read(search.steps().offset(prompt), 1)?[0] as usize;
        read(search.histories().offset(row * self.max_new_tokens), steps.min(self.max_new_tokens)).map(Some)
    }

    /// For each prompt, its best finished sequences so far, or the error that ended its search.
    pub fn results(&self, stream: Stream) -> Result<Vec<Result<Vec<Hypothesis>>>> {
        let results = match &self.search {
            Search::Cpu(search) => search.results(),
            Search::Cuda(search) => search.results(stream)?,
        };
        let hypothesis = |output: reply::Output| match (output.score, output.finish) {
            (Some(score), Some(finish)) => Ok(Hypothesis { tokens: output.tokens, score: score.0, finish }),
            _ => Err(Error::new(Kind::Internal, "a finished sequence lacks its score or its reason")),
        };
        Ok(results.into_iter().map(|outputs| outputs?.into_iter().map(hypothesis).collect()).collect())
    }
}
