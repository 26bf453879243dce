//! Arrays in the caller's memory, checked before anything reads them, and arrays of ours that the caller reads.

use std::fmt::{self, Display};
use std::ops::Range;

use logitmus_cuda::{DevicePtr, Stream};

use crate::device::{Device, Memory};
use crate::error::{Error, Kind, Result};

/// The type of an array's values, with its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int(u8),
    Uint(u8),
    Float(u8),
    Bfloat16,
    Other,
}

impl Element {
    pub(crate) const LOGITS: &[Self] = &[Self::Float(32), Self::Float(16), Self::Bfloat16];
    pub(crate) const WORDS: &[Self] = &[Self::Int(32), Self::Uint(32)];
    pub(crate) const LONGS: &[Self] = &[Self::Int(64)];
    pub(crate) const COUNTS: &[Self] = &[Self::Int(32), Self::Uint(32), Self::Int(64)];

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Int(bits) | Self::Uint(bits) | Self::Float(bits) => usize::from(bits.div_ceil(8)),
            Self::Bfloat16 => 2,
            Self::Other => 1,
        }
    }
}

impl Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(bits) => write!(formatter, "int{bits}"),
            Self::Uint(bits) => write!(formatter, "uint{bits}"),
            Self::Float(bits) => write!(formatter, "float{bits}"),
            Self::Bfloat16 => write!(formatter, "bfloat16"),
            Self::Other => write!(formatter, "of another kind"),
        }
    }
}

/// An argument, as the caller describes it. A call that takes one is unsafe: the description must be true until the
/// work has run, and nothing else may write to the array meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    pub name: &'static str,
    pub address: usize,
    pub memory: Memory,
    pub element: Element,
    pub shape: &'a [i64],
    /// In elements.
    pub strides: &'a [i64],
    pub is_writable: bool,
}

/// Rows of adjacent values, which are aligned, do not overlap, and fit the address space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub address: usize,
    pub count: usize,
    pub length: usize,
    pub stride: usize,
}

impl Array<'_> {
    pub(crate) fn invalid(&self, cause: impl Display) -> Error {
        Error::invalid(self.name, cause)
    }

    pub(crate) fn wrong_shape(&self, needed: impl Display) -> Error {
        self.invalid(format_args!("the shape is {:?}, but must be {needed}", self.shape))
    }

    pub(crate) fn require(&self, memory: Memory, elements: &[Element]) -> Result<()> {
        if self.memory != memory {
            return Err(self.invalid(format_args!("it is on {}, but must be on {memory}", self.memory)));
        }
        if !elements.contains(&self.element) {
            let names = Vec::from_iter(elements.iter().map(Element::to_string)).join(" or ");
            let cause = format_args!("the dtype is {}, but must be {names}", self.element);
            return Err(Error::at(Kind::WrongType, self.name, cause));
        }
        Ok(())
    }

    pub(crate) fn has_shape(&self, shape: &[usize]) -> bool {
        self.shape.iter().copied().eq(shape.iter().map(|&extent| extent as i64))
    }

    /// The last axis as rows, and all others as their count.
    pub(crate) fn rows(&self) -> Result<Rows> {
        let refuse = |need| self.invalid(format_args!("the strides are {:?}, but {need}", self.strides));
        let too_large = || self.invalid(format_args!("no array of shape {:?} fits there", self.shape));
        let mut axes = self.shape.iter().copied().zip(self.strides.iter().copied()).rev();
        let (length, step) = axes.next().unwrap_or((1, 1));
        let mut count = 1_i64;
        let mut stride = length;
        let is_empty = self.shape.contains(&0);
        // An axis of one value, or of an empty array, may have any stride.
        for (extent, apart) in axes.filter(|&(extent, _)| extent != 1) {
            if count == 1 && !is_empty {
                stride = apart;
            } else if !is_empty && Some(apart) != count.checked_mul(stride) {
                return Err(refuse("the rows must be evenly spaced"));
            }
            count = count.checked_mul(extent).ok_or_else(too_large)?;
        }
        let [count, length] = [count, length].map(|it| usize::try_from(it).map_err(|_| too_large()));
        let (address, count, length) = (self.address, count?, length?);
        if is_empty {
            return Ok(Rows { address, count, length, stride: length });
        }
        if length > 1 && step != 1 {
            return Err(refuse("the last must be 1"));
        }
        let stride = usize::try_from(stride).ok().filter(|&stride| stride >= length);
        let stride = stride.ok_or_else(|| refuse("the rows must ascend and not overlap"))?;
        let bytes = self.element.bytes();
        let size = count.checked_mul(stride).and_then(|it| isize::try_from(it.checked_mul(bytes)?).ok());
        size.and_then(|size| address.checked_add_signed(size)).ok_or_else(too_large)?;
        if address == 0 || !address.is_multiple_of(bytes) {
            return Err(
                self.invalid(format_args!("the address {address:#x} is null, or not a multiple of {bytes}"))
            );
        }
        Ok(Rows { address, count, length, stride })
    }

    pub(crate) fn contiguous(&self) -> Result<Rows> {
        let rows = self.rows()?;
        if rows.stride != rows.length {
            return Err(
                self.invalid(format_args!("the strides are {:?}, but it must be contiguous", self.strides))
            );
        }
        Ok(rows)
    }

    /// A place for `count` bitmasks of `words` words each.
    pub(crate) fn masks(&self, memory: Memory, count: usize, words: usize) -> Result<Rows> {
        self.require(memory, Element::WORDS)?;
        if !self.is_writable {
            return Err(self.invalid("it is read-only"));
        }
        let rows = self.rows()?;
        if self.shape.is_empty() || (rows.count, rows.length) != (count, words) {
            return Err(self.wrong_shape(format_args!("[{count}, {words}]")));
        }
        Ok(rows)
    }
}

impl Rows {
    /// The values from the first to the last, gaps included.
    fn span(&self) -> usize {
        self.count.checked_sub(1).map_or(0, |last| last * self.stride + self.length)
    }

    /// The addresses that the span takes, as values of type `T`.
    pub(crate) fn addresses<T>(&self) -> Range<usize> {
        self.address..self.address + self.span() * size_of::<T>()
    }

    pub(crate) fn on_device<T>(&self) -> DevicePtr<T> {
        DevicePtr::new(self.address as u64)
    }

    /// # Safety
    /// They must be host memory of this type, for as long as the result is used.
    pub(crate) unsafe fn values<T>(&self) -> &[T] {
        if self.span() == 0 {
            return &[];
        }
        // SAFETY: `Array::rows` checked the address and the size, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts(self.address as *const T, self.span()) }
    }

    /// # Safety
    /// The same, and nothing else may use them.
    pub(crate) unsafe fn values_mut<T>(&mut self) -> &mut [T] {
        if self.span() == 0 {
            return &mut [];
        }
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut T, self.span()) }
    }
}

/// A contiguous array of 32-bit values, which stays at its address for as long as the object that gave it lives.
#[derive(Clone, Debug)]
pub struct Output {
    pub device: Device,
    pub address: usize,
    pub element: Element,
    pub shape: Vec<usize>,
}

impl Output {
    /// Ids and counts are below 2³¹, so they are shown as signed, which torch can index with.
    pub(crate) fn integers(device: &Device, address: usize, shape: &[usize]) -> Self {
        Self { device: device.clone(), address, element: Element::Int(32), shape: shape.into() }
    }

    /// Waits for the stream, and copies the bits of the values.
    ///
    /// # Safety
    /// The object that gave it must live, and be in no call.
    pub unsafe fn read(&self, stream: Stream) -> Result<Vec<u32>> {
        let len = self.shape.iter().product();
        // SAFETY: the array has this length, and the caller vouches that it is still there.
        unsafe {
            match &self.device {
                Device::Cpu => Ok(std::slice::from_raw_parts(self.address as *const u32, len).into()),
                Device::Cuda(device, _) => {
                    Ok(device.download(DevicePtr::new(self.address as u64), len, stream)?)
                }
            }
        }
    }
}
