//! Comparisons with the oracle on any device. The CPU, the emulator and a real GPU each run them.
#![allow(dead_code, reason = "each test binary uses a part")]

pub(crate) mod beam;
#[path = "../../../../oracle/tests/oracle/strategies.rs"]
pub(crate) mod strategies;
pub(crate) mod tree;

use logitmus_candle::Profile;
use logitmus_candle::candle_core::DType;

pub(crate) const DTYPES: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

/// The shipped profiles that every backend follows.
pub(crate) fn profiles() -> Vec<Profile> {
    let files = [
        include_str!("../../../../fixtures/profiles/reference.json"),
        include_str!("../../../../fixtures/profiles/transformers.json"),
        include_str!("../../../../fixtures/profiles/ctranslate2.json"),
        include_str!("../../../../fixtures/profiles/onnxruntime-genai.json"),
        include_str!("../../../../fixtures/profiles/xgrammar.json"),
    ];
    files.iter().map(|file| serde_json::from_str(file).unwrap()).collect()
}
