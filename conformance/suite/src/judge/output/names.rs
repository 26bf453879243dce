//! Which tokens a log-probability may belong to, by the id, text and bytes that it gives.

use logitmus_protocol::Token;
use logitmus_protocol::reply::Logprob;
use logitmus_protocol::request::Generate;

use crate::show;

/// How many bytes of a name are shown.
const LONGEST_NAME: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Names<'a>(pub &'a Generate);

impl<'a> Names<'a> {
    fn bytes(self, token: Token) -> Option<&'a [u8]> {
        Some(&self.0.vocabulary.as_ref()?[token as usize].0)
    }

    /// An engine may spell such a token as nothing, or as its tokenizer does where the request has no spelling.
    fn is_special(self, token: Token) -> bool {
        self.0.eos.contains(&token) || self.0.text.iter().any(|text| text.special.contains(&token))
    }

    /// Whether a name can be held against the request at all.
    pub(super) fn can_check(self, logprob: &Logprob) -> bool {
        logprob.token.is_some()
            || (self.0.vocabulary.is_some() && (logprob.text.is_some() || logprob.bytes.is_some()))
    }

    pub(super) fn fits(self, logprob: &Logprob, token: Token) -> bool {
        if logprob.token.is_some_and(|id| id != token) {
            return false;
        }
        let Some(own) = self.bytes(token) else { return true };
        let is_own =
            |name: &[u8]| name == own || ((name.is_empty() || own.is_empty()) && self.is_special(token));
        logprob.bytes.as_ref().is_none_or(|bytes| is_own(&bytes.0))
            && logprob
                .text
                .as_ref()
                .is_none_or(|text| is_own(text.as_bytes()) || str::from_utf8(own).is_err())
    }

    /// Whether it gives the token's very bytes, and does not merely fit for want of a spelling.
    pub(super) fn spells(self, logprob: &Logprob, token: Token) -> bool {
        logprob.text.as_ref().map(String::as_bytes) == self.bytes(token)
    }

    /// Whether `other` may have lost its place to `listed` in a map whose keys are texts.
    pub(super) fn may_hide(self, logprob: &Logprob, listed: Token, other: Token) -> bool {
        let has_no_text =
            |token| self.is_special(token) || self.bytes(token).is_some_and(|it| str::from_utf8(it).is_err());
        (logprob.token.is_none() && logprob.bytes.is_none())
            && (self.bytes(listed) == self.bytes(other) || (has_no_text(listed) && has_no_text(other)))
    }

    /// A token of the request, for a person.
    pub(super) fn token(self, token: Token) -> String {
        let spelling = self.bytes(token).map(|bytes| format!(" {}", show::bytes(bytes)));
        format!("token {token}{}", spelling.unwrap_or_default())
    }
}

/// What an engine calls a token, for a person.
pub(super) fn given(logprob: &Logprob) -> String {
    let text = logprob.text.as_deref();
    let plain = text.filter(|text| !text.contains(char::REPLACEMENT_CHARACTER)).map(str::as_bytes);
    let bytes = logprob.bytes.as_ref().map(|it| &it.0[..]).filter(|&it| Some(it) != plain);
    let parts = [
        logprob.token.map(|token| format!("token {token}")),
        text.map(show::quoted),
        bytes.map(|bytes| format!("with the bytes {}", hex::encode(&bytes[..bytes.len().min(LONGEST_NAME)]))),
    ];
    let name = Vec::from_iter(parts.into_iter().flatten()).join(" ");
    if name.is_empty() { "a token without a name".into() } else { name }
}
