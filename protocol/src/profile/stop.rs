//! The choices of the end of a sequence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Token;

choices! {
    /// The choices about the end of a sequence.
    StopChoices {
        /// Whether an output holds its EOS.
        eos_in_output: EosInOutput,
        /// Where a stop sequence or string may begin.
        match_from: MatchFrom,
        /// What `min_new_tokens` does to stop sequences and strings.
        minimum: Minimum,
        /// What happens when all that the constraint allows is banned by something else.
        conflict: Conflict,
        /// Whether EOS may come before the marker of a constraint that starts late.
        eos_before_marker: EosBeforeMarker,
        /// Whether stop sequences and strings count before that marker.
        before_marker: StopsBeforeMarker,
        /// What `ignore_eos` does.
        ignored_eos: IgnoredEos,
    }
}

impl StopChoices {
    #[doc(hidden)]
    pub fn departs_before_marker(self) -> bool {
        (self.eos_before_marker, self.before_marker) != Default::default()
    }

    /// The stop sequences of one token, if the minimum length bans them as it does EOS.
    #[doc(hidden)]
    pub fn banned_stops(self, sequences: &[Vec<Token>]) -> impl Iterator<Item = Token> {
        let is_banned = move |sequence: &&Vec<Token>| self.minimum != Minimum::BansEos && sequence.len() == 1;
        sequences.iter().filter(is_banned).map(|sequence| sequence[0])
    }

    /// Whether the minimum length bans or holds back one of these stop sequences.
    #[doc(hidden)]
    pub fn minimum_touches_stops(self, min_new_tokens: usize, sequences: &[Vec<Token>]) -> bool {
        let holds_some = self.minimum == Minimum::HoldsStops && !sequences.is_empty();
        min_new_tokens > 0 && (holds_some || self.banned_stops(sequences).next().is_some())
    }
}

choice! {
    /// What `min_new_tokens` does while fewer tokens than that precede a token.
    Minimum {
        /// It bans EOS, and stop sequences and strings count as usual.
        BansEos,
        /// It also bans each stop sequence of one token.
        BansStopTokens,
        /// It bans both, and no other stop sequence or string counts.
        HoldsStops,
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
        /// Without beams, the minimum length gives way if it alone leaves no token. Otherwise as `no_token`.
        MinimumYields,
    }
}

choice! {
    /// Whether EOS may come before the marker of a constraint that starts late.
    EosBeforeMarker {
        /// It may not, since the sequence does not match the constraint yet.
        Banned,
        /// It may: there is no mask until the marker.
        Allowed,
    }
}

choice! {
    /// Whether stop sequences and strings count before the marker of a constraint that starts late.
    StopsBeforeMarker {
        /// They count everywhere.
        Apply,
        /// One counts only if it begins after the marker.
        Wait,
    }
}

choice! {
    /// What `ignore_eos` does.
    IgnoredEos {
        /// An EOS id is an ordinary token.
        Ordinary,
        /// So is each stop sequence of one token.
        WithStopTokens,
        /// Every EOS id is banned.
        Banned,
    }
}
