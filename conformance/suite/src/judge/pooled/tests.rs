//! The false-alarm rates and the powers that `docs/spec/numbers.md` states.

use logitmus_protocol::request::Random;

use super::power::{LIKELY, MISS_RATE};
use super::*;
use crate::judge::frequencies::{Doubts, worst_excess};

/// The exact probability of the counts that `is_alarm` picks, in so many draws.
fn chance_of_alarm(draws: usize, probability: f64, is_alarm: impl Fn(usize) -> bool) -> f64 {
    let (mut ln_chance, mut total) = (draws as f64 * (-probability).ln_1p(), 0.0);
    for hits in 0..=draws {
        total += if ln_chance > -100.0 && is_alarm(hits) { ln_chance.exp() } else { 0.0 };
        ln_chance += ((draws - hits) as f64 / (hits + 1) as f64 * probability / (1.0 - probability)).ln();
    }
    total
}

/// That of a vocabulary of three tokens.
fn small_threshold() -> f64 {
    tally::threshold(9, FALSE_ALARM_RATE)
}

fn alarms(draws: usize, due: f64, actual: f64, rounding: f64) -> f64 {
    let bounds = (due * (-rounding).exp(), due * rounding.exp());
    chance_of_alarm(draws, actual, |hits| Tally::new(draws, hits, bounds).exceeds(small_threshold()))
}

#[test]
fn a_tally_keeps_to_its_share_of_the_false_alarm_rate() {
    for (draws, due) in [(50, 0.5), (136_000, 0.5), (136_000, 1e-4), (4000, 0.999)] {
        let rate = alarms(draws, due, due, 0.0);
        assert!(rate > 0.0 && rate < FALSE_ALARM_RATE / 9.0, "{draws} draws of {due}: {rate}");
    }
}

#[test]
fn the_reported_error_is_shown_and_half_of_it_is_not() {
    let stated = [(136_000, 1e-4, 0.03), (20_000, 1e-4, 0.077), (4000, 1e-4, 0.17), (136_000, 0.02, 0.05)];
    for (draws, rounding, error) in stated {
        assert_eq!(Power::of(draws, rounding, small_threshold()).relative_error, Some(error), "{draws}");
        let power = |error: f64| alarms(draws, LIKELY, LIKELY * (1.0 + error), rounding);
        assert!(power(error).min(power(-error)) > 1.0 - MISS_RATE, "{draws}");
        assert!(power(error / 2.0) < 0.1, "{draws}");
    }
    assert_eq!(Power::of(20, 1e-4, small_threshold()).relative_error, None);
}

#[test]
fn less_likely_tokens_have_their_stated_power() {
    for (draws, due, actual) in [
        (400_000, 0.25, 0.25 * 0.97),
        (400_000, 0.25, 0.25 * 1.03),
        (100_000, 4e-4, 0.0),
        (200_000, 1.2e-4, 4.9e-4),
    ] {
        assert!(alarms(draws, due, actual, 1e-4) > 1.0 - MISS_RATE, "{due} as {actual}");
    }
}

#[test]
fn one_row_has_its_stated_power() {
    let is_alarm = |hits| {
        let counts = BTreeMap::from([(0, hits), (1, 2000 - hits)]);
        worst_excess(&[0.5, 0.5], &counts, &Doubts::default(), (1e-4, 0.0), 1).is_some()
    };
    assert!(chance_of_alarm(2000, 0.5 * 1.21, is_alarm) > 1.0 - MISS_RATE);
    assert!(chance_of_alarm(2000, 0.5 * 1.03, is_alarm) < 1e-6);
}

/// In how many of `runs` seeded runs dependence is found, once `spoil` has changed the uniform draws.
fn found(runs: u32, count: usize, tokens: u32, spoil: impl Fn(&mut [f64], &[f64])) -> usize {
    let (support, chance) = (Vec::from_iter(0..tokens), 1.0 / f64::from(tokens));
    let is_found = |&seed: &u32| {
        let [mut draws, spare] = [0, 1].map(|row| Random::Seed(seed).draws(row, count));
        spoil(&mut draws, &spare);
        let drawn = draws.iter().map(|draw| (draw * f64::from(tokens)) as Token);
        FlatDraws::new(drawn, &support, (chance, chance), FALSE_ALARM_RATE).dependence().is_some()
    };
    (0..runs).filter(is_found).count()
}

#[test]
fn independent_draws_pass() {
    for tokens in [2, 4, 256] {
        assert_eq!(found(30, 2000, tokens, |_, _| {}), 0, "{tokens} tokens");
    }
}

#[test]
fn a_repeat_is_found_at_any_distance() {
    for distance in [45, 4099, 19_000] {
        assert_eq!(found(3, 20_000, 4, |draws, _| draws.copy_within(..45, distance)), 3, "{distance}");
    }
}

#[test]
fn one_draw_in_eight_that_copies_an_earlier_one_is_found() {
    for distance in [1, 37, 4096] {
        let copy = |draws: &mut [f64], spare: &[f64]| {
            (distance..draws.len())
                .filter(|&at| spare[at] < 0.125)
                .for_each(|at| draws[at] = draws[at - distance]);
        };
        assert_eq!(found(10, 8192, 4, copy), 10, "{distance}");
    }
}

#[test]
fn antithetic_and_stratified_draws_are_found() {
    for distance in [1, 4096] {
        let mirror = |draws: &mut [f64], _: &[f64]| {
            (0..8192)
                .filter(|at| at / distance % 2 == 1)
                .for_each(|at| draws[at] = 1.0 - draws[at - distance]);
        };
        assert_eq!(found(10, 8192, 4, mirror), 10, "{distance}");
    }
    for strata in [256, 4096] {
        let stratify = |draws: &mut [f64], spare: &[f64]| {
            for (block, keys) in draws.chunks_mut(strata).zip(spare.chunks(strata)) {
                let mut order = Vec::from_iter(0..strata);
                order.sort_by(|&left, &right| keys[left].total_cmp(&keys[right]));
                block
                    .iter_mut()
                    .zip(order)
                    .for_each(|(draw, at)| *draw = (at as f64 + *draw) / strata as f64);
            }
        };
        assert_eq!(found(10, 4096, 256, stratify), 10, "{strata}");
    }
}
