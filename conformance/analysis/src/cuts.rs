//! How near to a tie a cut through a row of logits is. Each caller has its own margin.

use logitmus_oracle::processors::{apply, support};
use logitmus_protocol::profile::ProcessChoices;
use logitmus_protocol::request::{Parameter, Processor};

/// The logits on the two sides of a cut.
#[derive(Clone, Copy)]
pub struct Edge {
    pub last_kept: f32,
    first_cut: f32,
}

impl Edge {
    /// Where the best `kept` tokens of a row end. None unless each side has a token that is not banned.
    pub fn after_best(row: &[f32], kept: usize) -> Option<Self> {
        let mut values = Vec::from_iter(row.iter().copied().filter(|value| value.is_finite()));
        (1..values.len()).contains(&kept).then(|| {
            let (above, next, _) = values.select_nth_unstable_by(kept, |left, right| right.total_cmp(left));
            Self { last_kept: above.iter().copied().fold(f32::INFINITY, f32::min), first_cut: *next }
        })
    }

    /// Where a processor that keeps some number of the best tokens cuts a row. None for any other.
    pub fn of(processor: &Processor, row: &[f32]) -> Option<Self> {
        let kept = processor.clone().parameters_mut().into_iter().find_map(|parameter| match parameter {
            Parameter::Rank(kept) => Some(*kept),
            // The reference cuts through a tie, which shows it.
            Parameter::Mass(_) => Some(kept_by(processor, row, ProcessChoices::default())),
            _ => None,
        });
        Self::after_best(row, kept?)
    }

    /// Zero at a tie.
    pub fn gap(self) -> f64 {
        f64::from(self.last_kept - self.first_cut)
    }
}

/// How far a threshold on probabilities is moved, up and down.
#[derive(Clone, Copy)]
pub enum Margin {
    /// Its logarithm moves by this much. A mass of 1 stays, since it means every token.
    Relative(f64),
    /// A mass moves by this much, and so does the logarithm of a ratio.
    Absolute(f64),
}

/// Whether a processor would keep another number of tokens with its threshold moved by the margin.
pub fn threshold_is_close(
    processor: &Processor,
    row: &[f32],
    choices: ProcessChoices,
    margin: Margin,
) -> bool {
    let (Margin::Relative(size) | Margin::Absolute(size)) = margin;
    [-size, size].into_iter().any(|by| {
        let mut moved = processor.clone();
        for parameter in moved.parameters_mut() {
            match (parameter, margin) {
                (Parameter::Mass(mass), Margin::Absolute(_)) => *mass = (*mass + by).clamp(0.0, 1.0),
                (Parameter::Mass(mass), Margin::Relative(_)) if *mass >= 1.0 => {}
                (Parameter::Mass(it) | Parameter::Ratio(it), _) => *it = (*it * by.exp()).min(1.0),
                _ => {}
            }
        }
        moved != *processor && kept_by(&moved, row, choices) != kept_by(processor, row, choices)
    })
}

/// A processor that truncates reads no history.
fn kept_by(processor: &Processor, row: &[f32], choices: ProcessChoices) -> usize {
    let mut row = row.to_vec();
    apply(processor, &[], &mut row, choices);
    support(&row).count()
}
