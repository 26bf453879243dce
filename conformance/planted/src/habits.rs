//! Ways in which correct engines differ that no profile names.

use logitmus_protocol::Dtypes;

#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    pub ties: Ties,
    pub summation: Summation,
    pub dtypes: Dtypes,
    /// Beams take their slots in no order.
    pub shuffles_slots: bool,
    /// It reports tokens and rows, and nothing that is optional.
    pub is_closed: bool,
    /// Where it is asked for text, it reports as OpenAI's API does: no ids, no `eos`, and -9999 for -inf.
    pub is_a_server: bool,
    /// Under a JSON Schema it allows spaces after the value.
    pub pads_json: bool,
    /// The most tokens that a request with a seed may draw.
    pub draw_budget: Option<usize>,
}

/// Which of several equal values comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ties {
    #[default]
    LowestIndex,
    HighestIndex,
    /// As a race between threads might have it.
    Scattered,
}

impl Ties {
    /// Of equals, the one with the least key wins.
    pub(crate) fn key(self, index: u64) -> u64 {
        match self {
            Self::LowestIndex => index,
            Self::HighestIndex => !index,
            Self::Scattered => scatter(index),
        }
    }
}

/// How the denominator of a softmax is added up.
#[derive(Clone, Copy, Debug, Default)]
pub enum Summation {
    /// In f64. The others are in f32.
    #[default]
    Wide,
    Forward,
    Backward,
    Pairwise,
}

impl Summation {
    pub(crate) fn total(self, terms: &[f32]) -> f64 {
        match self {
            Self::Wide => terms.iter().map(|&term| f64::from(term)).sum(),
            Self::Backward => terms.iter().rev().sum::<f32>().into(),
            Self::Pairwise if terms.len() > 8 => {
                let (left, right) = terms.split_at(terms.len() / 2);
                (self.total(left) as f32 + self.total(right) as f32).into()
            }
            Self::Forward | Self::Pairwise => terms.iter().sum::<f32>().into(),
        }
    }
}

/// Output number `index` of SplitMix64.
pub(crate) fn scatter(index: u64) -> u64 {
    let mut bits = index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}
