//! How near to a tie a cut through a row of logits is. Each caller has its own margin.

use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::beam::{Beam, Search};
use logitmus_oracle::processors::{Past, apply, ranked_for, support};
use logitmus_oracle::typical::Typicality;
use logitmus_protocol::Token;
use logitmus_protocol::profile::{MaskStage, ProcessChoices, TypicalPTies};
use logitmus_protocol::request::{Parameter, Processor};

use crate::tolerance::Tolerance;

/// The last logit before a cut, and how far behind it the next one ranks.
#[derive(Clone, Copy)]
pub struct Edge {
    pub last_kept: f32,
    gap: f64,
}

impl Edge {
    /// Where the best `kept` tokens of a row end. None unless each side has a token that is not banned.
    pub fn after_best(row: &[f32], kept: usize) -> Option<Self> {
        let mut values = Vec::from_iter(row.iter().copied().filter(|value| value.is_finite()));
        (1..values.len()).contains(&kept).then(|| {
            let (above, next, _) = values.select_nth_unstable_by(kept, |left, right| right.total_cmp(left));
            let last_kept = above.iter().copied().fold(f32::INFINITY, f32::min);
            Self { last_kept, gap: f64::from(last_kept - *next) }
        })
    }

    /// The same, in the order of a truncation.
    pub fn after_first(truncation: &Processor, row: &[f32], kept: usize) -> Option<Self> {
        if !is_typical(truncation) {
            return Self::after_best(row, kept);
        }
        let (order, typicality) = (ranked_for(truncation, row), Typicality::of(row));
        let [last_kept, next] =
            [order.get(kept.checked_sub(1)?)?, order.get(kept)?].map(|&it| row[it as usize]);
        Some(Self { last_kept, gap: typicality.offset(next).abs() - typicality.offset(last_kept).abs() })
    }

    /// Where a processor that keeps some number of tokens cuts a row. None for any other.
    pub fn of(processor: &Processor, row: &[f32]) -> Option<Self> {
        // To cut through a tie shows it.
        let mut choices = ProcessChoices::default();
        choices.typical_p_ties = TypicalPTies::Cut;
        let kept = match processor {
            Processor::TopK { k } => *k,
            Processor::MinP { .. } => return None,
            _ => processor.truncates().then(|| kept_by(processor, row, choices))?,
        };
        Self::after_first(processor, row, kept)
    }

    /// Zero at a tie.
    pub fn gap(self) -> f64 {
        self.gap
    }
}

pub fn is_typical(processor: &Processor) -> bool {
    matches!(processor.unwrapped(), Processor::TypicalP { .. })
}

/// Whether rounding could swap the last of the `kept` tokens of typical-p with one of another value, before or after it.
/// Either swap can move the cut, since the two differ in probability.
pub fn typical_order_is_close(typical: &Processor, row: &[f32], kept: usize, tolerance: &Tolerance) -> bool {
    let order = ranked_for(typical, row);
    let keeps_all_in_any_order = *typical.unwrapped() == Processor::TypicalP { p: 1.0 }
        || matches!(typical, Processor::MinKeep { count, .. } if *count >= order.len());
    if keeps_all_in_any_order || kept == 0 {
        return false;
    }
    let last_kept = row[order[kept - 1] as usize];
    let (typicality, mut logs) = (Typicality::of(row), row.to_vec());
    log_softmax(&mut logs);
    let entropy: f64 = logs.iter().filter(|it| it.is_finite()).map(|&it| -f64::from(it * it.exp())).sum();
    let (own, drift) = (typicality.offset(last_kept), tolerance.of_entropy(entropy));
    let error = 2.0 * tolerance.of_distance(entropy, own.abs());
    // An error in the entropy moves all offsets alike, so it swaps only tokens on opposite sides of the mean.
    row.iter().filter(|&&value| value.is_finite() && value != last_kept).any(|&value| {
        let leads = [-drift, drift].map(|by| (typicality.offset(value) + by).abs() - (own + by).abs());
        leads[0].min(leads[1]) <= error && leads[0].max(leads[1]) >= -error
    })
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
