//! Faults from engines' public trackers. Each is the reported mechanism in this engine, not the reported code.

use logitmus_protocol::Dtype;
use logitmus_protocol::profile::{Conflict, TopKTies};

use super::{Fault, Kind, Source, ops};

faults! {
    REPORTED from Reported:

    BEAM_CALLBACK_SLOT_HISTORY: Slot, BEAM, "beam.hook-sees-ancestry",
        "The logits processor gets whatever its slot held, with the new token appended. The outputs are right."
        .at("https://github.com/NVIDIA/TensorRT-LLM/pull/13617");
    BEAM_STOP_CALLBACK_ROWS_DIFFER: Slot, BEAM, "stop.sequences",
        "Stop rules read the tokens that passed through a slot, which are no beam's history."
        .at("https://github.com/huggingface/transformers/issues/34574");
    BEAM_CACHE_NOT_REORDERED: Slot, BEAM, "beam.cache-follows-parent",
        "The KV cache stays where it is when beams change slots."
        .at("https://github.com/huggingface/transformers/issues/46612");
    LENGTH_PENALTY_COUNTS_PROMPT: Length, BEAM, "beam.score-is-frozen",
        "A sum is divided by the length of the prompt and the output together."
        .at("https://github.com/huggingface/transformers/pull/27351");
    EARLY_STOP_WAITS_FOR_BATCH: Path, BEAM, "batch.independent",
        "A search that should have stopped goes on for as long as any other in its batch does."
        .at("https://github.com/huggingface/transformers/pull/38778");
    PAD_ZERO_TREATED_AS_UNSET: SpecialId, STOPS, "stop.padding",
        "With the pad id 0, rows are filled up with EOS."
        .at("https://github.com/huggingface/transformers/pull/47286");
    BEAM_IGNORES_ALLOW_LIST: Path, BEAM, "process.allowed-tokens",
        "The list of allowed tokens never reaches beam search."
        .at("https://github.com/vllm-project/vllm/pull/47630");
    ALLOWED_SET_ALL_MINUS_INF: NoToken, DECODING, "sample.nothing-allowed",
        "Where all that the constraint allows is banned already, token 0 comes out."
        .at("https://github.com/huggingface/transformers/issues/22890");
    EMPTY_ALLOWED_SET_NOT_REJECTED: NoToken, DECODING, "sample.nothing-allowed",
        "Where the constraint allows nothing, token 0 comes out."
        .at("https://github.com/huggingface/transformers/issues/27676");
    NGRAM_BLOCK_READS_PADDING: Length, CHAINS, "process.no-repeat-ngram",
        "The last tokens are read from the unused end of the buffer, so no n-gram matches them."
        .at("https://github.com/facebookresearch/fairseq/issues/5206");
    BAD_WORDS_WRONG_REQUEST_ROWS: Slot, VERIFY, "process.bad-words",
        "The nth list of bad words goes to the nth tree, though earlier trees may have none."
        .at("https://github.com/vllm-project/vllm/pull/31908");
    ROW_SWAP_ALIASES_MASK: Slot, ROW_CHAINS, "process.allowed-tokens",
        "Two rows that trade places are left with one list of allowed tokens."
        .at("https://github.com/vllm-project/vllm/pull/48419");
    SAMPLER_ORDER_DIFFERS_BY_FRONTEND: Path, CUTS, "process.in-order",
        "Top-p runs before top-k, whatever the chain says."
        .at("https://github.com/ggml-org/llama.cpp/pull/1977");
    TOP_P_EXACT_BOUNDARY_EXTRA: Boundary, CUTS, "process.top-p",
        "A prefix whose mass is exactly p is not taken to be enough."
        .at("https://github.com/huggingface/transformers/issues/18976");
    TINY_TOP_P_MASKS_ALL: Boundary, CUTS, "process.top-p",
        "In bf16, 1 - p rounds to 1 for a small p, and no token stays."
        .at("https://github.com/ml-explore/mlx-lm/pull/1912")
        .declaring(|engine| engine.habits.dtypes.sums = Dtype::Bf16);
    TOP_K_TIE_OVER_ACCEPTS: Boundary, CUTS, "process.top-k",
        "It promises exactly k tokens, and keeps all that tie with the last."
        .at("https://github.com/flashinfer-ai/flashinfer/pull/3774")
        .declaring(|engine| engine.profile.process.top_k_ties = TopKTies::Cut);
    TINY_TEMPERATURE_OVERFLOWS_HALF: Boundary, DRAWS, "request.valid-is-answered",
        "Logits in f16 overflow under a tiny temperature, and the sampler gives up on NaN."
        .at("https://github.com/vllm-project/vllm/pull/2937")
        .declaring(|engine| engine.habits.dtypes.logits = Dtype::F16);
    BEAM_STOP_NEEDS_ALL_BEAMS: Path, BEAM, "stop.sequences",
        "A stop rule counts only at a step where every beam meets it."
        .at("https://github.com/huggingface/transformers/issues/34843");
    EOS_INSIDE_ACCEPTED_BLOCK: Block, GENERATE, "stop.nothing-after-eos",
        "EOS is looked for at the end of a block alone."
        .at("https://github.com/huggingface/transformers/issues/47912");
    STOP_STRING_WINDOW_TOO_SHORT: Block, GENERATE, "stop.strings",
        "Stop strings are looked for in a block's last three tokens alone."
        .at("https://github.com/sgl-project/sglang/pull/23802");
    LENGTH_CAP_BEATS_EARLIER_STOP: Block, GENERATE, "stop.nothing-after-eos",
        "A block that reaches `max_new_tokens` is cut there, and not searched for an earlier end."
        .at("https://github.com/sgl-project/sglang/pull/33758");
    STOP_STRING_INSIDE_TOKEN: Boundary, STOPS, "stop.strings",
        "A stop string counts only if its last byte is a token's last, and a stream does not wait for it."
        .at("https://github.com/vllm-project/vllm/pull/3672");
    MIN_TOKENS_OFF_BY_ONE: Length, STOPS, "stop.min-length",
        "EOS stays banned for one token more than the minimum."
        .at("https://github.com/vllm-project/vllm/pull/46243");
    SPEC_ACCEPTS_EVERY_DRAFT: Path, DECODING, "verify.distribution",
        "Sampled verification takes the first draft, whatever the target thinks of it."
        .at("https://github.com/huggingface/transformers/pull/28508");
    GREEDY_DRAFT_SOFT_Q: Path, GENERATE, "verify.distribution",
        "The drafter's best token is accepted with probability p / q, as though it had been drawn."
        .at("https://github.com/huggingface/transformers/issues/32867");
    ZERO_COIN_ACCEPTS_ZERO_MASS: Boundary, DECODING, "process.ban-holds",
        "A draw of 0 accepts a draft whose probability is 0."
        .at("https://github.com/sgl-project/sglang/pull/35798");
    VERIFY_ROWS_IN_WRONG_ORDER: Slot, VERIFY, "batch.independent",
        "Results come back in the scheduler's order, and so go to other trees."
        .at("https://github.com/vllm-project/vllm/pull/14645");
    PADDED_DRAFT_COUNTED: SpecialId, VERIFY, "verify.drafted-path",
        "A node that holds the padding -1 is counted among the accepted."
        .at("https://github.com/flashinfer-ai/flashinfer/issues/879");
    SPEC_PATH_TAKES_ARGMAX: Path, DECODING, "verify.distribution",
        "With a draft, sampling turns into greedy decoding."
        .at("https://github.com/EricLBuehler/mistral.rs/pull/2424");
    MASK_FILLED_AFTER_TERMINATION: SpecialId, TREE, "request.valid-is-answered",
        "Behind a marker, the walk asks for a mask after a drafted EOS, and the request fails."
        .at("https://github.com/sgl-project/sglang/pull/14464");
    BONUS_ROW_UNCONSTRAINED: Block, VERIFY, "constraint.output-obeys",
        "The row in front of a padded draft gets no mask, and nor do the rows after a drafted marker."
        .at("https://github.com/vllm-project/vllm/pull/44297");
    ROLLBACK_OVER_STOP_TOKEN: Rollback, MASKS, "mask.rollback",
        "EOS leaves no entry to undo, so undoing it takes the token before it away."
        .at("https://github.com/mlc-ai/xgrammar/pull/161");
    APPLY_IGNORES_LOGIT_STRIDE: Path, APPLY, "mask.bans-unset-bits",
        "The rows of a view are addressed as though nothing lay between them."
        .at("https://github.com/mlc-ai/xgrammar/pull/390");
    PADDED_VOCAB_TAIL_UNMASKED: Length, APPLY, "mask.bans-unset-bits",
        "Columns for which the mask has no word are left as they are."
        .at("https://github.com/mlc-ai/xgrammar/pull/694");
    EOS_CONSUMPTION_DEPENDS_ON_CHUNKS: Block, MATCHER, "mask.accept",
        "After a complete grammar, EOS is accepted within the same call but not in the next."
        .at("https://github.com/guidance-ai/llguidance/pull/244");
    TERMINATED_FLAG_SURVIVES_ROLLBACK: Rollback, MASKS, "mask.rollback",
        "A matcher that has once seen EOS stays ended."
        .at("https://github.com/vllm-project/vllm/pull/25905");
    MIN_TOKENS_EMPTIES_GRAMMAR_MASK: NoToken, GENERATE, "constraint.output-obeys",
        "The constraint should win over the minimum length, but token 0 comes out."
        .at("https://github.com/vllm-project/vllm/pull/54218")
        .declaring(|engine| engine.profile.stop.conflict = Conflict::ConstraintWins);
    GRAMMAR_STATE_SHARED_ACROSS_ROWS: Slot, GENERATE, "constraint.output-obeys",
        "A sequence that moves to another row goes on with that row's constraint state."
        .at("https://github.com/dottxt-ai/outlines/pull/628");
}
