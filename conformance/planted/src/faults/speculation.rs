//! Invented faults of drafts that have distributions, and of rows that have constraints of their own.

use super::{Fault, Kind, Source, ops};

faults! {
    SPECULATION from Invented:

    DRAFT_PROBS_GO_BY_DEPTH: Slot, VERIFY, "verify.acceptance",
        "A node reads the q of its depth, as in a chain.";
    DRAFT_PROBS_GET_THE_TARGETS_MASK: Path, VERIFY, "verify.acceptance",
        "q is renormalised over what the target allows, though the draft was drawn from all of it.";
    REJECTION_SAMPLES_THE_TARGET: Rollback, VERIFY, "verify.acceptance",
        "After a rejection the token is drawn from p, not from the residual.";
    RESIDUAL_DROPS_ONLY_THE_DRAFT: Rollback, VERIFY, "verify.acceptance",
        "The residual is p without the rejected token, whatever q is.";
    RESIDUAL_IS_NOT_RENORMALISED: Rollback, VERIFY, "verify.acceptance",
        "The next sibling is tried against max(0, p - q) as it is.";

    ROWS_SHARE_THE_FIRST_CONSTRAINT: Slot, DECODING, "batch.independent",
        "Every row follows the first row's constraint.";
    CONSTRAINTS_GO_TO_THE_FIRST_ROWS: Slot, DECODING, "batch.independent",
        "Masks are made for the constrained rows alone, and mask n is applied to row n.";
    FREE_ROW_KEEPS_AN_OLD_MASK: Slot, DECODING, "batch.independent",
        "A row without a constraint follows that of the row before it.";
    CONSTRAINTS_ARE_CACHED_BY_KIND: Slot, DECODING, "batch.independent",
        "A row follows the first constraint of its kind in the batch.";
    CONSTRAINT_STAYS_WITH_A_FREED_SLOT: Slot, GENERATE, "batch.independent",
        "A sequence that moves into a freed slot takes over the last one's matcher.";
}
