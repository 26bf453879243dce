//! The least that a step or a traversal could cost: merely reading its logits, or writing its masks.

use std::hint::black_box;
use std::ops::BitXor;

use fearless_simd::{Level, dispatch};
use half::slice::HalfFloatSliceExt;

use crate::error::Result;
use crate::logits::{Logits, Values};
use crate::threads::Threads;

/// Moves memory on the threads that a stepper or a masker would use, with the widest vectors at hand.
#[derive(Debug)]
pub struct Floor {
    threads: Threads,
    /// What each row's values come to. Keeping it stops the compiler from skipping the read.
    digests: Vec<u32>,
}

impl Floor {
    /// For `rows` rows of `length` logits or words.
    pub fn new(threads: usize, rows: usize, length: usize) -> Result<Self> {
        Ok(Self { threads: Threads::new(Some(threads), rows * length)?, digests: vec![0; rows] })
    }

    /// Reads every logit, from one place of a row at a time or from four. Which is quicker depends on the machine,
    /// and on the cache that the logits are in. It is not generic, so it has this crate's optimisation, as a step does.
    pub fn read(&mut self, logits: &Logits, in_four_streams: bool) -> &[u32] {
        if in_four_streams { self.read_from::<4>(logits) } else { self.read_from::<1>(logits) }
    }

    fn read_from<const STREAMS: usize>(&mut self, logits: &Logits) -> &[u32] {
        self.threads.for_each(&mut self.digests, |row, digest| {
            *digest = dispatch!(Level::new(), _ => match logits.row(row) {
                Values::F32(values) => fold::<STREAMS, 64, _, _>(values, f32::to_bits),
                Values::F16(values) => fold::<STREAMS, 128, _, u16>(values.reinterpret_cast(), |bits| bits).into(),
                Values::Bf16(values) => fold::<STREAMS, 128, _, u16>(values.reinterpret_cast(), |bits| bits).into(),
            });
        });
        black_box(&self.digests)
    }

    /// Writes every word.
    pub fn write(&self, masks: &mut [u32], words: usize) {
        self.threads.for_each_row(masks, words, |_, row| black_box(row).fill(u32::MAX));
    }
}

/// The exclusive or of all the values' bits.
#[inline(always)]
fn fold<const STREAMS: usize, const LANES: usize, T: Copy, Bits: Copy + Default + BitXor<Output = Bits>>(
    values: &[T],
    bits: impl Fn(T) -> Bits,
) -> Bits {
    let blocks = values.as_chunks::<LANES>().0;
    let each = blocks.len() / STREAMS;
    let mut lanes = [Bits::default(); LANES];
    for index in 0..each {
        for stream in 0..STREAMS {
            let block = &blocks[stream * each + index];
            for lane in 0..LANES {
                lanes[lane] = lanes[lane] ^ bits(block[lane]);
            }
        }
    }
    let rest = values[STREAMS * each * LANES..].iter().fold(Bits::default(), |all, &value| all ^ bits(value));
    lanes.iter().fold(rest, |all, &lane| all ^ lane)
}
