//! The choices of draft-tree traversal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

choices! {
    /// The choices of draft-tree traversal.
    TreeChoices {
        /// What a tree of no nodes gives.
        empty_tree: EmptyTree,
        /// The row of a node whose token its live parent does not allow.
        rejected_row: DeadRow,
        /// The row of a node whose token is an EOS that its live parent allows.
        eos_row: DeadRow,
        /// The row of any other node that is not live.
        cut_off_row: DeadRow,
        /// The bits of a row's last word beyond the vocabulary.
        padding_bits: PaddingBits,
        /// What a mask allows where a regular expression or a grammar forces the next bytes.
        forced_text: ForcedText,
    }
}

choice! {
    /// What a tree of no nodes gives.
    EmptyTree {
        /// No rows.
        NoRows,
        /// A refusal, as `invalid_tree`.
        Refused,
    }
}

choice! {
    /// What the row of a node that is not live holds.
    DeadRow, known as KnownDeadRow {
        /// No token.
        Zeros,
        /// Every token.
        Ones,
        /// The EOS ids.
        EosOnly,
        /// Whatever it held before.
        Unwritten,
        /// Nothing is promised, so it is not judged. Built-in backends write zeros.
        Any,
    }
}

choice! {
    /// The bits of a row's last word beyond the vocabulary.
    PaddingBits {
        /// They are 0.
        Zeros,
        /// Nothing is promised, so they are not judged. Built-in backends write 0.
        Any,
    }
}

choice! {
    /// What a mask allows where a regular expression or a grammar forces the next bytes.
    ForcedText {
        /// Every way to split them into tokens.
        EverySplit,
        /// That, or any one token whose bytes are all forced. Built-in backends allow every split.
        OneSplit,
    }
}
