//! logitmus-candle's `cuda` feature on a real GPU. The test is here so that one build has all that needs it.

#[path = "../../../bindings/candle/tests/common/mod.rs"]
mod common;

use candle_core::{DType, Device, Tensor};
use logitmus_candle::{BeamConfig, BeamSearch, Chain, TreeMasker};

/// One on the thread's default stream, and one on a stream of its own.
fn devices() -> [Device; 2] {
    [Device::new_cuda(0).unwrap(), Device::new_cuda_with_stream(0).unwrap()]
}

#[test]
fn searches_equal_the_oracle_bit_for_bit() {
    for device in devices() {
        common::beam::assert_equals_the_oracle(200, &device, |config| {
            BeamSearch::new(config, &device).unwrap()
        });
        let search = BeamSearch::new(BeamConfig::new(3, 2, 1), &device).unwrap();
        common::beam::assert_a_bad_logit_ends_only_its_prompt(
            search.start(&[vec![0], vec![0]]).unwrap(),
            &device,
        );
    }
}

#[test]
fn trees_equal_the_oracle() {
    for device in devices() {
        common::tree::assert_equals_the_oracle(200, &device, |it| TreeMasker::on(it, &device).unwrap());
        common::tree::assert_text_equals_the_oracle(&device, |it| TreeMasker::on(it, &device).unwrap());
        common::tree::assert_an_error_changes_nothing(&device, |it| TreeMasker::on(it, &device).unwrap());
    }
}

#[test]
fn what_is_not_on_the_device_is_refused() {
    let [ours, other] = devices();
    let search = BeamSearch::new(BeamConfig::new(3, 2, 1), &ours).unwrap();
    assert!(search.start_with(&[vec![0]], Chain::new(3)).is_err());
    let mut stepper = search.start(&[vec![0]]).unwrap();
    for (device, cause) in [(Device::Cpu, "the device is Cpu"), (other, "another candle Device")] {
        let error = stepper.step(&Tensor::zeros((2, 3), DType::F32, &device).unwrap()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
