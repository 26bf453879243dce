//! Faults of structured outputs: at the marker of a constraint that starts late, and in a schema's compiler.

use super::{Fault, Kind, Source, ops};

faults! {
    REPORTED_AT_MARKERS from Reported:

    ROWS_AFTER_THE_MARKER_ARE_FREE: Block, DECODING, "constraint.output-obeys",
        "A block that begins before the marker is not masked, even in its rows after the marker."
        .at("https://github.com/vllm-project/vllm/pull/36138");
    BONUS_ROW_AFTER_THE_MARKER_IS_FREE: Block, DECODING, "constraint.output-obeys",
        "Where the marker comes inside a block, that block's bonus row is not masked."
        .at("https://github.com/vllm-project/vllm/pull/44297");
    MARKER_INSIDE_A_BLOCK_IS_MISSED: Block, GENERATE, "constraint.output-obeys",
        "The marker is looked for only at the end of a block, so later blocks are not masked."
        .at("https://github.com/vllm-project/vllm/pull/44993");
    TOKENS_AFTER_THE_MARKER_SKIP_THE_MATCHER: Block, GENERATE, "constraint.output-obeys",
        "The matcher never gets what followed the marker in its block, so the first token is doubled."
        .at("https://github.com/vllm-project/vllm/pull/48516");
}

faults! {
    STRUCTURED from Invented:

    MARKER_IN_THE_PROMPT_COUNTS: Path, ENDINGS, "sample.greedy",
        "A marker in an earlier turn of the prompt starts the constraint.";
    MARKER_MAY_BEGIN_IN_THE_PROMPT: Path, ENDINGS, "sample.greedy",
        "The end of the prompt and the first generated token count as a marker.";
    MARKER_IS_ITS_LAST_TOKEN: Text, CONSTRAINTS, "mask.allowed-next",
        "Of a marker of several tokens, only the last is looked for.";
    MISMATCH_FORGETS_THE_MARKER: Text, CONSTRAINTS, "mask.allowed-next",
        "A token that breaks off a marker cannot begin or continue another.";
    CONSTRAINT_STARTS_A_TOKEN_LATE: Length, CONSTRAINTS, "mask.allowed-next",
        "The first token after the marker is free, and the matcher never gets it.";
    MATCHER_IS_GIVEN_THE_MARKER: Length, CONSTRAINTS, "mask.allowed-next",
        "The marker's last token also counts as the first of the member, where it can.";
    EOS_MAY_PRECEDE_THE_MARKER: SpecialId, CONSTRAINTS, "constraint.eos-at-members",
        "There is no mask before the marker, though the profile says that EOS is banned there.";
    STOP_RULES_WAIT_FOR_THE_MARKER: Path, STOPS, "stop.sequences",
        "Stop rules are off before the marker, though the profile says that they apply.";
    ROLLBACK_KEEPS_THE_MARKER: Rollback, MASKS, "mask.rollback",
        "The flag that the marker has come is not rolled back, so it reaches the marker's siblings.";
    REJECTED_MARKER_COUNTS: Rollback, GENERATE, "verify.greedy",
        "A drafted marker starts the constraint, though it is rejected.";
    ONE_BEAMS_MARKER_STARTS_ALL: Slot, BEAM, "beam.best-candidates",
        "The flag that the marker has come belongs to the request, and not to a beam.";

    SCHEMA_IGNORES_REQUIRED: Path, CONSTRAINTS, "schema.finished-is-valid",
        "`required` is accepted and ignored.";
    SCHEMA_IGNORES_MAX_ITEMS: Path, CONSTRAINTS, "schema.finished-is-valid",
        "`maxItems` is accepted and ignored.";
    SCHEMA_IGNORES_PATTERN: Path, CONSTRAINTS, "schema.finished-is-valid",
        "`pattern` is accepted and ignored.";
    SCHEMA_IGNORES_LENGTH_BESIDE_PATTERN: Path, CONSTRAINTS, "schema.finished-is-valid",
        "Where a string has a `pattern`, its `maxLength` is dropped.";
    SCHEMA_BOUND_IS_NEVER_EXCLUSIVE: Boundary, CONSTRAINTS, "schema.finished-is-valid",
        "`exclusiveMinimum` is read as `minimum`.";
    SCHEMA_BOUND_IS_ALWAYS_EXCLUSIVE: Boundary, CONSTRAINTS, "schema.plain-is-possible",
        "`maximum` is read as `exclusiveMaximum`.";
    SCHEMA_ONE_OF_IS_ANY_OF: Path, CONSTRAINTS, "schema.finished-is-valid",
        "`oneOf` is read as `anyOf`.";
    SCHEMA_TAKES_FIRST_OF_ALL_OF: Path, CONSTRAINTS, "schema.finished-is-valid",
        "Only the first schema of an `allOf` is compiled.";
    SCHEMA_TAKES_FIRST_TYPE: Path, CONSTRAINTS, "schema.plain-is-possible",
        "Of a list of types, only the first is allowed.";
    SCHEMA_REQUIRES_EVERY_PROPERTY: Path, CONSTRAINTS, "schema.plain-is-possible",
        "An optional property cannot be left out.";
    SCHEMA_MASK_OMITS_CLOSING_PAIRS: Text, CONSTRAINTS, "schema.plain-is-possible",
        "A token that closes both a string and an object is accepted, but is never in the mask.";
    SCHEMA_ENUM_IS_NOT_ESCAPED: Text, CONSTRAINTS, "schema.no-dead-end",
        "The strings of an `enum` go into the grammar as they are, quotes and line ends included.";
}
