//! Tokens as byte strings, and the tokens that a recogniser allows next.

use crate::Recogniser;

/// The bytes of each token. Two tokens may have the same bytes; a token of no bytes is never allowed.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    spellings: Vec<Vec<u8>>,
    /// The tokens that have bytes, in the order of their bytes: a trie, laid flat.
    sorted: Vec<SortedToken>,
}

#[derive(Clone, Debug)]
struct SortedToken {
    token: u32,
    /// How many leading bytes it has in common with the token before it.
    shared: usize,
}

impl Vocabulary {
    /// Token `i` is spelled `spellings[i]`.
    pub fn new(spellings: Vec<Vec<u8>>) -> Self {
        let mut order: Vec<(&Vec<u8>, u32)> = spellings.iter().zip(0..=u32::MAX).collect();
        order.retain(|(bytes, _)| !bytes.is_empty());
        order.sort_unstable();
        let mut previous: &[u8] = &[];
        let mut sorted = Vec::with_capacity(order.len());
        for (bytes, token) in order {
            let shared = bytes.iter().zip(previous).take_while(|(ours, theirs)| ours == theirs).count();
            sorted.push(SortedToken { token, shared });
            previous = bytes;
        }
        Self { spellings, sorted }
    }

    /// The number of tokens, those of no bytes included.
    pub fn len(&self) -> usize {
        self.spellings.len()
    }

    /// Whether there are no tokens.
    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// A token's bytes; none for a token outside the vocabulary.
    pub fn bytes(&self, token: u32) -> &[u8] {
        self.spellings.get(token as usize).map_or(&[], Vec::as_slice)
    }

    /// The state after a token, or `None` if it is not allowed, has no bytes or is outside the vocabulary.
    pub fn advance<R: Recogniser>(&self, recogniser: &R, state: &R::State, token: u32) -> Option<R::State> {
        let (&first, rest) = self.bytes(token).split_first()?;
        rest.iter().try_fold(recogniser.step(state, first)?, |state, &byte| recogniser.step(&state, byte))
    }

    /// Every allowed token with the state after it, by rising token. A prefix that tokens share is read once.
    pub fn successors<R: Recogniser>(&self, recogniser: &R, state: &R::State) -> Vec<(u32, R::State)> {
        let mut allowed = Vec::new();
        self.for_each_successor(recogniser, state, |token, next| allowed.push((token, next.clone())));
        allowed.sort_unstable_by_key(|&(token, _)| token);
        allowed
    }

    /// Visits what [`Self::successors`] lists, in the order of the tokens' bytes.
    #[doc(hidden)]
    pub fn for_each_successor<R: Recogniser>(
        &self,
        recogniser: &R,
        state: &R::State,
        mut visit: impl FnMut(u32, &R::State),
    ) {
        // `path[n]` is the state after n bytes of the latest token, as far as they were accepted.
        let mut path = vec![state.clone()];
        'tokens: for &SortedToken { token, shared } in &self.sorted {
            let shares_a_refused_byte = shared >= path.len();
            if shares_a_refused_byte {
                continue;
            }
            path.truncate(shared + 1);
            for &byte in &self.bytes(token)[shared..] {
                let Some(next) = recogniser.step(&path[path.len() - 1], byte) else { continue 'tokens };
                path.push(next);
            }
            visit(token, &path[path.len() - 1]);
        }
    }
}
