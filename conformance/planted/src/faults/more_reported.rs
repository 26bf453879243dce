//! More bugs from engines' public trackers.

use super::shown::AS_A_SERVER;
use super::{Fault, Kind, Source, ops};

faults! {
    MORE_REPORTED from Reported:

    STALE_SORTED_FLAG: Path, CUTS, "process.top-k",
        "Typical-p leaves its own order marked as sorted, so a later top-k takes the most typical tokens."
        .at("https://github.com/ggml-org/llama.cpp/pull/4261");
    MIN_P_KEEP_FLOOR_RAISES: Path, CUTS, "request.valid-is-answered",
        "Min-p fails whenever it must keep more than one token."
        .at("https://github.com/ml-explore/mlx-lm/pull/1600");
    FILL_IGNORES_MASK_STRIDE: Path, MATCHER, "mask.fills-its-row",
        "The row to fill is addressed as though nothing lay between the rows."
        .at("https://github.com/mlc-ai/xgrammar/pull/699");
    TOP_P_AFTER_TOP_K_UNNORMALISED: Boundary, CUTS, "process.top-p",
        "After top-k, top-p still takes the row's mass for 1, and can ban every token."
        .at("https://github.com/ml-explore/mlx-lm/pull/388");
    STOP_LIST_ORDER_BEATS_POSITION: Text, GENERATE, "text.stop-cut",
        "Of two stop strings in one token, the first of the list cuts the text."
        .at("https://github.com/vllm-project/vllm/pull/49391")
        .declaring(AS_A_SERVER);
    MIN_LENGTH_MASKS_LAST_VOCAB_ID: SpecialId, STOPS, "stop.min-length",
        "With EOS ignored or absent its id is -1, so the minimum length bans the last token instead."
        .at("https://github.com/NVIDIA/TensorRT-LLM/pull/12358");
    MIN_LENGTH_RAGGED_BATCH: Length, GENERATE, "batch.independent",
        "The minimum length is counted from the end of the batch's shortest prompt."
        .at("https://github.com/OpenNMT/CTranslate2/issues/1318");
    PROMPT_EOS_TAKEN_FOR_PAD: SpecialId, GENERATE, "sample.greedy",
        "Where the pad id is an EOS id, the model does not see that token inside a prompt."
        .at("https://github.com/microsoft/onnxruntime-genai/pull/1694");
    DRAFT_LOGPROBS_ZERO: Block, GENERATE, "logprobs.chosen",
        "An accepted draft token has the log-probability 0."
        .at("https://github.com/ggml-org/llama.cpp/issues/27972")
        .declaring(AS_A_SERVER);
    REPETITION_PENALTY_SKIPPED: Path, DECODING, "verify.greedy",
        "With a draft, the repetition penalty is not applied."
        .at("https://github.com/sgl-project/sglang/issues/28179");
    FORCED_TEXT_HAS_ONE_SPELLING: Text, MATCHER, "mask.allowed-next",
        "Where a text is forced, only its longest token is allowed, and the profile does not say so."
        .at("https://github.com/guidance-ai/guidance/issues/1352");
    SHARED_ROW_TAKES_WRONG_CUT: Slot, SAMPLE, "process.top-k",
        "Of several draws from one row, the nth takes the top-k and min-p of the nth row."
        .at("https://github.com/flashinfer-ai/flashinfer/pull/5346");
    BATCH_HISTORY_LAGS: Length, GENERATE, "batch.independent",
        "In a batch, processors run before the newest token has joined the history."
        .at("https://github.com/ml-explore/mlx-lm/pull/1115");
    RUNS_PAST_MODEL_STOP_TOKEN: SpecialId, ENDINGS, "stop.nothing-after-eos",
        "Of several EOS ids, only the first ends a sequence."
        .at("https://github.com/pytorch/executorch/issues/10365");
    DRAFT_DISTRIBUTION_DROPPED: Path, VERIFY, "verify.acceptance",
        "A sampled draft is accepted with p, as a certain one is."
        .at("https://github.com/vllm-project/vllm/pull/40269");
    UNPARSABLE_GRAMMAR_IGNORED: Path, CONSTRAINTS, "request.invalid-is-refused",
        "A grammar that does not compile allows any text."
        .at("https://github.com/ggml-org/llama.cpp/issues/24144");
}
