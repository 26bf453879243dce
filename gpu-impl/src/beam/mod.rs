//! Beam search, a step at a time, wholly on the device.

mod choices;
mod config;
mod grammar;
mod kernels;
mod layout;
mod rules;
mod shapes;

use logitmus_protocol::profile::Score;
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::{Code, Refusal, Token};

use crate::constraint::DeviceConstraint;
use crate::device::{Arena, Device, DevicePtr, Plain, Stream};
use crate::error::{Error, Result, RowFault};
use crate::grammar::{LiveStates, RowTable};
use crate::logits::Logits;
use grammar::BeamMasks;
use kernels::Kernels;
use layout::BeamsArgs;

pub use config::{BeamConfig, MAX_WIDTH};

/// `Fault` in beam.cuh.
const DEAD_END: u32 = 1;
const BAD_LOGIT: u32 = 2;
const OVER_LIMIT: u32 = 3;

/// A batch of beam searches whose whole state is on the device.
///
/// It has `prompts × beam_width` rows: row r is slot `r % beam_width` of prompt `r / beam_width`, and a
/// prompt's live beams fill its first slots, best first. Its addresses never change, and it counts its own
/// steps, so a step can be captured in a graph and replayed. Use it on one stream at a time.
///
/// Where masks come before the softmax, a NaN or +inf counts only in the logit of an allowed token.
#[derive(Debug)]
pub struct BeamStepper {
    args: BeamsArgs,
    vocab_size: usize,
    returns_sums: bool,
    kernels: Kernels,
    grammar: Option<BeamMasks>,
    arena: Arena,
    _constraint: Option<DeviceConstraint>,
}

impl BeamStepper {
    /// Checks the settings, allocates all that the searches will need, and starts each from one empty beam.
    pub fn new(device: &Device, config: &BeamConfig, prompts: &[Vec<Token>]) -> Result<Self> {
        config::validate(device, config, prompts)?;
        let mut arena = Arena::new(device);
        let (constraint, rows) = (config.constraint.as_ref(), prompts.len() * config.beam_width);
        let by_row = RowTable::of(constraint, rows, &mut arena)?;
        let table = by_row.map(|rows| rows.table).or(constraint.map(DeviceConstraint::args));
        let (args, shapes) = BeamsArgs::allocate(config, table.unwrap_or_default(), prompts, &mut arena)?;
        let mut stepper = Self {
            args,
            vocab_size: config.vocab_size,
            returns_sums: config.profile.beam.score == Score::Sum,
            kernels: Kernels::load(device, &args, shapes)?,
            grammar: by_row.map(|table| BeamMasks::new(table, rows, &mut arena)).transpose()?,
            arena,
            _constraint: config.constraint.clone(),
        };
        stepper.reset(Stream::DEFAULT)?;
        device.synchronize(Stream::DEFAULT)?;
        Ok(stepper)
    }

    /// Queues a fresh start with the same prompts.
    pub fn reset(&mut self, stream: Stream) -> Result<()> {
        // SAFETY: the arena holds the memory.
        unsafe { self.kernels.reset(&self.args, stream) }
    }

    /// Queues one step: four launches, one more if a rule reads the histories, and one more under a grammar, with
    /// no allocation and no wait. It does nothing to a search that has ended.
    ///
    /// `logits` has one row for each of [`Self::rows`]. They are not changed, and only the rows of live beams
    /// are read: at the first step, each prompt's first.
    ///
    /// # Safety
    /// `logits` must describe memory of this device until the step has run.
    pub unsafe fn step(&mut self, logits: &Logits, stream: Stream) -> Result<()> {
        self.args.logits = logits.shaped(self.rows(), self.vocab_size)?;
        // SAFETY: the caller vouches for the logits, and the arena holds the rest.
        unsafe {
            self.grammar.iter().try_for_each(|masks| masks.write(&self.args, stream))?;
            self.kernels.step(&self.args, stream)
        }
    }

    /// The number of prompts times the width.
    pub fn rows(&self) -> usize {
        self.prompts() * self.args.width as usize
    }

    /// `[prompts]`: the steps that each search has taken.
    pub fn steps(&self) -> DevicePtr<u32> {
        self.args.steps
    }

    /// `[prompts]`: how many beams are live. 0 once a search has ended.
    pub fn live_counts(&self) -> DevicePtr<u32> {
        self.args.live
    }

    /// `[rows]`: each beam's newest token, the model's next input. 0 in a slot with no live beam.
    pub fn tokens(&self) -> DevicePtr<Token> {
        self.args.tokens
    }

    /// `[rows]`: the row that each beam continues, for an engine that reorders its cache. A slot with no
    /// live beam is its own parent.
    pub fn parents(&self) -> DevicePtr<u32> {
        self.args.parents
    }

    /// `[rows]`: each beam's S. -inf in a slot with no live beam.
    pub fn sums(&self) -> DevicePtr<f32> {
        self.args.sums
    }

    /// `[rows][max_new_tokens]`: each live beam's generated tokens, as far as [`Self::steps`].
    pub fn histories(&self) -> DevicePtr<Token> {
        self.args.histories
    }

    /// `[rows][max_new_tokens]`, for an engine that never moves its cache: the row that cached each of a
    /// beam's generated positions. Every entry is always a row of the same prompt.
    pub fn cache_indirection(&self) -> DevicePtr<u32> {
        self.args.indirection
    }

    /// What its next step needs, for [`DeviceConstraint::collect_states`].
    pub fn live_states(&self) -> LiveStates {
        self.grammar.as_ref().map(|masks| masks.live).unwrap_or_default()
    }

    /// The device memory that it holds, beyond the constraint.
    ///
    /// Each of `max_new_tokens` takes 12 bytes a beam, and with a penalty each token of a history 12 more. A grammar adds a
    /// bitmask a beam. Stop strings add the vocabulary's bytes, and 28 bytes a beam for each token in which one can end.
    pub fn device_bytes(&self) -> usize {
        self.arena.bytes()
    }

    /// Waits for the stream, and says whether every search has ended. Ask as rarely as you like.
    pub fn is_done(&self, stream: Stream) -> Result<bool> {
        Ok(self.download(self.args.live, self.prompts(), stream)?.iter().all(|&live| live == 0))
    }

    /// Waits for the stream, and gives each prompt's best finished sequences so far, or the fault that ended
    /// its search. A fault costs only its own prompt.
    pub fn results(&self, stream: Stream) -> Result<Vec<Result<Vec<Output>>>> {
        let (width, returned, capacity) =
            (self.args.width as usize, self.args.returned as usize, self.args.max_steps as usize);
        let sequences = self.arena.device().allocate(self.prompts() * returned * capacity)?;
        // SAFETY: the arena holds the memory, and `sequences` is read, with a wait, before it is dropped.
        unsafe { self.kernels.spell(&self.args, sequences.ptr(), stream) }?;
        let sequences = sequences.read(stream)?;
        let pool = self.download(self.args.pool, self.rows(), stream)?;
        let searches = self.download(self.args.searches, self.prompts(), stream)?;
        let steps = self.download(self.args.steps, self.prompts(), stream)?;

        let output = |prompt: usize, rank: usize| {
            let finished = pool[prompt * width + rank];
            let tokens = &sequences[(prompt * returned + rank) * capacity..][..finished.length as usize];
            let finish = [Finish::Eos, Finish::Stop, Finish::Length][finished.finish as usize - 1];
            Output::new(
                tokens.to_vec(),
                Some(if self.returns_sums { finished.sum } else { finished.score }),
                Some(finish),
            )
        };
        let results =
            searches.iter().zip(steps).enumerate().map(|(prompt, (search, step))| match search.fault {
                BAD_LOGIT => Err(Error::BadLogit { prompt, step: step as usize }),
                OVER_LIMIT => Err(Error::Row { row: prompt, fault: RowFault::OverLimit }),
                DEAD_END => {
                    let cause =
                        format_args!("allows nothing after a beam of prompt {prompt}, at step {step}");
                    Err(Refusal::at(Code::NoAllowedToken, "constraint", cause).into())
                }
                _ => Ok((0..returned.min(search.pool_size as usize))
                    .map(|rank| output(prompt, rank))
                    .collect()),
            });
        Ok(results.collect())
    }

    fn prompts(&self) -> usize {
        self.args.prompts.count as usize
    }

    fn download<T: Plain>(&self, array: DevicePtr<T>, len: usize, stream: Stream) -> Result<Vec<T>> {
        // SAFETY: this is called only on our own arrays, with their lengths.
        unsafe { self.arena.device().download(array, len, stream) }
    }
}
