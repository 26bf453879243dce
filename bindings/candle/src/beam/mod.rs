//! Beam search, a step at a time, on the device that the logits are on.

mod cpu;
mod plain;
mod stops;

use candle_core::{Device, Tensor};
use logitmus_common::step::{self, checks};
use logitmus_protocol::reply::Output;

use crate::error::invalid;
use crate::logits::{Logits, Rows};
use crate::{BoxError, Chain, Constraint, Error, Finish, History, Token};
use plain::{Plain, StopCallback};

#[cfg(feature = "cuda")]
use crate::gpu;

/// The settings of beam searches, on any device. Its processors cost no copy of the logits.
pub type BeamConfig = step::BeamConfig<Constraint>;

/// A sequence that a search finished.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hypothesis {
    /// The generated tokens, EOS included.
    pub tokens: Vec<Token>,
    /// Its score under the profile: by default S / length^α.
    pub score: f32,
    /// Why it ended.
    pub finish: Finish,
}

/// What a step chose, as `[rows]` tensors of u32 on the device of the logits. Later steps do not change them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Continuation {
    /// The row that each row continues, for `index_select` on a cache. A row with no live beam continues itself.
    pub parents: Tensor,
    /// Each row's newest token, the model's next input. 0 in a row with no live beam.
    pub tokens: Tensor,
}

impl Continuation {
    fn on_cpu(parents: &[u32], tokens: &[Token]) -> Result<Self, Error> {
        Ok(Self { parents: Tensor::new(parents, &Device::Cpu)?, tokens: Tensor::new(tokens, &Device::Cpu)? })
    }
}

/// A backend's searches of one batch.
pub(crate) trait Engine: Send {
    /// `rows` have the right device, shape and dtype.
    fn step(&mut self, rows: Rows) -> Result<Continuation, Error>;
    fn is_done(&self) -> Result<bool, Error>;
    fn results(&self) -> Result<Vec<Outcome>, Error>;
}

/// One prompt's sequences, or the fault that ended its search.
pub(crate) type Outcome = Result<Vec<Output>, Error>;

/// A backend with its settings, which starts the searches of some prompts.
pub(crate) type Starter = Box<dyn Fn(&[Vec<Token>]) -> Result<Box<dyn Engine>, Error> + Send + Sync>;

/// Settings made ready on a device, once, for any number of searches.
///
/// ```
/// use logitmus_candle::candle_core::{Device, Tensor};
/// use logitmus_candle::{BeamConfig, BeamSearch};
///
/// let mut stepper = BeamSearch::new(BeamConfig::new(4, 2, 3), &Device::Cpu)?.start(&[vec![1]])?;
/// while !stepper.is_done()? {
///     let logits = Tensor::new(&[[0.0_f32, 1.0, 3.0, 2.0]; 2], &Device::Cpu)?;
///     // A model would reorder its cache by `next.parents`, and then run on `next.tokens`.
///     let next = stepper.step(&logits)?;
/// }
/// assert_eq!(stepper.results()?.remove(0)?[0].tokens, [2, 2, 2]);
/// # Ok::<(), logitmus_candle::Error>(())
/// ```
pub struct BeamSearch {
    pub(crate) config: BeamConfig,
    pub(crate) device: Device,
    pub(crate) backend: Starter,
}

impl BeamSearch {
    /// `device` is the CPU or, with the `cuda` feature, a CUDA device, on whose stream the searches then run.
    pub fn new(config: BeamConfig, device: &Device) -> Result<Self, Error> {
        if let Some(constraint) = &config.constraint {
            checks::require_fit((constraint.vocab_size(), constraint.eos()), config.vocab_size, &config.eos)?;
        }
        let backend = match device {
            Device::Cpu => cpu::starter(&config)?,
            #[cfg(feature = "cuda")]
            Device::Cuda(gpu) => gpu::beam::starter(gpu::candle::CandleGpu::open(gpu)?, &config)?,
            _ => return Err(Error::NoBackend { device: device.location() }),
        };
        Ok(Self { config, device: device.clone(), backend })
    }

    /// Checks the settings, and starts a search of each prompt from one empty beam.
    pub fn start(&self, prompts: &[Vec<Token>]) -> Result<BeamStepper<'static>, Error> {
        Ok(self.stepper((self.backend)(prompts)?, prompts))
    }

    /// Like [`start`](Self::start), but `chain` runs on the rows of live beams, before the settings' own
    /// processors. It gets log-probabilities, or logits if the profile masks before the softmax.
    ///
    /// This takes the oracle's plain step, which copies the logits, and runs only on the CPU.
    pub fn start_with<'a>(&self, prompts: &[Vec<Token>], chain: Chain<'a>) -> Result<BeamStepper<'a>, Error> {
        self.start_plain(prompts, chain, None)
    }

    /// Like [`start_with`](Self::start_with), but a candidate also ends, as [`Finish::Stop`], where `stop` says so.
    /// It needs the reference profile's beam and stop choices.
    ///
    /// `stop` gets the index of the prompt and the candidate's history, its new token included. At each step it
    /// is asked best first, until k candidates go on, and not about those that EOS or a stop sequence ends.
    pub fn start_until<'a>(
        &self,
        prompts: &[Vec<Token>],
        chain: Chain<'a>,
        stop: impl FnMut(usize, History) -> Result<bool, BoxError> + Send + 'a,
    ) -> Result<BeamStepper<'a>, Error> {
        self.start_plain(prompts, chain, Some(Box::new(stop)))
    }

    fn start_plain<'a>(
        &self,
        prompts: &[Vec<Token>],
        chain: Chain<'a>,
        stop: Option<StopCallback<'a>>,
    ) -> Result<BeamStepper<'a>, Error> {
        if !self.device.is_cpu() {
            return Err(invalid("chain", "runs only on the CPU; on a GPU, use the settings' processors"));
        }
        Ok(self.stepper(Box::new(Plain::new(&self.config, prompts, chain, stop)?), prompts))
    }

    fn stepper<'a>(&self, engine: Box<dyn Engine + 'a>, prompts: &[Vec<Token>]) -> BeamStepper<'a> {
        let (rows, vocab_size) = (prompts.len() * self.config.beam_width, self.config.vocab_size);
        BeamStepper { engine, device: self.device.clone(), rows, vocab_size }
    }
}

/// A batch of searches under way.
///
/// It has `prompts × beam_width` rows at every step: row r is slot `r % beam_width` of prompt `r / beam_width`,
/// and a prompt's live beams fill its first slots, best first.
pub struct BeamStepper<'a> {
    engine: Box<dyn Engine + 'a>,
    device: Device,
    rows: usize,
    vocab_size: usize,
}

impl BeamStepper<'_> {
    /// The number of prompts times the width.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Takes one step. It does nothing to a search that has ended, and on a GPU it does not wait.
    ///
    /// `logits` is `[rows, vocab]`, or `[rows, position, vocab]` of which the last position counts, in f32, f16
    /// or bf16. It is read where it lies, so each row must be contiguous and no two may overlap. Only the rows of
    /// live beams are read: at the first step, each prompt's first.
    pub fn step(&mut self, logits: &Tensor) -> Result<Continuation, Error> {
        let logits =
            Logits::on(&self.device, "logits", logits, Some(self.vocab_size))?.with_batch(self.rows)?;
        self.engine.step(logits.in_place()?)
    }

    /// Whether every search has ended. On a GPU it waits for the stream; ask as rarely as you like.
    pub fn is_done(&self) -> Result<bool, Error> {
        self.engine.is_done()
    }

    /// Each prompt's best finished sequences so far, or the fault that ended its search and no other.
    pub fn results(&self) -> Result<Vec<Result<Vec<Hypothesis>, Error>>, Error> {
        let hypothesis = |Output { tokens, score, finish, .. }| {
            let (score, finish) = score.zip(finish).expect("our own backends report both");
            Hypothesis { tokens, score: score.0, finish }
        };
        let results = self.engine.results()?.into_iter();
        Ok(results.map(|outputs| Ok(outputs?.into_iter().map(hypothesis).collect())).collect())
    }
}
