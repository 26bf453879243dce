//! The order in which the tiles of a row are read, and what is prefetched meanwhile.
//!
//! One core reads memory much faster from several places far apart than from one. So a row is cut into streams,
//! which take turns to give a tile. Each turn prefetches a share of every stream's next tile.

use fearless_simd::Level;
use logitmus_common::arithmetic::TILE;

use super::x86;
use crate::logits::Values;

pub(crate) const STREAMS: usize = 4;
const SHARE: usize = TILE / STREAMS;

/// Where each of the shares starts that are to be prefetched while a tile is summed.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    first: *const i8,
    bytes_apart: usize,
    value_bytes: usize,
}

impl Ahead {
    /// Does the part of it that goes with `count` values of the tile, from `index` on.
    #[inline(always)]
    pub(super) fn prefetch(self, level: Level, index: usize, count: usize) {
        let first = self.first.wrapping_add(index / STREAMS * self.value_bytes);
        for stream in 0..STREAMS {
            x86::prefetch(
                level,
                first.wrapping_add(stream * self.bytes_apart),
                count / STREAMS * size_of::<f32>(),
            );
        }
    }
}

pub(crate) struct Turn {
    pub tile: usize,
    /// The tiles of one stream come in order, with none left out.
    pub stream: usize,
    pub ahead: Ahead,
}

/// Every tile of a row, once. The last ones prefetch what follows the row, which is usually the next.
#[inline]
pub(crate) fn turns(row: Values) -> impl Iterator<Item = Turn> {
    let ((start, value_bytes), length) = (row.place(), row.len());
    let rounds = length / (STREAMS * TILE);
    (0..length.div_ceil(TILE)).map(move |turn| {
        let (round, stream) = (turn / STREAMS, turn % STREAMS);
        let (tile, stream, first, apart) = if round < rounds {
            let next = if round + 1 < rounds { (round + 1) * TILE } else { length };
            (stream * rounds + round, stream, next + stream * SHARE, rounds * TILE)
        } else {
            // What is left over goes on from the last stream.
            (turn, STREAMS - 1, length + stream * TILE, SHARE)
        };
        let first = start.wrapping_add(first * value_bytes);
        Turn { tile, stream, ahead: Ahead { first, bytes_apart: apart * value_bytes, value_bytes } }
    })
}
