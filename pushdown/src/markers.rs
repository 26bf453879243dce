//! The free text before a constraint that starts late.

/// An automaton that waits for each marker in turn. Its states count the tokens of the markers that have been
/// matched, and the constraint starts when all are.
#[derive(Clone, Debug, Default)]
pub struct Markers {
    /// The markers, end to end.
    pub(crate) tokens: Vec<u32>,
    /// For each state, the one to try next when a token does not match. A marker's first state has itself.
    fallbacks: Vec<usize>,
    /// Whether EOS is allowed before the last marker.
    pub may_end: bool,
}

impl Markers {
    /// The markers come outermost first.
    pub fn new<'a>(markers: impl IntoIterator<Item = &'a [u32]>, may_end: bool) -> Self {
        let mut all = Self { may_end, ..Self::default() };
        for marker in markers {
            let first = all.count();
            let mut fallback = first;
            for (index, &token) in marker.iter().enumerate() {
                all.tokens.push(token);
                all.fallbacks.push(fallback);
                if index > 0 {
                    fallback = all.follow(fallback, token);
                }
            }
        }
        all
    }

    /// How many states come before the constraint's start.
    pub fn count(&self) -> usize {
        self.tokens.len()
    }

    /// The state after a token that is no EOS id.
    pub fn follow(&self, mut state: usize, token: u32) -> usize {
        while self.tokens[state] != token && self.fallbacks[state] != state {
            state = self.fallbacks[state];
        }
        state + usize::from(self.tokens[state] == token)
    }
}
