//! Special tokens: the few that have a penalty, a bias or a ban for some beam, or would end it.
//!
//! Every other token is ordinary: its score rises with its logit, so a tile's best logit bounds them all.

use std::ops::Range;

use logitmus_protocol::Token;
use logitmus_protocol::reply::Finish;

#[derive(Clone, Copy, Debug)]
pub(super) struct Special {
    pub token: Token,
    /// How often it occurs in the history that the frequency and presence penalties see, if a penalty asks.
    pub count: u32,
    /// It is in a prompt that only the repetition penalty sees.
    pub in_prompt: bool,
    pub is_banned: bool,
    pub finish: Option<Finish>,
}

impl Special {
    /// Special for no reason that a list records: a bias is looked up by its token.
    pub(crate) fn new(token: Token) -> Self {
        Self { token, count: 0, in_prompt: false, is_banned: false, finish: None }
    }

    pub(crate) fn seen(token: Token) -> Self {
        Self { count: 1, ..Self::new(token) }
    }

    pub(crate) fn prompted(token: Token) -> Self {
        Self { in_prompt: true, ..Self::new(token) }
    }

    pub(crate) fn banned(token: Token) -> Self {
        Self { is_banned: true, ..Self::new(token) }
    }

    pub(crate) fn ending(token: Token, finish: Finish) -> Self {
        Self { finish: Some(finish), ..Self::new(token) }
    }

    fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.in_prompt |= other.in_prompt;
        self.is_banned |= other.is_banned;
        if self.finish != Some(Finish::Eos) {
            self.finish = other.finish.or(self.finish);
        }
    }
}

/// Sorts a list by token, and leaves one entry for each.
pub(super) fn tidy(list: &mut Vec<Special>) {
    list.sort_unstable_by_key(|special| special.token);
    list.dedup_by(|later, earlier| {
        let is_repeat = later.token == earlier.token;
        if is_repeat {
            earlier.absorb(*later);
        }
        is_repeat
    });
}

/// A beam's special tokens, ascending, from two tidy lists: its prompt's and its own.
#[derive(Clone, Copy)]
pub(super) struct Specials<'a> {
    pub shared: &'a [Special],
    pub own: &'a [Special],
}

impl Specials<'_> {
    pub(crate) fn within(self, tokens: &Range<Token>) -> Self {
        let token = |special: &Special| special.token;
        Self { shared: within(self.shared, tokens, token), own: within(self.own, tokens, token) }
    }

    pub(crate) fn get(self, token: Token) -> Option<Special> {
        self.within(&(token..token + 1)).next()
    }

    pub(crate) fn is_empty(self) -> bool {
        self.shared.is_empty() && self.own.is_empty()
    }
}

impl Iterator for Specials<'_> {
    type Item = Special;

    fn next(&mut self) -> Option<Special> {
        let token = self.shared.first().into_iter().chain(self.own.first()).map(|it| it.token).min()?;
        let mut merged = Special::new(token);
        for list in [&mut self.shared, &mut self.own] {
            if let Some((first, rest)) = list.split_first().filter(|(first, _)| first.token == token) {
                merged.absorb(*first);
                *list = rest;
            }
        }
        Some(merged)
    }
}

/// The part of an ascending list whose tokens lie in a range.
pub(super) fn within<'a, T>(list: &'a [T], tokens: &Range<Token>, token: impl Fn(&T) -> Token) -> &'a [T] {
    let rest = &list[list.partition_point(|item| token(item) < tokens.start)..];
    // Tokens are distinct, so the range holds no more items than its length.
    let near = &rest[..rest.len().min(tokens.len())];
    &near[..near.partition_point(|item| token(item) < tokens.end)]
}
