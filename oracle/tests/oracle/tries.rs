use std::collections::BTreeSet;

use logitmus_oracle::{Constraint, Token};
use logitmus_protocol::limits;
use proptest::collection::vec;
use proptest::sample::select;

use crate::strategies;

const LAST: Token = limits::VOCAB_SIZE as Token - 1;

#[test]
fn a_trie_has_one_node_for_each_prefix_of_its_members() {
    strategies::for_each(500, vec(vec(select(&[0, 1, LAST][..]), 0..6), 0..40), |members| {
        let trie = Constraint::trie(members.iter().map(Vec::as_slice), limits::VOCAB_SIZE, &[]).unwrap();
        let prefixes = members.iter().flat_map(|member| (1..=member.len()).map(|length| &member[..length]));
        let prefixes: BTreeSet<&[Token]> = prefixes.chain([&[][..]]).collect();
        assert_eq!(trie.table().unwrap().unwrap().states(), prefixes.len());
        for prefix in &prefixes {
            let state = trie.accept(trie.start(), "prefix", prefix).unwrap();
            let goes_on = |token: &Token| prefixes.contains(&[prefix, &[*token][..]].concat()[..]);
            assert_eq!(trie.allowed(&state), Vec::from_iter([0, 1, LAST].into_iter().filter(goes_on)));
            assert_eq!(trie.is_member(&state), members.iter().any(|member| member == prefix));
        }
    });
}

#[test]
fn a_flat_buffer_is_checked_like_a_request() {
    let field = |tokens: &[Token]| Constraint::trie(tokens.chunks(2), 5, &[4]).unwrap_err().field.unwrap();
    assert_eq!(field(&[0, 1, 2, 4]), "constraint.sequences[1][1]");
    assert_eq!(field(&[0, 1, 5, 3]), "constraint.sequences[1][0]");

    let member = [0; 1 << 16];
    let too_many = std::iter::repeat_n(&member[..], limits::EDGES / member.len() + 1);
    assert_eq!(
        Constraint::trie(too_many, 5, &[]).unwrap_err().to_string(),
        "over_limit: constraint.sequences: 134283264 is over the limit of 134217728"
    );
}
