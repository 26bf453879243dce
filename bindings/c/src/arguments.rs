//! Pointers from C, checked as far as they can be.

use std::ffi::{CStr, c_char};
use std::path::Path;

use logitmus_bindings::{Array, Device, Element, Error, Memory, Result, Sequences, limits};

use crate::status::{LogitmusStatus, guarded};

fn require<T>(name: &str, pointer: *const T) -> Result<()> {
    match pointer {
        _ if pointer.is_null() => Err(Error::invalid(name, "the pointer is null")),
        _ if !pointer.is_aligned() => Err(Error::invalid(name, "the pointer is not aligned")),
        _ => Ok(()),
    }
}

pub(crate) unsafe fn object<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    require(name, pointer).map(|()| &*pointer)
}

/// An empty list may be null.
pub(crate) unsafe fn list<'a, T>(name: &str, first: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    limits::check(name, &[len], limits::EDGES)?;
    require(name, first).map(|()| std::slice::from_raw_parts(first, len))
}

/// Lists that lie end to end.
pub(crate) unsafe fn lists<'a, T>(
    name: &str,
    first: *const T,
    lengths: *const usize,
    count: usize,
) -> Result<impl Iterator<Item = &'a [T]> + use<'a, T>>
where
    T: 'a,
{
    let lengths = list("lengths", lengths, count)?;
    let mut rest = list(name, first, lengths.iter().copied().fold(0, usize::saturating_add))?;
    Ok(lengths.iter().map_while(move |&length| rest.split_off(..length)))
}

pub(crate) unsafe fn sequences(
    name: &'static str,
    tokens: *const u32,
    lengths: *const usize,
    count: usize,
) -> Result<Sequences> {
    let mut sequences = Sequences::new(name);
    for list in lists(name, tokens, lengths, count)? {
        list.iter().try_for_each(|&token| sequences.push(token))?;
        sequences.end_list()?;
    }
    Ok(sequences)
}

pub(crate) unsafe fn text<'a>(name: &str, first: *const c_char) -> Result<&'a str> {
    require(name, first)?;
    CStr::from_ptr(first).to_str().map_err(|error| Error::invalid(name, error))
}

pub(crate) unsafe fn path<'a>(first: *const c_char) -> Result<&'a Path> {
    text("path", first).map(Path::new)
}

pub(crate) unsafe fn open(device: *const c_char) -> Result<Device> {
    if device.is_null() { Ok(Device::Cpu) } else { Device::open(text("device", device)?) }
}

/// Rows of adjacent values, as a call describes them.
pub(crate) struct Matrix {
    address: usize,
    element: Element,
    shape: [i64; 2],
    strides: [i64; 2],
}

impl Matrix {
    pub(crate) fn new<T>(first: *const T, element: Element, shape: [usize; 2], row_stride: usize) -> Self {
        let signed = |size: usize| i64::try_from(size).unwrap_or(i64::MAX);
        Self { address: first as usize, element, shape: shape.map(signed), strides: [signed(row_stride), 1] }
    }

    pub(crate) fn on(&self, memory: Memory, name: &'static str) -> Array<'_> {
        let Self { address, element, ref shape, ref strides } = *self;
        Array { name, address, memory, element, shape, strides, is_writable: true }
    }
}

pub(crate) unsafe fn give<T>(out: *mut T, value: impl FnOnce() -> Result<T>) -> LogitmusStatus {
    guarded(|| {
        require("out", out)?;
        value().map(|value| out.write(value))
    })
}

pub(crate) unsafe fn create<T>(out: *mut *mut T, value: impl FnOnce() -> Result<T>) -> LogitmusStatus {
    give(out, || {
        out.write(std::ptr::null_mut());
        value().map(|value| Box::into_raw(value.into()))
    })
}

pub(crate) unsafe fn free<T>(object: *mut T) {
    if !object.is_null() {
        guarded(|| {
            drop(Box::from_raw(object));
            Ok(())
        });
    }
}
