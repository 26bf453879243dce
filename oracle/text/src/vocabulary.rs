//! Tokens as byte strings, and the tokens that a recogniser allows next.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{Recogniser, TokenSet};

/// The bytes of each token. Two tokens may have the same bytes. A token of no bytes is allowed only where
/// a grammar names it. Clones share their memory.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    spellings: Arc<[Vec<u8>]>,
    /// The tokens that have bytes, in the order of their bytes: a trie, laid flat.
    sorted: Arc<[SortedToken]>,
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
        Self { spellings: spellings.into(), sorted: sorted.into() }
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

    /// The state after a token, or `None` if it is not allowed or is outside the vocabulary.
    pub fn advance<R: Recogniser>(&self, recogniser: &R, state: &R::State, token: u32) -> Option<R::State> {
        let bytes = self.spellings.get(token as usize)?;
        let spelled = bytes.split_first().and_then(|(&first, rest)| {
            rest.iter().try_fold(recogniser.step(state, first)?, |state, &byte| recogniser.step(&state, byte))
        });
        recogniser.step_token(state, &|tokens| tokens.contains(token, !bytes.is_empty()), spelled)
    }

    /// Every allowed token with the state after it, by rising token. A prefix that tokens share is read once.
    pub fn successors<R: Recogniser>(&self, recogniser: &R, state: &R::State) -> Vec<(u32, R::State)> {
        let mut allowed = Vec::new();
        if recogniser.token_sets(state).is_empty() {
            self.for_each_spelled(recogniser, state, |token, next| allowed.push((token, next.clone())));
        } else {
            self.for_each_allowed(recogniser, state, |token| {
                allowed.extend(self.advance(recogniser, state, token).map(|next| (token, next)));
            });
        }
        allowed.sort_unstable_by_key(|&(token, _)| token);
        allowed
    }

    /// Visits the tokens that [`Self::successors`] lists, in no stated order.
    #[doc(hidden)]
    pub fn for_each_allowed<R: Recogniser>(
        &self,
        recogniser: &R,
        state: &R::State,
        mut visit: impl FnMut(u32),
    ) {
        let sets = BTreeSet::from_iter(recogniser.token_sets(state));
        if sets.is_empty() {
            return self.for_each_spelled(recogniser, state, |token, _| visit(token));
        }
        let mut is_allowed = vec![false; self.len()];
        let mut allow = |token: u32| is_allowed.get_mut(token as usize).into_iter().for_each(|it| *it = true);
        self.for_each_spelled(recogniser, state, |token, _| allow(token));
        let mut negations = 0;
        for set in sets {
            match set {
                TokenSet::Only(token) => allow(token),
                // Two that differ leave out no token that has bytes.
                TokenSet::AllBut(_) if negations == 2 => {}
                TokenSet::AllBut(id) => {
                    negations += 1;
                    self.sorted.iter().filter(|it| it.token != id).for_each(|it| allow(it.token));
                }
            }
        }
        (0..).zip(is_allowed).filter(|(_, is_allowed)| *is_allowed).for_each(|(token, _)| visit(token));
    }

    /// Visits the tokens whose bytes may come next, in the order of those bytes.
    fn for_each_spelled<R: Recogniser>(
        &self,
        recogniser: &R,
        state: &R::State,
        mut visit: impl FnMut(u32, &R::State),
    ) {
        // `path[n]` is the state after n bytes of the latest token, as far as they were accepted.
        let mut path = vec![state.clone()];
        'tokens: for &SortedToken { token, shared } in self.sorted.iter() {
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
