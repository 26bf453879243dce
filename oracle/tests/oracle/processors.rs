use logitmus_oracle::request::{Logits, Process, Processor};
use logitmus_oracle::{Answer, Oracle, Profile, Real, Request, Token};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::strategies::{logit, pointwise, probability, tokens};
use crate::{check, witness};

/// How far a probability may be from a cut and fall on either side.
const SLACK: f64 = 1e-6;

fn process(row: &[f32], history: Vec<Token>, chain: Vec<Processor>, ties: &str) -> Vec<f32> {
    let choices = json!({"name": "test", "process": {"top_k_ties": ties, "top_p_ties": ties}});
    let profile: Profile = serde_json::from_value(choices).unwrap();
    let request =
        Process::new(Logits::Rows(vec![row.iter().copied().map(Real).collect()]), vec![history], chain);
    let Ok(Answer::Process(answer)) = Oracle::new(profile).answer(&Request::Process(request)) else {
        panic!("the request is valid")
    };
    answer.logits.batch()[0][0].iter().map(|value| value.0).collect()
}

/// The tokens that a truncation keeps. It must leave their values alone.
fn kept(row: &[f32], processor: Processor, ties: &str) -> Vec<usize> {
    let after = process(row, Vec::new(), vec![processor], ties);
    let kept = Vec::from_iter((0..row.len()).filter(|&token| after[token] != f32::NEG_INFINITY));
    assert!(kept.iter().all(|&token| after[token] == row[token]));
    kept
}

/// The tokens that are not banned and that fewer than `count` others come before, ties going by id.
fn first(row: &[f32], count: usize) -> Vec<usize> {
    let before = |token| (0..row.len()).filter(|&other| (row[other], token) > (row[token], other)).count();
    (0..row.len()).filter(|&token| row[token].is_finite() && before(token) < count).collect()
}

fn with_ties(row: &[f32], kept: &[usize]) -> Vec<usize> {
    (0..row.len()).filter(|&token| kept.iter().any(|&other| row[other] == row[token])).collect()
}

fn widen(row: &[f32]) -> Vec<f64> {
    row.iter().copied().map(f64::from).collect()
}

fn probabilities(row: &[f32]) -> Vec<f64> {
    witness::log_softmax(&widen(row)).into_iter().map(f64::exp).collect()
}

#[test]
fn top_k_keeps_the_best_k() {
    check("top_k", 1000, (vec(logit(), 1..14), 1..12_usize), |(row, k)| {
        let cut = kept(&row, Processor::TopK { k }, "cut");
        assert_eq!(cut, first(&row, k));
        assert_eq!(kept(&row, Processor::TopK { k }, "kept"), with_ties(&row, &cut));
        format!("k {k} of {row:?}: {cut:?}")
    });
}

#[test]
fn top_p_keeps_the_smallest_prefix_that_reaches_p() {
    check("top_p", 1000, (vec(logit(), 1..14), probability()), |(row, p)| {
        let (cut, shares) = (kept(&row, Processor::TopP { p }, "cut"), probabilities(&row));
        let mass = |count| first(&row, count).into_iter().map(|token| shares[token]).sum::<f64>();
        assert_eq!(cut, first(&row, cut.len().max(1)), "a prefix, with the best token");
        assert!(cut.is_empty() || mass(cut.len()) >= p - SLACK, "it reaches p");
        assert!(cut.len() <= 1 || mass(cut.len() - 1) < p + SLACK, "no shorter one does");
        assert!(p < 1.0 || cut == first(&row, row.len()), "only the whole support reaches 1");
        assert_eq!(kept(&row, Processor::TopP { p }, "kept"), with_ties(&row, &cut));
        format!("p {p} of {row:?}: {cut:?}")
    });
}

#[test]
fn min_p_keeps_what_is_p_times_as_likely_as_the_best() {
    check("min_p", 1000, (vec(logit(), 1..14), probability()), |(row, p)| {
        let (kept, shares) = (kept(&row, Processor::MinP { p }, "cut"), probabilities(&row));
        let best = shares.iter().copied().fold(0.0, f64::max);
        for token in first(&row, row.len()) {
            let ratio = shares[token] / best;
            let is_too_close = ratio < 1.0 && (ratio - p).abs() < SLACK;
            assert!(is_too_close || kept.contains(&token) == (ratio >= p), "token {token}");
        }
        format!("p {p} of {row:?}: {kept:?}")
    });
}

#[test]
fn the_other_kinds_follow_their_definitions_in_order() {
    let cases = (2..7_usize)
        .prop_flat_map(|vocab| (vec(logit(), vocab), tokens(vocab, 0..=8), vec(pointwise(vocab), 0..5)));
    check("chains", 1000, cases, |(row, history, chain)| {
        let exact = witness::process(&chain, &history, widen(&row));
        let kinds = Vec::from_iter(chain.iter().map(Processor::kind));
        let after = process(&row, history, chain, "cut");
        for (value, exact) in widen(&after).into_iter().zip(exact) {
            assert!(value == exact || (value - exact).abs() < 1e-5, "{value} is not {exact}");
        }
        format!("{kinds:?} on {row:?}: {after:?}")
    });
}
