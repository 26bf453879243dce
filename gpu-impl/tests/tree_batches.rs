//! The step interface of draft trees: whole batches, and arrays that no host has checked.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test owns the buffers it passes")]

mod common;

use logitmus_cuda::{
    Bitmasks, Buffer, Device, DeviceConstraint, DraftTrees, Dtype, Logits, NodeStatus, Stream, TreeFault,
    TreeMasker,
};
use logitmus_oracle::profile::TreeChoices;
use logitmus_oracle::request::{ConstraintSpec, DraftTree};
use logitmus_oracle::tree;
use logitmus_protocol::bitmask;
use proptest::collection::vec;
use proptest::prelude::*;

use common::strategies::{draft_tree, dtype, emulation};
use common::{CHECKED, device, seeded};

const STREAM: Stream = Stream::DEFAULT;

/// Trees under the first one's constraint, padded to one size, with their prefixes accepted on the device.
struct Batch {
    nodes: usize,
    words: usize,
    masker: TreeMasker,
    arrays: [Buffer<i64>; 3],
    root_states: Buffer<u32>,
}

impl Batch {
    fn new(device: &Device, trees: &[DraftTree]) -> Self {
        let rules = &trees[0];
        let compiled =
            logitmus_oracle::Constraint::compile(&rules.constraint, rules.vocab_size, &rules.eos, None);
        let constraint = DeviceConstraint::new(device, &compiled.unwrap()).unwrap();
        let padded = |array: &dyn Fn(&DraftTree) -> Vec<i64>| {
            let length = trees.iter().map(|tree| array(tree).len()).max().unwrap();
            let rows = trees
                .iter()
                .flat_map(|tree| array(tree).into_iter().chain(std::iter::repeat(-1)).take(length));
            (device.upload(&rows.collect::<Vec<_>>()).unwrap(), length)
        };
        let root_states = device.upload(&vec![DeviceConstraint::START; trees.len()]).unwrap();
        let (prefixes, length) = padded(&|tree| tree.prefix.iter().map(|&token| token.into()).collect());
        unsafe { constraint.accept(root_states.ptr(), prefixes.ptr(), trees.len(), length, STREAM) }.unwrap();
        device.synchronize(STREAM).unwrap();

        let (tokens, nodes) = padded(&|tree| tree.draft_tokens.clone());
        let arrays =
            [padded(&|tree| tree.next_token.clone()).0, padded(&|tree| tree.next_sibling.clone()).0, tokens];
        let masker = TreeMasker::new(&constraint, trees.len(), nodes, TreeChoices::default()).unwrap();
        Self { nodes, words: bitmask::words(rules.vocab_size), masker, arrays, root_states }
    }

    fn pointers(&self) -> DraftTrees {
        let [next_token, next_sibling, draft_tokens] = self.arrays.each_ref().map(Buffer::ptr);
        DraftTrees { next_token, next_sibling, draft_tokens, root_states: self.root_states.ptr() }
    }

    fn write_masks(&mut self, device: &Device, rows: usize, stride: usize) -> Vec<u32> {
        let (masks, pointers) = (device.upload(&vec![GAP; rows * stride]).unwrap(), self.pointers());
        let room = Bitmasks::new(masks.ptr(), self.words, stride).unwrap();
        unsafe { self.masker.write_masks(&pointers, &room, STREAM) }.unwrap();
        masks.read(STREAM).unwrap()
    }
}

const GAP: u32 = 0xdead_beef;

/// Unequal trees and prefixes under one constraint.
fn forest() -> impl Strategy<Value = Vec<DraftTree>> {
    let nonempty =
        || draft_tree(&[5, 33, 1025], 20).prop_filter("has a root", |tree| !tree.draft_tokens.is_empty());
    (nonempty(), vec(nonempty(), 1..5)).prop_map(|(first, others)| {
        let under_first = |(index, other): (usize, DraftTree)| {
            let mut tree = first.clone();
            (tree.next_token, tree.next_sibling) = (other.next_token, other.next_sibling);
            tree.draft_tokens = other.draft_tokens;
            tree.prefix.truncate(index);
            tree.then.clear();
            tree
        };
        [first.clone()].into_iter().chain(others.into_iter().enumerate().map(under_first)).collect()
    })
}

fn looping_tree(next_token: Vec<i64>, next_sibling: Vec<i64>) -> DraftTree {
    let mut tree =
        DraftTree::new(4, ConstraintSpec::Automaton { start: 0, accepting: vec![], edges: vec![(0, 1, 0)] });
    tree.draft_tokens = vec![1; next_token.len()];
    (tree.next_token, tree.next_sibling) = (next_token, next_sibling);
    tree
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_batch_equals_its_trees_alone(trees in forest(), dtype in dtype(), emulation in emulation(true)) {
        let device = device(emulation);
        let mut batch = Batch::new(&device, &trees);
        let (rows, vocab) = (trees.len() * batch.nodes, trees[0].vocab_size);
        let words = bitmask::words(vocab);
        let masks = batch.write_masks(&device, rows, words + 1);
        let statuses = batch.masker.read_statuses(STREAM).unwrap();

        let before: Vec<f32> = (0..rows * (vocab + 1)).map(|index| (index % 100) as f32).collect();
        let (buffer, pointers) = (device.upload(&common::encode(dtype, &before)).unwrap(), batch.pointers());
        let logits = Logits::new(buffer.ptr().address(), dtype, rows, vocab, vocab + 1).unwrap();
        unsafe { batch.masker.mask_logits(&pointers, &logits, STREAM) }.unwrap();
        let after = common::decode(dtype, &buffer.read(STREAM).unwrap());

        for (index, request) in trees.iter().enumerate() {
            let nodes = tree::run(request, TreeChoices::default()).unwrap().1;
            for (row, node) in (index * batch.nodes..).zip((0..batch.nodes).map(|node| nodes.get(node))) {
                let status = node.map_or(tree::Status::Unreachable, |node| node.status);
                prop_assert_eq!(format!("{:?}", statuses[row]), format!("{status:?}"));
                let mask = node.and_then(|node| node.mask.clone()).unwrap_or(vec![0; words]);
                prop_assert_eq!(&masks[row * (words + 1)..][..=words], [&mask[..], &[GAP]].concat());
                for (token, at) in (0..=vocab).zip(row * (vocab + 1)..) {
                    let kept = token == vocab || bitmask::contains(&mask, token as u32);
                    prop_assert_eq!(after[at], if kept { before[at] } else { f32::NEG_INFINITY });
                }
            }
        }
    }

    #[test]
    fn the_device_refuses_exactly_the_arrays_that_the_oracle_does(
        links in vec(vec(prop_oneof![14 => Just(-1_i64), 6 => 1..5_i64, 1 => -2..7_i64], 10), 16),
        emulation in emulation(true),
    ) {
        let trees: Vec<_> = links.iter().map(|links| looping_tree(links[..5].to_vec(), links[5..].to_vec())).collect();
        let device = device(emulation);
        let mut batch = Batch::new(&device, &trees);
        batch.write_masks(&device, trees.len() * 5, 1);
        for (tree, fault) in trees.iter().zip(batch.masker.read_faults(STREAM).unwrap()) {
            prop_assert_eq!(fault.is_some(), tree.validate().is_err(), "{:?}", tree);
        }
    }
}

#[test]
fn each_fault_is_named_and_costs_only_its_own_tree() {
    let tree = |children: [i64; 3], siblings: [i64; 3]| looping_tree(children.to_vec(), siblings.to_vec());
    let mut after_a_forbidden_token = tree([1, 2, -1], [-1; 3]);
    after_a_forbidden_token.prefix = vec![2];
    let (trees, expected): (Vec<_>, Vec<_>) = [
        (tree([-1, 2, 1], [-1; 3]), Some(TreeFault::Cycle)),
        (tree([1, 2, -1], [-1, 2, -1]), Some(TreeFault::LinkedTwice)),
        (tree([1, 0, -1], [-1; 3]), Some(TreeFault::LinkToRoot)),
        (tree([1, 2, -1], [-1; 3]), None),
        (tree([1, (1 << 32) + 2, -1], [-1; 3]), Some(TreeFault::LinkOutOfRange)),
        (tree([1, -1, -1], [2, -1, -1]), Some(TreeFault::RootHasSibling)),
        (after_a_forbidden_token, Some(TreeFault::BadRootState)),
    ]
    .into_iter()
    .unzip();
    let device = device(CHECKED);
    let mut batch = Batch::new(&device, &trees);
    let masks = batch.write_masks(&device, trees.len() * 3, 1);
    assert_eq!(batch.masker.read_faults(STREAM).unwrap(), expected);
    for (row, status) in batch.masker.read_statuses(STREAM).unwrap().into_iter().enumerate() {
        let sound = expected[row / 3].is_none();
        assert_eq!(
            (status, masks[row]),
            if sound { (NodeStatus::Live, 0b10) } else { (NodeStatus::Malformed, 0) }
        );
    }
}

#[test]
fn logits_are_masked_on_either_side_of_the_size_that_fits_shared_memory() {
    let device = device(CHECKED);
    for vocab in [262_144, 262_145, 1 << 20] {
        let last = vocab as u32 - 1;
        let mut tree = DraftTree::new(vocab, ConstraintSpec::Trie { sequences: vec![vec![last, 5]] });
        (tree.next_token, tree.next_sibling, tree.draft_tokens) =
            (vec![1, -1], vec![-1; 2], vec![0, last.into()]);
        let mut batch = Batch::new(&device, &[tree]);
        let (buffer, pointers) = (device.upload(&vec![0_u16; 2 * vocab]).unwrap(), batch.pointers());
        let logits = Logits::new(buffer.ptr().address(), Dtype::F16, 2, vocab, vocab).unwrap();
        unsafe { batch.masker.mask_logits(&pointers, &logits, STREAM) }.unwrap();
        let after = buffer.read(STREAM).unwrap();
        assert_eq!(Vec::from_iter((0..2 * vocab).filter(|&at| after[at] == 0)), [vocab - 1, vocab + 5]);
    }
}

#[test]
fn a_tree_too_large_for_shared_memory_is_checked_as_well() {
    const NODES: usize = 300;
    let chain = |change: fn(&mut DraftTree)| {
        let mut tree = looping_tree((1..NODES as i64).chain([-1]).collect(), vec![-1; NODES]);
        change(&mut tree);
        tree
    };
    let (trees, expected): (Vec<_>, Vec<_>) = [
        (chain(|tree| (tree.next_token[9], tree.next_sibling[299]) = (-1, 10)), "the links form a cycle"),
        (chain(|tree| tree.next_token[299] = 299), "a node is linked to twice"),
        (chain(|tree| tree.next_sibling[299] = 0), "a node links to the root"),
        (chain(|tree| tree.next_token[299] = 300), "a link is neither -1 nor a node"),
        (chain(|tree| tree.next_sibling[7] = i64::MIN), "a link is neither -1 nor a node"),
        (chain(|tree| tree.next_sibling[0] = i64::MAX), "the root has a sibling"),
        (chain(|tree| tree.prefix = vec![u32::MAX]), "the root's state is not one of the constraint's"),
    ]
    .into_iter()
    .unzip();
    let device = device(CHECKED);
    let mut batch = Batch::new(&device, &trees);
    assert_eq!(batch.write_masks(&device, trees.len() * NODES, 1), vec![0; trees.len() * NODES]);
    let faults = batch.masker.read_faults(STREAM).unwrap();
    assert_eq!(Vec::from_iter(faults.iter().flatten().map(TreeFault::to_string)), expected);
}
