//! Beam search, a step at a time. `search.rs` has the step: `scan.rs` and `select.rs` in waves, then `progress.rs`.

mod config;
mod history;
mod plan;
mod pool;
mod progress;
mod row;
mod rules;
mod scan;
mod screen;
mod search;
mod select;
mod shortlist;
mod special;
mod stop_strings;
mod window;

use logitmus_protocol::Token;
use logitmus_protocol::reply::Output;

use crate::error::Result;
use crate::logits::Logits;
use crate::simd::InstructionSet;
use crate::threads::Threads;
use plan::Plan;
use search::Search;

pub use config::BeamConfig;

/// A batch of beam searches over the caller's logits.
///
/// Row r is slot `r % beam_width` of prompt `r / beam_width`. A prompt's live beams are in its first slots,
/// best first. An empty slot has token 0 and is its own parent, so a model can always be run on it.
///
/// A row takes 28 bytes for each tile of 1,024 logits, and 12 for each of `max_new_tokens`. A penalty or an n-gram ban adds
/// 15 for each of `max_new_tokens`, and an n-gram ban as many for each distinct token of the prompt. Where masks come before
/// the softmax, a tile with no allowed token is not read, so a NaN in it is not reported.
#[derive(Debug)]
pub struct BeamStepper {
    plan: Plan,
    searches: Vec<Search>,
    steps: Vec<u32>,
    live_counts: Vec<u32>,
    tokens: Vec<Token>,
    parents: Vec<u32>,
    sums: Vec<f32>,
}

impl BeamStepper {
    /// Checks the settings, and allocates all that any step will need. Each search starts from one empty beam.
    /// Steps run on the calling thread.
    pub fn new(config: &BeamConfig, prompts: &[Vec<Token>]) -> Result<Self> {
        config::validate(config, prompts)?;
        let (plan, rows) = (Plan::new(config)?, prompts.len() * config.beam_width);
        let rooms = config::rooms_for_specials(&plan, prompts)?;
        let mut stepper = Self {
            searches: prompts
                .iter()
                .enumerate()
                .map(|(index, prompt)| Search::new(&plan, index, prompt, rooms[index]))
                .collect(),
            plan,
            steps: vec![0; prompts.len()],
            live_counts: vec![0; prompts.len()],
            tokens: vec![0; rows],
            parents: vec![0; rows],
            sums: vec![0.0; rows],
        };
        stepper.reset();
        Ok(stepper)
    }

    /// Shares the rows of a large batch among a pool of this many threads, which the stepper owns. With `None`
    /// they go to the rayon pool that a step is called from, or else to the global one.
    ///
    /// A batch of fewer than 131,072 logits stays on the calling thread. Rayon's queue allocates once in 63 calls from outside
    /// its pool: run the decoding loop inside `ThreadPool::install` to avoid that.
    pub fn with_threads(mut self, threads: Option<usize>) -> Result<Self> {
        self.plan.threads = Threads::new(threads, self.rows() * self.plan.config.vocab_size)?;
        Ok(self)
    }

    #[doc(hidden)]
    pub fn with_instruction_set(mut self, instruction_set: InstructionSet) -> Self {
        self.plan.instruction_set = instruction_set;
        self
    }

    /// Starts afresh with the same prompts, and allocates nothing.
    pub fn reset(&mut self) {
        self.searches.iter_mut().for_each(|search| search.start(&self.plan));
        self.publish();
    }

    /// Takes one step of each search that has not ended. It allocates only for a new state of a constraint on text.
    ///
    /// `logits` must be [`Self::rows`] × `vocab_size`. Rows of empty slots are not read, so at the first step
    /// only each prompt's first row is. A NaN or +inf that is read is no error here: it ends that prompt's
    /// search, and [`Self::results`] reports it.
    pub fn step(&mut self, logits: &Logits) -> Result<()> {
        logits.require_shape(self.rows(), self.plan.config.vocab_size)?;
        self.plan.threads.for_each(&mut self.searches, |_, search| search.step(&self.plan, logits));
        self.publish();
        Ok(())
    }

    /// The number of prompts times the width.
    pub fn rows(&self) -> usize {
        self.tokens.len()
    }

    /// For each prompt, the steps that its search has taken.
    pub fn steps(&self) -> &[u32] {
        &self.steps
    }

    /// For each prompt, how many beams are live: none once its search has ended.
    pub fn live_counts(&self) -> &[u32] {
        &self.live_counts
    }

    /// For each row, its newest token: the model's next input.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// For each row, the row that it continues. The model's cache must follow.
    pub fn parents(&self) -> &[u32] {
        &self.parents
    }

    /// For each row, its beam's S, or -inf in an empty slot.
    pub fn sums(&self) -> &[f32] {
        &self.sums
    }

    /// The tokens that the beam in `row` has generated, if that row holds a live beam.
    pub fn history(&self, row: usize) -> Option<&[Token]> {
        let width = self.plan.config.beam_width;
        Some(&self.searches.get(row / width)?.progress.live().get(row % width)?.tokens)
    }

    /// Whether every search has ended.
    pub fn is_done(&self) -> bool {
        self.live_counts.iter().all(|&live| live == 0)
    }

    /// For each prompt, its best finished sequences so far, or the fault that ended its search.
    pub fn results(&self) -> Vec<Result<Vec<Output>>> {
        self.searches.iter().map(|search| search.result(&self.plan)).collect()
    }

    /// Copies what the caller reads into flat arrays.
    fn publish(&mut self) {
        let width = self.plan.config.beam_width;
        for (prompt, Search { progress, .. }) in self.searches.iter().enumerate() {
            (self.steps[prompt], self.live_counts[prompt]) =
                (progress.steps as u32, progress.live().len() as u32);
            for slot in 0..width {
                let (row, beam) = (prompt * width + slot, progress.live().get(slot));
                self.tokens[row] = beam.and_then(|beam| beam.tokens.last().copied()).unwrap_or(0);
                self.parents[row] = (prompt * width + beam.map_or(slot, |beam| beam.parent)) as u32;
                self.sums[row] = beam.map_or(f32::NEG_INFINITY, |beam| beam.sum);
            }
        }
    }
}
