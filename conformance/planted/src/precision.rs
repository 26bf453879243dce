//! A stage that works in a narrower format than the engine declares.

use logitmus_protocol::Dtype;

use crate::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Greedy,
    TopK,
    TopP,
    MinP,
    Penalty,
    BeamSum,
    BeamScore,
    Acceptance,
    Logprobs,
}

/// The bits of a fraction. f16 has those of tf32, and fp8 is e4m3. The range is left as it is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    Tf32 = 10,
    Bf16 = 7,
    Fp8 = 3,
}

impl Format {
    /// The narrowest dtype that is wider, and so the hardest to tell it from.
    pub(crate) fn declared(self) -> Dtype {
        match self {
            Self::Tf32 => Dtype::F32,
            Self::Bf16 => Dtype::F16,
            Self::Fp8 => Dtype::Bf16,
        }
    }

    fn round(self, value: f32) -> f32 {
        let unit = 1 << (f32::MANTISSA_DIGITS - 1 - self as u32);
        let rounded = f32::from_bits(value.to_bits().wrapping_add(unit / 2) & !(unit - 1));
        if rounded.is_finite() && value.is_finite() { rounded } else { value }
    }
}

impl Engine {
    fn format_at(&self, stage: Stage) -> Option<Format> {
        self.fault?.narrows.filter(|it| it.0 == stage).map(|it| it.1)
    }

    pub(crate) fn narrowed(&self, stage: Stage, value: f32) -> f32 {
        self.format_at(stage).map_or(value, |format| format.round(value))
    }

    pub(crate) fn narrowed_probability(&self, stage: Stage, value: f64) -> f64 {
        self.format_at(stage).map_or(value, |format| format.round(value as f32).into())
    }

    pub(crate) fn narrow(&self, stage: Stage, row: &mut [f32]) {
        if let Some(format) = self.format_at(stage) {
            row.iter_mut().for_each(|value| *value = format.round(*value));
        }
    }
}
