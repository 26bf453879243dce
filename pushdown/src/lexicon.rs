//! What is worked out once for a vocabulary, and shared by all its constraints.

use std::ops::Range;

use crate::lists::Lists;
use crate::mask;

/// A set of characters: a bit for each ASCII one from 2 on, and the two bits below.
pub(crate) type Characters = u128;
/// Every character beyond ASCII.
pub(crate) const WIDE: Characters = 1 << 1;
/// What a token has that no run of characters covers: it is too long, does not begin UTF-8, or has a byte below 2.
const IRREGULAR: Characters = 1 << 0;
/// The characters of the longest regular token. One that it only begins counts too.
pub(crate) const LONGEST_RUN: usize = 32;

/// A vocabulary as a trie of its tokens' bytes, and as bitmasks by character and by length.
#[derive(Debug)]
pub struct Lexicon {
    /// Each token's bytes.
    pub spellings: Lists<u8>,
    /// The tokens that have bytes, in the order of those.
    sorted: Vec<u32>,
    /// Breadth first, so that siblings are neighbours. Node 0 is the root.
    pub(crate) nodes: Vec<Node>,
    /// For each node, the byte that leads to it.
    pub(crate) labels: Vec<u8>,
    /// For each node, the characters of the tokens at and below it.
    pub(crate) characters: Vec<Characters>,
    /// For each bit of [`Characters`], the tokens that have it.
    having: Vec<Vec<u32>>,
    /// For each length, the regular tokens that are no longer.
    no_longer: Vec<Vec<u32>>,
    pub(crate) with_bytes: Vec<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub children: Range<u32>,
    /// In `sorted`: its own tokens from the first to the second, and then those below it up to the third.
    tokens: [u32; 3],
    /// The characters on the way to it, if they are whole and regular.
    pub length: Option<u8>,
}

impl Lexicon {
    /// Takes each token's bytes in turn. An EOS id must have none.
    pub fn new<'a>(tokens: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut spellings = Lists::default();
        tokens.into_iter().for_each(|bytes| _ = spellings.push(bytes));
        let sorted = in_order(&spellings);
        let empty = vec![0; spellings.count().div_ceil(32)];
        let (mut having, mut no_longer) = (vec![empty.clone(); 128], vec![empty.clone(); LONGEST_RUN + 1]);
        let (mut with_bytes, mut of_token) = (empty, vec![0; spellings.count()]);
        mask::set(&mut with_bytes, &sorted);
        for token in (0..spellings.count() as u32).filter(|&token| mask::contains(&with_bytes, token)) {
            let bytes = spellings.get(token);
            let Some((length, _)) = measure(bytes) else {
                of_token[token as usize] = IRREGULAR;
                continue;
            };
            mask::set(&mut no_longer[length], &[token]);
            for bit in bytes.iter().map(|&byte| bit_of(byte)) {
                of_token[token as usize] |= 1 << bit;
                mask::set(&mut having[bit], &[token]);
            }
        }
        for length in 1..=LONGEST_RUN {
            let (shorter, rest) = no_longer.split_at_mut(length);
            rest[0].iter_mut().zip(&shorter[length - 1]).for_each(|(word, shorter)| *word |= shorter);
        }
        let (nodes, labels) = trie(&spellings, &sorted);
        let mut lexicon =
            Self { characters: Vec::new(), spellings, sorted, nodes, labels, having, no_longer, with_bytes };
        let mut characters = vec![0; lexicon.nodes.len()];
        for (index, node) in lexicon.nodes.iter().enumerate().rev() {
            let own = lexicon.tokens_at(node).first().map_or(0, |&token| of_token[token as usize]);
            characters[index] =
                node.children.clone().fold(own, |all, child| all | characters[child as usize]);
        }
        lexicon.characters = characters;
        lexicon
    }

    /// The words of a bitmask.
    pub fn words(&self) -> usize {
        self.with_bytes.len()
    }

    #[inline]
    pub(crate) fn tokens_at(&self, node: &Node) -> &[u32] {
        &self.sorted[node.tokens[0] as usize..node.tokens[1] as usize]
    }

    #[inline]
    pub(crate) fn tokens_from(&self, node: &Node) -> &[u32] {
        &self.sorted[node.tokens[0] as usize..node.tokens[2] as usize]
    }

    /// The regular tokens that have only these characters.
    pub(crate) fn made_of(&self, class: Characters) -> Vec<u32> {
        let mut words = self.no_longer[LONGEST_RUN].clone();
        for bit in (1..128).filter(|bit| class >> bit & 1 == 0) {
            words.iter_mut().zip(&self.having[bit]).for_each(|(word, having)| *word &= !having);
        }
        words
    }

    pub(crate) fn no_longer_than(&self, length: usize) -> &[u32] {
        &self.no_longer[length]
    }
}

/// The bit of [`Characters`] that a byte of a regular token stands for.
#[inline]
pub(crate) fn bit_of(byte: u8) -> usize {
    if byte.is_ascii() { byte.into() } else { WIDE.trailing_zeros() as usize }
}

/// The characters of regular bytes, and whether the last is whole.
fn measure(bytes: &[u8]) -> Option<(usize, bool)> {
    if bytes.len() > 4 * LONGEST_RUN || bytes.iter().any(|&byte| byte < 2) {
        return None;
    }
    let is_whole = match std::str::from_utf8(bytes) {
        Ok(_) => true,
        Err(error) if error.error_len().is_none() => false,
        Err(_) => return None,
    };
    let length = bytes.iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
    (length <= LONGEST_RUN).then_some((length, is_whole))
}

fn in_order(spellings: &Lists<u8>) -> Vec<u32> {
    // Most comparisons are settled by the first bytes, which are at hand.
    let head =
        |bytes: &[u8]| u64::from_be_bytes(std::array::from_fn(|index| *bytes.get(index).unwrap_or(&0)));
    let tokens = (0..spellings.count() as u32).filter(|&token| !spellings.get(token).is_empty());
    let mut keyed = Vec::from_iter(tokens.map(|token| (head(spellings.get(token)), token)));
    keyed.sort_unstable_by(|left, right| {
        left.0.cmp(&right.0).then_with(|| spellings.get(left.1).cmp(spellings.get(right.1)))
    });
    keyed.into_iter().map(|(_, token)| token).collect()
}

fn trie(spellings: &Lists<u8>, sorted: &[u32]) -> (Vec<Node>, Vec<u8>) {
    let bytes = |place: u32| spellings.get(sorted[place as usize]);
    let root = Node { children: 0..0, tokens: [0, 0, sorted.len() as u32], length: Some(0) };
    let (mut nodes, mut labels, mut level) = (vec![root], vec![0], 0..1);
    for depth in 0.. {
        for parent in level.clone() {
            let ([_, mut first, last], first_child) = (nodes[parent].tokens, nodes.len() as u32);
            while first < last {
                let path = &bytes(first)[..=depth];
                let end = (first..last).find(|&place| bytes(place)[depth] != path[depth]).unwrap_or(last);
                let below = (first..end).find(|&place| bytes(place).len() > path.len()).unwrap_or(end);
                let length = measure(path).filter(|&(_, is_whole)| is_whole).map(|(length, _)| length as u8);
                nodes.push(Node { children: 0..0, tokens: [first, below, end], length });
                labels.push(path[depth]);
                first = end;
            }
            nodes[parent].children = first_child..nodes.len() as u32;
        }
        level = level.end..nodes.len();
        if level.is_empty() {
            break;
        }
    }
    (nodes, labels)
}
