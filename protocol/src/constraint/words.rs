//! An array of a table: built in memory, or part of a catalogue's file.

use std::ops::{Deref, Range};
use std::sync::Arc;

use memmap2::Mmap;

#[derive(Clone, Debug)]
pub enum Words {
    Owned(Vec<u32>),
    /// These words of the map.
    Mapped(Arc<Mmap>, Range<usize>),
}

impl Deref for Words {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        match self {
            Self::Owned(words) => words,
            Self::Mapped(map, words) => &bytemuck::cast_slice(map)[words.clone()],
        }
    }
}

impl From<Vec<u32>> for Words {
    fn from(mut words: Vec<u32>) -> Self {
        words.shrink_to_fit();
        Self::Owned(words)
    }
}
