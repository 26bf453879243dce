//! Logits that are already on the device.

use logitmus_common::step::checks;
use logitmus_protocol::{Dtype, limits};

use crate::device::DevicePtr;
use crate::error::{Error, Result, require};

// A candidate's key in beam.cuh has 20 bits for its token.
const _: () = assert!(limits::VOCAB_SIZE <= 1 << 20);

pub(crate) fn require_vocab(vocab_size: usize) -> Result<()> {
    limits::check("vocab_size", &[vocab_size], limits::VOCAB_SIZE)?;
    require(vocab_size > 0, || "vocab_size is 0".into())
}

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
    pub(crate) fn of(dtype: Dtype) -> Result<Self> {
        match dtype {
            Dtype::F32 => Ok(Self::F32),
            Dtype::F16 => Ok(Self::F16),
            Dtype::Bf16 => Ok(Self::Bf16),
            other => Err(Error::unsupported("dtype", format!("the CUDA kernels do not read {other}"))),
        }
    }

    /// The bytes of one logit.
    pub(crate) const fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    /// Rounds values to this type, to nearest with ties to even, and gives the bytes that the device expects.
    pub(crate) fn encode(self, values: &[f32]) -> Vec<u8> {
        let values = values.iter().copied();
        match self {
            Self::F32 => values.flat_map(f32::to_le_bytes).collect(),
            Self::F16 => values.flat_map(|value| half::f16::from_f32(value).to_le_bytes()).collect(),
            Self::Bf16 => values.flat_map(|value| half::bf16::from_f32(value).to_le_bytes()).collect(),
        }
    }

    /// The values of bytes read from the device.
    pub(crate) fn decode(self, bytes: &[u8]) -> Vec<f32> {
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
        require_vocab(vocab)?;
        checks::require_stride(vocab, "logits", row_stride)?;
        let storage = Storage::of(dtype)?;
        match storage {
            Storage::F32 => DevicePtr::<u32>::new(address).require("logits", &[rows, row_stride]),
            Storage::F16 | Storage::Bf16 => {
                DevicePtr::<u16>::new(address).require("logits", &[rows, row_stride])
            }
        }?;
        Ok(Self {
            rows,
            args: LogitsArgs { address, row_stride: row_stride as u64, vocab: vocab as u32, storage },
        })
    }

    /// Takes the rows as `[batch][positions]`, and describes only the last position of each.
    pub fn last_positions(&self, positions: usize) -> Result<Self> {
        checks::require_positions(self.rows, positions)?;
        let LogitsArgs { address, row_stride, storage, .. } = self.args;
        let address = address + (positions as u64 - 1) * row_stride * storage.size() as u64;
        let args = LogitsArgs { address, row_stride: row_stride * positions as u64, ..self.args };
        Ok(Self { rows: self.rows / positions, args })
    }

    /// The arguments for a kernel that expects this shape.
    pub(crate) fn shaped(&self, rows: usize, vocab: usize) -> Result<LogitsArgs> {
        checks::require_shape([self.rows, self.args.vocab as usize], [rows, vocab])?;
        Ok(self.args)
    }
}
