use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Parameter;

open_enum! {
    /// Where uniform draws come from.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
    #[serde(rename_all = "snake_case")]
    pub enum Random, known as KnownRandom<'a> {
        /// An engine may seed any generator of its own with it: only support and frequencies are judged.
        Seed(u32),
        /// For each batch row, its draws, from 0 up to but not including 1.
        Draws(Vec<Vec<f64>>),
    }
}

impl Random {
    /// The first `count` draws of one batch row of a valid request.
    ///
    /// A seed gives the top 53 bits of each word of ChaCha8, with the row as the stream.
    pub fn draws(&self, row: usize, count: usize) -> Vec<f64> {
        match self {
            Self::Draws(draws) => draws.get(row).into_iter().flatten().copied().take(count).collect(),
            Self::Seed(seed) => seeded_draws(*seed, row, 0).take(count).collect(),
        }
    }

    /// One draw of one batch row, if there are that many.
    #[doc(hidden)]
    pub fn draw_at(&self, row: usize, index: usize) -> Option<f64> {
        match self {
            Self::Draws(draws) => draws.get(row)?.get(index).copied(),
            Self::Seed(seed) => seeded_draws(*seed, row, index).next(),
        }
    }

    /// A seed's draws for one batch row, from the one at `first` on. Given draws yield none.
    #[doc(hidden)]
    pub fn seeded_from(&self, row: usize, first: usize) -> impl Iterator<Item = f64> {
        let draws = if let Self::Seed(seed) = self { Some(seeded_draws(*seed, row, first)) } else { None };
        draws.into_iter().flatten()
    }

    #[doc(hidden)]
    pub fn parameter_mut(&mut self) -> Parameter<'_> {
        match self {
            Self::Seed(seed) => Parameter::Seed(seed),
            Self::Draws(draws) => Parameter::Draws(draws),
        }
    }
}

fn seeded_draws(seed: u32, row: usize, first: usize) -> impl Iterator<Item = f64> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed.into());
    generator.set_stream(row as u64);
    generator.set_word_pos(2 * first as u128);
    std::iter::repeat_with(move || (generator.next_u64() >> 11) as f64 / (1_u64 << 53) as f64)
}
