use logitmus_candle::candle_core::{DType, Tensor};
use logitmus_candle::{Chain, Processor, Real, Sampler, from_fn};
use logitmus_oracle::request::{Random, Sample};
use logitmus_oracle::{Answer, Oracle, Request};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::any;
use proptest::sample::select;

use crate::strategies::{chain, for_each, logit};
use crate::{BANNED, CPU, DTYPES, assert_fails, chain_of, no_histories, zeros};

#[test]
fn successive_calls_give_the_tokens_of_the_oracle() {
    let cases =
        (vec(vec(logit(), 9), 1..4), chain(9), option::weighted(0.8, any::<u32>()), select(&DTYPES[..]));
    for_each(300, cases, |(rows, processors, seed, dtype)| {
        let mut request =
            Sample::new(rows.iter().map(|row| row.iter().copied().map(Real).collect()).collect());
        (request.processors, request.random, request.count) =
            (processors.clone(), seed.map(Random::Seed), 40);
        let expected = Oracle::default().answer(&Request::Sample(request));

        let (histories, mut chain) = (no_histories(rows.len()), chain_of(9, &processors));
        let logits = Tensor::new(rows, CPU).unwrap().to_dtype(dtype).unwrap();
        let mut sampler = seed.map_or(Sampler::greedy(), Sampler::seeded);
        for call in 0..40 {
            let expected = expected.as_ref().ok().map(|answer| {
                let Answer::Sample(answer) = answer else { panic!() };
                Vec::from_iter(answer.tokens.iter().map(|tokens| tokens[call]))
            });
            assert_eq!(sampler.sample(&mut chain, &logits, &histories).ok(), expected);
        }
    });
}

#[test]
fn the_extreme_draws_select_the_ends_of_the_support() {
    let logits = Tensor::new(&[[1.2_f32, 0.8, 2.1, -0.3, 0.4]], CPU).unwrap();
    for (p, last) in [(0.82, 2), (0.94, 3)] {
        let mut chain =
            chain_of(5, &[Processor::ForbiddenTokens { tokens: vec![0, 4] }, Processor::TopP { p }]);
        let mut sampler = Sampler::with_draws(vec![vec![0.0, 1.0_f64.next_down()]]);
        let mut next = || sampler.sample(&mut chain, &logits, &no_histories(1));
        assert_eq!([next().unwrap(), next().unwrap()], [[1], [last]]);
        assert_fails(next(), "invalid_request: draws[0][2]: is missing");
    }
}

#[test]
fn after_an_error_nothing_is_sampled_and_no_draw_is_spent() {
    let (logits, histories) = (zeros(&[2, 4], DType::F32), no_histories(2));
    let mut sampler = Sampler::with_draws(vec![vec![0.3, 0.9], vec![0.6, 1.0]]);
    let mut broken = Chain::new(4).then_for(1, from_fn("broken", |_, _| Err("no grammar".into())));
    assert_fails(sampler.sample(&mut broken, &logits, &histories), "processor 0 (broken) failed: no grammar");
    let dead_row = Tensor::new(&[[0.0; 4], [BANNED; 4]], CPU).unwrap();
    let mut empty = Chain::new(4);
    assert_fails(
        sampler.sample(&mut empty, &dead_row, &histories),
        "no_allowed_token: logits[1]: every token is banned",
    );
    assert_eq!(sampler.sample(&mut empty, &logits, &histories).unwrap(), [1, 2]);
    assert_fails(
        sampler.sample(&mut empty, &logits, &histories),
        "invalid_request: draws[1][1]: 1 is not from 0 up to but not including 1",
    );
}
