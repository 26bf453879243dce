use logitmus_candle::candle_core::{DType, Tensor};
use logitmus_candle::{BoxError, Chain, Error, History, LogitProcessor, Processor, Real, Sampler, from_fn};
use logitmus_oracle::request::{Logits, Process};
use logitmus_oracle::{Answer, Oracle, Request};
use proptest::collection::vec;
use proptest::sample::select;

use crate::strategies::{chain, for_each, logit, tokens};
use crate::{BANNED, CPU, DTYPES, assert_fails, chain_of, no_histories, values, zeros};

fn affine(factor: f64, addend: f64) -> impl LogitProcessor {
    from_fn("affine", move |logits, _| Ok(logits.affine(factor, addend)?))
}

fn bits(tensor: &Tensor) -> Vec<u32> {
    values(tensor).into_iter().map(f32::to_bits).collect()
}

#[test]
fn chains_equal_the_oracle_rounded_once() {
    const VOCAB: usize = 7;
    let row = (vec(vec(logit(), VOCAB), 2), tokens(VOCAB, 0..=3), tokens(VOCAB, 0..=4), chain(VOCAB));
    for_each(400, (vec(row, 1..4), chain(VOCAB), select(&DTYPES[..])), |(rows, shared, dtype)| {
        let tensor_of = |batch: Vec<Vec<Vec<f32>>>| Tensor::new(batch, CPU).unwrap().to_dtype(dtype).unwrap();
        let positions = Vec::from_iter(rows.iter().map(|row| row.0.clone()));
        let logits: Logits =
            serde_json::from_value(serde_json::json!(Vec::from_iter(positions.iter().map(|rows| {
                Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().copied().map(Real))))
            }))))
            .unwrap();
        let histories = Vec::from_iter(rows.iter().map(|row| History::new(&row.1, &row.2)));
        let mut request =
            Process::new(logits, histories.iter().map(|it| it.tokens().collect()).collect(), Vec::new());
        request.row_processors = rows.iter().map(|row| [shared.clone(), row.3.clone()].concat()).collect();
        let Ok(Answer::Process(answer)) = Oracle::default().answer(&Request::Process(request)) else {
            panic!()
        };
        let plain = |row: &Vec<Real>| row.iter().map(|value| value.0).collect();
        let expected =
            tensor_of(answer.logits.batch().iter().map(|rows| rows.iter().map(plain).collect()).collect());

        let own =
            rows.iter().enumerate().flat_map(|(index, row)| row.3.iter().map(move |it| (index, it.clone())));
        let mut chain = own.fold(chain_of(VOCAB, &shared), |chain, (index, it)| chain.then_for(index, it));
        let logits = tensor_of(positions);
        let output = chain.apply(&logits, &histories).unwrap();
        assert_eq!((output.dims(), output.dtype(), bits(&output)), (logits.dims(), dtype, bits(&expected)));

        let last = |tensor: &Tensor| tensor.get_on_dim(1, 1).unwrap();
        assert_eq!(bits(&chain.apply(&last(&logits), &histories).unwrap()), bits(&last(&expected)));
        chain.apply_in_place(&logits, &histories).unwrap();
        assert_eq!(bits(&logits), bits(&expected));
    });
}

#[test]
fn processors_run_in_the_order_given() {
    let logits = Tensor::new(&[[1.0_f32, 2.0]], CPU).unwrap();
    let run = |mut chain: Chain| values(&chain.apply(&logits, &no_histories(1)).unwrap());
    assert_eq!(run(Chain::new(2).then(affine(2.0, 0.0)).then(affine(1.0, 1.0))), [3.0, 5.0]);
    assert_eq!(run(Chain::new(2).then(affine(1.0, 1.0)).then(affine(2.0, 0.0))), [4.0, 6.0]);
}

#[test]
fn an_empty_chain_changes_no_bit() {
    for dtype in DTYPES {
        let logits = Tensor::new(&[[-0.0, 1e-7, 65504.0, BANNED]], CPU).unwrap().to_dtype(dtype).unwrap();
        assert_eq!(bits(&Chain::new(4).apply(&logits, &no_histories(1)).unwrap()), bits(&logits));
    }
}

#[test]
fn a_processor_gets_its_own_rows_and_their_histories() {
    let logits = Tensor::new(&[[[9_f32, 9.], [0., 1.]], [[9., 9.], [2., 3.]]], CPU)
        .unwrap()
        .to_dtype(DType::BF16)
        .unwrap();
    let histories = [History::new(&[0], &[]), History::new(&[1, 1], &[0])];
    let mut seen = Vec::new();
    let watcher = from_fn("watcher", |rows, histories| {
        seen.push((
            rows.to_vec2::<f32>()?,
            Vec::from_iter(histories.iter().map(|it| Vec::from_iter(it.tokens()))),
        ));
        Ok(rows.neg()?)
    });
    let output = Chain::new(2).then_for(1, watcher).apply(&logits, &histories).unwrap();
    assert_eq!(seen, [(vec![vec![2.0, 3.0]], vec![vec![1, 1, 0]])]);
    assert_eq!(values(&output), [9.0, 9.0, 0.0, 1.0, 9.0, 9.0, -2.0, -3.0]);
}

#[test]
fn the_first_error_stops_the_chain_and_leaves_the_logits() {
    let logits = Tensor::new(&[[1.0_f32, 2.0]], CPU).unwrap();
    let overwrite = from_fn("overwrite", |rows, _| {
        rows.zero_set()?;
        Ok(rows.clone())
    });
    let mut chain = Chain::new(2)
        .then(overwrite)
        .then(from_fn("broken", |_, _| Err(std::fmt::Error.into())))
        .then(from_fn("later", |_, _| panic!("the chain went on")));
    let error = chain.apply_in_place(&logits, &no_histories(1)).unwrap_err();
    assert!(
        matches!(&error, Error::Processor { index: 1, name, source } if name == "broken" && source.is::<std::fmt::Error>())
    );
    assert_eq!(values(&logits), [1.0, 2.0]);
}

#[test]
fn views_are_read_through_their_strides_and_written_in_their_bounds() {
    let buffer = Tensor::arange(0_f32, 12.0, CPU).unwrap().reshape((4, 3)).unwrap();
    let mut chain = Chain::new(3).then(affine(-1.0, 0.0));
    let transposed = buffer.narrow(0, 1, 3).unwrap().t().unwrap();
    assert_eq!(values(&chain.apply(&transposed, &no_histories(3)).unwrap())[..4], [-3.0, -6.0, -9.0, -4.0]);
    assert_fails(
        chain.apply_in_place(&transposed, &no_histories(3)),
        "logits: the strides are [1, 3], but must be contiguous",
    );
    chain.apply_in_place(&buffer.narrow(0, 2, 1).unwrap(), &no_histories(1)).unwrap();
    assert_eq!(values(&buffer)[5..10], [5.0, -6.0, -7.0, -8.0, 9.0]);
}

#[test]
fn rounding_keeps_finite_values_finite() {
    let logits = Tensor::new(&[[1000.0, -1000.0, BANNED]], CPU).unwrap().to_dtype(DType::F16).unwrap();
    let output = Processor::Temperature { value: 0.001 }.process(&logits, &no_histories(1)).unwrap();
    assert_eq!((output.dtype(), values(&output)), (DType::F16, vec![65504.0, -65504.0, BANNED]));
}

#[test]
fn bad_logits_are_errors_everywhere() {
    let with_value = |value: f32| Tensor::new(&[[0.0, 0.0, 0.0], [0.0, 0.0, value]], CPU).unwrap();
    let table = [
        (zeros(&[], DType::F32), "the rank is 0, but must be one of [2, 3]"),
        (zeros(&[3], DType::F32), "the rank is 1, but must be one of [2, 3]"),
        (zeros(&[2, 1, 1, 3], DType::F32), "the rank is 4, but must be one of [2, 3]"),
        (zeros(&[2, 0, 3], DType::F32), "the position axis is empty"),
        (zeros(&[0, 3], DType::F32), "the batch axis is empty"),
        (zeros(&[2, 0], DType::F32), "the vocabulary axis is empty"),
        (zeros(&[2, 4], DType::F32), "a row has 4 logits, but the vocabulary has 3"),
        (zeros(&[3, 5, 3], DType::F32), "the shape is [3, 5, 3], but must be [2, 5, 3]"),
        (zeros(&[2, 3], DType::F64), "the dtype is F64, but must be one of [F32, F16, BF16]"),
        (zeros(&[2, 3], DType::I64), "the dtype is I64, but must be one of [F32, F16, BF16]"),
        (zeros(&[2, 3], DType::F8E4M3), "the dtype is F8E4M3, but must be one of [F32, F16, BF16]"),
        (with_value(f32::NAN), "token 2 of row 1 is NaN; only finite values and -inf are logits"),
        (with_value(f32::INFINITY), "token 2 of row 1 is inf; only finite values and -inf are logits"),
    ];
    let (mut chain, histories) = (Chain::new(3), no_histories(2));
    for (logits, cause) in table {
        let expected = format!("logits: {cause}");
        assert_fails(chain.apply(&logits, &histories), &expected);
        assert_fails(chain.apply_in_place(&logits, &histories), &expected);
        assert_fails(Sampler::greedy().sample(&mut chain, &logits, &histories), &expected);
    }
}

#[test]
fn what_a_processor_returns_is_checked() {
    type Fault = fn(&Tensor) -> Result<Tensor, BoxError>;
    let table: [(Fault, &str); 6] = [
        (|rows| Ok(rows.unsqueeze(1)?), "the rank is 3, but must be one of [2]"),
        (|rows| Ok(rows.narrow(0, 0, 1)?), "the shape is [1, 3], but must be [2, 3]"),
        (|rows| Ok(rows.narrow(1, 0, 2)?), "a row has 2 logits, but the vocabulary has 3"),
        (|rows| Ok(rows.to_dtype(DType::F16)?), "the dtype is F16, but must be one of [F32]"),
        (|rows| Ok(rows.to_dtype(DType::F64)?), "the dtype is F64, but must be one of [F32]"),
        (|rows| Ok((rows / rows)?), "token 0 of row 0 is NaN; only finite values and -inf are logits"),
    ];
    for (fault, cause) in table {
        let mut chain =
            Chain::new(3).then(affine(1.0, 0.0)).then(from_fn("faulty", move |rows, _| fault(rows)));
        let expected = format!("the output of processor 1 (faulty): {cause}");
        assert_fails(chain.apply(&zeros(&[2, 3], DType::F16), &no_histories(2)), &expected);
    }
}

#[test]
fn bad_parameters_and_histories_are_named() {
    let run = |mut chain: Chain, history: &[u32]| {
        chain.apply(&zeros(&[1, 3], DType::F32), &[History::new(&[], history)])
    };
    assert_fails(
        run(Chain::new(3).then(affine(1.0, 0.0)).then(Processor::TopP { p: 1.5 }), &[]),
        "processor 1 (top_p) failed: invalid_request: top_p.p: 1.5 is not from 0.0 to 1.0",
    );
    assert_fails(
        run(Chain::new(3), &[3]),
        "invalid_request: histories[0]: token 3 is outside the vocabulary of 3",
    );
    assert_fails(
        run(Chain::new(3).then_for(1, affine(1.0, 0.0)), &[]),
        "invalid_request: processors[0]: affine is for sequence 1, but the batch has 1",
    );
}
