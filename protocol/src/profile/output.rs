//! The choices of what an output shows: its text, its log-probabilities and its token counts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

choices! {
    /// The choices of text, log-probabilities and token counts. Each has the value `any`, under which every
    /// other value passes and the oracle does as under the first. [`Self::open`] is for an unknown engine.
    OutputChoices {
        /// Whether special tokens are in the text, where the request does not say.
        special_tokens: SpecialTokens,
        /// Whether a final EOS is in the text.
        eos_text: EosText,
        /// Whether a stop sequence is in the text.
        stop_sequence_text: StopSequenceText,
        /// Which of several stops that end in the last token cuts the text.
        overlapping_stops: OverlappingStops,
        /// How many U+FFFD stand for invalid bytes.
        invalid_bytes: InvalidBytes,
        /// What becomes of bytes at the end that are no character.
        broken_end: BrokenEnd,
        /// Whether a space at the start is in the text.
        leading_space: LeadingSpace,
        /// The row that log-probabilities are taken from.
        logprobs: LogprobsStage,
        /// Whether a final EOS has a log-probability entry.
        eos_entry: EosEntry,
        /// Which of the tokens that a stop cuts have entries.
        cut_entries: CutEntries,
        /// Whether a final EOS counts as a generated token.
        eos_usage: EosUsage,
    }
}

impl OutputChoices {
    /// Every choice at `any`.
    pub fn open() -> Self {
        Self {
            special_tokens: SpecialTokens::Any,
            eos_text: EosText::Any,
            stop_sequence_text: StopSequenceText::Any,
            overlapping_stops: OverlappingStops::Any,
            invalid_bytes: InvalidBytes::Any,
            broken_end: BrokenEnd::Any,
            leading_space: LeadingSpace::Any,
            logprobs: LogprobsStage::Any,
            eos_entry: EosEntry::Any,
            cut_entries: CutEntries::Any,
            eos_usage: EosUsage::Any,
        }
    }
}

/// Declares a choice that can be left open.
macro_rules! open_choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $value:ident,)* }) => {
        choice! {
            $(#[$doc])*
            $name {
                $($(#[$value_doc])* $value,)*
                /// Whichever of these.
                Any,
            }
        }

        #[doc(hidden)]
        impl $name {
            /// Every value but `Any`.
            pub const DEFINITE: &[Self] = &[$(Self::$value,)*];

            /// The definite values that pass under this one.
            pub fn admitted(&self) -> &[Self] {
                if *self == Self::Any { Self::DEFINITE } else { std::slice::from_ref(self) }
            }
        }
    };
}

open_choice! {
    /// Whether special tokens are in the text, where the request does not say.
    SpecialTokens {
        /// They are not.
        Skipped,
        /// They are.
        Kept,
    }
}

open_choice! {
    /// Whether a final EOS is in the text.
    EosText {
        /// It never is.
        Hidden,
        /// It is, unless it is a special token that is skipped.
        Shown,
    }
}

open_choice! {
    /// Whether the stop sequence that ended a sequence is in its text.
    StopSequenceText {
        /// The text ends before it.
        Cut,
        /// The text ends with it.
        Kept,
    }
}

open_choice! {
    /// Which of several stops that end in the last token cuts the text.
    OverlappingStops {
        /// The one that begins first.
        FirstToBegin,
        /// The one that ends first; of those that end together, the first listed.
        FirstToEnd,
    }
}

open_choice! {
    /// How many U+FFFD stand for invalid bytes.
    InvalidBytes {
        /// One for each longest run that could begin a character, as the Unicode Standard recommends.
        EachRun,
        /// One for each byte.
        EachByte,
    }
}

open_choice! {
    /// What becomes of bytes that are no character, at the end of a text that no stop string cuts.
    BrokenEnd {
        /// They are replaced like any others.
        Replaced,
        /// The beginning of a character is dropped.
        IncompleteDropped,
        /// All are dropped.
        InvalidDropped,
    }
}

open_choice! {
    /// Whether a space at the start is in the text.
    LeadingSpace {
        /// It is.
        Kept,
        /// One is dropped.
        Dropped,
    }
}

open_choice! {
    /// The row that log-probabilities are taken from.
    LogprobsStage {
        /// The model's own.
        Raw,
        /// After the bans, and the processors other than temperature and truncation.
        Penalised,
        /// After the bans, and the processors other than truncation.
        Untruncated,
        /// The row that the token is chosen from.
        Processed,
    }
}

open_choice! {
    /// Whether a final EOS has a log-probability entry.
    EosEntry {
        /// It has.
        Present,
        /// It has not.
        Absent,
    }
}

open_choice! {
    /// Which of the tokens that a stop cuts have entries. `Any` also admits every number in between.
    CutEntries {
        /// All.
        All,
        /// Only one that keeps part of its text.
        PartlyShown,
        /// None.
        None,
    }
}

open_choice! {
    /// Whether a final EOS counts as a generated token.
    EosUsage {
        /// It does.
        Counted,
        /// It does not.
        Uncounted,
    }
}
