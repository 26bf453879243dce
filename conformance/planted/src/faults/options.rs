//! Invented bugs of typical-p, `min_keep`, penalty windows, `ignore_eos` and `fill`.

use super::{Fault, Kind, Source, ops};

faults! {
    OPTIONS from Invented:

    TYPICAL_ENTROPY_IS_IN_BITS: Boundary, CUTS, "process.typical-p",
        "The entropy is in bits, and the log-probabilities are not.";
    TYPICAL_ALWAYS_KEEPS_THE_BEST: Path, CUTS, "process.typical-p",
        "The best token stays, as it does under top-p.";
    TYPICAL_DROPS_THE_CROSSING_TOKEN: Boundary, CUTS, "process.typical-p",
        "The token with which the prefix reaches p is banned.";
    MIN_KEEP_IS_ONE_MORE: Boundary, CUTS, "process.min-keep",
        "An index is compared with the count, so one token too many stays.";
    MIN_KEEP_CAPS: Boundary, CUTS, "process.min-keep",
        "Exactly that many tokens stay, even where the truncation would keep more.";
    MIN_KEEP_TAKES_THE_BEST: Path, CUTS, "process.min-keep",
        "Under typical-p, the count is made up with the best tokens, not the most typical.";
    WINDOW_IS_ONE_LONGER: Length, CHAINS, "process.penalty-window",
        "A token leaves the window one step late.";
    WINDOW_FORGETS_A_REPEATED_TOKEN: Rollback, CHAINS, "process.penalty-window",
        "A token that leaves the window loses its whole count, though it occurs again inside.";
    WINDOW_HOLDS_THE_OLDEST_TOKENS: Length, CHAINS, "process.penalty-window",
        "Once the window is full, it takes no more tokens.";
    ONLY_THE_FIRST_EOS_IS_IGNORED: SpecialId, GENERATE, "stop.ignore-eos",
        "Under `ignore_eos`, the other EOS ids still end a sequence.";
    IGNORED_EOS_IS_BANNED: SpecialId, GENERATE, "stop.ignore-eos",
        "`ignore_eos` bans EOS, though the profile says that it is an ordinary token.";
    SPECULATION_HEEDS_IGNORED_EOS: Block, GENERATE, "stop.ignore-eos",
        "With a draft, `ignore_eos` is lost.";
    IGNORE_EOS_DISABLES_STOP_RULES: Path, GENERATE, "stop.sequences",
        "Under `ignore_eos`, only `max_new_tokens` ends a sequence.";
    FILL_KEEPS_OLD_BITS: Slot, MATCHER, "mask.fills-its-row",
        "The allowed bits are set, and the row is not cleared first.";
    FILL_CLEARS_THE_WHOLE_STRIDE: Length, MATCHER, "mask.fills-its-row",
        "The words between two rows of a view are cleared too.";
}
