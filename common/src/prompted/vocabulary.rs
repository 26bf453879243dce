//! The tokens of the test model. Ids 0 to 255 are the bytes.

use std::sync::LazyLock;

use logitmus_protocol::Token;
use logitmus_protocol::request::Hex;

use super::VOCAB_SIZE;

/// The tokens of several bytes, from id 256.
#[rustfmt::skip]
const PIECES: [&[u8]; 24] = [
    b"ab", b"cde", b"EN", b" the", b" x", b". ", b"\n\n",
    b"{\"", b"\":", b"\":\"", b"\",\"", b"\"}", b"},", b"12", b"true", b"name", b"arguments",
    // é; the start of €; the halves of 😀; a letter and half of 😀; the end of € and the start of é; U+FFFD.
    b"\xc3\xa9", b"\xe2\x82", b"\xf0\x9f", b"\x98\x80", b"X\xf0\x9f", b"\xac\xc3", b"\xef\xbf\xbd",
];
/// The bytes of é, € and 😀, and one that UTF-8 never holds.
const HIGH_BYTES: &[u8] = b"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xff";
/// Printable, but left out so that the speakable tokens fit one attention head.
const LEFT_OUT: &[u8] = b"#$%&;^`|~";

const FIRST_TAG: Token = 256 + PIECES.len() as Token;
const TAGS: [&str; 13] = [
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "<eos>",
    "<eot>",
    "<sep>",
    "<bos>",
    "<key1>",
    "<key2>",
    "<key3>",
    "<key4>",
    "<:>",
];
/// `<eos>` and `<eot>`.
pub const EOS: [Token; 2] = [284, 285];
/// `<sep>`: special and speakable, but no EOS.
pub const SEPARATOR: Token = 286;
/// `<bos>`, for servers that must have one. It bears on no logit.
pub const BOS: Token = 287;
/// The tokens that a server leaves out of its text.
pub const SPECIAL: [Token; 4] = [EOS[0], EOS[1], SEPARATOR, BOS];
/// `<key1>` to `<key4>`, which count wherever they stand in a history.
pub const KEYS: [Token; 4] = [288, 289, 290, 291];
/// `<:>`, which names no token.
pub const BLANK: Token = 292;
const FIRST_CUE: Token = BLANK + 1;

/// How many tokens a script can name.
pub const SPEAKABLE: usize = 128;
const FIRST_PADDING: Token = FIRST_CUE + SPEAKABLE as Token;

/// How a tokenizer treats a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An entry of the byte-level vocabulary.
    Ordinary,
    /// Matched whole in a prompt, and kept in output text.
    Added,
    /// Matched whole in a prompt, and left out of output text.
    Special,
}

pub fn kind(token: Token) -> Kind {
    match token {
        _ if SPECIAL.contains(&token) => Kind::Special,
        FIRST_TAG..FIRST_PADDING => Kind::Added,
        _ => Kind::Ordinary,
    }
}

/// The tokens that a script can name, in the order of their ids.
pub fn speakable() -> &'static [Token] {
    static TOKENS: LazyLock<Vec<Token>> = LazyLock::new(|| {
        let is_listed = |byte: &u8| match byte {
            b'\n' | b' '..=b'~' => !LEFT_OUT.contains(byte),
            _ => HIGH_BYTES.contains(byte),
        };
        (0..=u8::MAX).filter(is_listed).map(Token::from).chain(256..=SEPARATOR).collect()
    });
    &TOKENS
}

/// A token's index in [`speakable`].
pub fn slot(token: Token) -> Option<usize> {
    speakable().binary_search(&token).ok()
}

pub fn is_speakable(token: Token) -> bool {
    slot(token).is_some()
}

/// The token that stands for a speakable one in a prompt, so that penalties do not see the script.
pub fn cue(token: Token) -> Option<Token> {
    slot(token).map(|slot| FIRST_CUE + slot as Token)
}

/// The token that a place of a track names: a cue names its token, and a speakable token itself.
pub fn named(token: Token) -> Option<Token> {
    match token {
        FIRST_CUE..FIRST_PADDING => Some(speakable()[(token - FIRST_CUE) as usize]),
        _ => is_speakable(token).then_some(token),
    }
}

/// A token's bytes, a special token's included. Every id has some, and no two have the same.
pub fn spelling(token: Token) -> Vec<u8> {
    match token {
        0..256 => vec![token as u8],
        256..FIRST_TAG => PIECES[token as usize - 256].into(),
        FIRST_TAG..FIRST_CUE => TAGS[(token - FIRST_TAG) as usize].into(),
        FIRST_CUE..FIRST_PADDING => cue_spelling(speakable()[(token - FIRST_CUE) as usize]).into(),
        _ => format!("<pad{token}>").into(),
    }
}

/// No cue has `<` or `>` inside, so a row of them splits in only one way.
fn cue_spelling(token: Token) -> String {
    let bytes = spelling(token);
    let inside = if token >= FIRST_TAG {
        String::from_utf8_lossy(&bytes[1..bytes.len() - 1]).into_owned()
    } else {
        let escaped = |&byte: &u8| match byte.is_ascii_alphanumeric() {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        bytes.iter().map(escaped).collect()
    };
    format!("<:{inside}>")
}

/// The `vocabulary` of a request on the model. A special token spells nothing.
pub fn vocabulary(vocab_size: usize) -> Vec<Hex> {
    let bytes = |token| if kind(token) == Kind::Special { Vec::new() } else { spelling(token) };
    (0..vocab_size as Token).map(bytes).map(Hex).collect()
}

/// The same for a request that lists the special tokens in `text.special`, and so needs their spellings.
pub fn spelled_vocabulary(vocab_size: usize) -> Vec<Hex> {
    (0..vocab_size as Token).map(spelling).map(Hex).collect()
}

/// A token's spelling, or where that is not UTF-8, `0x` and its bytes: `ab`, `<eos>`, `0xe282`.
pub fn name(token: Token) -> String {
    String::from_utf8(spelling(token)).unwrap_or_else(|error| {
        error.as_bytes().iter().fold("0x".to_owned(), |name, byte| name + &format!("{byte:02x}"))
    })
}

/// The token of the unpadded model that has this [`name`].
pub fn token(name: &str) -> Option<Token> {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..VOCAB_SIZE as Token).map(self::name).collect());
    NAMES.iter().position(|it| it == name).map(|index| index as Token)
}
