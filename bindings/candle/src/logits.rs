//! The ways from a tensor of logits to its rows: where they lie, or copied to f32 and back.

use candle_core::{DType, Device, Tensor};
use half::{bf16, f16};
use logitmus_protocol::limits;

use crate::Error;
use crate::check::Named;

/// The most elements that are copied to return logits in the shape that they came in.
const COPIED_ELEMENTS: usize = 1 << 31;

/// A `[batch, vocab]` or `[batch, position, vocab]` tensor of f32, f16 or bf16, with no empty axis.
#[derive(Clone, Copy)]
pub(crate) struct Logits<'a> {
    pub named: Named<'a>,
    pub batch: usize,
    positions: usize,
    pub vocab_size: usize,
}

/// Where the last positions lie in a tensor's storage, counted in elements.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub tensor: &'a Tensor,
    pub offset: usize,
    pub stride: usize,
    pub count: usize,
    pub vocab_size: usize,
}

impl<'a> Logits<'a> {
    /// Logits on the CPU.
    pub(crate) fn new(name: &'a str, tensor: &'a Tensor, vocabulary: Option<usize>) -> Result<Self, Error> {
        Self::on(&Device::Cpu, name, tensor, vocabulary)
    }

    /// Checks everything but the values, and the vocabulary only where one is given.
    pub(crate) fn on(
        device: &Device,
        name: &'a str,
        tensor: &'a Tensor,
        vocabulary: Option<usize>,
    ) -> Result<Self, Error> {
        let named =
            Named::on(device, name, tensor)?.rank(&[2, 3])?.dtype(&[DType::F32, DType::F16, DType::BF16])?;
        let dims = tensor.dims();
        let (batch, vocab_size) = (dims[0], dims[dims.len() - 1]);
        let positions = if dims.len() == 3 { dims[1] } else { 1 };
        for (axis, size) in [("batch", batch), ("position", positions), ("vocabulary", vocab_size)] {
            named.require(size > 0, |tensor| Error::EmptyAxis { tensor, axis })?;
        }
        let expected = vocabulary.unwrap_or(vocab_size);
        named.require(vocab_size == expected, |tensor| Error::Vocabulary {
            tensor,
            expected,
            found: vocab_size,
        })?;
        limits::check(format_args!("{name}: vocabulary"), &[vocab_size], limits::VOCAB_SIZE)?;
        limits::check(format_args!("{name}: batch × vocabulary"), &[batch, vocab_size], limits::STEP_LOGITS)?;
        Ok(Self { named, batch, positions, vocab_size })
    }

    /// Refuses logits that do not have one row for each of `batch` histories.
    pub(crate) fn with_batch(self, batch: usize) -> Result<Self, Error> {
        self.named.shape(&[&[batch], &self.named.tensor.dims()[1..]].concat())?;
        Ok(self)
    }

    /// The rows as a backend reads them. The stride of an axis of length 1 means nothing.
    pub(crate) fn in_place(self) -> Result<Rows<'a>, Error> {
        let Self { named: Named { tensor, .. }, batch, positions, vocab_size } = self;
        let strides = tensor.stride();
        let stride = if batch == 1 { vocab_size } else { strides[0] };
        let is_readable = stride >= vocab_size && (vocab_size == 1 || strides.last() == Some(&1));
        self.named.require(is_readable, |tensor| Error::RowStrides { tensor, found: strides.to_vec() })?;
        let offset = tensor.layout().start_offset() + (positions - 1) * strides[1];
        Ok(Rows { tensor, offset, stride, count: batch, vocab_size })
    }

    /// The last position of every batch row, one after another, widened exactly. No other is read.
    pub(crate) fn read(self) -> Result<Vec<f32>, Error> {
        let values: Vec<f32> = self.last_position()?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
        if let Some(index) = values.iter().position(|value| value.is_nan() || *value == f32::INFINITY) {
            let (row, token) = (index / self.vocab_size, index % self.vocab_size);
            return Err(Error::BadLogit { tensor: self.named.name.into(), row, token, value: values[index] });
        }
        Ok(values)
    }

    /// Overwrites the last position of a contiguous tensor.
    pub(crate) fn write(self, values: Vec<f32>) -> Result<(), Error> {
        let tensor = self.named.tensor;
        let rows = self.rounded(values)?;
        Ok(match tensor.rank() {
            2 => tensor.slice_set(&rows, 0, 0),
            _ => tensor.slice_set(&rows.unsqueeze(1)?, 1, self.positions - 1),
        }?)
    }

    /// Refuses a tensor that is too large for [`Self::replaced`].
    pub(crate) fn copyable(self) -> Result<Self, Error> {
        let field = format_args!("{}: elements to copy", self.named.name);
        limits::check(field, self.named.tensor.dims(), COPIED_ELEMENTS)?;
        Ok(self)
    }

    /// A copy with another last position.
    pub(crate) fn replaced(self, values: Vec<f32>) -> Result<Tensor, Error> {
        if self.named.tensor.rank() == 2 {
            return self.rounded(values);
        }
        let copy = self.named.tensor.force_contiguous()?;
        Logits { named: Named { tensor: &copy, ..self.named }, ..self }.write(values)?;
        Ok(copy)
    }

    fn last_position(self) -> candle_core::Result<Tensor> {
        let tensor = self.named.tensor;
        if tensor.rank() == 2 { Ok(tensor.clone()) } else { tensor.get_on_dim(1, self.positions - 1) }
    }

    /// `[batch, vocab]` in this tensor's dtype. A finite value stays finite, so rounding bans no token.
    fn rounded(self, mut values: Vec<f32>) -> Result<Tensor, Error> {
        let dtype = self.named.tensor.dtype();
        let largest = match dtype {
            DType::F16 => f16::MAX.to_f32(),
            DType::BF16 => bf16::MAX.to_f32(),
            _ => f32::MAX,
        };
        values
            .iter_mut()
            .filter(|value| value.is_finite())
            .for_each(|value| *value = value.clamp(-largest, largest));
        Ok(Tensor::from_vec(values, (self.batch, self.vocab_size), &Device::Cpu)?.to_dtype(dtype)?)
    }
}
