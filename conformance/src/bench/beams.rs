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

#[derive(Clone, Copy)]
pub(crate) struct BeamShape {
    pub prompts: usize,
    pub width: usize,
    pub vocab_size: usize,
    pub dtype: Dtype,
    pub catalogue: Option<Catalogue>,
}

#[derive(Clone, Copy)]
pub(crate) struct Catalogue {
    pub count: usize,
    /// The tokens of an id.
    pub length: usize,
    pub ids: Ids,
}

#[derive(Clone, Copy)]
pub(crate) enum Ids {
    /// Each position has so many codes of its own, at the end of the vocabulary.
    Semantic(usize),
    /// Any token but EOS at any position, so nearly every node has one child.
    Scattered,
}

impl Catalogue {
    /// `[count][length]`, unsorted.
    pub(crate) fn draw(self, vocab_size: usize) -> Vec<Token> {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        let token = |index| match self.ids {
            Ids::Semantic(codes) => {
                vocab_size - (self.length - index % self.length) * codes + random.next_u32() as usize % codes
            }
            Ids::Scattered => 1 + random.next_u32() as usize % (vocab_size - 1),
        };
        (0..self.count * self.length).map(token).map(|token| token as Token).collect()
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
    /// Those of each prompt's step in turn. A parent is a row of the whole batch.
    pub(crate) fn all_of(steps: &[Step], width: usize) -> Vec<Self> {
        let of_prompt = steps.iter().enumerate().flat_map(|(prompt, step)| {
            step.live.iter().map(move |beam| Self {
                parent: (prompt * width + beam.parent) as u32,
                token: beam.tokens[step.number - 1],
                sum: beam.sum,
            })
        });
        of_prompt.collect()
    }
}

pub(crate) struct BeamWorkload {
    /// The settings of the search, without its constraint.
    pub config: BeamConfig<Constraint>,
    pub prompts: Vec<Vec<Token>>,
    /// `[rows + steps - 1][vocab_size]`.
    pub logits: Values,
    /// The live beams after each step.
    pub expected: Vec<Vec<LiveBeam>>,
}

impl BeamWorkload {
    /// Borrows `trie` mutably because the oracle's settings must own it for a while, and it is too large to copy.
    pub(crate) fn new(shape: BeamShape, trie: &mut Option<Constraint>) -> Result<Self> {
        let BeamShape { prompts, width, vocab_size, .. } = shape;
        // Without a trie every step but the first costs about the same, and the oracle is slow.
        let steps = shape.catalogue.map_or(3, |catalogue| catalogue.length);
        // No step is the last, at which beams would finish and not go on.
        let mut config = BeamConfig::new(vocab_size, width, steps + 1);
        config.eos = vec![EOS];
        let (mut random, count) = (ChaCha8Rng::seed_from_u64(1), (prompts * width + steps - 1) * vocab_size);
        let values = (0..count).map(|_| bell_shaped(random.next_u64()));
        let logits = match shape.dtype {
            Dtype::Bf16 => Values::Bf16(values.map(bf16::from_f32).collect()),
            _ => Values::F32(values.collect()),
        };
        let mut workload =
            Self { config, prompts: vec![PROMPT.into(); prompts], logits, expected: Vec::new() };

        let mut log_probabilities = workload.log_probabilities(0..count);
        if trie.is_none() {
            log_probabilities.chunks_mut(vocab_size).for_each(|row| ban_hopeless(row, width));
        }
        let config = workload.config.with_constraint(trie.take());
        let rules = Rules::new(&config, &workload.prompts)?;
        let (mut last, mut expected) = (Vec::from_iter((0..prompts).map(|_| rules.start())), Vec::new());
        for index in 0..steps {
            let each_prompt = log_probabilities[workload.window(index)].chunks(width * vocab_size);
            for (step, rows) in last.iter_mut().zip(each_prompt) {
                *step = oracle_step(&rules, std::mem::take(step), rows, vocab_size)?;
            }
            expected.push(LiveBeam::all_of(&last, width));
        }
        *trie = config.constraint;
        workload.expected = expected;
        Ok(workload)
    }

    pub(crate) fn rows(&self) -> usize {
        self.prompts.len() * self.config.beam_width
    }

    /// Where the `[rows][vocab_size]` logits of a step are. They start a row later at each step.
    pub(crate) fn window(&self, index: usize) -> Range<usize> {
        index * self.config.vocab_size..(index + self.rows()) * self.config.vocab_size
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
        values.chunks_mut(self.config.vocab_size).for_each(log_softmax);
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
            "vocab_size": self.config.vocab_size, "prompts": self.prompts.len(), "width": self.config.beam_width,
            "dtype": dtype, "eos": EOS, "id_length": self.expected.len(), "sums": Vec::from_iter(sums),
        });
        Ok(std::fs::write(stem.with_extension("json"), description.to_string())?)
    }
}

const PROMPT: &[Token] = &[1];

/// The rows that hold a live beam, given how many each prompt has.
pub(crate) fn live_rows(counts: &[u32], width: usize) -> impl Iterator<Item = usize> {
    let firsts = (0..).step_by(width);
    firsts.zip(counts).flat_map(move |(first, &count)| first..first + width.min(count as usize))
}

/// A row of log-probabilities for each live beam.
struct Given<'a> {
    rules: &'a Rules<'a>,
    rows: &'a [f32],
    vocab_size: usize,
}

impl Model for Given<'_> {
    fn values(&self, rank: usize, beam: &Beam) -> Result<Vec<f32>, Refusal> {
        let mut row = self.rows[rank * self.vocab_size..][..self.vocab_size].to_vec();
        self.rules.mask(beam, &mut row).map(|()| row)
    }
}

pub(crate) fn oracle_step(
    rules: &Rules,
    previous: Step,
    rows: &[f32],
    vocab_size: usize,
) -> Result<Step, Refusal> {
    rules.step(PROMPT, previous, &Given { rules, rows, vocab_size })
}

/// Spares the oracle the tokens of an unconstrained row that are beaten, by far more than rounding, by EOS and
/// `width` others. The `oracle` backend is timed on whole rows, and must get the same beams.
fn ban_hopeless(row: &mut [f32], width: usize) {
    // The bar of any part of the row is safe, and a part is quicker.
    let mut part = row[..row.len() / 8].to_vec();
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
