//! A beam's tokens, as a rule sees them.

use logitmus_protocol::Token;

/// The generated tokens, after the prompt if the rule sees it. Beams share the prompt, so it is never copied.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    prompt: &'a [Token],
    generated: &'a [Token],
}

impl<'a> History<'a> {
    pub(crate) fn new(prompt: &'a [Token], generated: &'a [Token], sees_prompt: bool) -> Self {
        Self { prompt: if sees_prompt { prompt } else { &[] }, generated }
    }

    /// The first `length` tokens, last first.
    fn backwards_from(self, length: usize) -> impl Iterator<Item = Token> + Clone + 'a {
        let in_prompt = length.min(self.prompt.len());
        self.prompt[..in_prompt].iter().chain(&self.generated[..length - in_prompt]).rev().copied()
    }

    pub(crate) fn backwards(self) -> impl Iterator<Item = Token> + Clone + 'a {
        self.backwards_from(self.prompt.len() + self.generated.len())
    }

    /// The last token of `sequence`, if its other tokens end the history.
    pub(crate) fn completion(self, sequence: &[Token]) -> Option<Token> {
        let (&last, rest) = sequence.split_last()?;
        self.backwards().take(rest.len()).eq(rest.iter().rev().copied()).then_some(last)
    }

    /// Visits each token that would repeat an n-gram, as often as that n-gram occurs.
    pub(crate) fn for_each_repeat(self, size: usize, mut visit: impl FnMut(Token)) {
        let (context, newest) = (self.backwards().take(size - 1), self.backwards().next());
        let mut previous = None;
        for (position, &token) in self.prompt.iter().chain(self.generated).enumerate() {
            // The first comparison spares nearly all of the others.
            let may_match = size == 1 || previous == newest;
            if may_match
                && position + 1 >= size
                && self.backwards_from(position).take(size - 1).eq(context.clone())
            {
                visit(token);
            }
            previous = Some(token);
        }
    }
}
