use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where uniform draws come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Random {
    /// An engine may seed any generator of its own with it: only support and frequencies are judged.
    Seed(u32),
    /// For each batch row, its draws, from 0 up to but not including 1.
    Draws(Vec<Vec<f64>>),
}

impl Random {
    /// The first `count` draws of one batch row of a valid request.
    ///
    /// A seed gives the top 53 bits of each word of ChaCha8, with the row as the stream.
    pub fn draws(&self, row: usize, count: usize) -> Vec<f64> {
        match self {
            Self::Draws(draws) => draws.get(row).into_iter().flatten().copied().take(count).collect(),
            Self::Seed(seed) => {
                let mut generator = ChaCha8Rng::seed_from_u64((*seed).into());
                generator.set_stream(row as u64);
                (0..count).map(|_| (generator.next_u64() >> 11) as f64 / (1_u64 << 53) as f64).collect()
            }
        }
    }
}
