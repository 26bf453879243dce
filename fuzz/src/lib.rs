//! What the grammar and regex targets ask of a language that parsed.

use logitmus_text::{Recogniser, Vocabulary};

const STEPS: usize = 12;

/// Walks by the masks of a vocabulary made from `source`, and gives the first promise that they break.
pub fn broken_promise<R: Recogniser>(recogniser: &R, source: &str) -> Option<&'static str> {
    let pieces = source.as_bytes().chunks(3).take(16).map(Vec::from);
    let vocabulary = Vocabulary::new((0..=u8::MAX).map(|byte| vec![byte]).chain(pieces).collect());
    let mut state = recogniser.start()?;
    for choice in source.bytes().rev().take(STEPS) {
        let mut allowed = vocabulary.successors(recogniser, &state);
        let one_by_one = (0..vocabulary.len() as u32)
            .filter(|&token| vocabulary.advance(recogniser, &state, token).is_some());
        if !one_by_one.eq(allowed.iter().map(|&(token, _)| token)) {
            return Some("a mask holds exactly the tokens that can be taken");
        }
        if allowed.is_empty() {
            return (!recogniser.is_match(&state)).then_some("every state leads to a member");
        }
        state = allowed.swap_remove(usize::from(choice) % allowed.len()).1;
    }
    None
}
