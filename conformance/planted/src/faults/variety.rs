//! Bugs of beam sampling, of the diversity rate and of groups.

use super::{Fault, Kind, Source, ops};

faults! {
    VARIETY_REPORTED from Reported:

    TEMPERATURE_COMPOUNDS_BEAM_SCORE: Path, BEAM, "beam.score-is-frozen",
        "Beam sampling divides the running sum by the temperature at each step, so it grows geometrically."
        .at("https://github.com/huggingface/transformers/issues/14993");
    FINISHED_BEAM_RANK_USED_AS_ID: Slot, BEAM, "beam.score-is-frozen",
        "With a diversity rate and a width above 8, a finisher is scored from the beam whose index is its own rank."
        .at("https://github.com/NVIDIA/TensorRT-LLM/pull/15621");
}

faults! {
    VARIETY from Invented:

    BEAM_SAMPLING_DRAWS_NOTHING: Path, BEAM, "beam.drawn-candidates",
        "With a seed, a beam search still takes the best candidates.";
    BEAMS_ARE_DRAWN_WITH_REPLACEMENT: Path, BEAM, "beam.no-duplicates",
        "Beam sampling can draw one candidate twice.";
    DRAWN_CANDIDATES_STAY_UNSORTED: Path, BEAM, "beam.drawn-candidates",
        "It promises to rank drawn candidates by their sums, and leaves them in the order of their draws.";
    BEAM_DRAW_FORGETS_THE_SUM: Slot, BEAM, "beam.drawn-candidates",
        "A candidate is drawn by its token's probability alone, however poor its beam is.";
    PROMPTS_SHARE_THEIR_BEAM_DRAWS: Slot, BEAM, "beam.drawn-candidates",
        "Every prompt of a batch gets the same draws.";
    GUMBEL_NOISE_STAYS_IN_THE_SUM: Path, BEAM, "beam.score-is-frozen",
        "The noise that draws a candidate is left in its sum.";
    BEAM_TRUNCATES_BEFORE_THE_MASK: Path, BEAM, "beam.drawn-candidates",
        "Beam sampling truncates a row before the constraint and the minimum length have banned their tokens.";

    DIVERSITY_RATE_IS_SUBTRACTED: Path, BEAM, "beam.diversity-rate",
        "The rate counts against later beams, and not for them.";
    DIVERSITY_BONUS_STAYS_IN_THE_SUM: Path, BEAM, "beam.diversity-rate",
        "The bonus that ranks a candidate is left in its sum.";
    DIVERSITY_BONUS_COMES_AFTER_THE_CUT: Path, BEAM, "beam.diversity-rate",
        "The bonus only reorders the 2k candidates with the best sums.";
    DIVERSE_BEAMS_RANK_BY_SUM: Slot, BEAM, "beam.diversity-rate",
        "Live beams are sorted by their sums, so the next bonuses go to other beams.";
    STOP_TEST_TAKES_THE_FIRST_BEAM: Slot, BEAM, "beam.stop-test",
        "The stop test takes the first live beam for the best, which under a diversity rate it need not be.";

    DIVERSITY_PENALTY_COUNTS_A_TOKEN_ONCE: Path, BEAM, "beam.diversity-penalty",
        "A token that several earlier beams took loses the penalty only once.";
    ONLY_THE_PREVIOUS_GROUP_PENALISES: Slot, BEAM, "beam.diversity-penalty",
        "A group avoids the tokens of the group before it, and not those of all earlier groups.";
    DIVERSITY_PENALTY_CROSSES_PROMPTS: Slot, BEAM, "beam.diversity-penalty",
        "The counts of taken tokens are not cleared between the prompts of a batch.";
    STOPPED_GROUP_PENALISES_THE_PAD: SpecialId, BEAM, "beam.diversity-penalty",
        "The slots of a group that has stopped hold the pad id, which later groups count as taken.";
    DIVERSITY_PENALTY_FOLLOWS_THE_PROCESSORS: Path, BEAM, "beam.diversity-penalty",
        "The penalty is subtracted after the processors, so a temperature does not divide it.";
}
