//! Faults that real engines show, each under the name of an engine that has or had it.

use logitmus_protocol::profile::{Candidates, ShortList};

use super::{Fault, Kind, Source, ops};

faults! {
    OBSERVED from Observed:

    FILLER_COUNTS_AS_FINISHED: NoToken, BEAM, "beam.stop-test",
        "Idle slots help to fill the list of finished hypotheses, so the search stops and members are lost (transformers)."
        .declaring(|engine| engine.profile.beam.short_list = ShortList::Filler);
    EMPTY_ROW_EVICTS_HEALTHY_BEAMS: NoToken, BEAM, "beam.dies-alone",
        "A row of -inf becomes NaN, which outranks every real candidate (transformers).";
    PADDING_COUNTS_AS_HISTORY: SpecialId, BEAM, "batch.independent",
        "Processors see the padding in front of a short prompt (transformers).";
    BANNED_TOKEN_COMES_AT_NO_COST: NoToken, BEAM, "process.ban-holds",
        "A beam with every token banned takes token 0 for free (CTranslate2).";
    EOS_CANDIDATES_REFILL_THE_SLOTS: NoToken, BEAM, "stop.nothing-after-eos",
        "With too few other candidates, those that took EOS stay live (CTranslate2)."
        .declaring(|engine| engine.profile.beam.candidates = Candidates::TwiceWidth);
    LONGER_PROMPT_COUNTS_AS_GENERATED: Length, BEAM, "batch.independent",
        "Lengths are counted from the end of the batch's shortest prompt (CTranslate2).";
    MASK_COMES_AFTER_THE_TOP_2K: Path, BEAM, "beam.best-candidates",
        "A row is cut to its best 2k tokens before anything is banned (vLLM).";
    BEAM_IGNORES_THE_CONSTRAINT: Path, BEAM, "constraint.output-obeys",
        "The constraint never reaches beam search (vLLM).";
    VACANT_SLOTS_KEEP_OLD_TOKENS: NoToken, BEAM, "beam.best-candidates",
        "Slots that 2k candidates do not fill go on with old tokens (ONNX Runtime GenAI)."
        .declaring(|engine| engine.profile.beam.candidates = Candidates::TwiceWidth);
    SHORT_LIST_REPEATS_A_SEQUENCE: NoToken, BEAM, "beam.no-duplicates",
        "A short list is made up with unmarked copies (ONNX Runtime GenAI).";
    ONE_MATCHER_FOLLOWS_THE_BEST_BEAM: Slot, BEAM, "constraint.output-obeys",
        "All beams share a matcher, which is given the first beam's tokens (TensorRT-LLM).";
    APPLY_WRITES_WHOLE_WORDS: Length, APPLY, "mask.touches-nothing-else",
        "The padding bits of a mask ban what lies behind its row (xgrammar).";
    APPLY_IGNORES_MASK_STRIDE: Path, APPLY, "mask.bans-unset-bits",
        "Strided masks are read as packed ones (xgrammar).";
    MASK_OMITS_TOKEN_THAT_CLOSES_RULES: Block, CONSTRAINTS, "tree.live-row",
        "A token of several bytes that completes the text is accepted, yet not in the mask (xgrammar).";
    DEEP_CHAIN_EXHAUSTS_THE_STACK: Path, TREE, "request.valid-is-answered",
        "The walk fails below a depth of 10,000 (xgrammar).";
    ALTERNATIVES_MERGE_INTO_A_RANGE: Path, CONSTRAINTS, "tree.live-row",
        "Two tokens that lead to one state let in all that lie between them (xgrammar).";
    LINKS_ARE_NOT_CHECKED: Length, TREE, "tree.malformed-is-refused",
        "A child beyond the last node is not noticed (xgrammar).";
    TOKEN_AT_VOCAB_SIZE_BREAKS_THE_MATCHER: Boundary, TREE, "tree.matcher-restored",
        "A draft equal to the vocabulary's size leaves the matcher in an error state (llguidance).";
    FORCED_TOKEN_IS_NOT_ROLLED_BACK: Rollback, TREE, "tree.matcher-restored",
        "A token that was the only one allowed is never undone (llguidance).";
}
