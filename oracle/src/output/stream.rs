//! A text as chunks: after each token, all of it that can no longer turn out to be part of a stop.

use logitmus_protocol::reply::{Chunk, Finish, LogprobEntry};
use logitmus_protocol::request::Generate;

use super::text::Spelled;

/// A chunk for each token that releases text or has an entry. The last releases all that is left.
pub(super) fn chunks(
    request: &Generate,
    spelled: &Spelled,
    entries: &[LogprobEntry],
    finish: Finish,
) -> Vec<Chunk> {
    let mut characters = spelled.characters().into_iter().peekable();
    let chunk = |(index, held_from): (usize, usize)| {
        let is_last = spelled.first + index + 1 == spelled.tokens.len();
        let released = std::iter::from_fn(|| characters.next_if(|&(_, known)| is_last || known <= held_from));
        let mut chunk = Chunk::new(String::from_iter(released.map(|(it, _)| it)), is_last.then_some(finish));
        chunk.logprobs.extend(entries.get(index).cloned());
        chunk
    };
    held_from(request, spelled).enumerate().map(chunk).filter(|chunk| *chunk != Chunk::default()).collect()
}

/// The bytes of an unfinished sequence that no later stop can cut.
pub fn settled<'a>(request: &Generate, spelled: &'a Spelled) -> &'a [u8] {
    let start = spelled.offsets[spelled.first];
    &spelled.bytes[start..held_from(request, spelled).last().unwrap_or(0).max(start)]
}

/// After each generated token, where the earliest stop begins that may yet be completed.
fn held_from(request: &Generate, spelled: &Spelled) -> impl Iterator<Item = usize> {
    let Spelled { tokens, first, first_for_stops, bytes, offsets, .. } = spelled;
    let may_be_a_string = |tail: &[u8]| request.stop_strings.iter().any(|it| it.as_bytes().starts_with(tail));
    let may_be_a_sequence = |tail: &[_]| request.stop_sequences.iter().any(|it| it.starts_with(tail));
    let (mut byte, mut token) = (offsets[*first_for_stops], *first_for_stops);
    (first + 1..=tokens.len()).map(move |count| {
        while byte < offsets[count] && !may_be_a_string(&bytes[byte..offsets[count]]) {
            byte += 1;
        }
        while token < count && !may_be_a_sequence(&tokens[token..count]) {
            token += 1;
        }
        byte.min(offsets[token.min(count)])
    })
}
