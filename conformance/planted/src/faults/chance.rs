//! Invented bugs of an engine's own generator, and small biases that only its seeded path has.

use super::{Fault, Kind, Source, ops};

faults! {
    CHANCE from Invented:

    SAMPLER_IS_3_PERCENT_OFF: Boundary, SAMPLE, "sample.frequencies",
        "The likeliest token is drawn 3% too seldom.";
    GENERATION_IS_3_PERCENT_OFF: Boundary, GENERATE, "sample.frequencies",
        "The same, in a generation.";
    RESIDUAL_IS_3_PERCENT_OFF: Boundary, VERIFY, "verify.distribution",
        "The same, after a rejection.";
    VERIFIER_ACCEPTS_3_PERCENT_LESS: Boundary, VERIFY, "verify.distribution",
        "A certain draft is accepted 3% too seldom.";
    SPECULATION_ACCEPTS_3_PERCENT_LESS: Boundary, GENERATE, "verify.distribution",
        "The same, in a generation.";
    RATIO_IS_3_PERCENT_LOW: Boundary, VERIFY, "verify.acceptance",
        "The same, for a draft that has a distribution.";
    TEMPERATURE_IS_1_PERCENT_HIGH: Boundary, SAMPLE, "sample.frequencies",
        "The sampler's temperature is 1% too high.";
    UNIFORMS_ARE_F16: Boundary, SAMPLE, "sample.frequencies",
        "Draws are rounded to f16.";
    GUMBEL_NOISE_IS_F16: Boundary, SAMPLE, "sample.frequencies",
        "Gumbel noise is made from uniforms in f16, and so has no long tail.";
    GUMBEL_SUM_IS_F16: Boundary, SAMPLE, "sample.frequencies",
        "A logit and its Gumbel noise are added in f16.";
    RARE_TAIL_IS_NEVER_DRAWN: Boundary, SAMPLE, "sample.frequencies",
        "A token of probability below 1e-5 stays in the support, and is never drawn.";
    LIKELY_DRAFT_IS_ALWAYS_ACCEPTED: Boundary, VERIFY, "verify.distribution",
        "A drafted token of probability 0.999 or more is accepted without a draw.";
    SPECULATION_ACCEPTS_A_LIKELY_DRAFT: Boundary, GENERATE, "verify.distribution",
        "The same from 0.99, in a generation.";
    UNLIKELY_DRAFT_IS_ALWAYS_REJECTED: Boundary, VERIFY, "verify.distribution",
        "A drafted token of probability below 0.001 is rejected without a draw.";
    SPECULATION_REJECTS_AN_UNLIKELY_DRAFT: Boundary, GENERATE, "verify.distribution",
        "The same below 0.01, in a generation.";
    HIGH_RATIO_IS_ALWAYS_ACCEPTED: Boundary, VERIFY, "verify.acceptance",
        "A draft with p/q of 0.99 or more is accepted without a draw.";
    LOW_RATIO_IS_ALWAYS_REJECTED: Boundary, VERIFY, "verify.acceptance",
        "A draft with p/q below 0.01 is rejected without a draw.";

    NOISE_REPEATS_EVERY_1024: Path, DRAWS, "sample.independent",
        "Seeded noise comes from a table of 1,024 draws.";
    NOISE_REPEATS_EVERY_4096: Path, DRAWS, "sample.independent",
        "Seeded noise comes from a table of 4,096 draws.";
    NOISE_REPEATS_EVERY_65536: Path, DRAWS, "sample.independent",
        "The generator's counter has 16 bits.";
    DRAWS_COME_IN_ANTITHETIC_PAIRS: Path, DRAWS, "sample.independent",
        "Each second draw is 1 less the one before it.";
    SECOND_BLOCK_MIRRORS_THE_FIRST: Path, DRAWS, "sample.independent",
        "Each second block of 4,096 draws is 1 less the one before it.";
    DRAWS_ARE_STRATIFIED: Path, DRAWS, "sample.independent",
        "Each block of 4,096 draws has one from each of as many intervals, in a scattered order.";
    ROWS_SHARE_A_GENERATOR: Slot, DRAWS, "sample.independent",
        "Every row starts from the same state of the generator.";
    GENERATORS_WRAP_AT_256_ROWS: Slot, DRAWS, "sample.independent",
        "Row 256 has the generator of row 0, and so on.";
    ROWS_ARE_ONE_DRAW_APART: Slot, DRAWS, "sample.independent",
        "The row is added to the counter, so each row has the draws of the one before it, a step earlier.";
    STEP_1024_REUSES_THE_FIRST_DRAW: Path, GENERATE, "sample.independent",
        "A sequence's noise is indexed by its position modulo 1,024.";
    LATE_STEP_REUSES_THE_LAST_DRAW: Path, GENERATE, "sample.independent",
        "Each 16th step uses the draw of the step before it.";
    COIN_ALSO_PICKS_FROM_THE_RESIDUAL: Rollback, VERIFY, "verify.acceptance",
        "The draw that rejected a sampled draft also picks from max(0, p - q).";
    LEVELS_SHARE_THEIR_COIN: Block, VERIFY, "verify.distribution",
        "One draw decides the acceptance at every level.";
}
