//! Spares a row its exact softmax where a rough one proves that it adds no candidate.
//!
//! Rows are scanned in waves, best beams first, and the candidates of each wave raise the bar for the next. What is
//! guessed here changes only the time that a step takes.

use super::plan::Plan;
use super::row::Row;
use super::scan::Scan;
use crate::simd::Precision;

const WAVES: usize = 8;
/// With fewer, threads would spend much of a wave waiting for its last row.
const ROWS_A_THREAD: usize = 4;

pub(super) fn rows_a_wave(plan: &Plan) -> usize {
    let threads = plan.threads.count();
    plan.config.beam_width.div_ceil(WAVES).max(if threads > 1 { ROWS_A_THREAD * threads } else { 1 })
}

/// What the rows of a step have shown so far.
#[derive(Default)]
pub(super) struct Screen {
    /// The total, over `rows`, of what a beam's best token adds to its S.
    gains: f32,
    rows: f32,
}

impl Screen {
    pub(crate) fn learn(&mut self, beam_sum: f32, scan: &Scan) {
        if scan.top > f32::NEG_INFINITY {
            (self.gains, self.rows) = (self.gains + (scan.top - beam_sum), self.rows + 1.0);
        }
    }

    /// Scans a row exactly, unless its bounds are all below `bar`.
    pub(crate) fn scan(&self, row: &Row, bar: f32, scan: &mut Scan) {
        // A row that passes is read twice, so only one that is likely to fail is worth trying.
        if self.rows > 0.0 && row.beam.sum + self.gains / self.rows < bar {
            scan.read(row, Precision::Rough);
            if !scan.is_sound || scan.top < bar {
                return;
            }
        }
        scan.read(row, Precision::Exact);
    }
}
