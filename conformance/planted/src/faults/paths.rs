//! Invented faults of a second code path: beyond some size, or where two features meet.

use super::{Fault, Kind, Source, ops};

faults! {
    PATHS from Invented:

    WIDTH_ONE_SKIPS_THE_MINIMUM: Path, BEAM, "stop.min-length",
        "At width 1, the minimum length is lost.";
    WIDTH_ROUNDS_DOWN_TO_FOURS: Path, BEAM, "beam.best-candidates",
        "Above width 4, the slots after the last whole group of four stay empty.";
    HOOK_IS_STALE_ABOVE_WIDTH_EIGHT: Path, BEAM, "beam.hook-sees-ancestry",
        "Above width 8, the logits processor gets the slot's old tokens.";
    MATCHER_STAYS_IN_SLOTS_FROM_16: Path, BEAM, "constraint.output-obeys",
        "Only the first 16 slots gather their constraint state.";
    A_BEAM_HAS_32_CHILDREN: Path, BEAM, "beam.best-candidates",
        "No more than 32 tokens of a row go on.";
    POOL_HOLDS_64: Path, BEAM, "beam.pool-keeps-best",
        "The list of finished hypotheses has 64 places at most.";
    SORT_HOLDS_256_CANDIDATES: Path, BEAM, "beam.best-candidates",
        "No more than 256 candidates are ranked.";
    PARENT_INDEX_IN_EIGHT_BITS: Path, BEAM, "beam.cache-follows-parent",
        "The cache is gathered by a parent index of one byte.";

    CACHE_IS_GATHERED_FOR_FOUR_PROMPTS: Path, BEAM, "beam.cache-follows-parent",
        "Only the first four prompts of a batch have their caches gathered.";
    HISTORIES_WRAP_AT_EIGHT_ROWS: Path, ROWS, "batch.independent",
        "Row 8 is processed with the history of row 0, and so on.";
    PROCESSORS_REACH_32_ROWS: Path, ROW_CHAINS, "batch.independent",
        "The rows after the first 32 are not processed.";
    APPLY_REACHES_64_ROWS: Path, APPLY, "mask.bans-unset-bits",
        "The rows after the first 64 are not masked.";

    ARGMAX_SKIPS_THE_LAST_BLOCK: Path, DRAWS, "sample.greedy",
        "The best token is not looked for after the last whole block of 1,024.";
    TOP_K_TAKES_EIGHT_A_BLOCK: Path, CUTS, "process.top-k",
        "In a long row, top-k takes no more than 8 tokens from each block of 1,024.";
    TOP_K_STOPS_AT_1024: Path, CUTS, "process.top-k",
        "A k above 1,024 is lowered to that.";
    TOP_P_SORTS_1024: Path, CUTS, "process.top-p",
        "Top-p looks at the best 1,024 tokens alone.";
    CANDIDATES_SKIP_THE_LAST_TILE: Path, BEAM, "beam.best-candidates",
        "Above 4,096 tokens, those after the last whole tile of 256 are no candidates.";
    SOFTMAX_SUMS_32768_TOKENS: Path, BEAM, "beam.score-is-frozen",
        "The denominator of a softmax leaves out all but the first 32,768 tokens.";
    SAMPLER_SCANS_65536_TOKENS: Path, DRAWS, "sample.frequencies",
        "Only the first 65,536 tokens of the support can be drawn.";
    CACHE_TOKEN_IN_16_BITS: Path, BEAM, "beam.cache-follows-parent",
        "The cache holds token ids in 16 bits.";
    HISTORY_IN_16_BITS: Path, CHAINS, "process.repetition-penalty",
        "Penalties read token ids in 16 bits.";
    APPLY_REACHES_131072_COLUMNS: Path, APPLY, "mask.bans-unset-bits",
        "The columns after the first 131,072 are not masked.";
    DRAFT_TOKEN_IN_32_BITS: Path, TREE, "tree.dead-row",
        "A draft token is cut to 32 bits before it is checked.";

    CACHE_IS_GATHERED_FOR_32_STEPS: Path, BEAM, "beam.cache-follows-parent",
        "After step 32, the cache stays with the slot.";
    LENGTH_TABLE_ENDS_AT_64: Path, BEAM, "beam.score-is-frozen",
        "A length above 64 is penalised as 64.";
    PENALTY_WINDOW_OF_1024: Path, CHAINS, "process.repetition-penalty",
        "Penalties see the last 1,024 tokens alone.";
    COUNTS_SATURATE_AT_255: Path, CHAINS, "process.frequency-penalty",
        "A token's occurrences are counted in one byte.";
    NGRAM_SEARCHES_256_TOKENS: Path, CHAINS, "process.no-repeat-ngram",
        "N-grams are looked for in the first 256 tokens alone.";
    NGRAM_KEY_HOLDS_FOUR: Path, CHAINS, "process.no-repeat-ngram",
        "No more than four tokens are compared in front of the one that is banned.";
    STOP_WINDOW_OF_EIGHT_TOKENS: Path, STOPS, "stop.sequences",
        "Stop rules see the last eight tokens alone.";
    ROLLBACK_REACHES_16_TOKENS: Path, MASKS, "mask.rollback",
        "A matcher remembers 16 tokens.";

    CHAIN_HOLDS_EIGHT: Path, CHAINS, "process.in-order",
        "The processors after the first eight are dropped.";
    BIAS_HOLDS_64: Path, CHAINS, "process.logit-bias",
        "The biases after the first 64 are dropped.";
    BAD_WORDS_HOLD_32: Path, CHAINS, "process.bad-words",
        "The bad words after the first 32 are dropped.";
    ALLOW_LIST_HOLDS_256: Path, CHAINS, "process.allowed-tokens",
        "The allowed tokens after the first 256 are banned.";
    FOUR_EOS_IDS_FIT: Path, ENDINGS, "stop.nothing-after-eos",
        "The EOS ids after the first four end nothing.";
    FOUR_STOP_SEQUENCES_FIT: Path, STOPS, "stop.sequences",
        "The stop sequences after the first four are dropped.";
    TRIE_HOLDS_4096_MEMBERS: Path, CONSTRAINTS, "beam.best-candidates",
        "The members after the first 4,096 are dropped.";
    STATE_HOLDS_255_EDGES: Path, CONSTRAINTS, "tree.live-row",
        "A state allows no more than 255 tokens.";
    STATES_IN_16_BITS: Path, CONSTRAINTS, "mask.allowed-next",
        "An automaton's states are told apart by their low 16 bits.";

    WALK_TAKES_32_SIBLINGS: Path, TREE, "tree.live-row",
        "The children after a node's first 32 are not visited.";
    WALK_GOES_64_DEEP: Path, TREE, "tree.live-row",
        "The nodes below a depth of 64 are not visited.";
    ROW_INDEX_IN_EIGHT_BITS: Path, TREE, "tree.live-row",
        "Node 256 writes row 0, and so on.";
    CHILD_MUST_FOLLOW_ITS_PARENT: Path, TREE, "tree.live-row",
        "A child whose index is below its parent's is not visited.";
    VERIFIER_TRIES_16_SIBLINGS: Path, VERIFY, "verify.bonus",
        "The children after a node's first 16 are not tried.";
    VERIFIER_GOES_16_DEEP: Path, VERIFY, "verify.bonus",
        "No more than 16 nodes are accepted.";
    BLOCK_HAS_EIGHT_MASKS: Path, GENERATE, "constraint.output-obeys",
        "The rows after a block's first eight get no mask.";

    TEMPERATURE_RUNS_LAST: Path, CHAINS, "process.in-order",
        "The temperature is left to the sampler, after all else.";
    REPEATED_KIND_RUNS_ONCE: Path, CHAINS, "process.in-order",
        "A chain holds one processor of each kind.";
    PRESENCE_LOST_BESIDE_FREQUENCY: Path, CHAINS, "process.presence-penalty",
        "With a frequency penalty, the presence penalty is dropped.";
    BIAS_LIFTS_A_BAN: Path, CHAINS, "process.logit-bias",
        "A bias on a banned token replaces its -inf.";
    RANK_3_TAKES_THE_FIRST_CHAIN: Path, PROCESS, "batch.independent",
        "At rank 3, every row gets the first row's chain.";
    TRUNCATION_PRECEDES_THE_CONSTRAINT: Path, DECODING, "request.valid-is-answered",
        "Processors run before the mask, so truncation can leave nothing that is allowed.";
    CONSTRAINT_LIFTS_THE_MINIMUM: Path, GENERATE, "stop.min-length",
        "With a constraint, the minimum length is lost.";
    MINIMUM_HOLDS_BACK_STOP_RULES: Path, STOPS, "stop.sequences",
        "Below the minimum length, stop rules are off too.";
    SPECULATION_SKIPS_THE_TEMPERATURE: Path, GENERATE, "verify.distribution",
        "With a draft, the temperature is lost.";
    BEAM_IGNORES_STOP_STRINGS: Path, BEAM, "stop.strings",
        "Stop strings never reach beam search.";
    TEMPERATURE_DIVIDES_THE_SUM: Path, BEAM, "beam.score-is-frozen",
        "In beam search, the temperature divides the whole sum again at each step.";
    MASKED_ROW_IS_RENORMALISED: Path, BEAM, "beam.score-is-frozen",
        "Bans come before the softmax, which the profile does not declare.";
    CACHE_IS_LEFT_WHEN_A_BEAM_FINISHES: Path, BEAM, "beam.cache-follows-parent",
        "The KV cache is not gathered at a step where a beam finishes.";
    INDEXED_ROWS_ARE_TAKEN_AS_PACKED: Path, APPLY, "mask.bans-unset-bits",
        "With `indices`, the stride of the logits is lost.";
    PARTIAL_CHARACTERS_ARE_MASKED: Path, CONSTRAINTS, "mask.allowed-next",
        "A token that is not whole UTF-8 is never in a mask.";
}
