use logitmus_oracle::Token;
use logitmus_oracle::request::DraftTree;

use crate::{ask, check, strategies, witness};

/// The prefix and the tokens down to a node, if the root leads to it and all are in the vocabulary.
fn path(tree: &DraftTree, parents: &[Option<usize>], node: usize) -> Option<Vec<Token>> {
    if node == 0 {
        return Some(tree.prefix.clone());
    }
    let token =
        Token::try_from(tree.draft_tokens[node]).ok().filter(|&token| (token as usize) < tree.vocab_size)?;
    Some([path(tree, parents, parents[node]?)?, vec![token]].concat())
}

/// The mask after a path, if the path is allowed and has no EOS.
fn replay(tree: &DraftTree, path: &[Token]) -> Option<Vec<u32>> {
    let allows = |before: &[Token], token| witness::allows(&tree.constraint, &tree.eos, before, token);
    let is_live = path
        .iter()
        .enumerate()
        .all(|(depth, token)| !tree.eos.contains(token) && allows(&path[..depth], *token));
    let word = |word: u32| {
        let is_set = |bit: &u32| word * 32 + bit < tree.vocab_size as Token && allows(path, word * 32 + bit);
        (0..32).filter(is_set).map(|bit| 1_u32 << bit).sum()
    };
    is_live.then(|| (0..tree.vocab_size.div_ceil(32) as u32).map(word).collect())
}

#[test]
fn a_row_is_what_replaying_its_path_gives() {
    check("tree_rows", 1000, strategies::draft_tree(), |(tree, parents)| {
        let answer = ask!(DraftTree, tree).unwrap();
        let masks: Vec<Vec<u32>> = answer.masks.into_iter().flatten().collect();
        let zeros = vec![0; tree.vocab_size.div_ceil(32)];
        let replayed =
            |node| path(&tree, &parents, node).and_then(|path| replay(&tree, &path)).unwrap_or(zeros.clone());
        assert_eq!(masks, Vec::from_iter((0..parents.len()).map(replayed)));
        assert_eq!(answer.mask_after, Some(replay(&tree, &tree.prefix)));
        format!("tokens {:?}: masks {masks:x?}", tree.draft_tokens)
    });
}
