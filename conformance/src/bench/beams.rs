//! The inputs of a beam search, and what the oracle makes of them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use half::bf16;
use logitmus_common::step::BeamConfig;
use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::beam::{Beam, Model, Rules, Step};
use logitmus_protocol::{Constraint, Dtype, Refusal, Token};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use serde_json::json;

pub(crate) const VOCAB_SIZE: usize = 151_936;
pub(crate) const EOS: Token = 0;
pub(crate) const ID_LENGTH: usize = 8;
const CODES: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct BeamShape {
    pub width: usize,
    pub dtype: Dtype,
    pub catalogue: Option<Catalogue>,
}

#[derive(Clone, Copy)]
pub(crate) struct Catalogue {
    pub count: usize,
    pub ids: Ids,
}

#[derive(Clone, Copy)]
pub(crate) enum Ids {
    /// Each position has 256 codes of its own, at the end of the vocabulary.
    Semantic,
    /// Any token but EOS at any position, so nearly every node has one child.
    Scattered,
}

impl Catalogue {
    /// `[count][ID_LENGTH]`, unsorted.
    pub(crate) fn draw(self) -> Vec<Token> {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        let token = |index| match self.ids {
            Ids::Semantic => {
                VOCAB_SIZE - (ID_LENGTH - index % ID_LENGTH) * CODES + random.next_u32() as usize % CODES
            }
            Ids::Scattered => 1 + random.next_u32() as usize % (VOCAB_SIZE - 1),
        };
        (0..self.count * ID_LENGTH).map(token).map(|token| token as Token).collect()
    }
}

pub(crate) enum Values {
    F32(Vec<f32>),
    Bf16(Vec<bf16>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LiveBeam {
    pub parent: u32,
    pub token: Token,
    pub sum: f32,
}

impl LiveBeam {
    pub(crate) fn all_of(step: &Step) -> Vec<Self> {
        let of = |beam: &Beam| Self {
            parent: beam.parent as u32,
            token: beam.tokens[step.number - 1],
            sum: beam.sum,
        };
        step.live.iter().map(of).collect()
    }
}

pub(crate) struct BeamWorkload {
    /// The settings of the search, without its constraint.
    pub config: BeamConfig<Constraint>,
    /// `[width + steps - 1][VOCAB_SIZE]`.
    pub logits: Values,
    /// The live beams after each step.
    pub expected: Vec<Vec<LiveBeam>>,
}

impl BeamWorkload {
    /// Borrows `trie` mutably because the oracle's settings must own it for a while, and it is too large to copy.
    pub(crate) fn new(shape: BeamShape, trie: &mut Option<Constraint>) -> Result<Self> {
        // Without a trie every step but the first costs the same, and the oracle is slow.
        let steps = if trie.is_some() { ID_LENGTH } else { 3 };
        // No step is the last, at which beams would finish and not go on.
        let mut config = BeamConfig::new(VOCAB_SIZE, shape.width, steps + 1);
        config.eos = vec![EOS];
        let (mut random, count) = (ChaCha8Rng::seed_from_u64(1), (shape.width + steps - 1) * VOCAB_SIZE);
        let values = (0..count).map(|_| bell_shaped(random.next_u64()));
        let logits = match shape.dtype {
            Dtype::Bf16 => Values::Bf16(values.map(bf16::from_f32).collect()),
            _ => Values::F32(values.collect()),
        };
        let mut workload = Self { config, logits, expected: Vec::new() };

        let mut log_probabilities = workload.log_probabilities(0..count);
        if trie.is_none() {
            log_probabilities.chunks_mut(VOCAB_SIZE).for_each(|row| ban_hopeless(row, shape.width));
        }
        let config = workload.config.with_constraint(trie.take());
        let rules = Rules::new(&config, &prompts())?;
        let (mut step, mut expected) = (rules.start(), Vec::new());
        for index in 0..steps {
            step = oracle_step(&rules, step, &log_probabilities[workload.window(index)])?;
            expected.push(LiveBeam::all_of(&step));
        }
        *trie = config.constraint;
        workload.expected = expected;
        Ok(workload)
    }

    /// Where the `[width][VOCAB_SIZE]` logits of a step are. They start a row later at each step.
    pub(crate) fn window(&self, index: usize) -> Range<usize> {
        index * VOCAB_SIZE..(index + self.config.beam_width) * VOCAB_SIZE
    }

    /// The size of one step's logits.
    pub(crate) fn bytes(&self) -> usize {
        self.window(0).len()
            * if matches!(self.logits, Values::F32(_)) { size_of::<f32>() } else { size_of::<bf16>() }
    }

    pub(crate) fn log_probabilities(&self, rows: Range<usize>) -> Vec<f32> {
        let mut values = match &self.logits {
            Values::F32(values) => values[rows].to_vec(),
            Values::Bf16(values) => values[rows].iter().map(|value| value.to_f32()).collect(),
        };
        values.chunks_mut(VOCAB_SIZE).for_each(log_softmax);
        values
    }

    /// Writes `stem` with the extensions `json`, `logits` and `ids`. The last two are little-endian arrays.
    pub(crate) fn save(&self, stem: &Path, ids: &[Token]) -> Result<()> {
        let dtype = match &self.logits {
            Values::F32(values) => write_array(stem, "logits", values, f32::to_le_bytes).map(|()| Dtype::F32),
            Values::Bf16(values) => {
                write_array(stem, "logits", values, bf16::to_le_bytes).map(|()| Dtype::Bf16)
            }
        }?;
        write_array(stem, "ids", ids, Token::to_le_bytes)?;
        let sums = self.expected.iter().map(|live| Vec::from_iter(live.iter().map(|beam| beam.sum)));
        let description = json!({
            "vocab_size": VOCAB_SIZE, "width": self.config.beam_width, "dtype": dtype, "eos": EOS,
            "id_length": ID_LENGTH, "sums": Vec::from_iter(sums),
        });
        Ok(std::fs::write(stem.with_extension("json"), description.to_string())?)
    }
}

const PROMPT: &[Token] = &[1];

pub(crate) fn prompts() -> [Vec<Token>; 1] {
    [PROMPT.into()]
}

/// A row of log-probabilities for each live beam.
struct Given<'a>(&'a Rules<'a>, &'a [f32]);

impl Model for Given<'_> {
    fn values(&self, rank: usize, beam: &Beam) -> Result<Vec<f32>, Refusal> {
        let mut row = self.1[rank * VOCAB_SIZE..][..VOCAB_SIZE].to_vec();
        self.0.mask(beam, &mut row).map(|()| row)
    }
}

pub(crate) fn oracle_step(rules: &Rules, previous: Step, log_probabilities: &[f32]) -> Result<Step, Refusal> {
    rules.step(PROMPT, previous, &Given(rules, log_probabilities))
}

/// Spares the oracle the tokens of an unconstrained row that are beaten, by far more than rounding, by EOS and
/// `width` others. The `oracle` backend is timed on whole rows, and must get the same beams.
fn ban_hopeless(row: &mut [f32], width: usize) {
    // The bar of any part of the row is safe, and a part is quicker.
    let mut part = row[..VOCAB_SIZE / 8].to_vec();
    let bar = *part.select_nth_unstable_by(width, |left, right| right.total_cmp(left)).1 - 0.01;
    row.iter_mut().for_each(|value| *value = if *value < bar { f32::NEG_INFINITY } else { *value });
}

/// The sum of four uniform draws: from -8 to 8, with a standard deviation of 2.3.
pub(super) fn bell_shaped(bits: u64) -> f32 {
    let sum: u32 = [0, 16, 32, 48].iter().map(|shift| u32::from((bits >> shift) as u16)).sum();
    sum as f32 / 16_384.0 - 8.0
}

pub(crate) fn write_array<T: Copy, const N: usize>(
    stem: &Path,
    extension: &str,
    values: &[T],
    bytes: impl Fn(T) -> [u8; N],
) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(stem.with_extension(extension))?);
    values.iter().try_for_each(|&value| file.write_all(&bytes(value)))?;
    Ok(file.flush()?)
}
