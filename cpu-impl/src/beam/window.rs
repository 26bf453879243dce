//! The last tokens of a beam, counted for a penalty that sees only those.

use logitmus_protocol::Token;

use super::history::History;
use super::special::{Special, tidy, within};

#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub size: usize,
    pub sees_prompt: bool,
}

impl Window {
    /// The capacity with which `count` never has to grow its list.
    pub(crate) fn room(self, prompt: &[Token], max_new_tokens: usize) -> usize {
        self.size.min(max_new_tokens + if self.sees_prompt { prompt.len() } else { 0 })
    }

    pub(crate) fn count(self, prompt: &[Token], generated: &[Token], list: &mut Vec<Special>) {
        list.clear();
        let history = History::new(prompt, generated, self.sees_prompt);
        list.extend(history.backwards().take(self.size).map(Special::seen));
        tidy(list);
    }
}

/// A token as one window's list has it.
pub(super) fn look_up(list: &[Special], token: Token) -> Special {
    within(list, &(token..token + 1), |it| it.token).first().copied().unwrap_or(Special::new(token))
}
