//! Processing and sampling a batch of rows.

mod pipeline;
mod shortlist;

use logitmus_protocol::request::Processor;
use logitmus_protocol::{Profile, Token, limits};

use crate::constraint::ConstraintArgs;
use crate::device::{Arena, Device, DevicePtr, Kernel, Module, Stream, module};
use crate::error::{Result, RowFault, row_fault};
use crate::logits::{Logits, LogitsArgs};

pub(crate) use pipeline::{PipelineArgs, chains_of};
use shortlist::Shortlists;

const ROWS: Module = module!("rows");

/// The history of each row of a batch, on the device, as processors are to see it.
///
/// A length beyond the stride, or a token outside the vocabulary, is reported as [`RowFault::BadHistory`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Histories {
    tokens: DevicePtr<Token>,
    lengths: DevicePtr<u32>,
    row_stride: u64,
}

impl Histories {
    /// Every history is empty.
    pub const EMPTY: Self = Self::new(DevicePtr::new(0), DevicePtr::new(0), 0);

    /// Row r has the first `lengths[r]` of `tokens[r * row_stride..]`.
    pub const fn new(tokens: DevicePtr<Token>, lengths: DevicePtr<u32>, row_stride: usize) -> Self {
        Self { tokens, lengths, row_stride: row_stride as u64 }
    }

    pub(crate) fn checked(self, rows: usize) -> Result<Self> {
        // With no room for tokens there need be no lengths.
        if self.row_stride > 0 || self.lengths.address() != 0 {
            self.tokens.require("histories.tokens", &[rows, self.row_stride as usize])?;
            self.lengths.require("histories.lengths", &[rows])?;
        }
        Ok(self)
    }
}

/// The settings of a [`Sampler`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SamplerConfig {
    /// The rows of a batch.
    pub rows: usize,
    /// The length of a row of logits.
    pub vocab_size: usize,
    /// The chain of every row.
    pub processors: Vec<Processor>,
    /// One chain a row, in place of `processors`.
    pub row_processors: Vec<Vec<Processor>>,
    /// The choices on which engines differ.
    pub profile: Profile,
}

impl SamplerConfig {
    /// No processors, under the reference profile.
    pub fn new(rows: usize, vocab_size: usize) -> Self {
        let (processors, row_processors, profile) = Default::default();
        Self { rows, vocab_size, processors, row_processors, profile }
    }
}

/// `Rows` in rows.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct RowsArgs {
    pipeline: PipelineArgs,
    logits: LogitsArgs,
    histories: Histories,
    faults: DevicePtr<u32>,
    draws: DevicePtr<f64>,
    tokens: DevicePtr<i64>,
    count: u64,
    settled: DevicePtr<u32>,
}

/// Applies a chain of processors to each row of a batch, and chooses tokens. Each call is a fixed number of
/// launches, with no allocation and no wait. Use it on one stream at a time.
///
/// `process` is one launch. So is `sample`, unless it tries a shortlist: it is then three, or four if top-p is a chain's first
/// truncation. A row without a shortlist gets one block, so a small batch leaves multiprocessors idle.
#[derive(Debug)]
pub struct Sampler {
    rows: usize,
    args: RowsArgs,
    process: Kernel,
    sample: Kernel,
    shortlists: Option<Shortlists>,
    arena: Arena,
}

impl Sampler {
    /// Checks the settings, and allocates all that a batch will need.
    pub fn new(device: &Device, config: &SamplerConfig) -> Result<Self> {
        let SamplerConfig { rows, vocab_size, .. } = *config;
        let mut arena = Arena::new(device);
        let constraint = ConstraintArgs::of(None, vocab_size, &[], &mut arena)?;
        let chains = chains_of(&config.processors, &config.row_processors, rows, vocab_size)?;
        let args = RowsArgs {
            pipeline: PipelineArgs::new(constraint, &chains, rows, &config.profile, &mut arena)?,
            logits: LogitsArgs::default(),
            histories: Histories::EMPTY,
            faults: arena.zeroed(rows)?,
            draws: DevicePtr::default(),
            tokens: DevicePtr::default(),
            count: 0,
            settled: DevicePtr::default(),
        };
        let shortlists = Shortlists::new(&chains, config, &mut arena)?;
        let (process, sample) =
            (device.kernel(&ROWS, c"process_rows")?, device.kernel(&ROWS, c"sample_rows")?);
        Ok(Self { rows, args, process, sample, shortlists, arena })
    }

    /// Queues the chains, which change `logits` in place. Half precision is computed in f32 and rounded once,
    /// and never overflows to +inf. A row with a bad logit or a bad history is left as it was.
    ///
    /// # Safety
    /// Until it has run, `logits` must be as they say and `histories` have a row for each of theirs.
    pub unsafe fn process(&mut self, logits: &Logits, histories: &Histories, stream: Stream) -> Result<()> {
        let args = self.bound(logits, histories)?;
        // SAFETY: the caller vouches for the pointers, and the arena holds the rest.
        unsafe { self.process.launch(args.pipeline.grid(self.rows), &args, stream) }
    }

    /// Queues the chains on a copy of `logits`, and writes `count` tokens a row: one for each of `draws`, which
    /// are from 0 up to but not including 1, or without draws the best token. Where there is a fault the token
    /// is -1.
    ///
    /// # Safety
    /// As for [`Self::process`]; and `draws` and `tokens` must each hold `[rows][count]` values.
    pub unsafe fn sample(
        &mut self,
        logits: &Logits,
        histories: &Histories,
        draws: Option<DevicePtr<f64>>,
        tokens: DevicePtr<i64>,
        count: usize,
        stream: Stream,
    ) -> Result<()> {
        limits::check("count", &[count], limits::DRAWS)?;
        draws.map_or(Ok(()), |draws| draws.require("draws", &[self.rows, count]))?;
        tokens.require("tokens", &[self.rows, count])?;
        let (draws, count) = (draws.unwrap_or_default(), count as u64);
        let mut args = RowsArgs { draws, tokens, count, ..self.bound(logits, histories)? };
        // Shortlisting clears `processed()` before it has done with the logits, which may be those very rows.
        if let Some(shortlists) = &self.shortlists
            && args.logits.address != self.processed().address()
        {
            // SAFETY: as below.
            unsafe { shortlists.settle(&mut args, stream) }?;
        }
        // SAFETY: the caller vouches for the pointers, and the arena holds the rest.
        unsafe { self.sample.launch(args.pipeline.grid(self.rows), &args, stream) }
    }

    /// `[rows][vocab_size]`: the rows that the last [`Self::sample`] chose from, after their chains.
    pub fn processed(&self) -> DevicePtr<f32> {
        self.args.pipeline.values
    }

    /// `[rows]`: each row's [`RowFault`] in the last call, or 0.
    pub fn faults(&self) -> DevicePtr<u32> {
        self.args.faults
    }

    /// Waits for the stream, and reads [`Self::faults`].
    pub fn read_faults(&self, stream: Stream) -> Result<Vec<Option<RowFault>>> {
        // SAFETY: the array is ours, and of this length.
        let codes = unsafe { self.arena.device().download(self.faults(), self.rows, stream) }?;
        Ok(codes.into_iter().map(row_fault).collect())
    }

    fn bound(&self, logits: &Logits, histories: &Histories) -> Result<RowsArgs> {
        let logits = logits.shaped(self.rows, self.args.pipeline.vocab_size())?;
        Ok(RowsArgs { logits, histories: histories.checked(self.rows)?, ..self.args })
    }
}
