//! The crate's behaviour, through its public interface.

mod grammar;
mod properties;
mod references;
mod regex;
mod schema;
mod schema_properties;
#[cfg(feature = "tokenizer")]
mod tokenizer;
mod vocabulary;
mod witness;

use logitmus_text::Recogniser;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Member,
    Prefix,
    Refused,
}

fn read<R: Recogniser>(recogniser: &R, text: &[u8]) -> Option<R::State> {
    text.iter().try_fold(recogniser.start()?, |state, &byte| recogniser.step(&state, byte))
}

fn verdict(recogniser: &impl Recogniser, text: impl AsRef<[u8]>) -> Verdict {
    match read(recogniser, text.as_ref()) {
        Some(state) if recogniser.is_match(&state) => Verdict::Member,
        Some(_) => Verdict::Prefix,
        None => Verdict::Refused,
    }
}

/// A source, then texts that are members, only prefixes, and neither.
type Example<'a> = (&'a str, &'a [&'a str], &'a [&'a str], &'a [&'a str]);

#[track_caller]
fn assert_examples<R: Recogniser>(compile: impl Fn(&str) -> R, examples: &[Example]) {
    for &(source, members, prefixes, refused) in examples {
        let recogniser = compile(source);
        for (texts, expected) in
            [(members, Verdict::Member), (prefixes, Verdict::Prefix), (refused, Verdict::Refused)]
        {
            for text in texts {
                assert_eq!(verdict(&recogniser, text), expected, "{source} on {text:?}");
            }
        }
    }
}

/// Holds a recogniser of any one character to the standard library's UTF-8, on every byte string.
fn assert_is_any_character<R: Recogniser>(recogniser: &R) {
    let mut pending = vec![(Vec::new(), recogniser.start().unwrap())];
    let mut characters = 0;
    while let Some((mut text, state)) = pending.pop() {
        for byte in 0..=u8::MAX {
            text.push(byte);
            let next = recogniser.step(&state, byte);
            let is_match = next.as_ref().map(|next| recogniser.is_match(next));
            let expected = match std::str::from_utf8(&text) {
                Ok(_) => Some(true),
                Err(error) => error.error_len().is_none().then_some(false),
            };
            assert_eq!(is_match, expected, "{text:02X?}");
            characters += usize::from(is_match == Some(true));
            if is_match == Some(false) {
                pending.extend(next.map(|next| (text.clone(), next)));
            }
            text.pop();
        }
    }
    assert_eq!(characters, ('\0'..=char::MAX).count());
}
