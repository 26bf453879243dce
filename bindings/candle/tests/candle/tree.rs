use logitmus_candle::candle_core::{DType, Tensor};
use logitmus_candle::{Constraint, ConstraintSpec, TreeMasker};

use crate::common::tree::{self, tree_of};
use crate::{CPU, assert_fails, zeros};

fn array(values: &[i64]) -> Tensor {
    Tensor::new(values, CPU).unwrap()
}

/// Allows `[1, 32]` and `[31]`, in a vocabulary of two words.
fn constraint() -> Constraint {
    Constraint::compile(&ConstraintSpec::Trie { sequences: vec![vec![1, 32], vec![31]] }, 33, &[0], None)
        .unwrap()
}

#[test]
fn masks_equal_the_oracle_and_stay_in_their_view() {
    tree::assert_equals_the_oracle(300, CPU, |it| TreeMasker::new(it));
    tree::assert_text_equals_the_oracle(CPU, |it| TreeMasker::new(it));
}

#[test]
fn a_signed_bitmask_has_the_same_bits_and_an_error_changes_nothing() {
    tree::assert_an_error_changes_nothing(CPU, |it| TreeMasker::new(it));
}

#[test]
fn an_empty_tree_has_no_rows() {
    let live = TreeMasker::new(&constraint())
        .write_masks(tree_of(&[(); 3].map(|()| array(&[]))), &zeros(&[0, 2], DType::U32));
    assert_eq!(live.unwrap(), [true; 0]);
}

#[test]
fn bad_arrays_are_errors_and_nothing_is_written() {
    let (constraint, bitmask) = (constraint(), zeros(&[2, 2], DType::U32));
    let masker = TreeMasker::new(&constraint);
    let sound = [array(&[1, -1]), array(&[-1, -1]), array(&[0, 1])];
    let with = |index: usize, tensor: Tensor| {
        let mut arrays = sound.clone();
        arrays[index] = tensor;
        masker.write_masks(tree_of(&arrays), &bitmask)
    };
    let faults = [
        (zeros(&[1, 2], DType::I64), "the rank is 2, but must be one of [1]"),
        (zeros(&[2], DType::I32), "the dtype is I32, but must be one of [I64]"),
        (zeros(&[2, 3], DType::I64).get_on_dim(1, 0).unwrap(), "the strides are [3], but must be contiguous"),
    ];
    for (index, name) in ["next_token", "next_sibling", "draft_tokens"].into_iter().enumerate() {
        faults.iter().for_each(|(tensor, cause)| {
            assert_fails(with(index, tensor.clone()), &format!("{name}: {cause}"))
        });
    }
    assert_fails(with(0, array(&[-1])), "invalid_tree: next_token: has 1 entries, but draft_tokens has 2");
    assert_fails(with(0, array(&[1, 1])), "invalid_tree: next_token[1]: node 1 is linked to twice");
    assert_fails(
        with(2, zeros(&[(1 << 20) + 1], DType::I64)),
        "over_limit: draft_tokens: 1048577 is over the limit of 1048576",
    );
    assert_eq!(bitmask.to_vec2::<u32>().unwrap(), [[0; 2]; 2]);

    let bitmasks = [
        (zeros(&[4], DType::U32), "the rank is 1, but must be one of [2]"),
        (zeros(&[2, 2], DType::I64), "the dtype is I64, but must be one of [U32, I32]"),
        (zeros(&[3, 2], DType::U32), "the shape is [3, 2], but must be [2, 2]"),
        (zeros(&[2, 1], DType::U32), "the shape is [2, 1], but must be [2, 2]"),
        (
            zeros(&[2, 3], DType::U32).narrow(1, 0, 2).unwrap(),
            "the strides are [3, 1], but must be contiguous",
        ),
    ];
    for (bitmask, cause) in bitmasks {
        assert_fails(masker.write_masks(tree_of(&sound), &bitmask), &format!("bitmask: {cause}"));
    }
}
