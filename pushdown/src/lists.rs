//! Many short lists in one array.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Lists in compressed sparse rows.
#[derive(Clone, Debug)]
pub struct Lists<T> {
    /// List n is `items[bounds[n]..bounds[n + 1]]`.
    pub bounds: Vec<u32>,
    /// All lists, end to end.
    pub items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { bounds: vec![0], items: Vec::new() }
    }
}

impl<T: Copy> Lists<T> {
    /// `count` lists, from items that each follow the number of their list.
    pub(crate) fn grouped(count: usize, pairs: &[(u32, T)]) -> Self {
        let mut bounds = vec![0; count + 1];
        pairs.iter().for_each(|&(list, _)| bounds[list as usize] += 1);
        (0..count).for_each(|list| bounds[list + 1] += bounds[list]);
        let mut items = Vec::from_iter(pairs.iter().map(|pair| pair.1));
        for &(list, item) in pairs.iter().rev() {
            bounds[list as usize] -= 1;
            items[bounds[list as usize] as usize] = item;
        }
        Self { bounds, items }
    }

    /// The list of this number.
    #[inline]
    pub fn get(&self, list: u32) -> &[T] {
        &self.items[self.bounds[list as usize] as usize..self.bounds[list as usize + 1] as usize]
    }

    /// How many lists there are.
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub(crate) fn push(&mut self, list: &[T]) -> u32 {
        self.items.extend_from_slice(list);
        self.bounds.push(u32::try_from(self.items.len()).expect("lists hold fewer than 2^32 items"));
        self.count() as u32 - 1
    }

    /// What both arrays take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.bounds[..]) + size_of_val(&self.items[..])
    }
}

/// Gives equal lists one number. The empty list is 0.
#[derive(Debug)]
pub(crate) struct Interner<T> {
    pub lists: Lists<T>,
    /// Each number follows part of its list's hash, so that growing reads no list again.
    numbers: HashTable<(u32, u32)>,
}

impl<T: Copy + Eq + Hash> Default for Interner<T> {
    fn default() -> Self {
        let mut interner = Self { lists: Lists::default(), numbers: HashTable::new() };
        interner.number(&[]);
        interner
    }
}

impl<T: Copy + Eq + Hash> Interner<T> {
    pub(crate) fn number(&mut self, list: &[T]) -> u32 {
        let Self { lists, numbers } = self;
        let (hash, spread) = (FxBuildHasher.hash_one(list) as u32, |hash| u64::from(hash) * 0x1_0000_0001);
        let is_same = |&(theirs, number): &(u32, u32)| theirs == hash && lists.get(number) == list;
        let entry = numbers.entry(spread(hash), is_same, |entry| spread(entry.0));
        entry.or_insert_with(|| (hash, lists.push(list))).get().1
    }

    pub(crate) fn bytes(&self) -> usize {
        self.lists.bytes() + self.numbers.allocation_size()
    }
}
