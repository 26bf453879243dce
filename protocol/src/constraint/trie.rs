//! Builds a trie's table from its members, in time and memory that suit catalogues of millions.

use super::Table;
use crate::{Token, limits};

/// Enough for a token plus one.
const KEY_BITS: u32 = limits::VOCAB_SIZE.ilog2() + 1;

/// Nodes are numbered level by level, and by their paths within a level. So edge e leads to node e + 1.
pub(super) fn table<'a>(members: impl Iterator<Item = &'a [Token]>) -> Table {
    let mut sorted: Vec<_> = members.map(|member| (leading_key(member), member)).collect();
    sorted.sort_unstable();

    // Counting each level's nodes first lets every array be allocated once, at its final size.
    let longest = sorted.iter().map(|(_, member)| member.len()).max().unwrap_or(0);
    let mut next_node = vec![0_u32; longest + 2];
    for (member, shared) in with_shared_lengths(&sorted) {
        next_node[shared + 1..member.len() + 1].iter_mut().for_each(|count| *count += 1);
    }
    let mut nodes = 1;
    for level in &mut next_node {
        nodes += std::mem::replace(level, nodes);
    }

    let edges = nodes as usize - 1;
    let (mut first_edge, mut tokens, mut accepting) =
        (vec![0; edges + 2], vec![0; edges], vec![false; edges + 1]);
    for (member, shared) in with_shared_lengths(&sorted) {
        for (level, &token) in (shared + 1..).zip(&member[shared..]) {
            let node = next_node[level] as usize;
            next_node[level] += 1;
            tokens[node - 1] = token;
            // Its children, if it has any, are the next nodes that the level below will get.
            first_edge[node] = next_node[level + 1] - 1;
        }
        accepting[next_node[member.len()] as usize - 1] = true;
    }
    first_edge[edges + 1] = edges as u32;
    drop(sorted);
    Table { first_edge, tokens, targets: (1..nodes).collect(), accepting }
}

/// Orders members as their first tokens do, which spares the sort most of its reads from all over memory.
fn leading_key(member: &[Token]) -> u64 {
    let digit = |index: u32| member.get(index as usize).map_or(0, |&token| u64::from(token) + 1);
    (0..u64::BITS / KEY_BITS).fold(0, |key, index| key << KEY_BITS | digit(index))
}

/// Each member, and how many leading tokens it has in common with the one before.
fn with_shared_lengths<'a>(sorted: &[(u64, &'a [Token])]) -> impl Iterator<Item = (&'a [Token], usize)> {
    sorted.iter().scan(&[][..], |previous, &(_, member)| {
        let previous = std::mem::replace(previous, member);
        Some((member, member.iter().zip(previous).take_while(|(ours, theirs)| ours == theirs).count()))
    })
}
