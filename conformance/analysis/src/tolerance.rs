//! How far a correct engine may be from the oracle. `docs/spec/numbers.md` derives each term.

use half::{bf16, f16};
use logitmus_common::prompted;
use logitmus_oracle::beam::ties::Standing;
use logitmus_protocol::request::{BeamSearch, Effect, Processor, ScriptedModel};
use logitmus_protocol::{Dtype, Dtypes, Real, known};

/// Approximate exponentials and logarithms, decimal printing, and the oracle's own rounding.
const FLOOR: f64 = 1e-4;
/// The same for a number too large for that floor to matter: eight units in the last place of an f32.
const RELATIVE_FLOOR: f64 = 8.0 * f32::EPSILON as f64;
/// No seeded logit is larger.
const LARGEST_SEEDED: f32 = 24.0;

/// Half the distance from 1 to the next number.
fn roundoff(dtype: Dtype) -> f64 {
    match dtype {
        Dtype::F16 => 0.5_f64.powi(11),
        Dtype::Bf16 => 0.5_f64.powi(8),
        _ => 0.5_f64.powi(24),
    }
}

fn is_exact(value: f32, dtype: Dtype) -> bool {
    match dtype {
        Dtype::F16 => f16::from_f32(value).to_f32() == value,
        Dtype::Bf16 => bf16::from_f32(value).to_f32() == value,
        _ => true,
    }
}

/// Whether a format holds a finite value only as an infinity.
pub fn overflows(value: f32, dtype: Dtype) -> bool {
    match dtype {
        Dtype::F16 => f16::from_f32(value).is_infinite(),
        Dtype::Bf16 => bf16::from_f32(value).is_infinite(),
        _ => false,
    }
}

/// Whether a format that cannot hold `value` could give `seen` for it: an infinity, or its own largest number.
pub fn saturates(value: f32, seen: f32, dtype: Dtype) -> bool {
    let largest = if dtype == Dtype::F16 { f16::MAX.to_f32() } else { bf16::MAX.to_f32() };
    value.is_finite()
        && overflows(value, dtype)
        && [largest, f32::INFINITY].iter().any(|end| seen == end.copysign(value))
}

/// What the error of a row depends on.
#[derive(Clone, Copy, Default)]
pub struct Rows {
    vocab_size: usize,
    /// The largest size of any row's best logit.
    peak: f32,
    is_rounded_on_entry: bool,
}

impl Rows {
    fn include(&mut self, values: impl Iterator<Item = f32>, dtype: Dtype) {
        let mut best = f32::NEG_INFINITY;
        for value in values {
            best = best.max(value);
            self.is_rounded_on_entry |= !is_exact(value, dtype);
        }
        self.peak = self.peak.max(if best.is_finite() { best.abs() } else { 0.0 });
    }

    pub fn of_row(row: &[Real], dtypes: Dtypes) -> Self {
        let mut rows = Self { vocab_size: row.len(), ..Self::default() };
        rows.include(row.iter().map(|value| value.0), dtypes.logits);
        rows
    }

    pub fn of_model(model: &ScriptedModel, dtypes: Dtypes) -> Self {
        let mut rows = Self { vocab_size: model.vocab_size, ..Self::default() };
        for row in model.rows.iter().map(|scripted| &scripted.logits).chain([&model.default]) {
            match row.known() {
                known::Row::List(values) => rows.include(values.iter().map(|value| value.0), dtypes.logits),
                known::Row::Sparse { fill, set } => {
                    rows.include(set.iter().map(|(_, value)| value.0).chain([fill.0]), dtypes.logits);
                }
                known::Row::Seeded { .. } => rows.peak = rows.peak.max(LARGEST_SEEDED),
                known::Row::Prompted { .. } => rows.peak = rows.peak.max(prompted::LARGEST),
            }
        }
        rows
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// The error of a logit near its row's best, after the chain. Zero if nothing was rounded.
    pub logit: f64,
    /// The error of one log-probability, and so the relative error of one probability.
    pub log_probability: f64,
    /// The logarithm of the least probability that is held to full precision.
    pub least_log_probability: f32,
    /// How far above 0 a log-probability can come out.
    overshoot: f64,
    /// The relative error of one addition to a sum.
    addition: f64,
    /// The relative error of a processed logit.
    processing: f64,
    gain: f64,
}

impl Tolerance {
    pub fn new(dtypes: Dtypes, rows: Rows, chain: &[Processor]) -> Self {
        // Each processor that computes rounds its parameter and its result, and may magnify earlier errors.
        let gain_of =
            |it: &Processor| if let Effect::Computes { gain } = it.effect() { Some(gain) } else { None };
        let factors: Vec<f64> = chain.iter().filter_map(gain_of).collect();
        let gain: f64 = factors.iter().product();
        let roundings = 2 * factors.len() + usize::from(rows.is_rounded_on_entry);
        let processing = roundings as f64 * roundoff(dtypes.logits);
        let size = f64::from(rows.peak).max(1.0) * gain;
        let logit = processing * size;
        // A softmax sums in f32 at worst one term at a time, and may round max + ln(sum) to the dtype.
        let softmax = FLOOR + rows.vocab_size as f64 * roundoff(Dtype::F32);
        let log_sum = roundoff(dtypes.sums) * (size + (rows.vocab_size as f64).ln());
        // Rounding keeps order, so max + ln(sum) stays at or above a maximum that its format holds exactly.
        let holds_maximum = dtypes.sums == dtypes.logits || dtypes.sums == Dtype::F32;
        Self {
            overshoot: (softmax + if holds_maximum { 0.0 } else { log_sum }) * gain,
            logit,
            least_log_probability: match dtypes.sums {
                Dtype::F16 => f16::MIN_POSITIVE.to_f32().ln(),
                _ => f32::MIN_POSITIVE.ln(),
            },
            log_probability: softmax * gain + log_sum + 2.0 * logit,
            addition: 2.0 * roundoff(dtypes.sums) + processing,
            processing,
            gain,
        }
    }

    /// For ranking the candidates of a search. A diversity bonus is rounded too, and may cancel a larger sum.
    pub fn of_ranks(self, search: &BeamSearch) -> Self {
        let bonus = search.diversity_rate * (search.beam_width - 1) as f64;
        Self { log_probability: self.log_probability + 3.0 * self.addition * bonus, ..self }
    }

    /// The error of a processed logit near `value`, which penalties may have moved far from any raw one.
    pub fn near(&self, value: f32) -> f64 {
        self.logit.max(self.processing * f64::from(value.abs()))
    }

    /// The error of a sum or a score.
    pub fn of(&self, standing: Standing) -> f64 {
        let steps = standing.steps as f64;
        let size = f64::from(standing.value).abs();
        steps * self.log_probability / standing.divisor
            + ((steps + 1.0) * self.addition + RELATIVE_FLOOR) * size
    }

    /// Whether a correct engine could rank these two the other way.
    pub fn are_close(&self, left: Standing, right: Standing) -> bool {
        (f64::from(left.value) - f64::from(right.value)).abs() <= self.of(left) + self.of(right)
    }

    /// The error of a score as it is reported: printing it may cost the floor once more.
    pub fn of_reported(&self, standing: Standing) -> f64 {
        self.of(standing).max(FLOOR)
    }

    /// The most that a chain can make of a log-probability of 0, where it should give `value`, and `largest`
    /// is the largest size on the way.
    pub fn above(&self, value: f32, largest: f32) -> f64 {
        f64::from(value) + self.overshoot + self.processing * 2.0 * f64::from(largest) * self.gain
    }

    /// The highest score that can be reported for terms that are at most `terms`, added in any order.
    pub fn highest_sum(&self, terms: &[f64], divisor: f64) -> f64 {
        let stretched = |term: &f64| {
            let factor = (1.0 + term.signum() * (self.addition + RELATIVE_FLOOR)).max(0.0);
            term * factor.powi(terms.len() as i32 + 1)
        };
        terms.iter().map(stretched).sum::<f64>() / divisor + FLOOR
    }

    /// The error of a processed logit.
    pub fn of_logit(&self, before: f32, after: f32) -> f64 {
        let (before, after) = (f64::from(before).abs(), f64::from(after).abs());
        FLOOR * after.max(1.0) + self.processing * (after + before * self.gain)
    }

    /// The error of a row's entropy.
    pub(crate) fn of_entropy(&self, entropy: f64) -> f64 {
        self.log_probability * (1.0 + entropy) + self.addition * entropy
    }

    /// The error of a token's `distance` from the entropy, but for the entropy's own.
    pub(crate) fn of_distance(&self, entropy: f64, distance: f64) -> f64 {
        self.log_probability + self.addition * (entropy + distance)
    }
}
