use logitmus_text::{Recogniser, Regex, Vocabulary};

fn vocabulary(spellings: &[&[u8]]) -> Vocabulary {
    Vocabulary::new(spellings.iter().map(|bytes| bytes.to_vec()).collect())
}

#[test]
fn empty_and_unknown_tokens_are_never_allowed() {
    let (tokens, anything) = (vocabulary(&[b"", b"a"]), Regex::new(".*").unwrap());
    let start = anything.start().unwrap();
    let allowed = [0, 1, 2, u32::MAX].map(|token| tokens.advance(&anything, &start, token).is_some());
    assert_eq!(allowed, [false, true, false, false]);
    assert_eq!((tokens.len(), tokens.bytes(1), tokens.bytes(2)), (2, &b"a"[..], &b""[..]));
}

#[test]
fn tokens_may_split_a_character_and_share_a_spelling() {
    let tokens = vocabulary(&[b"\xA9!", b"\xC3", b"", "é".as_bytes(), b"\xC3", b"\xC3\xA8", b"\xA9"]);
    let regex = Regex::new("é!").unwrap();
    let first = tokens.successors(&regex, &regex.start().unwrap());
    assert_eq!(first.iter().map(|&(token, _)| token).collect::<Vec<_>>(), [1, 3, 4]);
    let second = tokens.successors(&regex, &first[0].1);
    let verdicts: Vec<_> = second.iter().map(|(token, state)| (*token, regex.is_match(state))).collect();
    assert_eq!(verdicts, [(0, true), (6, false)]);
}
