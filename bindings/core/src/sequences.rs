//! Prompts, and the members of a trie.

use std::fmt::Display;

use logitmus_protocol::{Token, limits};

use crate::array::{Array, Element, Rows};
use crate::device::Memory;
use crate::error::{Error, Result};

/// Lists of token ids, end to end.
#[derive(Clone, Debug)]
pub struct Sequences {
    name: &'static str,
    tokens: Vec<Token>,
    /// Where each begins, and where the last ends.
    bounds: Vec<u32>,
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
        let field = format!("{}[{list}][{}]", self.name, self.tokens.len() - self.bounds[list] as usize);
        limits::check(self.name, &[self.tokens.len() + 1], limits::EDGES)
            .map_or_else(Error::from, |()| Error::invalid(field, format_args!("{id} is no token id")))
    }

    /// Ends the list that is being built.
    #[inline]
    pub fn end_list(&mut self) -> Result<()> {
        limits::check(self.name, &[self.bounds.len()], limits::EDGES)?;
        self.bounds.push(self.tokens.len() as u32);
        Ok(())
    }

    /// The rows of a matrix of integers on the host.
    ///
    /// # Safety
    /// See [`Array`].
    pub unsafe fn of_matrix(array: &Array) -> Result<Self> {
        use Element::{Int, Uint};
        array.require(Memory::Host, &[Int(64), Int(32), Int(16), Uint(64), Uint(32), Uint(16), Uint(8)])?;
        if array.shape.len() != 2 {
            return Err(array.wrong_shape("[sequences, length]"));
        }
        let rows = array.rows()?;
        limits::check(array.name, &[rows.count, rows.length.max(1)], limits::EDGES)?;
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
        unsafe { copy(array.name, &rows) }
    }

    unsafe fn copy<T: TryInto<Token> + Display + Copy>(name: &'static str, rows: &Rows) -> Result<Self> {
        // SAFETY: as the caller promises.
        let (values, mut sequences) = (unsafe { rows.values::<T>() }, Self::new(name));
        sequences.tokens.reserve_exact(rows.count * rows.length);
        sequences.bounds.reserve_exact(rows.count);
        for row in 0..rows.count {
            values[row * rows.stride..][..rows.length].iter().try_for_each(|&id| sequences.push(id))?;
            sequences.end_list()?;
        }
        Ok(sequences)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Token]> + Clone {
        self.bounds.windows(2).map(|bounds| &self.tokens[bounds[0] as usize..bounds[1] as usize])
    }

    pub fn to_lists(&self) -> Vec<Vec<Token>> {
        self.iter().map(Vec::from).collect()
    }
}
