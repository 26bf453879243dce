//! A set of tokens, in the smaller of two forms.

/// The tokens that a state allows, EOS ids aside.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Mask {
    /// Ascending, and no more than a bitmask has words.
    Few(Box<[u32]>),
    /// Token t is bit t % 32 of word t / 32.
    Many(Box<[u32]>),
}

impl Mask {
    /// The tokens of a bitmask.
    pub fn of_words(words: Vec<u32>) -> Self {
        let mut count = 0;
        let is_many = words.iter().filter(|&&word| word != 0).any(|word| {
            count += word.count_ones() as usize;
            count > words.len()
        });
        if is_many { Self::Many(words.into()) } else { Self::Few(tokens_of(&words).collect()) }
    }

    /// The tokens of a list in any order, for a bitmask of so many words.
    pub(crate) fn of_tokens(tokens: &mut Vec<u32>, words: usize) -> Self {
        // Sorting many costs more than reading them back from a bitmask.
        if tokens.len() > words / 16 {
            let mut row = vec![0; words];
            set(&mut row, tokens);
            return Self::of_words(row);
        }
        tokens.sort_unstable();
        tokens.dedup();
        Self::Few(tokens[..].into())
    }

    /// Fills a row of exactly the vocabulary's words.
    pub fn write(&self, row: &mut [u32]) {
        match self {
            Self::Few(tokens) => {
                row.fill(0);
                set(row, tokens);
            }
            Self::Many(words) => row.copy_from_slice(words),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let (Self::Few(values) | Self::Many(values)) = self;
        // With what an `Arc` of it takes.
        size_of_val(&values[..]) + 64
    }
}

#[inline]
pub(crate) fn set(row: &mut [u32], tokens: &[u32]) {
    tokens.iter().for_each(|&token| row[token as usize / 32] |= 1 << (token % 32));
}

#[inline]
pub(crate) fn clear(row: &mut [u32], tokens: &[u32]) {
    tokens.iter().for_each(|&token| row[token as usize / 32] &= !(1 << (token % 32)));
}

pub(crate) fn contains(row: &[u32], token: u32) -> bool {
    row[token as usize / 32] >> (token % 32) & 1 == 1
}

fn tokens_of(words: &[u32]) -> impl Iterator<Item = u32> {
    (0..).zip(words).filter(|(_, word)| **word != 0).flat_map(|(index, &word)| {
        let rests = std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|&it| it != 0));
        rests.map(move |rest| index * 32 + rest.trailing_zeros())
    })
}
