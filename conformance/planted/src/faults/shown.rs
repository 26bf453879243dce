//! Bugs in what an output shows beside its tokens: text, streams, log-probabilities and counts.

use super::{Fault, Kind, Source, ops};
use crate::Engine;

pub(super) const AS_A_SERVER: fn(&mut Engine) = |engine| engine.habits.is_a_server = true;

faults! {
    SHOWN_BY_SERVERS from Observed:

    HELD_TEXT_IS_LOST_AT_THE_CAP: Text, GENERATE, "stream.releases",
        "The beginning of a stop string is never sent if `max_new_tokens` ends the sequence (llama.cpp)."
        .declaring(AS_A_SERVER);
    HELD_TEXT_IS_LOST_AT_EOS: Text, GENERATE, "stream.releases",
        "The beginning of a stop string is never sent if EOS follows it (mlx-lm)."
        .declaring(AS_A_SERVER);
    PARTS_OF_A_CHARACTER_SHARE_AN_ENTRY: Text, GENERATE, "logprobs.entries",
        "The tokens of one character have one entry between them (llama.cpp)."
        .declaring(AS_A_SERVER);
    USAGE_COUNTS_ONE_SEQUENCE: Length, GENERATE, "usage.generated",
        "Of a prompt's sequences, only one is counted (llama.cpp)."
        .declaring(AS_A_SERVER);
}

faults! {
    SHOWN from Invented:

    TOKENS_ARE_DECODED_APART: Text, GENERATE, "text.spelling",
        "Each token is read as UTF-8 by itself, and the texts are joined.";
    TEXT_IS_TRIMMED: Text, GENERATE, "text.spelling",
        "White space at the end of a text is lost.";
    INVALID_BYTES_VANISH: Text, GENERATE, "text.invalid-bytes",
        "Bytes that are no character leave no U+FFFD.";
    BROKEN_END_TAKES_ITS_TOKEN_ALONG: Text, GENERATE, "text.invalid-bytes",
        "Text waits while it ends in part of a character, and is lost if the sequence ends there.";
    ONE_SPECIAL_TOKEN_IS_SKIPPED: SpecialId, GENERATE, "text.special-tokens",
        "Only the first of the special tokens is left out of the text.";
    EOS_IS_SPELLED_OUT: SpecialId, GENERATE, "text.special-tokens",
        "The text ends with the spelling of its EOS.";
    STOP_CUTS_ITS_WHOLE_TOKEN: Text, GENERATE, "text.stop-cut",
        "What precedes a stop string in its token is cut too.";
    FIRST_LISTED_STOP_IS_NAMED: Text, GENERATE, "text.matched-stop",
        "The right stop cuts the text, but the first of the list that occurs is named.";
    REPEATED_CHUNK_IS_DROPPED: Path, GENERATE, "stream.joins",
        "A chunk that equals the one before it is taken for no news.";
    ONLY_THE_FIRST_STOP_IS_HELD_BACK: Text, GENERATE, "stream.holds-back",
        "A stream waits only for the first stop string of the list.";
    SHORTEST_BEGINNING_IS_HELD_BACK: Text, GENERATE, "stream.holds-back",
        "Of the ways in which a stop string may have begun, a stream waits for the shortest.";
    CHUNKS_SPLIT_CHARACTERS: Text, GENERATE, "stream.whole-characters",
        "A stream does not wait for the rest of a character.";
    FINISH_IS_SENT_TWICE: Path, GENERATE, "stream.one-finish",
        "The last text has the finish reason, and so has an empty chunk after it.";
    LAST_TEXT_FOLLOWS_THE_FINISH: Path, GENERATE, "stream.one-finish",
        "The finish reason is sent before the last of the text.";
    ENTRIES_RUN_TO_THE_END_OF_THE_BLOCK: Block, GENERATE, "logprobs.entries",
        "Accepted draft tokens after the end keep their entries.";
    ENTRY_BYTES_ARE_THOSE_OF_ITS_TEXT: Text, GENERATE, "logprobs.names",
        "Part of a character is given the bytes of U+FFFD.";
    RAW_ROW_IS_PROCESSED_IN_PLACE: Path, GENERATE, "logprobs.chosen",
        "Log-probabilities that should be raw are read after the processors have run.";
    CHOSEN_TOKEN_TAKES_A_TOP_PLACE: Boundary, GENERATE, "logprobs.top",
        "A chosen token that is not among the best pushes the last of them out.";
    TOP_IS_RENORMALISED: Path, GENERATE, "logprobs.top",
        "The softmax of the top tokens is taken over them alone.";
    PROMPT_IS_COUNTED_FOR_EACH_SEQUENCE: Length, GENERATE, "usage.prompt",
        "A prompt's tokens are counted once for each of its sequences."
        .declaring(AS_A_SERVER);
    USAGE_COUNTS_THE_WHOLE_BLOCK: Block, GENERATE, "usage.generated",
        "Accepted draft tokens after the end are counted.";
    SEED_IS_IGNORED: Slot, DRAWS, "sample.seed-repeats",
        "The generator goes on from the request before, whatever the seed.";
}
