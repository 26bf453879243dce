//! Puts the parts of a request where an engine would have them: on the device.

use std::iter::repeat;

use logitmus_protocol::{Constraint, Real, Token};

use super::{CudaBackend, STREAM};
use crate::constraint::DeviceConstraint;
use crate::device::{Arena, Buffer, DevicePtr, Plain};
use crate::error::{Error, Result};
use crate::logits::{Logits, Storage};
use crate::rows::Histories;

/// Lists padded to the length of the longest, and that length.
pub(super) fn padded<T: Copy + Into<Wide>, Wide: Plain>(
    arena: &mut Arena,
    lists: &[impl AsRef<[T]>],
    padding: Wide,
) -> Result<(DevicePtr<Wide>, usize)> {
    let longest = lists.iter().map(|list| list.as_ref().len()).max().unwrap_or(0);
    let rows = lists.iter().flat_map(|list| {
        list.as_ref().iter().map(|&value| value.into()).chain(repeat(padding)).take(longest)
    });
    Ok((arena.upload(&rows.collect::<Vec<_>>())?, longest))
}

pub(super) fn histories(arena: &mut Arena, histories: &[Vec<Token>]) -> Result<Histories> {
    let lengths: Vec<u32> = histories.iter().map(|history| history.len() as u32).collect();
    let (tokens, row_stride) = padded(arena, histories, 0)?;
    Ok(Histories::new(tokens, arena.upload(&lengths)?, row_stride))
}

impl CudaBackend {
    pub(super) fn upload_constraint(
        &self,
        constraint: Option<Constraint>,
    ) -> Result<Option<DeviceConstraint>> {
        constraint.map(|constraint| DeviceConstraint::new(&self.device, &constraint)).transpose()
    }

    /// Rounds rows of one length to the backend's dtype, and describes the first `columns` of each.
    pub(super) fn upload_logits(&self, rows: &[&Vec<Real>], columns: usize) -> Result<(Buffer<u8>, Logits)> {
        let values: Vec<f32> = rows.iter().flat_map(|row| row.iter().map(|logit| logit.0)).collect();
        let storage = Storage::of(self.dtype)?;
        let bytes = storage.encode(&values);
        if storage.decode(&bytes).contains(&f32::INFINITY) {
            return Err(Error::unsupported("logits", format!("a logit is too large for {}", self.dtype)));
        }
        let buffer = self.device.upload(&bytes)?;
        let logits = Logits::new(buffer.ptr().address(), self.dtype, rows.len(), columns, rows[0].len())?;
        Ok((buffer, logits))
    }

    pub(super) fn read_logits(&self, buffer: &Buffer<u8>, row_length: usize) -> Result<Vec<Vec<Real>>> {
        let values = Storage::of(self.dtype)?.decode(&buffer.read(STREAM)?);
        Ok(values.chunks(row_length).map(|row| row.iter().copied().map(Real).collect()).collect())
    }
}
