//! Invented faults of bookkeeping: slots, blocks, empty rows and rollbacks.

use logitmus_protocol::profile::ShortList;

use super::{Fault, Kind, Source, ops};

faults! {
    STATE from Invented:

    PROCESSORS_READ_THE_SLOT: Slot, BEAM, "process.no-repeat-ngram",
        "Processors read the tokens that passed through the slot.";
    MATCHER_STAYS_WITH_THE_SLOT: Slot, BEAM, "constraint.output-obeys",
        "The constraint's state is not gathered by parent.";
    SUM_STAYS_WITH_THE_SLOT: Slot, BEAM, "beam.score-is-frozen",
        "A token's value is added to the sum of the slot that it lands in.";
    OUTPUT_IS_NOT_TRACED_BACK: Slot, BEAM, "beam.score-is-frozen",
        "A slot's own tokens are returned, with the score of the beam that ended there.";
    FINISHER_TAKES_THE_FIRST_SLOTS_TOKENS: Slot, BEAM, "beam.score-is-frozen",
        "An EOS is appended to the first slot's tokens, whoever its parent is.";
    CACHE_IS_GATHERED_IN_PLACE: Slot, BEAM, "beam.cache-follows-parent",
        "A parent's cache may be overwritten before its child has copied it.";
    CACHE_IS_GATHERED_A_STEP_LATE: Slot, BEAM, "beam.cache-follows-parent",
        "The cache is gathered by the parents of the step before.";
    ALL_SLOTS_START_LIVE: Slot, BEAM, "beam.no-duplicates",
        "All k copies of the prompt compete at the first step.";
    FIRST_PROMPT_TO_STOP_ENDS_THE_BATCH: Slot, BEAM, "batch.independent",
        "A batch has one flag for being done.";
    PENALTIES_STAY_WITH_A_FREED_SLOT: Slot, GENERATE, "batch.independent",
        "A sequence that moves into a freed slot is penalised for the last one's tokens.";
    CACHE_STAYS_WITH_A_FREED_SLOT: Slot, GENERATE, "batch.independent",
        "A sequence that moves into a freed slot leaves its cache behind.";
    DRAWS_STAY_WITH_A_FREED_SLOT: Slot, GENERATE, "sample.draw",
        "A sequence that moves into a freed slot takes the last one's draws.";
    REPEATS_SHARE_THEIR_DRAWS: Slot, GENERATE, "sample.frequencies",
        "All sequences of one prompt start from the same state of the generator.";
    ROWS_SHARE_THEIR_DRAWS: Slot, SAMPLE, "sample.draw",
        "Every row uses the first row's draws.";
    ROWS_SHARE_THE_FIRST_HISTORY: Slot, ROWS, "batch.independent",
        "Every row is processed with the first row's history.";
    NODE_ATTENDS_TO_ITS_SIBLINGS: Slot, VERIFY, "verify.greedy",
        "The model sees a node's earlier siblings as part of its history.";
    ROWS_GO_IN_THE_ORDER_OF_VISITS: Slot, TREE, "tree.live-row",
        "The nth node that is visited writes row n.";
    MASKS_GO_BY_PLACE_IN_INDICES: Slot, APPLY, "mask.bans-unset-bits",
        "The nth row that is named gets mask n.";

    STOP_SEQUENCE_ONLY_AT_BLOCK_END: Block, GENERATE, "stop.sequences",
        "Stop sequences are looked for at the end of a block alone.";
    BLOCK_OVERRUNS_THE_CAP: Block, GENERATE, "stop.max-length",
        "`max_new_tokens` is tested once a block, and nothing is cut off.";
    BLOCK_SHARES_ONE_HISTORY: Block, GENERATE, "verify.greedy",
        "Processors do not see the tokens of the block itself.";
    BLOCK_SHARES_ONE_MASK: Block, GENERATE, "constraint.output-obeys",
        "Every row of a block gets the first one's mask.";
    BLOCK_SHARES_ONE_LENGTH: Block, GENERATE, "stop.min-length",
        "EOS is banned throughout a block that begins below the minimum.";
    BONUS_FOLLOWS_A_DRAFTED_EOS: Block, VERIFY, "stop.nothing-after-eos",
        "Verification goes on below an accepted EOS.";
    NO_BONUS_AFTER_A_LEAF: Block, VERIFY, "verify.bonus",
        "A path that is accepted whole gets no token after it.";
    ONLY_THE_FIRST_CHILD_IS_TRIED: Block, VERIFY, "verify.bonus",
        "A tree is verified as a chain.";
    MATCHER_MISSES_THE_PREFIX: Block, VERIFY, "constraint.output-obeys",
        "The matcher is not given the tokens before the tree.";
    EVERY_POSITION_IS_PROCESSED: Block, PROCESS, "process.last-position-only",
        "At rank 3 the chain is applied to all positions.";
    FIRST_POSITION_IS_PROCESSED: Block, PROCESS, "process.last-position-only",
        "At rank 3 the chain is applied to position 0.";
    ACCEPT_SKIPS_A_REFUSED_TOKEN: Block, MATCHER, "mask.accept",
        "A call goes on to the tokens after one that it refused.";
    ROLLBACK_UNDOES_ONE_TOKEN: Block, MATCHER, "mask.rollback",
        "A rollback of any length undoes one token.";

    EMPTY_ROW_IS_SAMPLED_EVENLY: NoToken, SAMPLE, "sample.nothing-allowed",
        "A row with no support is replaced by a uniform one.";
    TOP_P_OF_AN_EMPTY_ROW_IS_NAN: NoToken, CUTS, "numbers.no-nan",
        "Top-p turns a row of -inf into NaN.";
    BAN_IS_THE_LOWEST_FLOAT: NoToken, CHAINS, "process.forbidden-tokens",
        "A forbidden token gets the lowest finite value, and so is taken when nothing else is left.";
    CONSTRAINT_ONLY_SUBTRACTS: NoToken, BEAM, "constraint.output-obeys",
        "What the constraint forbids loses 10,000, and fills slots for which nothing else is left.";
    DEAD_END_REFUSES_THE_SEARCH: NoToken, BEAM, "request.valid-is-answered",
        "One beam in a dead end fails the request, which the profile does not declare.";
    DEAD_BEAM_ENDS_THE_SEARCH: NoToken, BEAM, "beam.dies-alone",
        "A beam with no candidate takes all live beams with it.";
    DEAD_BEAM_IS_RETURNED: NoToken, BEAM, "stop.only-for-cause",
        "A beam with no candidate enters the list of finished hypotheses as it is.";
    DEAD_END_ALLOWS_EOS: NoToken, CONSTRAINTS, "constraint.eos-at-members",
        "Where nothing is allowed, EOS is.";
    DEAD_END_ROW_ALLOWS_ALL: NoToken, TREE, "tree.live-row",
        "A mask with no token is replaced by one with all.";
    EMPTY_MASK_IS_SKIPPED: NoToken, APPLY, "mask.bans-unset-bits",
        "A mask of zeros is taken for one that was never filled.";
    EMPTY_TREE_GIVES_A_ROW: NoToken, TREE, "tree.empty",
        "The root's row is written even if there is no root.";
    FILLER_IS_UNDECLARED: NoToken, BEAM, "beam.filler-is-marked",
        "A short list is padded with placeholder hypotheses, which the profile does not declare.";
    FILLER_COMES_FIRST: NoToken, BEAM, "beam.filler-is-marked",
        "A placeholder hypothesis stands in front of the real sequences."
        .declaring(|engine| engine.profile.beam.short_list = ShortList::Filler);
    ONLY_K_CANDIDATES_ARE_SEEN: NoToken, BEAM, "beam.best-candidates",
        "The slot of a beam that finishes is not refilled.";

    ROLLBACK_OF_ZERO_UNDOES_ALL: Rollback, MATCHER, "mask.rollback",
        "Rolling back no token goes back to the start, as a slice from -0 does.";
    ROLLBACK_KEEPS_THE_CACHED_MASK: Rollback, MATCHER, "mask.rollback",
        "The mask is computed again only when a token is accepted.";
    REFUSAL_UNDOES_A_TOKEN: Rollback, MATCHER, "mask.accept",
        "A refused token is undone though it was never taken.";
    REJECTED_TOKEN_IS_ROLLED_BACK: Rollback, TREE, "tree.live-row",
        "The walk undoes a token for a rejected node too, and its siblings start from too far up.";
    LAST_PATH_IS_NOT_ROLLED_BACK: Rollback, TREE, "tree.matcher-restored",
        "The walk undoes tokens only on its way to another node.";
    DRAFTED_EOS_IS_NOT_ROLLED_BACK: Rollback, TREE, "tree.matcher-restored",
        "A matcher that has ended ignores a rollback.";
    REJECTION_ENDS_THE_SIBLINGS: Rollback, TREE, "tree.live-row",
        "The walk leaves a parent at its first rejected child.";
    WALK_GOES_BELOW_A_REJECTION: Rollback, TREE, "tree.dead-row",
        "The children of a rejected node are walked as its siblings would be.";
    REJECTED_DRAFT_STAYS_IN_THE_CACHE: Rollback, GENERATE, "verify.greedy",
        "The cache is cut back one token too little after a rejection.";
    REJECTED_DRAFT_STAYS_PENALISED: Rollback, GENERATE, "verify.greedy",
        "A rejected draft stays in the history that processors see.";
    REJECTED_DRAFT_COUNTS_AS_LENGTH: Rollback, GENERATE, "stop.min-length",
        "A rejected draft counts towards the minimum length.";
    RESIDUAL_KEEPS_REJECTED_TOKENS: Rollback, DECODING, "verify.distribution",
        "After a rejection the whole row is sampled, so a draft has two chances.";
    RESIDUAL_REUSES_THE_FIRST_DRAW: Rollback, DECODING, "verify.distribution",
        "The draw that rejected the drafts also picks from the rest.";
}
