//! Answers `apply_mask` and `matcher`.

use logitmus_protocol::bitmask;
use logitmus_protocol::reply::{LogitsAnswer, Mask, MatcherAnswer, MatcherStep};
use logitmus_protocol::request::{self, Action, ApplyMask, Fill, Matcher};

use super::{CudaBackend, OVER_LIMIT, STREAM, upload};
use crate::constraint::DeviceConstraint;
use crate::device::Arena;
use crate::error::{Error, Result};
use crate::logits::Logits;
use crate::mask::{Bitmasks, MaskApplier};
use crate::matcher::Matchers;

impl CudaBackend {
    pub(super) fn apply_mask(&self, request: &ApplyMask) -> Result<LogitsAnswer> {
        request.validate()?;
        let (buffer, whole) = self.upload_logits(&Vec::from_iter(&request.logits), request.view_columns())?;
        let logits = Logits { rows: request.masks.len(), ..whole };
        let words = self.device.upload(&request.masks.concat())?;
        let masks = Bitmasks::new(words.ptr(), request.view_words(), request.masks[0].len())?;
        let listed: Vec<i64> = request.indices.iter().flatten().map(|&row| row as i64).collect();
        let listed = self.device.upload(&listed)?;
        let indices = request.indices.as_ref().map(|_| (listed.ptr(), listed.len()));
        let mut applier = MaskApplier::new(&self.device)?;
        // SAFETY: the buffers have these shapes, and outlive the read.
        unsafe { applier.apply(&logits, &masks, indices, STREAM) }?;
        Ok(LogitsAnswer::new(request::Logits::Rows(self.read_logits(&buffer, request.logits[0].len())?)))
    }

    pub(super) fn matcher(&self, request: &Matcher) -> Result<MatcherAnswer> {
        let constraint = DeviceConstraint::new(&self.device, &request.validate()?)?;
        let undone = |action: &Action| if let Action::Rollback(count) = action { *count } else { 0 };
        let mut matchers = Matchers::new(&constraint, 1, request.script.iter().map(undone).sum())?;
        let words = bitmask::words(request.vocab_size);
        let alone = Fill::new(vec![vec![0; words]], 0);
        let Fill { buffer, row, .. } = request.fill.as_ref().unwrap_or(&alone);
        let (stride, buffer) = (buffer[0].len(), self.device.upload(&buffer.concat())?);
        let first = buffer.ptr().offset(row * stride);
        let masks = Bitmasks::new(first, words, stride)?;
        // SAFETY: it is given only arrays of the one matcher.
        let read =
            |array| unsafe { self.device.download(array, 1, STREAM) }.map(|values: Vec<u32>| values[0]);
        let mask = |matchers: &Matchers| -> Result<Mask> {
            // SAFETY: the buffer has room for a mask at `first`, and outlives the read.
            let mask = unsafe {
                matchers.write_masks(&masks, STREAM)?;
                self.device.download(first, words, STREAM)?
            };
            if read(matchers.states())? == DeviceConstraint::OVER_LIMIT { Err(OVER_LIMIT) } else { Ok(mask) }
        };

        let mut answer = MatcherAnswer::new(mask(&matchers)?, Vec::new());
        for action in &request.script {
            let mut arena = Arena::new(&self.device);
            let accepted = match action {
                Action::Accept(tokens) => {
                    let (tokens, length) = upload::padded(&mut arena, &[tokens], -1_i64)?;
                    // SAFETY: the arena outlives the reads below.
                    unsafe { matchers.accept(tokens, length, STREAM) }?;
                    Some(read(matchers.moved())? as usize)
                }
                Action::Rollback(count) => {
                    // SAFETY: as above.
                    unsafe { matchers.rollback(arena.upload(&[*count as u32])?, STREAM) }?;
                    None
                }
                _ => return Err(Error::unsupported("script", "the device has no such call")),
            };
            let goes_on = read(matchers.states())? != DeviceConstraint::ENDED;
            answer.steps.push(MatcherStep::new(accepted, goes_on.then(|| mask(&matchers)).transpose()?));
        }
        if request.fill.is_some() {
            answer.buffer = Some(buffer.read(STREAM)?.chunks(stride).map(Vec::from).collect());
        }
        Ok(answer)
    }
}
