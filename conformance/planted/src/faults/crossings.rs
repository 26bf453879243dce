//! Bugs that need a feature together with a size, or with a draft.

use super::{Fault, Kind, Source, ops};

faults! {
    CROSSINGS_OBSERVED from Observed:

    DRAFT_HIDES_THE_PROMPT: Path, GENERATE, "verify.greedy",
        "With a draft, processors see only the last token of the prompt.";
}

faults! {
    CROSSINGS from Invented:

    TILE_KEEPS_K_CANDIDATES: Path, BEAM, "beam.best-candidates",
        "Above 1,024 tokens, each tile hands on k candidates, with no room for those that finish.";
    TILE_KEEPS_64_CANDIDATES: Path, BEAM, "beam.best-candidates",
        "Above 1,024 tokens, each tile hands on at most 64 candidates of a beam.";
    GENERATION_FORGETS_A_LONG_PROMPT: Path, GENERATE, "sample.greedy",
        "In a generation, processors see only the last 16,384 tokens of the prompt.";
    PREFILL_CHUNKS_COUNT_AS_STEPS: Path, GENERATE, "stop.min-length",
        "Each further chunk of 8,192 prompt tokens counts towards the minimum length.";
}
