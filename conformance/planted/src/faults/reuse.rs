//! Faults in what an engine keeps from one request to the next.

use super::{Fault, Kind, Source, ops};

faults! {
    REUSE_REPORTED from Reported:

    BEAM_SUMS_FROM_WRONG_SLOT: Reuse, BEAM, "request.independent",
        "Above width 8, a search starts from the running sum that the search before it left."
        .at("https://github.com/NVIDIA/TensorRT-LLM/pull/2787");
}

faults! {
    REUSE from Invented:

    STOP_TEXT_OUTLIVES_ITS_REQUEST: Reuse, STOPS, "request.independent",
        "A stop string may begin in the text of the request before.";
    STOP_TOKENS_OUTLIVE_THEIR_REQUEST: Reuse, STOPS, "request.independent",
        "A stop sequence may begin in the tokens of the request before.";
    PENALTIES_OUTLIVE_THEIR_REQUEST: Reuse, GENERATE, "request.independent",
        "Processors also see what the request before generated from another prompt.";
    POOL_OUTLIVES_ITS_REQUEST: Reuse, BEAM, "request.independent",
        "The best finished hypothesis of the search before stays, if the width and the vocabulary are the same.";
    BIAS_IS_NOT_CLEARED: Reuse, CHAINS, "request.independent",
        "A request without a logit bias gets that of the request before.";
    MINIMUM_IS_NOT_CLEARED: Reuse, STOPS, "request.independent",
        "A request without a minimum length gets that of the request before.";
    INDICES_ARE_NOT_CLEARED: Reuse, APPLY, "request.independent",
        "A call without `indices` masks the rows that the call before named.";
    REFUSED_TREE_KEEPS_ITS_PREFIX: Reuse, TREE, "request.independent",
        "A malformed tree is refused after the matcher has taken its prefix, and the next tree starts there.";
    CHAIN_KEY_LACKS_THE_VALUES: Reuse, CHAINS, "request.independent",
        "The chain of the request before is kept if its kinds are the same.";
    CHAIN_KEY_LACKS_THE_ORDER: Reuse, CHAINS, "request.independent",
        "The chain of the request before is kept if it has the same processors in any order.";
    PREFIX_KEY_IS_THE_LAST_BLOCK: Reuse, STOPS, "request.independent",
        "The KV cache of the request before is kept if the prompt has the same length and last 16 tokens.";
    CONSTRAINT_KEY_LACKS_THE_BYTES: Reuse, MATCHER, "mask.allowed-next",
        "A compiled constraint is kept for any vocabulary of the same size.";
    CONSTRAINT_KEY_LACKS_THE_EOS_IDS: Reuse, MATCHER, "mask.allowed-next",
        "A compiled constraint is kept whatever the EOS ids are.";
    CONSTRAINT_KEY_LACKS_THE_KIND: Reuse, MATCHER, "mask.allowed-next",
        "A pattern and a grammar of the same text share one compiled constraint.";
    CONSTRAINT_KEY_IS_CUT_SHORT: Reuse, MATCHER, "mask.allowed-next",
        "A compiled constraint is found by the first 256 bytes of its text.";
}
