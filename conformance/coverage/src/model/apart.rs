//! The points that cannot meet, and why.

use logitmus_protocol::request::Op;

use super::features::CONSTRAINTS;
use super::{Class, LEVELS, Model, members};

const LENGTH_PENALTIES: &[&str] = &["negative_length_penalty", "zero_length_penalty", "other_length_penalty"];
const STOP_TESTS: &[&str] = &["immediate", "heuristic", "never"];
const LEAVING_ONE: &[&str] = &["top-k-of-1", "low-top-p", "high-min-p"];
const VOCABULARIES: &[&str] = &["last-ids", "scattered-ids", "buried-ids", "long-lists"];

const NODES: &[&str] = &[
    "rejected",
    "eos-accepted",
    "unreachable",
    "child-before-parent",
    "star",
    "twin-siblings",
    "no-token",
    "large-tree",
    "deep-tree",
];

/// No request has two of one group.
const EXCLUSIVE: &[&[&str]] = &[
    CONSTRAINTS,
    LENGTH_PENALTIES,
    STOP_TESTS,
    VOCABULARIES,
    &["draws", "seed"],
    &["negative-logits", "large-logits"],
    &["diversity_rate", "diversity_penalty", "beam-sampling"],
    &["width-of-1", "width-above-vocabulary", "wide-beam"],
    &["chain", "star", "deep-tree"],
    &["draft-of-1", "draft-past-cap"],
    &["logprobs-of-0", "logprobs-of-all"],
];

/// No request of these operations, or of any if none is named, has one point of each list so that both count.
type Apart = (&'static [Op], &'static [&'static str], &'static [&'static str]);

#[rustfmt::skip]
const APART: &[Apart] = &[
    // A request has one constraint, or one for each row.
    (&[], CONSTRAINTS, &["row_constraints"]),
    (&[], &["constraint"], &["row_constraints"]),
    // Without a positive penalty, `never` is the default test.
    (&[], &["never"], &["negative_length_penalty", "zero_length_penalty"]),
    (&[], &["minimum-without-eos"], &["eos"]),
    (&[], &["eos-of-0"], &["several_eos"]),
    // Nothing follows EOS under a constraint. An EOS that is ignored ends nothing.
    (&[], &["ignore_eos"], CONSTRAINTS),
    (&[], &["ignore_eos"], &["constraint", "row_constraints", "eos", "minimum-without-eos"]),
    // One beam has one parent, and one result.
    (&[], &["width-of-1"], &["parent-switch", "num_return", "diversity_rate", "diversity_penalty", "eviction"]),
    // One token is left, which every draw selects.
    (&[], LEAVING_ONE, &["draws", "seed", "draft_probs"]),
    // After such a cut, or before it, no other changes anything; nor does a temperature, but for values.
    (&[], &["top-k-of-1"], &["top_p", "min_p", "min_keep"]),
    (&[], &["low-top-p"], &["top_k", "min_p", "min_keep"]),
    (&[], &["high-min-p"], &["top_k", "top_p", "min_keep"]),
    (&[Op::Generate, Op::Verify, Op::Sample], LEAVING_ONE, &["temperature"]),
    // Each cuts only a thin tail, which the other then lacks.
    (&[], &["high-top-p"], &["min_p"]),
    (&[], &["low-min-p"], &["top_p"]),
    // Nearly even tokens have no thin tail.
    (&[], &["high-temperature"], &["high-top-p", "low-min-p"]),
    // Every token that a penalty would change is banned.
    (&[], &["n-gram-of-1"], &["repetition_penalty", "frequency_penalty", "presence_penalty", "penalty_window", "processor-twice"]),
    // The cap comes before the end of the draft.
    (&[], &["draft-past-cap"], &["bonus-after-all"]),
    // With one beam, the default test too stops at the first result.
    (&[], &["width-of-1"], &["immediate"]),
    // A chain has no siblings, and every node is on it.
    (&[], &["chain"], &["later-sibling", "twin-siblings", "unreachable", "large-tree"]),
    (&[], &["star"], &["child-before-parent", "long-draft"]),
    // A tree of one node has nothing else. In `verify`, another tree of the batch may.
    (&[Op::DraftTree], &["lone-root"], NODES),
    (&[], &["lone-root"], &["chain"]),
];

pub(super) fn enter(model: &mut Model) {
    let of_one_number = |&(_, kind, ..): &(_, &str, _, _)| {
        model.those(|point| LEVELS.iter().any(|level| level.0 == point.name && level.1 == kind))
    };
    let groups = EXCLUSIVE.iter().map(|names| model.set(names)).chain(LEVELS.iter().map(of_one_number));
    let mut pairs = Vec::from_iter(groups.map(|group| (group, group)));
    let in_force = APART.iter().filter(|(ops, ..)| ops.is_empty() || ops.contains(&model.op));
    pairs.extend(in_force.map(|(_, left, right)| (model.set(left), model.set(right))));
    for (left, right) in pairs.iter().flat_map(|&(left, right)| [(left, right), (right, left)]) {
        members(left).for_each(|index| model.clashes[index] |= right & !(1 << index));
    }

    // `constraint` stands for any kind in a triple. In a pair, each kind stands for itself.
    let (kinds, sizes) = (model.set(CONSTRAINTS), model.of_class(Class::Size));
    members(model.set(&["constraint"])).for_each(|index| model.strangers[index] |= kinds);
    // A large case is slow, so sizes are crossed only with features.
    let others = !model.of_class(Class::Feature);
    members(sizes).for_each(|index| model.strangers[index] |= others);
}
