//! Batches of draft trees, sound or not, against the oracle under every choice for dead rows.

use logitmus_cpu::internal::Floor;
use logitmus_cpu::{CpuBackend, DraftTrees, Logits, NodeStatus, TreeMasker};
use logitmus_oracle::profile::TreeChoices;
use logitmus_oracle::request::{ConstraintSpec, DraftTree, Hex};
use logitmus_oracle::{Backend, Constraint, Dtype, Oracle, Profile, Request, tree};
use logitmus_protocol::bitmask;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

const NODES: usize = 9;
const UNTOUCHED: u32 = 0xA5A5_A5A5;
const SPELLINGS: [&str; 6] = ["", "a", "b", "ab", "(", ")"];

/// An empty tree whose EOS is token 0. The largest vocabulary has states too sparse to have their masks kept.
fn language() -> impl Strategy<Value = DraftTree> {
    let edges = vec((0..3_u32, 1..6_u32, 0..4_u32), 0..16).prop_map(|mut edges| {
        edges.sort_unstable();
        edges.dedup_by_key(|edge| (edge.0, edge.1));
        edges
    });
    let constraint = prop_oneof![
        vec(vec(1..4_u32, 0..4), 0..12).prop_map(|sequences| ConstraintSpec::Trie { sequences }),
        edges.prop_map(|edges| ConstraintSpec::Automaton { start: 0, accepting: vec![1, 2], edges }),
        select(&["[ab]*", r"(a|\(b+\))*", "a?b{1,3}", "[a&&b]"][..])
            .prop_map(|pattern| ConstraintSpec::Regex { pattern: pattern.into() }),
        Just(ConstraintSpec::Grammar { gbnf: r#"root ::= "(" root ")" root | "a"*"#.into() }),
        select(vec![
            json!({"kind": "regex", "pattern": "a+b"}),
            json!({"kind": "trie", "sequences": [[1, 2], [3]]})
        ])
        .prop_map(|inner| serde_json::from_value(
            json!({"kind": "after", "marker": [1], "constraint": inner})
        )
        .unwrap()),
    ];
    (select(&[6, 32, 33, 1030][..]), constraint).prop_map(|(size, constraint)| {
        let mut tree = DraftTree::new(size, constraint);
        tree.vocabulary = Some((0..size).map(|token| Hex(SPELLINGS[token % 6].into())).collect());
        tree.eos = vec![0];
        tree
    })
}

/// The three arrays, with nodes in any order and some left unlinked. One tree in four has a link overwritten.
fn arrays() -> impl Strategy<Value = [Vec<i64>; 3]> {
    let token = prop_oneof![8 => 1..4_i64, 4 => 0..6_i64, 1 => select(&[-1, 1030, (1 << 32) + 1][..])];
    let order = Just(Vec::from_iter(1..NODES)).prop_shuffle();
    let parents = vec(prop::option::weighted(0.9, any::<Index>()), NODES);
    let damage = prop::option::weighted(0.25, (0..2_usize, 0..NODES, -2..=NODES as i64));
    (vec(token, NODES), order, parents, damage).prop_map(|(tokens, order, parents, damage)| {
        let (mut arrays, mut placed) = ([vec![-1; NODES], vec![-1; NODES], tokens], vec![0]);
        for (node, parent) in order.into_iter().zip(parents) {
            if let Some(parent) = parent {
                arrays[1][node] = std::mem::replace(&mut arrays[0][*parent.get(&placed)], node as i64);
            }
            placed.push(node);
        }
        if let Some((array, node, link)) = damage {
            arrays[array][node] = link;
        }
        arrays
    })
}

fn profile() -> impl Strategy<Value = Profile> {
    vec(select(&["zeros", "ones", "eos_only", "unwritten", "any"][..]), 3).prop_map(|rows| {
        let choices = json!({"rejected_row": rows[0], "eos_row": rows[1], "cut_off_row": rows[2]});
        serde_json::from_value(json!({"name": "test", "tree": choices})).unwrap()
    })
}

/// Keeps as much of `prefix` as the constraint allows.
fn planted(language: &DraftTree, arrays: [Vec<i64>; 3], mut prefix: Vec<u32>) -> DraftTree {
    let (constraint, mut tree) = (language.validate().unwrap(), language.clone());
    while constraint.accept(constraint.start(), "prefix", &prefix).is_err() {
        prefix.pop();
    }
    ([tree.next_token, tree.next_sibling, tree.draft_tokens], tree.prefix) = (arrays, prefix);
    tree
}

/// Takes `trees` as one batch, in rows with a word between them.
fn assert_agrees(masker: &mut TreeMasker, trees: &[DraftTree], choices: TreeChoices) {
    let joined = |array: fn(&DraftTree) -> &Vec<i64>| Vec::from_iter(trees.iter().flat_map(array).copied());
    let batch = DraftTrees {
        next_token: &joined(|tree| &tree.next_token),
        next_sibling: &joined(|tree| &tree.next_sibling),
        draft_tokens: &joined(|tree| &tree.draft_tokens),
        root_states: &Vec::from_iter(trees.iter().map(|tree| masker.start().after(&tree.prefix).unwrap())),
    };
    let words = bitmask::words(trees[0].vocab_size);
    let mut masks = vec![UNTOUCHED; batch.draft_tokens.len() * (words + 1)];
    masker.write_masks(&batch, &mut masks, words + 1).unwrap();
    for (index, (tree, own)) in trees.iter().zip(masks.chunks(NODES * (words + 1))).enumerate() {
        let expected = tree::run(tree, choices);
        assert_eq!(masker.faults()[index].as_ref(), expected.as_ref().err());
        for (node, row) in own.chunks(words + 1).enumerate() {
            let (mask, status) = match &expected {
                Ok((answer, nodes)) => (answer.masks[node].clone(), format!("{:?}", nodes[node].status)),
                Err(_) => (Some(vec![0; words]), "Malformed".into()),
            };
            assert_eq!(row, [mask.unwrap_or(vec![UNTOUCHED; words]), vec![UNTOUCHED]].concat());
            let seen = masker.statuses()[index * NODES + node];
            assert_eq!(format!("{seen:?}"), status);
            let has_ended =
                matches!(seen, NodeStatus::Live | NodeStatus::Eos).then_some(seen == NodeStatus::Eos);
            assert_eq!(masker.state(index * NODES + node).map(|state| state.has_ended()), has_ended);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn batch_after_batch_equals_the_oracle(
        language in language(), batches in vec(vec((arrays(), vec(0..4_u32, 0..3)), 1..4), 2), profile in profile(),
    ) {
        let mut masker = TreeMasker::new(language.validate().unwrap(), profile.tree).unwrap();
        for batch in batches {
            let trees = batch.into_iter().map(|(arrays, prefix)| planted(&language, arrays, prefix));
            assert_agrees(&mut masker, &Vec::from_iter(trees), profile.tree);
        }
    }

    #[test]
    fn the_backend_replies_as_the_oracle_does(
        language in language(), arrays in arrays(), path in vec(0..4_u32, 0..4), profile in profile(),
    ) {
        let mut tree = planted(&language, arrays, path);
        tree.then = tree.prefix.split_off(tree.prefix.len() / 2);
        let request = Request::DraftTree(tree);
        let reply = CpuBackend::new(profile.clone(), Dtype::F32).call(&request);
        assert_eq!(reply, Oracle::new(profile).call(&request));
    }
}

/// Each state's mask takes 128 KiB, so 512 are kept.
#[test]
fn threads_write_more_states_than_are_kept() {
    let mut language = DraftTree::new(1 << 20, ConstraintSpec::Regex { pattern: "a{600}".into() });
    let spelling = |token: usize| Hex(vec![b'a'; if token <= 600 { token } else { 0 }]);
    language.vocabulary = Some((0..1 << 20).map(spelling).collect());
    let mut masker = TreeMasker::new(language.validate().unwrap(), TreeChoices::default())
        .unwrap()
        .with_threads(Some(3))
        .unwrap();
    let root_states = &Vec::from_iter((1..=600).map(|token| masker.start().after(&[token]).unwrap()));
    let batch =
        DraftTrees { next_token: &[-1; 600], next_sibling: &[-1; 600], draft_tokens: &[0; 600], root_states };
    let mut masks = vec![UNTOUCHED; 600 << 15];
    masker.write_masks(&batch, &mut masks, 1 << 15).unwrap();
    for (spelt, row) in (1..).zip(masks.chunks(1 << 15)) {
        assert!(row == bitmask::from_tokens(1 << 20, 1..=600 - spelt), "after {spelt}");
    }
}

#[test]
fn arguments_that_do_not_fit_are_refused() {
    let new =
        || TreeMasker::new(Constraint::trie([&[1][..]], 40, &[]).unwrap(), TreeChoices::default()).unwrap();
    let mut masker = new();
    let (roots, foreign) = ([(); 3].map(|()| masker.start()), [new().start()]);
    let sound = DraftTrees {
        next_token: &[1, -1],
        next_sibling: &[-1, -1],
        draft_tokens: &[0, 1],
        root_states: &roots[..1],
    };
    for (batch, words, stride, phrase) in [
        (sound, 3, 2, "need 4 words"),
        (sound, 4, 1, "cannot lie 1 apart"),
        (sound, 4, usize::MAX, "not 4"),
        (DraftTrees { next_token: &[-1], ..sound }, 4, 2, "next_token has 1"),
        (DraftTrees { root_states: &roots, ..sound }, 4, 2, "not 3 trees"),
        (DraftTrees { root_states: &[], ..sound }, 4, 2, "not 0 trees"),
        (DraftTrees { root_states: &foreign, ..sound }, 4, 2, "another constraint"),
    ] {
        let message = masker.write_masks(&batch, &mut vec![0; words], stride).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

#[test]
fn a_token_outside_the_vocabulary_is_refused_under_every_kind_of_constraint() {
    for spec in [
        ConstraintSpec::Trie { sequences: vec![vec![0]] },
        ConstraintSpec::Regex { pattern: "a*".into() },
        ConstraintSpec::Grammar { gbnf: r#"root ::= "a"*"#.into() },
    ] {
        let constraint = Constraint::compile(&spec, 1, &[], Some(&[Hex(b"a".into())])).unwrap();
        let start = TreeMasker::new(constraint, TreeChoices::default()).unwrap().start();
        for token in [1, u32::MAX] {
            let message = start.after(&[0, token]).unwrap_err().to_string();
            assert!(
                message.contains("tokens[1]: ") && message.contains(&format!("token {token}")),
                "{message}"
            );
        }
    }
}

#[test]
fn the_floor_touches_every_value() {
    let values = Vec::from_iter((0..2 * 1500).map(|index| (index as f32).sqrt()));
    let digests =
        Vec::from_iter(values.chunks(1500).map(|row| row.iter().fold(0, |all, value| all ^ value.to_bits())));
    let (mut floor, logits) = (Floor::new(1, 2, 1500).unwrap(), Logits::new(&values, 2, 1500, 1500).unwrap());
    assert_eq!(floor.read(&logits, false), digests);
    assert_eq!(floor.read(&logits, true), digests);
    let mut masks = [0; 10];
    floor.write(&mut masks, 5);
    assert_eq!(masks, [u32::MAX; 10]);
}
