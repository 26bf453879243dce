//! The best candidates seen so far, in memory of a fixed size.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use logitmus_protocol::reply::Finish;
use logitmus_protocol::{Token, limits};

const TOKEN_BITS: u32 = limits::VOCAB_SIZE.ilog2();
const _: () = assert!(limits::VOCAB_SIZE == 1 << TOKEN_BITS && limits::BEAM_WIDTH <= 1 << (32 - TOKEN_BITS));

/// A candidate as one number. The greater key ranks first: by S, then by the parent's rank, then by token id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(u64);

impl Key {
    /// Every candidate is above this, since its S is finite.
    pub(crate) const FLOOR: Self = Self::new(f32::NEG_INFINITY, 0, 0);

    pub(crate) const fn new(sum: f32, parent: usize, token: Token) -> Self {
        let ordered = if sum.is_sign_negative() { !sum.to_bits() } else { sum.to_bits() | 1 << 31 };
        Self((ordered as u64) << 32 | !((parent as u32) << TOKEN_BITS | token) as u64)
    }

    pub(crate) fn sum(self) -> f32 {
        let ordered = (self.0 >> 32) as u32;
        f32::from_bits(if ordered >> 31 == 1 { ordered ^ 1 << 31 } else { !ordered })
    }

    pub(crate) fn parent(self) -> usize {
        (!self.0 as u32 >> TOKEN_BITS) as usize
    }

    pub(crate) fn token(self) -> Token {
        !self.0 as u32 % (1 << TOKEN_BITS)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub key: Key,
    pub finish: Option<Finish>,
}

/// The best `depth` keys.
#[derive(Debug)]
struct Best {
    worst_first: BinaryHeap<Reverse<Key>>,
    depth: usize,
}

impl Best {
    fn new(depth: usize) -> Self {
        Self { worst_first: BinaryHeap::with_capacity(depth), depth }
    }

    fn offer(&mut self, key: Key) {
        if self.worst_first.len() < self.depth {
            self.worst_first.push(Reverse(key));
        } else if let Some(mut worst) = self.worst_first.peek_mut().filter(|worst| worst.0 < key) {
            worst.0 = key;
        }
    }

    fn drain(&mut self, finish: Option<Finish>) -> impl Iterator<Item = Candidate> {
        self.worst_first.drain().map(move |Reverse(key)| Candidate { key, finish })
    }
}

/// The best candidates of each kind. Endings must not crowd out those that go on, nor EOS a stop, whose
/// length may count differently.
#[derive(Debug)]
pub(super) struct Shortlist {
    going_on: Best,
    eos: Best,
    stopped: Best,
    ranked: Vec<Candidate>,
}

impl Shortlist {
    pub(crate) fn new(going_on: usize, ending: usize) -> Self {
        Self {
            going_on: Best::new(going_on),
            eos: Best::new(ending),
            stopped: Best::new(ending),
            ranked: Vec::with_capacity(going_on + 2 * ending),
        }
    }

    /// What a candidate that goes on must beat. It only rises.
    #[inline]
    pub(crate) fn cut(&self) -> Key {
        let Best { worst_first, depth } = &self.going_on;
        worst_first.peek().filter(|_| worst_first.len() == *depth).map_or(Key::FLOOR, |worst| worst.0)
    }

    pub(crate) fn offer(&mut self, key: Key, finish: Option<Finish>) {
        match finish {
            None => self.going_on.offer(key),
            Some(Finish::Eos) => self.eos.offer(key),
            Some(_) => self.stopped.offer(key),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        [&self.going_on, &self.eos, &self.stopped].iter().all(|best| best.worst_first.is_empty())
    }

    /// Empties the list, and gives up to `count` of its candidates, best first.
    pub(crate) fn take_ranked(&mut self, count: usize) -> &mut [Candidate] {
        self.ranked.clear();
        self.ranked.extend(self.going_on.drain(None));
        self.ranked.extend(self.eos.drain(Some(Finish::Eos)));
        self.ranked.extend(self.stopped.drain(Some(Finish::Stop)));
        self.ranked.sort_unstable_by_key(|candidate| Reverse(candidate.key));
        self.ranked.truncate(count);
        &mut self.ranked
    }
}
