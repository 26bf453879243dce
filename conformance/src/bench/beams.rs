//! The inputs of a beam search, and what the oracle makes of them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use half::bf16;
use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::beam::{Beam, Search, Step};
use logitmus_oracle::request::{BeamSearch, Row, ScriptedModel};
use logitmus_oracle::{Constraint, Dtype, Profile, Refusal, Token};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use serde_json::json;

pub const VOCAB_SIZE: usize = 151_936;
pub const EOS: Token = 0;
pub const ID_LENGTH: usize = 8;
const CODES: usize = 256;

#[derive(Clone, Copy)]
pub struct BeamShape {
    pub width: usize,
    pub dtype: Dtype,
    pub catalogue: Option<Catalogue>,
}

#[derive(Clone, Copy)]
pub struct Catalogue {
    pub count: usize,
    pub ids: Ids,
}

#[derive(Clone, Copy)]
pub enum Ids {
    /// Each position has 256 codes of its own, at the end of the vocabulary.
    Semantic,
    /// Any token but EOS at any position, so nearly every node has one child.
    Scattered,
}

impl Catalogue {
    /// `[count][ID_LENGTH]`, unsorted.
    pub fn draw(self) -> Vec<Token> {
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

pub enum Values {
    F32(Vec<f32>),
    Bf16(Vec<bf16>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LiveBeam {
    pub parent: u32,
    pub token: Token,
    pub sum: f32,
}

impl LiveBeam {
    pub fn all_of(step: &Step) -> Vec<Self> {
        let of = |beam: &Beam| Self {
            parent: beam.parent as u32,
            token: beam.tokens[step.number - 1],
            sum: beam.sum,
        };
        step.live.iter().map(of).collect()
    }
}

pub struct BeamWorkload {
    /// The settings of the search. Its model and its constraint are not used.
    pub request: BeamSearch,
    /// `[width + steps - 1][VOCAB_SIZE]`.
    pub logits: Values,
    /// The live beams after each step.
    pub expected: Vec<Vec<LiveBeam>>,
}

impl BeamWorkload {
    /// Borrows `trie` mutably because the oracle's search must own it for a while, and it is too large to copy.
    pub fn new(shape: BeamShape, trie: &mut Option<Constraint>) -> Result<Self> {
        // Without a trie every step but the first costs the same, and the oracle is slow.
        let steps = if trie.is_some() { ID_LENGTH } else { 3 };
        // No step is the last, at which beams would finish and not go on.
        let mut request = BeamSearch::new(
            ScriptedModel::new(VOCAB_SIZE, Row::default()),
            vec![vec![1]],
            shape.width,
            steps + 1,
        );
        request.eos = vec![EOS];
        let (mut random, count) = (ChaCha8Rng::seed_from_u64(1), (shape.width + steps - 1) * VOCAB_SIZE);
        let values = (0..count).map(|_| bell_shaped(random.next_u64()));
        let logits = match shape.dtype {
            Dtype::Bf16 => Values::Bf16(values.map(bf16::from_f32).collect()),
            _ => Values::F32(values.collect()),
        };
        let mut workload = Self { request, logits, expected: Vec::new() };

        let (profile, mut log_probabilities) = (Profile::default(), workload.log_probabilities(0..count));
        if trie.is_none() {
            log_probabilities.chunks_mut(VOCAB_SIZE).for_each(|row| ban_hopeless(row, shape.width));
        }
        let mut search = Search::new(&workload.request, &profile)?;
        search.constraint = trie.take();
        let (mut step, mut expected, mut rows) = (search.start(), Vec::new(), Vec::new());
        for index in 0..steps {
            let mut window = &mut log_probabilities[workload.window(index)];
            if search.constraint.is_some() {
                // The oracle masks in place, and later steps share these rows.
                window.clone_into(&mut rows);
                window = &mut rows;
            }
            step = oracle_step(&search, step, window)?;
            expected.push(LiveBeam::all_of(&step));
        }
        *trie = search.constraint;
        workload.expected = expected;
        Ok(workload)
    }

    /// Where the `[width][VOCAB_SIZE]` logits of a step are. They start a row later at each step.
    pub fn window(&self, index: usize) -> Range<usize> {
        index * VOCAB_SIZE..(index + self.request.beam_width) * VOCAB_SIZE
    }

    /// The size of one step's logits.
    pub fn bytes(&self) -> usize {
        self.window(0).len()
            * if matches!(self.logits, Values::F32(_)) { size_of::<f32>() } else { size_of::<bf16>() }
    }

    pub fn log_probabilities(&self, rows: Range<usize>) -> Vec<f32> {
        let mut values = match &self.logits {
            Values::F32(values) => values[rows].to_vec(),
            Values::Bf16(values) => values[rows].iter().map(|value| value.to_f32()).collect(),
        };
        values.chunks_mut(VOCAB_SIZE).for_each(log_softmax);
        values
    }

    /// Writes `stem` with the extensions `json`, `logits` and `ids`. The last two are little-endian arrays.
    pub fn save(&self, stem: &Path, ids: &[Token]) -> Result<()> {
        let dtype = match &self.logits {
            Values::F32(values) => write_array(stem, "logits", values, f32::to_le_bytes).map(|()| Dtype::F32),
            Values::Bf16(values) => {
                write_array(stem, "logits", values, bf16::to_le_bytes).map(|()| Dtype::Bf16)
            }
        }?;
        write_array(stem, "ids", ids, Token::to_le_bytes)?;
        let sums = self.expected.iter().map(|live| Vec::from_iter(live.iter().map(|beam| beam.sum)));
        let description = json!({
            "vocab_size": VOCAB_SIZE, "width": self.request.beam_width, "dtype": dtype, "eos": EOS,
            "id_length": ID_LENGTH, "sums": Vec::from_iter(sums),
        });
        Ok(std::fs::write(stem.with_extension("json"), description.to_string())?)
    }
}

pub fn oracle_step(search: &Search, previous: Step, log_probabilities: &mut [f32]) -> Result<Step, Refusal> {
    let no_stop_rule = None::<fn(&Beam, Token) -> Result<bool, Refusal>>;
    search.step_from(&search.request.prompts[0], previous, log_probabilities, no_stop_rule)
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
fn bell_shaped(bits: u64) -> f32 {
    let sum: u32 = [0, 16, 32, 48].iter().map(|shift| u32::from((bits >> shift) as u16)).sum();
    sum as f32 / 16_384.0 - 8.0
}

pub fn write_array<T: Copy, const N: usize>(
    stem: &Path,
    extension: &str,
    values: &[T],
    bytes: impl Fn(T) -> [u8; N],
) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(stem.with_extension(extension))?);
    values.iter().try_for_each(|&value| file.write_all(&bytes(value)))?;
    Ok(file.flush()?)
}
