//! Invented faults at an edge: lengths, special ids and numbers.

use super::{Fault, Kind, Source, ops};

faults! {
    BOUNDARIES from Invented:

    CAP_IS_ONE_LATE: Length, STOPS, "stop.max-length",
        "One token more than `max_new_tokens` is generated.";
    CAP_COUNTS_THE_PROMPT: Length, STOPS, "stop.only-for-cause",
        "The prompt uses up part of `max_new_tokens`.";
    CAP_OUTRANKS_OTHER_REASONS: Length, STOPS, "stop.finish-reason",
        "Whatever ends at `max_new_tokens` is said to end by length.";
    MINIMUM_COUNTS_THE_EOS: Length, STOPS, "stop.min-length",
        "EOS is released one token early.";
    MINIMUM_COUNTS_THE_PROMPT: Length, STOPS, "stop.min-length",
        "The prompt counts towards the minimum length.";
    LENGTH_LEAVES_OUT_THE_EOS: Length, BEAM, "beam.score-is-frozen",
        "A sum is divided by the length without EOS.";
    SCORES_TAKE_THE_LONGEST_LENGTH: Length, BEAM, "beam.score-is-frozen",
        "Returned scores are divided by the length of the padded row.";
    RESULT_IS_SORTED_BY_SUM: Length, BEAM, "beam.best-first",
        "The result is ordered without regard to length.";
    NEVER_IS_TAKEN_FOR_HEURISTIC: Length, BEAM, "beam.stop-test",
        "The test `never` uses the present length.";
    NEVER_LOOKS_AHEAD_AT_ANY_PENALTY: Length, BEAM, "beam.stop-test",
        "The test `never` uses `max_new_tokens` under a negative length penalty too.";
    STOP_TEST_IS_A_TOKEN_AHEAD: Length, BEAM, "beam.stop-test",
        "The stop test divides by the length of the next step.";
    POOL_IS_FULL_AT_NUM_RETURN: Length, BEAM, "beam.stop-test",
        "The stop test waits only for as many sequences as are returned.";
    NUM_RETURN_IS_IGNORED: Length, BEAM, "protocol.reply-shape",
        "All k sequences are returned.";
    STOP_RULE_BEGINS_IN_THE_PROMPT: Length, STOPS, "stop.only-for-cause",
        "A stop rule may begin in the prompt, which the profile does not declare.";
    STOP_WINDOW_COUNTS_CHARACTERS: Length, STOPS, "stop.strings",
        "The text that is kept for a stop string is measured in characters and cut in bytes.";
    NGRAM_SKIPS_THE_NEWEST: Length, CHAINS, "process.no-repeat-ngram",
        "The n-gram that ends the history is not counted.";
    BAD_WORD_NEEDS_A_LONGER_HISTORY: Length, CHAINS, "process.bad-words",
        "A bad word is skipped if the history is no more than its stem.";
    REPETITION_COMPOUNDS: Length, CHAINS, "process.repetition-penalty",
        "A token is penalised once for each time that it occurs.";
    TOP_K_KEEPS_ONE_MORE: Length, CUTS, "process.top-k",
        "The cut is at index k, counted from 0.";
    LAST_PARTIAL_WORD_IS_NOT_FILLED: Length, MASKS, "mask.allowed-next",
        "The number of words to fill is rounded down.";
    ROOT_TOKEN_IS_CONSUMED: Length, TREE, "tree.live-row",
        "The root's token is accepted a second time.";

    MINIMUM_BANS_ONE_EOS: SpecialId, STOPS, "stop.min-length",
        "Of several EOS ids, only the first is held back.";
    MASK_HAS_ONE_EOS: SpecialId, CONSTRAINTS, "mask.allowed-next",
        "Of several EOS ids, a mask has only the lowest.";
    EOS_ZERO_IS_TAKEN_FOR_NONE: SpecialId, ENDINGS, "stop.nothing-after-eos",
        "The EOS id 0 ends nothing.";
    EOS_IN_THE_PROMPT_ENDS: SpecialId, GENERATE, "stop.only-for-cause",
        "The whole row is searched for EOS, the prompt included.";
    STOP_OUTRANKS_EOS: SpecialId, STOPS, "stop.finish-reason",
        "An EOS that completes a stop rule is reported as a stop.";
    ONE_EOS_FINISHES_A_STEP: SpecialId, BEAM, "beam.finishers",
        "Only a step's best EOS candidate enters the list of finished hypotheses.";
    ONLY_LEAVES_ARE_MEMBERS: SpecialId, CONSTRAINTS, "constraint.eos-at-members",
        "EOS is not allowed after a member that another member continues.";
    PAD_ENDS_A_SEQUENCE: SpecialId, STOPS, "stop.only-for-cause",
        "The pad id is taken for an EOS id.";
    PAD_IS_BANNED: SpecialId, GENERATE, "sample.greedy",
        "The pad id is never generated.";
    PAD_IS_STRIPPED_FROM_THE_HISTORY: SpecialId, GENERATE, "process.no-repeat-ngram",
        "Processors do not see the pad id, even where it is a real token.";
    PENALTY_SKIPS_TOKEN_ZERO: SpecialId, CHAINS, "process.repetition-penalty",
        "Token 0 in a history is taken for padding.";
    NEGATIVE_DRAFT_COUNTS_FROM_THE_END: SpecialId, TREE, "tree.dead-row",
        "The draft -1 is taken for the last token.";
    PADDING_BITS_ARE_SET: SpecialId, MASKS, "tree.padding-bits",
        "The bits beyond the vocabulary are 1, which the profile does not declare.";
    ROOT_SIBLING_IS_IGNORED: SpecialId, TREE, "tree.malformed-is-refused",
        "The root's link to a sibling is never read.";

    DRAW_OF_ZERO_TAKES_TOKEN_ZERO: Boundary, DRAWS, "process.ban-holds",
        "The first running total that is at least the draw wins, even that of a banned token.";
    SHARES_CLOSE_AT_THE_TOP: Boundary, DRAWS, "sample.draw",
        "A draw on the edge between two shares goes to the lower.";
    LARGEST_DRAW_FALLS_OFF_THE_END: Boundary, DRAWS, "process.ban-holds",
        "A draw is rounded to f32, where it may be 1, and then takes the vocabulary's last token.";
    DRAWS_GO_BY_RANK: Boundary, DRAWS, "sample.draw",
        "Shares are laid out best first, which the profile does not declare.";
    GENERATOR_GIVES_EIGHT_BITS: Boundary, DRAWS, "sample.frequencies",
        "Draws are multiples of 1/256, as in bf16.";
    SAMPLER_DROPS_RARE_TOKENS: Boundary, SAMPLE, "sample.support",
        "A token below 1/10,000 of the best one's probability is never drawn.";
    ARGMAX_STARTS_FROM_ZERO: Boundary, DRAWS, "sample.greedy",
        "The search for the best value starts from 0, so a row of negative values gives token 0.";
    TWIN_SIBLINGS_COUNT_TWICE: Boundary, VERIFY, "verify.distribution",
        "A token that two siblings drafted gets two shares.";
    LAST_TWIN_IS_ACCEPTED: Boundary, VERIFY, "verify.drafted-path",
        "Of two siblings with the chosen token, the later is accepted.";
    TOP_K_CUTS_TIES: Boundary, CUTS, "process.top-k",
        "Ties with the k-th token are cut, which the profile does not declare.";
    TOP_P_DROPS_THE_CROSSING_TOKEN: Boundary, CUTS, "process.top-p",
        "The token with which the mass reaches p is not kept.";
    TOP_P_OF_ONE_TRUNCATES: Boundary, CUTS, "process.top-p",
        "With p = 1, the tail is cut once the mass rounds to 1.";
    MIN_P_IS_STRICT: Boundary, CUTS, "process.min-p",
        "A token at exactly p times the best is banned.";
    TEMPERATURE_HAS_A_FLOOR: Boundary, CHAINS, "process.temperature",
        "A temperature below 0.01 is raised to that.";
    REPETITION_DIVIDES_NEGATIVES: Boundary, CHAINS, "process.repetition-penalty",
        "A negative value is divided too, and so rewarded.";
    NEGATIVE_PRESENCE_IS_OFF: Boundary, CHAINS, "process.presence-penalty",
        "The presence penalty applies only if it is above 0.";
    UNDECLARED_HALF_LOGITS: Boundary, CHAINS, "process.temperature",
        "Processors compute in f16, and the handshake says f32.";
    UNDECLARED_HALF_SUMS: Boundary, BEAM, "beam.score-is-frozen",
        "Sums are kept in f16, and the handshake says f32.";
    SOFTMAX_KEEPS_THE_MAXIMUM: Boundary, BEAM, "beam.best-candidates",
        "The softmax does not subtract the maximum, so large logits overflow.";
    MASK_MULTIPLIES_INFINITY: Boundary, APPLY, "numbers.no-nan",
        "A mask is applied by adding 0 or 1 times -inf.";
    SIGN_BIT_IS_LOST: Boundary, MASKS, "mask.allowed-next",
        "Bit 31 of a word is never set.";
    RANK_K_PLUS_ONE_FINISHES: Boundary, BEAM, "beam.finishers",
        "A candidate may finish from one rank too far down.";
    EQUAL_SUMS_ARE_MERGED: Boundary, BEAM, "beam.best-candidates",
        "Of candidates with one sum, only the first goes on.";
    FULL_POOL_ADMITS_NOBODY: Boundary, BEAM, "beam.pool-keeps-best",
        "A full list of finished hypotheses keeps what it has.";
    STOP_TEST_TAKES_THE_WORST_BEAM: Boundary, BEAM, "beam.stop-test",
        "The stop test asks whether the worst live beam could still enter the list of finished hypotheses.";
    LENGTH_PENALTY_ZERO_IS_TAKEN_FOR_UNSET: Boundary, BEAM, "beam.score-is-frozen",
        "A length penalty of 0 is replaced by the default.";
    WIDTH_ZERO_IS_TAKEN_FOR_ONE: Boundary, BEAM, "request.invalid-is-refused",
        "A width of 0 is answered as a width of 1.";
}
