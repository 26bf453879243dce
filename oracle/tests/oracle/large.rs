//! A chain and a fan of 100,000 nodes, which recursion or quadratic time would not survive.

use logitmus_oracle::request::{ConstraintSpec, DraftTree, Hex, Row, ScriptedModel, Verify, VerifyTree};

use crate::ask;

const NODES: usize = 100_000;

/// `next_token` and `next_sibling` of the chain, then of the fan.
fn shapes() -> [[Vec<i64>; 2]; 2] {
    let (onward, none) = (Vec::from_iter((1..NODES as i64).chain([-1])), vec![-1; NODES]);
    let (mut first_child, mut siblings) = (none.clone(), onward.clone());
    (first_child[0], siblings[0]) = (1, -1);
    [[onward, none], [first_child, siblings]]
}

/// Each allows token 0, and no other, at least as often as there are nodes.
fn constraints() -> [ConstraintSpec; 4] {
    [
        ConstraintSpec::Trie { sequences: vec![vec![0; NODES]] },
        ConstraintSpec::Automaton {
            start: 0,
            accepting: Vec::new(),
            edges: vec![(0, 0, u32::MAX), (u32::MAX, 0, 0)],
        },
        ConstraintSpec::Regex { pattern: "a*c".into() },
        ConstraintSpec::Grammar { gbnf: "root ::= [a] root [c] |".into() },
    ]
}

#[test]
fn a_chain_and_a_fan_are_masked_and_verified() {
    let vocabulary = Some(vec![Hex(b"a".to_vec()), Hex(b"b".to_vec())]);
    for ([next_token, next_sibling], levels) in shapes().into_iter().zip([NODES, 2]) {
        for constraint in constraints() {
            let mut tree = DraftTree::new(2, constraint.clone());
            (tree.next_token, tree.next_sibling) = (next_token.clone(), next_sibling.clone());
            (tree.draft_tokens, tree.vocabulary) = (vec![0; NODES], vocabulary.clone());
            assert!(ask!(DraftTree, tree).unwrap().masks == vec![Some(vec![1]); NODES]);

            let tree = VerifyTree::new(vec![1], tree.next_token, tree.next_sibling, tree.draft_tokens);
            let mut verify = Verify::new(ScriptedModel::new(2, Row::Seeded { seed: 1 }), vec![tree]);
            (verify.constraint, verify.vocabulary) = (Some(constraint), vocabulary.clone());
            let accepted = ask!(Verify, verify).unwrap().outputs.remove(0).remove(0);
            assert!(accepted.tokens == vec![0; levels] && accepted.nodes == Some(Vec::from_iter(1..levels)));
        }
    }
}
