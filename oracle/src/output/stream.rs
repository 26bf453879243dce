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
    let Spelled { tokens, first, bytes, offsets, .. } = spelled;
    let mut characters = spelled.characters().into_iter().peekable();
    // Where the earliest stop string, and the earliest stop sequence, that may yet be completed begins.
    let (mut held_byte, mut held_token) = (0, 0);
    let mut chunks = Vec::new();
    for count in first + 1..=tokens.len() {
        let may_be_a_string =
            |tail: &[u8]| request.stop_strings.iter().any(|it| it.as_bytes().starts_with(tail));
        while held_byte < offsets[count] && !may_be_a_string(&bytes[held_byte..offsets[count]]) {
            held_byte += 1;
        }
        while held_token < count
            && !request.stop_sequences.iter().any(|it| it.starts_with(&tokens[held_token..count]))
        {
            held_token += 1;
        }
        let (is_last, safe) = (count == tokens.len(), held_byte.min(offsets[held_token]));
        let released = std::iter::from_fn(|| characters.next_if(|&(_, known)| is_last || known <= safe));
        let mut chunk = Chunk::new(String::from_iter(released.map(|(it, _)| it)), is_last.then_some(finish));
        chunk.logprobs.extend(entries.get(count - first - 1).cloned());
        if chunk != Chunk::default() {
            chunks.push(chunk);
        }
    }
    chunks
}
