//! Applying bitmasks to logits.

use logitmus_common::step::checks;

use crate::device::{Buffer, Device, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::{Result, require, supported_up_to};
use crate::logits::{Logits, LogitsArgs};

pub(crate) const MASKS: Module = module!("masks");
/// As in masks.cu.
const COLUMNS_PER_BLOCK: usize = 8192;

/// Bitmasks on the device. Token t is bit t % 32 of word t / 32.
#[derive(Clone, Copy, Debug)]
pub struct Bitmasks {
    pub(crate) first: DevicePtr<u32>,
    pub(crate) words: usize,
    pub(crate) row_stride: usize,
}

impl Bitmasks {
    /// Describes masks of `words` words, which lie `row_stride` words apart.
    pub fn new(first: DevicePtr<u32>, words: usize, row_stride: usize) -> Result<Self> {
        checks::require_stride(words, "words", row_stride)?;
        Ok(Self { first, words, row_stride })
    }

    /// Refuses a place that cannot take `rows` masks of a constraint's `words` words.
    pub(crate) fn require_room(&self, rows: usize, words: usize) -> Result<()> {
        require(self.words == words, || {
            format!("the masks have {} words, and must have {words}", self.words)
        })?;
        self.first.require("masks", &[rows, self.row_stride])
    }
}

/// `Apply` in masks.cu.
#[repr(C)]
struct ApplyArgs {
    logits: LogitsArgs,
    masks: DevicePtr<u32>,
    mask_stride: u64,
    indices: DevicePtr<i64>,
    skipped: DevicePtr<u32>,
    rows: u32,
    words: u32,
    count: u32,
}

/// Applies bitmasks to logits in one launch, with no allocation and no wait. Use it on one stream at a time.
#[derive(Debug)]
pub struct MaskApplier {
    kernel: Kernel,
    skipped: Buffer<u32>,
}

impl MaskApplier {
    /// Loads the kernel.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { kernel: device.kernel(&MASKS, c"apply_masks")?, skipped: device.upload(&[0])? })
    }

    /// Queues a launch that sets a logit to -inf where mask r lacks its token in row r, and changes nothing else.
    /// A token beyond a mask's last word is banned, and a bit beyond the vocabulary is ignored.
    ///
    /// `indices` gives the rows to mask and their number; without it, all are. An index that is no row is skipped.
    ///
    /// # Safety
    /// Until it has run, `logits` and `indices` must be as they say, and `masks` have one mask for each row.
    pub unsafe fn apply(
        &mut self,
        logits: &Logits,
        masks: &Bitmasks,
        indices: Option<(DevicePtr<i64>, usize)>,
        stream: Stream,
    ) -> Result<()> {
        masks.first.require("masks", &[logits.rows, masks.row_stride])?;
        indices.map_or(Ok(()), |(indices, count)| indices.require("indices", &[count]))?;
        let (indices, count) = indices.unwrap_or((DevicePtr::default(), logits.rows));
        supported_up_to("rows and indices", logits.rows.max(count), i32::MAX as usize)?;
        let vocab = logits.args.vocab as usize;
        let args = ApplyArgs {
            logits: logits.args,
            masks: masks.first,
            mask_stride: masks.row_stride as u64,
            indices,
            skipped: self.skipped(),
            rows: logits.rows as u32,
            words: masks.words.min(vocab) as u32,
            count: count as u32,
        };
        // The first block also counts the skipped indices, so there always is one.
        let blocks = (count * vocab.div_ceil(COLUMNS_PER_BLOCK)).max(1);
        // SAFETY: the caller vouches for the pointers, and the kernel takes any index.
        unsafe { self.kernel.launch(Grid::blocks(blocks, vocab.div_ceil(32).min(256)), &args, stream) }
    }

    /// One value: how many indices the last call skipped.
    pub fn skipped(&self) -> DevicePtr<u32> {
        self.skipped.ptr()
    }
}
