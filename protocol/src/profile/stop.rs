//! The choices of the end of a sequence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

choices! {
    /// The choices about the end of a sequence.
    StopChoices {
        /// Whether an output holds its EOS.
        eos_in_output: EosInOutput,
        /// Where a stop sequence or string may begin.
        match_from: MatchFrom,
        /// What happens when all that the constraint allows is banned by something else.
        conflict: Conflict,
    }
}

choice! {
    /// Whether an output holds its EOS. Built-in backends keep it under every profile.
    EosInOutput, known as KnownEosInOutput {
        /// It does.
        Kept,
        /// It does not.
        Dropped,
        /// Only where the width is 1.
        DroppedAboveWidthOne,
    }
}

choice! {
    /// Where a stop sequence or string may begin. It always ends in the newest token.
    MatchFrom {
        /// In the generated tokens.
        Generated,
        /// In the prompt too.
        Prompt,
    }
}

choice! {
    /// What happens when all that the constraint allows is -inf already, for every live beam of a prompt.
    Conflict {
        /// No token is left: the beams die, and any other decoding is refused as `no_allowed_token`.
        NoToken,
        /// The constraint wins: every token that it allows gets the value 0.
        ConstraintWins,
    }
}
