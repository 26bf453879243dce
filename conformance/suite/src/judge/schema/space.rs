//! An engine may require white space where a plain text has none. Our texts then put it to no test.

use logitmus_instances::JsonPrefix;
use logitmus_oracle::Oracle;
use logitmus_protocol::{Answer, Backend, Profile, Reply, Request};

pub(crate) const IS_REQUIRED: &str = "the engine seems to require white space, and the case has none";

/// Whether a text ends in a bracket, colon or comma that is outside any string.
pub(super) fn may_be_required_after(text: &[u8]) -> bool {
    text.last().is_some_and(|last| b"{[:,".contains(last))
        && JsonPrefix::of(text).is_some_and(|prefix| prefix.then(b"\n").is_some())
}

/// Whether `own` leaves `plain` by white space at such a place.
pub(in crate::judge) fn leads_away(plain: &[u8], own: &[u8]) -> bool {
    let (shared, rest) = own.split_at(plain.iter().zip(own).take_while(|(due, saw)| due == saw).count());
    rest.first().is_some_and(u8::is_ascii_whitespace) && may_be_required_after(shared)
}

/// Whether that is how a reply leaves the oracle's, where a case gives a server's JSON format as a pattern.
pub(crate) fn explains(profile: &Profile, request: &Request, reply: &Reply) -> bool {
    let first_text = |reply: &Reply| {
        let Reply::Result(Answer::Generate(answer)) = reply else { return None };
        let output = answer.outputs.first()?.first()?;
        let joined = output.stream.as_ref().map(|chunks| chunks.iter().map(|it| it.text.as_str()).collect());
        output.text.clone().or(joined)
    };
    let texts = first_text(&Oracle::new(profile.clone()).call(request)).zip(first_text(reply));
    texts.is_some_and(|(plain, own)| leads_away(plain.as_bytes(), own.as_bytes()))
}
