//! Prompts, and the members of a trie.

use std::fmt::Display;

use logitmus_protocol::{Token, limits};

use crate::array::{Array, Element};
use crate::device::Memory;
use crate::error::{Error, Result};

/// Lists of token ids, end to end.
#[derive(Clone, Debug)]
pub struct Sequences {
    name: &'static str,
    pub(crate) tokens: Vec<Token>,
    /// Where each begins, and where the last ends.
    pub(crate) bounds: Vec<usize>,
}

impl Sequences {
    pub fn new(name: &'static str) -> Self {
        Self { name, tokens: Vec::new(), bounds: vec![0] }
    }

    /// Adds an id to the list that is being built.
    #[inline]
    pub fn push<T: TryInto<Token> + Display + Copy>(&mut self, id: T) -> Result<()> {
        match id.try_into() {
            Ok(token) if self.tokens.len() < limits::EDGES => {
                self.tokens.push(token);
                Ok(())
            }
            _ => Err(self.refuse(&id)),
        }
    }

    #[cold]
    fn refuse(&self, id: &dyn Display) -> Error {
        let list = self.bounds.len() - 1;
        let field = format!("{}[{list}][{}]", self.name, self.tokens.len() - self.bounds[list]);
        limits::check(self.name, &[self.tokens.len() + 1], limits::EDGES)
            .map_or_else(Error::from, |()| Error::invalid(field, format_args!("{id} is no token id")))
    }

    /// Ends the list that is being built.
    #[inline]
    pub fn end_list(&mut self) -> Result<()> {
        limits::check(self.name, &[self.bounds.len()], limits::EDGES)?;
        self.bounds.push(self.tokens.len());
        Ok(())
    }

    /// The rows of a matrix of integers on the host. They are copied, so any strides will do.
    ///
    /// # Safety
    /// See [`Array`].
    pub unsafe fn of_matrix(array: &Array) -> Result<Self> {
        use Element::{Int, Uint};
        array.require(Memory::Host, &[Int(64), Int(32), Int(16), Uint(64), Uint(32), Uint(16), Uint(8)])?;
        let (&[count @ 0..=i64::MAX, length @ 0..=i64::MAX], &[stride, step]) = (array.shape, array.strides)
        else {
            return Err(array.wrong_shape("[sequences, length]"));
        };
        limits::check(array.name, &[count as usize, length.max(1) as usize], limits::EDGES)?;
        if array.address == 0 && count * length > 0 {
            return Err(array.invalid("the address is null"));
        }
        let copy = match array.element {
            Int(64) => Self::copy::<i64>,
            Int(32) => Self::copy::<i32>,
            Int(16) => Self::copy::<i16>,
            Uint(64) => Self::copy::<u64>,
            Uint(32) => Self::copy::<u32>,
            Uint(16) => Self::copy::<u16>,
            _ => Self::copy::<u8>,
        };
        // SAFETY: the type is the array's, and the caller vouches for the rest.
        unsafe { copy(array, [count, length], [stride, step]) }
    }

    unsafe fn copy<T: TryInto<Token> + Display + Copy>(
        array: &Array,
        [count, length]: [i64; 2],
        [stride, step]: [i64; 2],
    ) -> Result<Self> {
        let mut sequences = Self::new(array.name);
        sequences.tokens.reserve_exact((count * length) as usize);
        sequences.bounds.reserve_exact(count as usize);
        for row in 0..count {
            for column in 0..length {
                // SAFETY: the caller vouches for every value of this shape.
                let id = unsafe {
                    (array.address as *const T)
                        .offset((row * stride + column * step) as isize)
                        .read_unaligned()
                };
                sequences.push(id)?;
            }
            sequences.end_list()?;
        }
        Ok(sequences)
    }

    pub fn to_lists(&self) -> Vec<Vec<Token>> {
        self.bounds.windows(2).map(|bounds| self.tokens[bounds[0]..bounds[1]].into()).collect()
    }
}
