//! Tensors of more than 2^31 elements, of which only a few are ever in memory.

use half::bf16;
use half::vec::HalfBitsVecExt;
use logitmus_candle::candle_core::{DType, Tensor};
use logitmus_candle::{Chain, Processor, Real, Sampler};

use crate::{BANNED, CPU, assert_fails, no_histories, values, zeros};

#[test]
fn a_broadcast_view_is_sampled_from_its_last_position_alone() {
    let rows = Tensor::new(&[[[0_f32, 3., 2., 1.]], [[5., 4., 0., 0.]]], CPU).unwrap();
    let logits = rows.broadcast_as((2, (1 << 33) + 1, 4)).unwrap();
    let mut chain = Chain::new(4).then(Processor::ForbiddenTokens { tokens: vec![1] });
    assert_eq!(Sampler::greedy().sample(&mut chain, &logits, &no_histories(2)).unwrap(), [2, 0]);
    assert_fails(
        chain.apply(&logits, &no_histories(2)),
        "over_limit: logits: elements to copy: 68719476744 is over the limit of 2147483648",
    );
}

#[test]
fn a_broadcast_batch_is_refused_before_it_is_read() {
    let logits = zeros(&[1, 1], DType::F16).broadcast_as((1 << 12, 1 << 20)).unwrap();
    assert_fails(
        Sampler::greedy().sample(&mut Chain::new(1 << 20), &logits, &no_histories(1 << 12)),
        "over_limit: logits: batch × vocabulary: 4294967296 is over the limit of 536870912",
    );
}

/// A broadcast view has only small offsets. This tensor has real ones, in zero pages that are never touched.
#[test]
fn offsets_beyond_31_bits_are_read_and_written() {
    const POSITIONS: usize = (1 << 28) + 1;
    let mut buffer: Vec<bf16> = vec![0_u16; 2 * POSITIONS * 4].reinterpret_into();
    *buffer.last_mut().unwrap() = bf16::ONE;
    let logits = Tensor::from_vec(buffer, (2, POSITIONS, 4), CPU).unwrap();
    assert_eq!(Sampler::greedy().sample(&mut Chain::new(4), &logits, &no_histories(2)).unwrap(), [0, 3]);

    let mut chain =
        Chain::new(4).then_for(1, Processor::LogitBias { bias: vec![(0, Real(BANNED)), (3, Real(2.0))] });
    chain.apply_in_place(&logits, &no_histories(2)).unwrap();
    let last_two = logits.get(1).unwrap().narrow(0, POSITIONS - 2, 2).unwrap();
    assert_eq!(values(&last_two), [0.0, 0.0, 0.0, 0.0, BANNED, 0.0, 0.0, 3.0]);
}
