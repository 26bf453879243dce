//! Invented bugs in which one stage works at a lower precision than the handshake declares.

use super::{Fault, Kind, Source, ops};
use crate::precision::{Format, Stage};

faults! {
    PRECISION from Invented:

    GREEDY_IN_TF32: Boundary, DRAWS, "sample.greedy",
        "The best token is found in tf32, and the handshake says f32.".narrowing((Stage::Greedy, Format::Tf32));
    GREEDY_IN_BF16: Boundary, DRAWS, "sample.greedy",
        "The best token is found in bf16, and the handshake says f16.".narrowing((Stage::Greedy, Format::Bf16));
    GREEDY_IN_FP8: Boundary, DRAWS, "sample.greedy",
        "The best token is found in fp8, and the handshake says bf16.".narrowing((Stage::Greedy, Format::Fp8));

    VERIFIER_ARGMAX_IN_TF32: Boundary, VERIFY, "verify.greedy",
        "The target's best token is found in tf32, and the handshake says f32.".narrowing((Stage::Greedy, Format::Tf32));
    VERIFIER_ARGMAX_IN_BF16: Boundary, VERIFY, "verify.greedy",
        "The target's best token is found in bf16, and the handshake says f16.".narrowing((Stage::Greedy, Format::Bf16));
    VERIFIER_ARGMAX_IN_FP8: Boundary, VERIFY, "verify.greedy",
        "The target's best token is found in fp8, and the handshake says bf16.".narrowing((Stage::Greedy, Format::Fp8));

    TOP_K_IN_TF32: Boundary, CUTS, "process.top-k",
        "Top-k ranks in tf32, and the handshake says f32.".narrowing((Stage::TopK, Format::Tf32));
    TOP_K_IN_BF16: Boundary, CUTS, "process.top-k",
        "Top-k ranks in bf16, and the handshake says f16.".narrowing((Stage::TopK, Format::Bf16));
    TOP_K_IN_FP8: Boundary, CUTS, "process.top-k",
        "Top-k ranks in fp8, and the handshake says bf16.".narrowing((Stage::TopK, Format::Fp8));

    TOP_P_IN_TF32: Boundary, CUTS, "process.top-p",
        "Top-p adds up in tf32, and the handshake says f32.".narrowing((Stage::TopP, Format::Tf32));
    TOP_P_IN_BF16: Boundary, CUTS, "process.top-p",
        "Top-p adds up in bf16, and the handshake says f16.".narrowing((Stage::TopP, Format::Bf16));
    TOP_P_IN_FP8: Boundary, CUTS, "process.top-p",
        "Top-p adds up in fp8, and the handshake says bf16.".narrowing((Stage::TopP, Format::Fp8));

    MIN_P_IN_TF32: Boundary, CUTS, "process.min-p",
        "Min-p compares in tf32, and the handshake says f32.".narrowing((Stage::MinP, Format::Tf32));
    MIN_P_IN_BF16: Boundary, CUTS, "process.min-p",
        "Min-p compares in bf16, and the handshake says f16.".narrowing((Stage::MinP, Format::Bf16));
    MIN_P_IN_FP8: Boundary, CUTS, "process.min-p",
        "Min-p compares in fp8, and the handshake says bf16.".narrowing((Stage::MinP, Format::Fp8));

    PENALTY_IN_TF32: Boundary, GENERATE, "process.repetition-penalty",
        "Penalties leave the row in tf32, and the handshake says f32.".narrowing((Stage::Penalty, Format::Tf32));
    PENALTY_IN_BF16: Boundary, GENERATE, "process.repetition-penalty",
        "Penalties leave the row in bf16, and the handshake says f16.".narrowing((Stage::Penalty, Format::Bf16));
    PENALTY_IN_FP8: Boundary, GENERATE, "process.repetition-penalty",
        "Penalties leave the row in fp8, and the handshake says bf16.".narrowing((Stage::Penalty, Format::Fp8));

    BEAM_SUM_IN_TF32: Boundary, BEAM, "beam.score-is-frozen",
        "Beams' sums are kept in tf32, and the handshake says f32.".narrowing((Stage::BeamSum, Format::Tf32));
    BEAM_SUM_IN_BF16: Boundary, BEAM, "beam.score-is-frozen",
        "Beams' sums are kept in bf16, and the handshake says f16.".narrowing((Stage::BeamSum, Format::Bf16));
    BEAM_SUM_IN_FP8: Boundary, BEAM, "beam.score-is-frozen",
        "Beams' sums are kept in fp8, and the handshake says bf16.".narrowing((Stage::BeamSum, Format::Fp8));

    BEAM_SCORE_IN_TF32: Boundary, BEAM, "beam.score-is-frozen",
        "Scores are kept in tf32, and the handshake says f32.".narrowing((Stage::BeamScore, Format::Tf32));
    BEAM_SCORE_IN_BF16: Boundary, BEAM, "beam.score-is-frozen",
        "Scores are kept in bf16, and the handshake says f16.".narrowing((Stage::BeamScore, Format::Bf16));
    BEAM_SCORE_IN_FP8: Boundary, BEAM, "beam.score-is-frozen",
        "Scores are kept in fp8, and the handshake says bf16.".narrowing((Stage::BeamScore, Format::Fp8));

    ACCEPTANCE_IN_TF32: Boundary, VERIFY, "sample.draw",
        "A draft's probability is taken in tf32, and the handshake says f32.".narrowing((Stage::Acceptance, Format::Tf32));
    ACCEPTANCE_IN_BF16: Boundary, VERIFY, "sample.draw",
        "A draft's probability is taken in bf16, and the handshake says f16.".narrowing((Stage::Acceptance, Format::Bf16));
    ACCEPTANCE_IN_FP8: Boundary, VERIFY, "sample.draw",
        "A draft's probability is taken in fp8, and the handshake says bf16.".narrowing((Stage::Acceptance, Format::Fp8));

    LOGPROBS_IN_TF32: Boundary, GENERATE, "logprobs.top",
        "Log-probabilities are returned in tf32, and the handshake says f32.".narrowing((Stage::Logprobs, Format::Tf32));
    LOGPROBS_IN_BF16: Boundary, GENERATE, "logprobs.top",
        "Log-probabilities are returned in bf16, and the handshake says f16.".narrowing((Stage::Logprobs, Format::Bf16));
    LOGPROBS_IN_FP8: Boundary, GENERATE, "logprobs.top",
        "Log-probabilities are returned in fp8, and the handshake says bf16.".narrowing((Stage::Logprobs, Format::Fp8));
}
