//! How near to a tie a cut through a row of logits is. Each caller has its own margin.

use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::beam::{Beam, Search};
use logitmus_oracle::processors::{Past, apply, support};
use logitmus_protocol::Token;
use logitmus_protocol::profile::{MaskStage, ProcessChoices};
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

/// Whether each truncation of a beam's row has more than `gap` at its cut, and its threshold the margin.
pub fn search_cuts_are_clear(
    search: &Search,
    prompt: &[Token],
    beam: &Beam,
    gap: f64,
    margin: Margin,
) -> bool {
    let (rules, choices) = (&search.rules, search.rules.profile.process);
    if !search.request.processors.iter().any(Processor::truncates) {
        return true;
    }
    let mut row = search.logits(prompt, beam);
    if rules.choices.mask_stage == MaskStage::AfterSoftmax {
        log_softmax(&mut row);
    }
    let past = Past { history: &[prompt, &beam.tokens].concat(), prompt_length: prompt.len() };
    rules.mask(beam, &mut row).is_err()
        || choices.in_order(&search.request.processors).iter().all(|processor| {
            let before = row.clone();
            past.apply(processor, &mut row, choices);
            // Ties that are all kept cannot be told from values that rounding has made equal.
            let edges = [Edge::of(processor, &before), Edge::after_best(&before, support(&row).count())];
            !processor.truncates()
                || (edges.into_iter().flatten().all(|edge| edge.gap() > gap)
                    && !threshold_is_close(processor, &before, choices, margin))
        })
}

/// A processor that truncates reads no history.
fn kept_by(processor: &Processor, row: &[f32], choices: ProcessChoices) -> usize {
    let mut row = row.to_vec();
    apply(processor, &[], &mut row, choices);
    support(&row).count()
}
