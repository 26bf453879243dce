//! Faults in reading a grammar or a pattern, and the bytes that it is held against.

use super::{Fault, Kind, Source, ops};

faults! {
    GRAMMARS_OBSERVED from Observed:

    GRAMMAR_CUTS_A_TOKEN_AT_ZERO: Text, MATCHER, "mask.allowed-next",
        "Under a grammar, a token ends at its first zero byte (llama.cpp).";
    GRAMMAR_READS_OVERLONG_FORMS: Text, MATCHER, "mask.allowed-next",
        "Under a grammar, an overlong form is the character that it encodes (llama.cpp).";
    GRAMMAR_READS_SURROGATES: Text, MATCHER, "mask.allowed-next",
        "Under a grammar, an encoded surrogate is a character (llama.cpp).";
    GRAMMAR_TRUSTS_CONTINUATION_BYTES: Text, MATCHER, "mask.allowed-next",
        "Under a grammar, the top bits of the byte after a lead byte are not checked (llama.cpp).";
}

faults! {
    GRAMMARS from Invented:

    BAD_PATTERN_IS_IGNORED: Path, CONSTRAINTS, "request.invalid-is-refused",
        "A pattern that does not compile allows any text.";
    GRAMMAR_ENDS_AT_A_BAD_LINE: Path, CONSTRAINTS, "request.invalid-is-refused",
        "The parser keeps the rules that it has read before an error.";
    REFERENCE_MATCHES_A_SPELLING: Text, CONSTRAINTS, "mask.allowed-next",
        "A token reference is compiled as the token's text, which other tokens spell too.";
    NEGATED_REFERENCE_TAKES_A_CHARACTER: Text, CONSTRAINTS, "mask.allowed-next",
        "A negated token reference matches one character, not one token.";
    REFERENCE_ID_IN_16_BITS: Boundary, CONSTRAINTS, "mask.allowed-next",
        "The id of a token reference is kept in 16 bits.";
}
