//! The rows that sample a token from each row of a batch.

use std::time::Duration;

use anyhow::{Result, ensure};
use logitmus_oracle::processors::apply_chain;
use logitmus_oracle::sample::Distribution;
use logitmus_protocol::Profile;
use logitmus_protocol::request::{Processor, Random};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use super::Subject;
use super::beams::{VOCAB_SIZE, bell_shaped};
use super::measure::{WrongResult, first_difference, median, rounds};
use super::report::Row;

pub(crate) struct SampleWorkload {
    pub chain: Vec<Processor>,
    /// `[rows][VOCAB_SIZE]`.
    pub logits: Vec<f32>,
    /// One a row.
    pub draws: Vec<f64>,
}

/// One batch.
pub(crate) trait SampleRun {
    fn sample(&mut self) -> Result<Duration>;
    /// Merely reads the logits.
    fn floor(&mut self) -> Result<Duration>;
    /// The rows after the chain, and the token of each.
    fn results(&self) -> Result<(Vec<f32>, Vec<i64>)>;
}

impl SampleWorkload {
    fn new(rows: usize) -> Self {
        use Processor::{Temperature, TopK, TopP};
        let mut random = ChaCha8Rng::seed_from_u64(1);
        Self {
            chain: vec![Temperature { value: 0.7 }, TopK { k: 50 }, TopP { p: 0.9 }],
            logits: (0..rows * VOCAB_SIZE).map(|_| bell_shaped(random.next_u64())).collect(),
            draws: Random::Seed(1).draws(0, rows),
        }
    }

    fn check(&self, (processed, tokens): (Vec<f32>, Vec<i64>)) -> Result<()> {
        let (mut rows, mut drawn) = (self.logits.clone(), Vec::new());
        for (row, &draw) in rows.chunks_mut(VOCAB_SIZE).zip(&self.draws) {
            apply_chain(&self.chain, &[], row, Profile::default().process);
            drawn.push(i64::from(Distribution::new(row)?.draw(draw)));
        }
        let wrong = first_difference(&processed, &rows).map(|at| at / VOCAB_SIZE);
        let wrong = wrong.or(first_difference(&tokens, &drawn));
        ensure!(wrong.is_none(), WrongResult(format!("row {} differs", wrong.unwrap_or_default())));
        Ok(())
    }
}

pub(super) fn measure(subject: &impl Subject, rows: usize) -> Result<Row> {
    let workload = SampleWorkload::new(rows);
    let mut run = subject.sampling(&workload)?;
    let first_call = run.sample()?;
    workload.check(run.results()?)?;
    let (mut times, mut floors) = (Vec::new(), Vec::new());
    rounds(
        vec![first_call],
        &mut run,
        |run| Ok(vec![run.sample()?]),
        |run, round| {
            times.extend(round);
            run.floor().map(|time| floors.push(time))
        },
    )?;
    Ok(Row {
        samples: times.len(),
        median_us: median(times),
        floor_us: median(floors),
        bytes: size_of_val(workload.logits.as_slice()),
        ..Row::default()
    })
}
