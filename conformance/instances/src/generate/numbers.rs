//! Candidates for a number.

use serde_json::Value;

use crate::shape::{Shape, distinct};

const BOUNDS: [&str; 4] = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"];

/// Without a fraction if it is whole, and without the noise that binary arithmetic leaves.
pub(super) fn value(number: f64) -> Value {
    let tidy: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    if tidy.fract() == 0.0 && tidy.abs() < i64::MAX as f64 { (tidy as i64).into() } else { tidy.into() }
}

pub(super) fn seeds(shape: &Shape) -> Vec<Value> {
    let step = step(shape).unwrap_or(1.0);
    let bounds = bounds(shape);
    let at_bounds = bounds.iter().flat_map(|&bound| multiples_around(bound, step));
    let between = bounds.iter().zip(bounds.iter().skip(1)).map(|(one, other)| (one + other) / 2.0);
    distinct([step].into_iter().chain(at_bounds).chain(between).map(value))
}

pub(super) fn variations(shape: &Shape) -> Vec<Value> {
    let mut numbers = Vec::new();
    let bounds = bounds(shape);
    for &bound in &bounds {
        numbers.extend([0.0, 0.001, -0.001].map(|offset| bound + offset));
        // A grammar treats each count of digits, and each sign, apart.
        numbers.extend([bound * 10.0, -bound]);
    }
    if let Some(step) = step(shape) {
        for multiple in bounds.iter().chain([&0.0]).map(|bound| (bound / step).round() * step) {
            numbers.extend([1.0, -1.0, step / 2.0, -step / 2.0].map(|offset| multiple + offset));
        }
        numbers.extend(shape.numbers("multipleOf").chain([2.0, 3.0, -7.0].map(|times| times * step)));
    }
    let start = bounds.first().map_or(1.0, |bound| bound.floor());
    numbers.extend([start + 0.5, start - 0.5, 0.0, -12.0, 2.25, 1_234_567_890.0]);
    distinct(numbers.into_iter().map(value))
}

/// A run of neighbours, for arrays of distinct items.
pub(super) fn run(shape: &Shape, first: f64, count: usize) -> Vec<Value> {
    let step = step(shape).unwrap_or(1.0);
    (1..=count).flat_map(|index| [step, -step].map(|step| value(first + step * index as f64))).collect()
}

fn bounds(shape: &Shape) -> Vec<f64> {
    BOUNDS.iter().flat_map(|keyword| shape.numbers(keyword)).collect()
}

/// A common multiple of every `multipleOf`, and of 1 for an integer.
fn step(shape: &Shape) -> Option<f64> {
    let step = distinct(shape.numbers("multipleOf")).into_iter().reduce(|one, other| one * other)?;
    let whole = || (1..=1000).map(|times| step * f64::from(times)).find(|&multiple| value(multiple).is_i64());
    Some(shape.strings("type").any(|name| name == "integer").then(whole).flatten().unwrap_or(step))
}

fn multiples_around(bound: f64, step: f64) -> [f64; 3] {
    [0.0, 1.0, -1.0].map(|offset| ((bound / step).round() + offset) * step)
}
