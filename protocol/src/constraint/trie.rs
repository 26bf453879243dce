//! Builds a trie's table from its members, in time and memory that suit catalogues of millions.

use super::table::{Builder, Table};
use super::{Constraint, Language};
use crate::{Refusal, Token, checks};

impl Constraint {
    /// Checks and compiles a trie whose members all have `length` tokens, and lie end to end in `tokens`. They may
    /// come in any order, and be repeated. Beside the trie, this takes 8 bytes for each member.
    ///
    /// ```
    /// let catalogue = logitmus_protocol::Constraint::trie_of_rows(&[7, 1, 4, 2, 9, 9], 3, 16, &[0])?;
    /// # Ok::<(), logitmus_protocol::Refusal>(())
    /// ```
    pub fn trie_of_rows(
        tokens: &[Token],
        length: usize,
        vocab_size: usize,
        eos: &[Token],
    ) -> Result<Self, Refusal> {
        if length == 0 || !tokens.len().is_multiple_of(length) {
            let cause = format_args!("{} tokens are no whole number of rows of {length}", tokens.len());
            return Err(Refusal::invalid("length", cause));
        }
        let row = |index: usize| &tokens[index * length..][..length];
        Self::trie_by_index(tokens.len() / length, row, vocab_size, eos)
    }

    /// The same for members of any lengths. Member i is `tokens[offsets[i]..offsets[i + 1]]`, so `offsets` runs from
    /// 0 to the number of tokens.
    pub fn trie_of_ragged(
        tokens: &[Token],
        offsets: &[usize],
        vocab_size: usize,
        eos: &[Token],
    ) -> Result<Self, Refusal> {
        if offsets.first() != Some(&0) || offsets.last() != Some(&tokens.len()) {
            let cause = format_args!("must start at 0 and end at {}, the number of tokens", tokens.len());
            return Err(Refusal::invalid("offsets", cause));
        }
        if let Some(index) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
            return Err(Refusal::invalid(
                format_args!("offsets[{}]", index + 1),
                "is less than the one before",
            ));
        }
        let member = |index: usize| &tokens[offsets[index]..offsets[index + 1]];
        Self::trie_by_index(offsets.len() - 1, member, vocab_size, eos)
    }

    fn trie_by_index<'a>(
        count: usize,
        member: impl Fn(usize) -> &'a [Token] + Copy,
        vocab_size: usize,
        eos: &[Token],
    ) -> Result<Self, Refusal> {
        checks::trie((0..count).map(member), vocab_size, eos)?;
        Ok(Self::new(vocab_size, eos, Language::Tokens(table(count, member))))
    }
}

/// A member on its way down the trie. Those that have reached the same node lie together.
#[derive(Clone, Copy)]
struct Descent {
    index: u32,
    /// Its next token plus one, or 0 if it ends here. [`FIRST`] is added for the first member at a node.
    key: u32,
}

const FIRST: u32 = 1 << 31;

/// Nodes are numbered level by level, and by their paths within a level. So edge e leads to node e + 1.
pub(super) fn table<'a>(count: usize, member: impl Fn(usize) -> &'a [Token]) -> Table {
    let mut table = Builder::default();
    let mut descents = Vec::from_iter((0..count as u32).map(|index| Descent { index, key: 0 }));
    if descents.is_empty() {
        table.push_node(false, []);
    }
    let mut level = 0;
    while !descents.is_empty() {
        // These reads are from all over memory. In a loop of their own, many are under way at once.
        for descent in &mut descents {
            let next = member(descent.index as usize).get(level).map_or(0, |token| token + 1);
            descent.key = descent.key & FIRST | next;
        }
        for node in descents.chunk_by_mut(|_, next| next.key & FIRST == 0) {
            node[0].key &= !FIRST;
            node.sort_unstable_by_key(|descent| descent.key);
            let is_member = node[0].key == 0;
            let children = node.chunk_by_mut(|a, b| a.key == b.key).skip(is_member.into()).map(|child| {
                let token = child[0].key - 1;
                child[0].key |= FIRST;
                token
            });
            table.push_node(is_member, children);
        }
        descents.retain(|descent| descent.key != 0);
        level += 1;
    }
    table.into_trie()
}
