//! Logits that are already on the device.

use logitmus_oracle::Dtype;

use crate::error::{Error, Result, require};

/// The largest vocabulary.
pub const MAX_VOCAB: usize = 1 << 18;

/// The logits that one warp takes at a time.
pub(crate) const TILE: usize = 1024;

/// `Dtype` in logits.cuh: the formats that the kernels read. Arithmetic is always in f32.
#[repr(u32)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Storage {
    #[default]
    F32,
    F16,
    Bf16,
}

impl Storage {
    pub fn of(dtype: Dtype) -> Result<Self> {
        match dtype {
            Dtype::F32 => Ok(Self::F32),
            Dtype::F16 => Ok(Self::F16),
            Dtype::Bf16 => Ok(Self::Bf16),
            other => Err(Error::unsupported("dtype", format!("the CUDA kernels do not read {other}"))),
        }
    }

    /// The bytes of one logit.
    pub const fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    /// Rounds values to this type, to nearest with ties to even, and gives the bytes that the device expects.
    pub fn encode(self, values: &[f32]) -> Vec<u8> {
        let values = values.iter().copied();
        match self {
            Self::F32 => values.flat_map(f32::to_le_bytes).collect(),
            Self::F16 => values.flat_map(|value| half::f16::from_f32(value).to_le_bytes()).collect(),
            Self::Bf16 => values.flat_map(|value| half::bf16::from_f32(value).to_le_bytes()).collect(),
        }
    }

    /// The values of bytes read from the device.
    pub fn decode(self, bytes: &[u8]) -> Vec<f32> {
        let value = |bytes: &[u8]| match self {
            Self::F32 => f32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
            Self::F16 => half::f16::from_le_bytes([bytes[0], bytes[1]]).to_f32(),
            Self::Bf16 => half::bf16::from_le_bytes([bytes[0], bytes[1]]).to_f32(),
        };
        bytes.chunks_exact(self.size()).map(value).collect()
    }
}

/// A `[rows][vocab]` matrix of logits on the device. Rows that start on a 16-byte boundary are read fastest.
#[derive(Clone, Copy, Debug)]
pub struct Logits {
    pub(crate) rows: usize,
    pub(crate) args: LogitsArgs,
}

/// `Logits` in logits.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LogitsArgs {
    pub address: u64,
    pub row_stride: u64,
    pub vocab: u32,
    pub storage: Storage,
}

impl Logits {
    /// Describes rows that lie `row_stride` elements apart, the first at the device address `address`.
    pub fn new(address: u64, dtype: Dtype, rows: usize, vocab: usize, row_stride: usize) -> Result<Self> {
        require((1..=MAX_VOCAB).contains(&vocab), || {
            format!("a vocabulary of {vocab} is not within 1 to {MAX_VOCAB}")
        })?;
        require(row_stride >= vocab, || {
            format!("a row stride of {row_stride} is less than the vocabulary, {vocab}")
        })?;
        let storage = Storage::of(dtype)?;
        require(address != 0 && address.is_multiple_of(storage.size() as u64), || {
            format!("{address:#x} is not a valid address for {dtype:?} logits")
        })?;
        Ok(Self {
            rows,
            args: LogitsArgs { address, row_stride: row_stride as u64, vocab: vocab as u32, storage },
        })
    }

    /// Takes the rows as `[batch][positions]`, and describes only the last position of each.
    pub fn last_positions(&self, positions: usize) -> Result<Self> {
        require((1..=self.rows).contains(&positions) && self.rows.is_multiple_of(positions), || {
            format!("{} rows are not a batch with {positions} positions each", self.rows)
        })?;
        let LogitsArgs { address, row_stride, storage, .. } = self.args;
        let address = address + (positions as u64 - 1) * row_stride * storage.size() as u64;
        let args = LogitsArgs { address, row_stride: row_stride * positions as u64, ..self.args };
        Ok(Self { rows: self.rows / positions, args })
    }

    /// The arguments for a kernel that expects this shape.
    pub(crate) fn shaped(&self, rows: usize, vocab: usize) -> Result<LogitsArgs> {
        require((self.rows, self.args.vocab as usize) == (rows, vocab), || {
            format!("the logits are {} × {}, and must be {rows} × {vocab}", self.rows, self.args.vocab)
        })?;
        Ok(self.args)
    }
}
