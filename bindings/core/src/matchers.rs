//! One matcher on the host, and a batch of them on either device.

use logitmus_cuda::{Bitmasks, DeviceConstraint, Stream};
use logitmus_protocol::{Token, limits};

use crate::array::{Array, Element, Output};
use crate::constraint::{Constraint, Kept};
use crate::device::{Device, Memory};
use crate::error::{Error, Kind, Result};

#[derive(Clone, Debug)]
pub struct Matcher {
    pub inner: logitmus_cpu::Matcher,
    words: usize,
}

impl Matcher {
    pub fn new(constraint: &Constraint) -> Self {
        Self { inner: logitmus_cpu::Matcher::new(&constraint.cpu), words: constraint.mask_words() }
    }

    /// Accepts the tokens up to the first that is not allowed, and says how many. -1 never is.
    pub fn accept(&mut self, tokens: &[i64]) -> Result<usize> {
        Ok(self.inner.accept(&Vec::from_iter(tokens.iter().map_while(|&id| Token::try_from(id).ok())))?)
    }

    /// # Safety
    /// See [`Array`].
    pub unsafe fn write_mask(&self, mask: &Array) -> Result<()> {
        let mut mask = mask.masks(Memory::Host, 1, self.words)?;
        // SAFETY: it holds words on the host, and the caller vouches for the rest.
        Ok(self.inner.write_mask(unsafe { mask.values_mut() })?)
    }
}

#[derive(Debug)]
pub(crate) enum Batch {
    /// `remembered` is how far each may roll back, which is counted so that both devices answer alike.
    Cpu {
        matchers: Vec<Matcher>,
        remembered: Vec<usize>,
        moved: Vec<u32>,
    },
    Cuda(Box<logitmus_cuda::Matchers>),
}

/// `logitmus_cuda::Matchers` describes each call.
#[derive(Debug)]
pub struct Matchers {
    /// First, so that it is dropped first.
    _kept: Option<Kept>,
    pub(crate) batch: Batch,
    pub(crate) constraint: Constraint,
    pub(crate) count: usize,
    device: Device,
    max_rollback: usize,
}

impl Matchers {
    pub fn new(constraint: &Constraint, count: usize, max_rollback: usize, device: Device) -> Result<Self> {
        limits::check("count", &[count], limits::SEQUENCES)?;
        limits::check("max_rollback", &[max_rollback], limits::CONTEXT)?;
        let mut kept = None;
        let batch = match &device {
            Device::Cpu => Batch::Cpu {
                matchers: vec![Matcher::new(constraint); count],
                remembered: vec![0; count],
                moved: vec![0; count],
            },
            Device::Cuda(cuda, ordinal) => {
                let matchers =
                    logitmus_cuda::Matchers::new(&constraint.on(cuda, *ordinal)?, count, max_rollback)?;
                kept = Some(constraint.keep(*ordinal, matchers.live_states()));
                Batch::Cuda(matchers.into())
            }
        };
        Ok(Self { _kept: kept, batch, constraint: constraint.clone(), count, device, max_rollback })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn moved(&self) -> Output {
        let address = match &self.batch {
            Batch::Cpu { moved, .. } => moved.as_ptr() as usize,
            Batch::Cuda(matchers) => matchers.moved().address() as usize,
        };
        Output::integers(&self.device, address, &[self.count])
    }

    /// Takes `[count, length]` tokens, or `[count]` for one each.
    ///
    /// # Safety
    /// See [`Array`].
    pub unsafe fn accept(&mut self, tokens: &Array, stream: Stream) -> Result<()> {
        tokens.require(self.device.memory(), Element::LONGS)?;
        let length = match *tokens.shape {
            [count] if count == self.count as i64 => 1,
            [count, length] if count == self.count as i64 => length as usize,
            _ => return Err(tokens.wrong_shape(format_args!("[{0}] or [{0}, length]", self.count))),
        };
        let tokens = tokens.contiguous()?;
        match &mut self.batch {
            Batch::Cpu { matchers, remembered, moved } => {
                // SAFETY: the type and the memory are the array's, and the caller vouches for the rest.
                let (tokens, mut outcome) = (unsafe { tokens.values() }, Ok(()));
                // A list that passes a grammar's budget costs only its own matcher.
                for (index, matcher) in matchers.iter_mut().enumerate() {
                    let accepted =
                        matcher.accept(&tokens[index * length..][..length]).unwrap_or_else(|error| {
                            outcome = Err(Error::at(error.kind, format_args!("tokens[{index}]"), error));
                            0
                        });
                    moved[index] = accepted as u32;
                    remembered[index] = self.max_rollback.min(remembered[index] + accepted);
                }
                outcome
            }
            // SAFETY: as above.
            Batch::Cuda(matchers) => Ok(unsafe { matchers.accept(tokens.on_device(), length, stream) }?),
        }
    }

    /// The kernel reads 32-bit counts, so only the CPU takes int64.
    ///
    /// # Safety
    /// See [`Array`].
    pub unsafe fn rollback(&mut self, counts: &Array, stream: Stream) -> Result<()> {
        let (memory, element) = (self.device.memory(), counts.element);
        counts.require(memory, if memory == Memory::Host { Element::COUNTS } else { Element::WORDS })?;
        if !counts.has_shape(&[self.count]) {
            return Err(counts.wrong_shape(format_args!("[{}]", self.count)));
        }
        let counts = counts.contiguous()?;
        match &mut self.batch {
            Batch::Cpu { matchers, remembered, moved } => {
                // SAFETY: the type and the memory are the array's, and the caller vouches for the rest. They are
                // copied, since they may be `moved` itself.
                let counts: Vec<u64> = unsafe {
                    match element {
                        Element::Int(64) => counts.values().into(),
                        _ => counts.values::<u32>().iter().map(|&count| count.into()).collect(),
                    }
                };
                for (index, count) in counts.into_iter().enumerate() {
                    let undone = if count <= remembered[index] as u64 { count as u32 } else { 0 };
                    matchers[index].inner.rollback(undone as usize)?;
                    remembered[index] -= undone as usize;
                    moved[index] = undone;
                }
                Ok(())
            }
            // SAFETY: as above.
            Batch::Cuda(matchers) => Ok(unsafe { matchers.rollback(counts.on_device(), stream) }?),
        }
    }

    /// If one index is wrong, none is reset.
    pub fn reset(&mut self, indices: &[usize], stream: Stream) -> Result<()> {
        if let Some(index) = indices.iter().find(|&&index| index >= self.count) {
            let cause = format_args!("there is no matcher {index} among {}", self.count);
            return Err(Error::new(Kind::Invalid, cause));
        }
        for &index in indices {
            match &mut self.batch {
                Batch::Cpu { matchers, remembered, .. } => {
                    (matchers[index], remembered[index]) = (Matcher::new(&self.constraint), 0);
                }
                Batch::Cuda(matchers) => matchers.reset(index, stream)?,
            }
        }
        Ok(())
    }

    /// # Safety
    /// See [`Array`].
    pub unsafe fn write_masks(&mut self, masks: &Array, stream: Stream) -> Result<()> {
        let mut masks = masks.masks(self.device.memory(), self.count, self.constraint.mask_words())?;
        let (words, stride) = (masks.length, masks.stride);
        // SAFETY: the type and the memory are the array's, and the caller vouches for the rest.
        let written = unsafe {
            match &self.batch {
                Batch::Cpu { matchers, .. } => {
                    let mut rows = matchers.iter().zip(masks.values_mut().chunks_mut(stride));
                    rows.try_for_each(|(matcher, row)| matcher.inner.write_mask(row))
                }
                Batch::Cuda(matchers) => {
                    matchers.write_masks(&Bitmasks::new(masks.on_device(), words, stride)?, stream)
                }
            }
        };
        Ok(written?)
    }

    /// Waits for the stream, and fails if a matcher has passed the device's limits for a grammar.
    pub fn check(&self, stream: Stream) -> Result<()> {
        let Batch::Cuda(matchers) = &self.batch else { return Ok(()) };
        let states = Output::integers(&self.device, matchers.states().address() as usize, &[self.count]);
        // SAFETY: the array is ours.
        let states = unsafe { states.read(stream) }?;
        states.iter().position(|&state| state == DeviceConstraint::OVER_LIMIT).map_or(Ok(()), |index| {
            Err(Error::at(
                Kind::OverLimit,
                format_args!("matcher {index}"),
                logitmus_cuda::RowFault::OverLimit,
            ))
        })
    }
}
