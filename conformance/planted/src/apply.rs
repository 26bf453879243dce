//! `apply_mask`, on flat buffers with strides.

use logitmus_protocol::reply::LogitsAnswer;
use logitmus_protocol::request::{ApplyMask, Logits};
use logitmus_protocol::{Real, Refusal};

use crate::Engine;
use crate::faults::*;
use crate::numbers::BANNED;

impl Engine {
    pub(crate) fn apply_mask(&self, request: &ApplyMask) -> Result<LogitsAnswer, Refusal> {
        request.validate()?;
        let (mut buffer, words) = (self.load(&request.logits.concat()), request.masks.concat());
        let (columns, row_length) = (request.view_columns(), request.logits[0].len());
        let is_packed = self.has(&APPLY_IGNORES_LOGIT_STRIDE)
            || (request.indices.is_some() && self.has(&INDEXED_ROWS_ARE_TAKEN_AS_PACKED));
        let stride = if is_packed { columns } else { row_length };
        let mask_stride =
            if self.has(&APPLY_IGNORES_MASK_STRIDE) { request.view_words() } else { request.masks[0].len() };
        let covered = 32 * request.view_words();
        let reach = if self.has(&PADDED_VOCAB_TAIL_UNMASKED) {
            columns.min(covered)
        } else if self.has(&APPLY_WRITES_WHOLE_WORDS) {
            columns.next_multiple_of(32)
        } else if self.has(&APPLY_REACHES_131072_COLUMNS) {
            columns.min(131_072)
        } else {
            columns
        };

        let rows = request.masked_rows();
        for (turn, &row) in self.fitted(&APPLY_REACHES_64_ROWS, 64, &rows).iter().enumerate() {
            let mask_row = if self.has(&MASKS_GO_BY_PLACE_IN_INDICES) { turn } else { row };
            let mask = &words[mask_row * mask_stride..][..request.view_words()];
            if self.has(&EMPTY_MASK_IS_SKIPPED) && mask.iter().all(|&word| word == 0) {
                continue;
            }
            for (column, logit) in buffer[row * stride..].iter_mut().take(reach).enumerate() {
                let is_allowed = column < covered && mask[column / 32] & 1 << (column % 32) != 0;
                if self.has(&MASK_MULTIPLIES_INFINITY) {
                    *logit += f32::from(u8::from(!is_allowed)) * BANNED;
                } else if !is_allowed {
                    *logit = BANNED;
                }
            }
        }
        let rows = buffer.chunks(row_length).map(|row| row.iter().copied().map(Real).collect());
        Ok(LogitsAnswer::new(Logits::Rows(rows.collect())))
    }
}
