//! Drives the oracle's beam step with a user's model, processors and stop callback.

use std::ops::Range;

use candle_core::{Device, Tensor};
use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::beam::{Beam, Finished, Search, Step};
use logitmus_oracle::request::{self, Row, ScriptedModel};
use logitmus_oracle::{Profile, limits};

use crate::error::invalid;
use crate::logits::Logits;
use crate::{BoxError, Chain, Constraint, EarlyStopping, Error, Finish, History, Token};

/// A model that beam search runs. Its rows are the live beams, prompt by prompt and best first, so their
/// number changes from step to step.
pub trait Model {
    /// The logits after each history, as `[rows, vocab]` or `[rows, position, vocab]` in f32, f16 or bf16.
    ///
    /// The first call has one row a prompt. In a later one, each history is its parent's and one more token.
    fn forward(&mut self, histories: &[History]) -> Result<Tensor, BoxError>;

    /// Called between two calls of `forward`: row i of the next continues row `parents[i]` of the last.
    ///
    /// `parents` is `[rows]` of u32, as `index_select` takes it. A model without a cache does nothing.
    fn reorder(&mut self, parents: &Tensor) -> Result<(), BoxError>;
}

/// A sequence that a search finished.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hypothesis {
    /// The generated tokens, EOS included.
    pub tokens: Vec<Token>,
    /// S, the sum of their processed log-probabilities.
    pub sum: f32,
    /// S / length^α.
    pub score: f32,
    /// Why it ended.
    pub finish: Finish,
}

/// The parameters of the specification's reference beam search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeamSearch<'a> {
    /// The width, k.
    pub beam_width: usize,
    /// The last step.
    pub max_new_tokens: usize,
    /// How many sequences to return for each prompt. The width if absent.
    pub num_return: Option<usize>,
    /// EOS is banned while fewer generated tokens than this precede it.
    pub min_new_tokens: usize,
    /// The exponent α.
    pub length_penalty: f64,
    /// When a search with a full pool stops.
    pub early_stopping: EarlyStopping,
    /// The ids that end a sequence.
    pub eos: Vec<Token>,
    /// A beam ends when its generated tokens end with one of these.
    pub stop_sequences: Vec<Vec<Token>>,
    /// The sequences that may be generated. It must be compiled for the same vocabulary and EOS ids.
    pub constraint: Option<&'a Constraint>,
}

type StopCallback<'a> = &'a mut dyn FnMut(usize, History) -> Result<bool, BoxError>;

impl BeamSearch<'_> {
    /// A search with α = 1, `heuristic` stopping and nothing else set.
    pub fn new(beam_width: usize, max_new_tokens: usize) -> Self {
        Self {
            beam_width,
            max_new_tokens,
            num_return: None,
            min_new_tokens: 0,
            length_penalty: 1.0,
            early_stopping: EarlyStopping::default(),
            eos: Vec::new(),
            stop_sequences: Vec::new(),
            constraint: None,
        }
    }

    /// Searches every prompt, and gives each one's sequences, best first. `chain` gets log-probabilities.
    pub fn run(
        &self,
        model: &mut (impl Model + ?Sized),
        chain: &mut Chain,
        prompts: &[Vec<Token>],
    ) -> Result<Vec<Vec<Hypothesis>>, Error> {
        self.search(model, chain, prompts, None)
    }

    /// Like [`run`](Self::run), but a candidate also ends, as [`Finish::Stop`], where `stop` says so.
    ///
    /// `stop` gets the index of the prompt and the candidate's history, its new token included. At each step it
    /// is asked best first, until k candidates go on, and not about those that EOS or a stop sequence ends.
    pub fn run_until(
        &self,
        model: &mut (impl Model + ?Sized),
        chain: &mut Chain,
        prompts: &[Vec<Token>],
        mut stop: impl FnMut(usize, History) -> Result<bool, BoxError>,
    ) -> Result<Vec<Vec<Hypothesis>>, Error> {
        self.search(model, chain, prompts, Some(&mut stop))
    }

    fn search(
        &self,
        model: &mut (impl Model + ?Sized),
        chain: &mut Chain,
        prompts: &[Vec<Token>],
        mut stop: Option<StopCallback>,
    ) -> Result<Vec<Vec<Hypothesis>>, Error> {
        let vocab_size = chain.vocab_size();
        let (request, profile) = (self.request(vocab_size, prompts)?, Profile::default());
        let mut search = Search::new(&request, &profile)?;
        search.constraint = self.checked_constraint(vocab_size)?.cloned();
        chain.check_none_truncates()?;
        chain.check_sequences(prompts.len())?;

        let mut steps = vec![search.start(); prompts.len()];
        for number in 1.. {
            let rows = rows_of_prompts(&steps);
            let mut values = processed_rows(model, chain, prompts, &steps, &rows, number)?;
            let mut parents = Vec::new();
            for (index, step) in steps.iter_mut().enumerate().filter(|(_, step)| step.stop.is_none()) {
                let (prompt, own) = (&prompts[index], &rows[index]);
                let stops = stop.as_mut().map(|stop| {
                    move |beam: &Beam, token| {
                        let generated = [beam.tokens.as_slice(), &[token]].concat();
                        stop(index, History::new(prompt, &generated))
                            .map_err(|source| Error::Stop { step: number, source })
                    }
                });
                let values = &mut values[own.start * vocab_size..own.end * vocab_size];
                *step = search.step_from(prompt, std::mem::take(step), values, stops)?;
                parents.extend(live(step).iter().map(|beam| (own.start + beam.parent) as u32));
            }
            if parents.is_empty() {
                break;
            }
            model
                .reorder(&Tensor::new(parents, &Device::Cpu)?)
                .map_err(|source| Error::Model { step: number + 1, source })?;
        }
        let hypothesis =
            |Finished { tokens, sum, score, finish, .. }| Hypothesis { tokens, sum, score, finish };
        let best = |step: Step| step.pool.into_iter().take(request.returned()).map(hypothesis).collect();
        Ok(steps.into_iter().map(best).collect())
    }

    /// The parameters as the oracle takes them. Its scripted model is never read.
    fn request(&self, vocab_size: usize, prompts: &[Vec<Token>]) -> Result<request::BeamSearch, Error> {
        limits::check("prompts", &[prompts.len()], limits::BATCH)?;
        let model = ScriptedModel::new(vocab_size, Row::default());
        let mut request =
            request::BeamSearch::new(model, prompts.to_vec(), self.beam_width, self.max_new_tokens);
        request.num_return = self.num_return;
        request.min_new_tokens = self.min_new_tokens;
        request.length_penalty = self.length_penalty;
        request.early_stopping = self.early_stopping;
        request.eos.clone_from(&self.eos);
        request.stop_sequences.clone_from(&self.stop_sequences);
        Ok(request)
    }

    fn checked_constraint(&self, vocab_size: usize) -> Result<Option<&Constraint>, Error> {
        let mut eos = self.eos.clone();
        eos.sort_unstable();
        eos.dedup();
        match self.constraint {
            Some(constraint) if (constraint.vocab_size(), constraint.eos()) != (vocab_size, &eos) => {
                let cause = format!(
                    "was compiled for {} tokens and the EOS ids {:?}, but the search has {vocab_size} and {eos:?}",
                    constraint.vocab_size(),
                    constraint.eos()
                );
                Err(invalid("constraint", cause))
            }
            constraint => Ok(constraint),
        }
    }
}

/// The beams that the next step continues: none once the search has stopped.
fn live(step: &Step) -> &[Beam] {
    if step.stop.is_none() { &step.live } else { &[] }
}

fn rows_of_prompts(steps: &[Step]) -> Vec<Range<usize>> {
    let mut end = 0;
    let next = |step| {
        let start = end;
        end += live(step).len();
        start..end
    };
    steps.iter().map(next).collect()
}

/// Runs the model on every live beam, and the chain on the log-probabilities.
fn processed_rows(
    model: &mut (impl Model + ?Sized),
    chain: &mut Chain,
    prompts: &[Vec<Token>],
    steps: &[Step],
    rows: &[Range<usize>],
    step: usize,
) -> Result<Vec<f32>, Error> {
    let beams = prompts
        .iter()
        .zip(steps)
        .flat_map(|(prompt, step)| live(step).iter().map(move |beam| (prompt, beam)));
    let histories: Vec<History> = beams.map(|(prompt, beam)| History::new(prompt, &beam.tokens)).collect();
    let output = model.forward(&histories).map_err(|source| Error::Model { step, source })?;
    let name = format!("the model's output at step {step}");
    let mut values =
        Logits::new(&name, &output, Some(chain.vocab_size()))?.with_batch(histories.len())?.read()?;
    values.chunks_mut(chain.vocab_size()).for_each(log_softmax);
    chain.run(&mut values, &histories, |prompt| rows[prompt].clone())?;
    Ok(values)
}
