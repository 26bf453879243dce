//! Judges `tree.forced_text`: an engine may allow only its tokenizer's split of a text that is forced.

use std::borrow::Cow;

use logitmus_analysis::batch::Size;
use logitmus_analysis::texts::{self, Texts};
use logitmus_protocol::profile::ForcedText;
use logitmus_protocol::{Answer, Profile, Request, bitmask};

/// The answer with the other splits put back into each mask that the profile lets the engine narrow.
pub(super) fn with_every_split<'a>(
    profile: &Profile,
    request: &Request,
    answer: &'a Answer,
) -> Cow<'a, Answer> {
    let may_narrow = profile.tree.forced_text == ForcedText::OneSplit;
    let Some(texts) = may_narrow.then(|| Texts::of(request)).flatten() else { return Cow::Borrowed(answer) };
    let (mut answer, vocab_size) = (answer.clone(), Size::of(request).vocab_size);
    for (index, mask) in texts::masks(&mut answer).into_iter().enumerate() {
        let Some(mask) = mask else { continue };
        let tokens = bitmask::tokens(mask).filter(|&token| (token as usize) < vocab_size);
        if let [only] = Vec::from_iter(tokens.take(2))[..]
            && let Some(allowed) = texts.allowed_beside_forced(index, only)
        {
            mask.iter_mut().zip(allowed).for_each(|(word, allowed)| *word |= allowed);
        }
    }
    Cow::Owned(answer)
}
