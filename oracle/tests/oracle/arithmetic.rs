use logitmus_common::model::seeded_logit;
use logitmus_oracle::arithmetic::{log_softmax, weight};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{check, witness};

/// Checks a row against f64, within 1e-6 of each value or of 1, whichever is larger.
fn checked_log_softmax(mut row: Vec<f32>) -> Vec<f32> {
    let exact = witness::log_softmax(&Vec::from_iter(row.iter().copied().map(f64::from)));
    log_softmax(&mut row);
    for (&value, exact) in row.iter().zip(exact) {
        if exact.is_finite() {
            assert!(
                (f64::from(value) - exact).abs() <= 1e-6 * exact.abs().max(1.0),
                "{value} is not {exact}"
            );
        } else {
            assert_eq!(value, f32::NEG_INFINITY);
        }
    }
    row
}

#[test]
fn log_softmax_is_within_a_millionth_of_f64() {
    let sizes = select(&[1, 2, 33, 1023, 1024, 1025, 5000, 151_936][..]);
    let scales = select(&[0.0_f32, 0.001, 0.3, 1.0, -1.7, 9.1][..]);
    let offsets = select(&[0.0_f32, -30.0, 1e4][..]);
    let cases = (sizes, scales, offsets, select(&[1, 1, 2, 1500][..]), any::<u32>());
    check("log_softmax", 200, cases, |(size, scale, offset, stride, seed)| {
        let logit = |token| {
            if token % stride == 0 { seeded_logit(seed, token) * scale + offset } else { f32::NEG_INFINITY }
        };
        let row = checked_log_softmax((0..size).map(logit).collect());
        let bits = row.iter().fold(0_u32, |bits, value| bits.rotate_left(1) ^ value.to_bits());
        format!("{size} logits: the first becomes {}, all bits fold to {bits:08x}", row[0])
    });
}

#[test]
fn a_tile_of_terms_that_round_away_stays_within_the_bound() {
    for hundredths in 2000..2200_u16 {
        let mut row = vec![f32::from(hundredths) / -100.0; 1024];
        row[0] = 0.0;
        checked_log_softmax(row);
    }
}

#[test]
fn weights_are_exponentials_in_fixed_point() {
    assert_eq!(weight(3.5, 3.5), 1 << 40);
    assert_eq!(weight(f32::NEG_INFINITY, 0.0), 0);
    for thousandths in 0..45_000_u16 {
        let gap = f32::from(thousandths) / -1000.0;
        let exact = f64::from(gap).exp() * (1_u64 << 40) as f64;
        assert!((weight(gap, 0.0) as f64 - exact).abs() <= 0.5 + 1e-6 * exact, "at {gap}");
    }
}
