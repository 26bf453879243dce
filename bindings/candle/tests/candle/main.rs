//! The tensor interface, as its users call it.

mod beam;
mod chain;
#[path = "../common/mod.rs"]
mod common;
mod large;
mod released_api;
mod sampler;
mod tree;

use logitmus_candle::candle_core::{DType, Device, Tensor};
use logitmus_candle::{Chain, Error, History, Processor};

use crate::common::{DTYPES, strategies};

const CPU: &Device = &Device::Cpu;
const BANNED: f32 = f32::NEG_INFINITY;

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.to_dtype(DType::F32).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

fn zeros(shape: &[usize], dtype: DType) -> Tensor {
    Tensor::zeros(shape, dtype, CPU).unwrap()
}

fn no_histories(batch: usize) -> Vec<History<'static>> {
    vec![History::default(); batch]
}

fn chain_of<'a>(vocab_size: usize, processors: &[Processor]) -> Chain<'a> {
    processors.iter().cloned().fold(Chain::new(vocab_size), Chain::then)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, expected: &str) {
    assert_eq!(outcome.unwrap_err().to_string(), expected);
}
