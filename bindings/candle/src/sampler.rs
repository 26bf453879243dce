use candle_core::Tensor;
use logitmus_oracle::sample::Distribution;
use logitmus_protocol::request::Random;

use crate::error::invalid;
use crate::{Chain, Error, History, Refusal, Token};

/// Chooses one token for each row, after a chain.
#[derive(Clone, Debug)]
pub struct Sampler {
    random: Option<Random>,
    /// The calls that gave tokens, each of which took one draw a row.
    calls: usize,
}

impl Sampler {
    /// Takes the best token; of equals, the lowest id.
    pub fn greedy() -> Self {
        Self { random: None, calls: 0 }
    }

    /// Draws from the specification's generator, in which each row has its own stream.
    pub fn seeded(seed: u32) -> Self {
        Self { random: Some(Random::Seed(seed)), calls: 0 }
    }

    /// Uses `draws[row][call]`, each from 0 up to but not including 1.
    pub fn with_draws(draws: Vec<Vec<f64>>) -> Self {
        Self { random: Some(Random::Draws(draws)), calls: 0 }
    }

    /// Runs `chain` on the last position of `logits`, which may have any strides, and chooses from the f32
    /// result. After an error no row has a token and no draw is spent.
    pub fn sample(
        &mut self,
        chain: &mut Chain,
        logits: &Tensor,
        histories: &[History],
    ) -> Result<Vec<Token>, Error> {
        let logits = chain.checked(logits, histories)?;
        let draws = (0..logits.batch).map(|row| self.draw(row)).collect::<Result<Vec<_>, _>>()?;
        let values = chain.process(logits, histories)?;
        let choose = |(index, (row, draw)): (usize, (&[f32], Option<f64>))| {
            let distribution = Distribution::new(row).map_err(|refusal| {
                Refusal::at(refusal.code, format_args!("logits[{index}]"), refusal.message)
            })?;
            Ok(draw.map_or(distribution.best, |draw| distribution.draw(draw)))
        };
        let tokens = values
            .chunks(logits.vocab_size)
            .zip(draws)
            .enumerate()
            .map(choose)
            .collect::<Result<_, Error>>()?;
        self.calls += 1;
        Ok(tokens)
    }

    fn draw(&self, row: usize) -> Result<Option<f64>, Error> {
        let Some(random) = &self.random else { return Ok(None) };
        let field = format_args!("draws[{row}][{}]", self.calls);
        match random.draw_at(row, self.calls) {
            Some(draw) if (0.0..1.0).contains(&draw) => Ok(Some(draw)),
            Some(draw) => Err(invalid(field, format_args!("{draw} is not from 0 up to but not including 1"))),
            None => Err(invalid(field, "is missing")),
        }
    }
}
