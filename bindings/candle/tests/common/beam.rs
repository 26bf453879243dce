use logitmus_candle::candle_core::{DType, Device, Tensor};
use logitmus_candle::{BeamConfig, BeamSearch, BeamStepper, Code, Error, Finish, Profile, Token};
use logitmus_common::model::Script;
use logitmus_oracle::{Answer, Oracle, Request, request};
use proptest::sample::select;

use super::strategies::{beam_search, for_each};
use super::{DTYPES, profiles};

/// Each prompt's sequences with the bits of their scores, or why one search was refused.
pub(crate) type Exact = Result<Vec<Vec<(Vec<Token>, u32, Finish)>>, Code>;

pub(crate) fn by_the_oracle(request: &request::BeamSearch, profile: &Profile) -> Exact {
    let answer = Oracle::new(profile.clone()).answer(&Request::BeamSearch(request.clone()));
    let Answer::BeamSearch(answer) = answer.map_err(|refusal| refusal.code)? else { panic!() };
    let exact =
        |it: logitmus_oracle::reply::Output| (it.tokens, it.score.unwrap().0.to_bits(), it.finish.unwrap());
    Ok(answer.outputs.into_iter().map(|outputs| outputs.into_iter().map(exact).collect()).collect())
}

pub(crate) fn config_of(request: &request::BeamSearch, profile: &Profile) -> BeamConfig {
    BeamConfig::of(request, request.validate().unwrap(), profile)
}

/// A view of `rows` as the last of some positions, with an offset and gaps. All else in its storage is NaN.
fn amid_nan(rows: Vec<Vec<f32>>, positions: usize, dtype: DType, device: &Device) -> Tensor {
    let (count, vocab_size) = (rows.len(), rows[0].len());
    let mut storage = vec![vec![vec![f32::NAN; vocab_size + 3]; positions]; count + 1];
    for (stored, row) in storage[1..].iter_mut().zip(rows) {
        stored[positions - 1][1..=vocab_size].copy_from_slice(&row);
    }
    let whole =
        Tensor::new(storage, &Device::Cpu).unwrap().to_dtype(dtype).unwrap().to_device(device).unwrap();
    let view = whole.narrow(0, 1, count).unwrap().narrow(2, 1, vocab_size).unwrap();
    if positions == 1 { view.squeeze(1).unwrap() } else { view }
}

/// Searches with a model that, like a real one, knows a beam only by its cache and its newest token.
pub(crate) fn run(
    mut stepper: BeamStepper,
    request: &request::BeamSearch,
    dtype: DType,
    device: &Device,
) -> Exact {
    let script = Script::new(&request.model);
    let prompt_of_row = |row: usize| &request.prompts[row / request.beam_width];
    let mut cache = Tensor::zeros((stepper.rows(), 1), DType::U32, device).unwrap();
    for step in 0..request.max_new_tokens {
        let cached = cache.to_vec2::<Token>().unwrap().into_iter().enumerate();
        let rows = cached.map(|(row, tokens)| script.logits(&[prompt_of_row(row), &tokens[1..]].concat()));
        let next = stepper.step(&amid_nan(rows.collect(), 1 + step % 3, dtype, device)).unwrap();
        let columns = [cache.index_select(&next.parents, 0).unwrap(), next.tokens.unsqueeze(1).unwrap()];
        cache = Tensor::cat(&columns, 1).unwrap().contiguous().unwrap();
        // At other steps, a search that has ended is stepped again.
        if step % 2 == 1 && stepper.is_done().unwrap() {
            break;
        }
    }
    assert!(stepper.is_done().unwrap());
    let exact = |outcome: Result<Vec<logitmus_candle::Hypothesis>, Error>| match outcome {
        Ok(found) => Ok(found.into_iter().map(|it| (it.tokens, it.score.to_bits(), it.finish)).collect()),
        Err(Error::Refused(refusal)) => Err(refusal.code),
        Err(error) => panic!("{error}"),
    };
    stepper.results().unwrap().into_iter().map(exact).collect()
}

/// `prepare` makes settings ready for tensors on `device`.
pub(crate) fn assert_equals_the_oracle(
    cases: u32,
    device: &Device,
    prepare: impl Fn(BeamConfig) -> BeamSearch,
) {
    let cases_of = (beam_search(2..=12, 8), select(profiles()), select(&DTYPES[..]));
    for_each(cases, cases_of, |(request, profile, dtype)| {
        let stepper = prepare(config_of(&request, &profile)).start(&request.prompts).unwrap();
        assert_eq!(run(stepper, &request, dtype, device), by_the_oracle(&request, &profile));
    });
}

/// `stepper` is a fresh one of two prompts, width 2, three tokens and one step.
pub(crate) fn assert_a_bad_logit_ends_only_its_prompt(mut stepper: BeamStepper, device: &Device) {
    let (bad, unread) = ([0.0, f32::INFINITY, 0.0], [f32::NAN; 3]);
    stepper.step(&Tensor::new(&[bad, unread, [0.0, 1.0, 2.0], unread], device).unwrap()).unwrap();
    let [first, second] = stepper.results().unwrap().try_into().unwrap();
    assert!(matches!(first, Err(Error::BadBeamLogit { prompt: 0, step: 1 })), "{first:?}");
    assert_eq!(Vec::from_iter(second.unwrap().into_iter().map(|it| it.tokens)), [[2], [1]]);
}
