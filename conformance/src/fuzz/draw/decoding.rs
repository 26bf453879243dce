//! Whole generations, with and without beams.

use std::collections::BTreeMap;

use logitmus_protocol::Token;
use logitmus_protocol::request::{Row, ScriptedModel};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::language::{constraint, stop_strings, vocabulary};
use super::rows::{chain, randomness, written_row};
use super::world::{MOST_EVALUATED, World};
use super::{Part, field, fixed, merged, one_of, sometimes};

/// Text and log-probabilities are asked of at most so many tokens a repeat, which keeps them within their limits.
const MOST_SHOWN: usize = 64;

/// Mostly seeded rows, with written ones for a few histories that are likely to be reached.
pub(crate) fn model(world: &World) -> BoxedStrategy<ScriptedModel> {
    let stems = (0..=world.path.len()).map(|length| world.path[..length].to_vec());
    let generated = prop_oneof![one_of(Vec::from_iter(stems)), vec(world.token(), 0..3)];
    let history =
        (one_of(world.prompts.clone()), generated).prop_map(|(prompt, rest)| [prompt, rest].concat());
    let rows = prop_oneof![2 => Just(vec![]), 1 => vec((history, written_row(world)), 1..6)];
    let default = prop_oneof![9 => Just(Row::Seeded { seed: world.seed }), 1 => written_row(world)];
    let vocab = world.sizes.vocab;
    let assemble = move |(rows, default): (Vec<(Vec<Token>, Row)>, Row)| {
        let add = |model: ScriptedModel, (history, row)| model.with_row(history, row);
        BTreeMap::from_iter(rows).into_iter().fold(ScriptedModel::new(vocab, default), add)
    };
    (rows, default).prop_map(assemble).boxed()
}

fn common_parts(world: &World, may_truncate: bool) -> Vec<Part> {
    let steps = world.sizes.steps;
    let pad = one_of([&[0][..], &world.eos, &world.palette].concat());
    vec![
        sometimes(0.4, constraint(world)),
        sometimes(0.35, field("processors", chain(world, may_truncate))),
        sometimes(0.15, field("stop_sequences", vec(world.phrase(), 1..3).boxed())),
        sometimes(0.12, stop_strings()),
        sometimes(0.2, field("min_new_tokens", one_of([1, 2, 3, steps - 1, steps, steps + 1]))),
        sometimes(0.25, field("pad", pad)),
        field("model", model(world)),
        fixed(json!({"prompts": world.prompts, "eos": world.eos, "max_new_tokens": steps})),
        vocabulary(world),
    ]
}

pub(crate) fn beam_search(world: &World) -> Part {
    let width = world.sizes.width;
    let own_parts = vec![
        fixed(json!({"beam_width": width})),
        sometimes(0.25, field("num_return", (1..=width).boxed())),
        sometimes(0.4, field("length_penalty", one_of([0.0, 2.0, 0.6, -1.0, -0.5]))),
        sometimes(0.55, field("early_stopping", one_of(["immediate", "immediate", "never"]))),
    ];
    merged([common_parts(world, false), own_parts].concat())
}

fn text(world: &World) -> Part {
    let text = |(special, keep_special, stream): (Vec<Token>, Option<bool>, bool)| json!({"text": {"special": special, "keep_special": keep_special, "stream": stream}});
    (vec(world.token(), 0..3), any::<Option<bool>>(), any::<bool>()).prop_map(text).boxed()
}

pub(crate) fn generate(world: &World) -> Part {
    // A drafter with the target's seed is right except where either has a written row.
    let stranger = World { seed: !world.seed, ..world.clone() };
    let drafter = prop_oneof![3 => model(world), 1 => model(&stranger)];
    // A whole chain may be drafted for each token.
    let longest = (MOST_EVALUATED / 4 / world.sizes.work()).max(1);
    let draft = (drafter, one_of([1, 2, 3, 4, 5, 9, 33].map(|length| longest.min(length))))
        .prop_map(|(model, length)| json!({"draft": {"model": model, "length": length}}));
    let sampled = |most_repeats| sometimes(0.4, randomness(world, 2 * world.sizes.steps, most_repeats));
    // Engines speculate on one sequence at a time, so many repeats would pass for a hang.
    let speculative = merged(vec![draft.boxed(), sampled(50)]);
    let mut own_parts = vec![prop_oneof![2 => sampled(300), 1 => speculative].boxed()];
    if world.sizes.batch * world.sizes.steps <= MOST_SHOWN {
        own_parts
            .extend([sometimes(0.3, text(world)), sometimes(0.2, field("logprobs", one_of([0, 1, 2, 5])))]);
    }
    merged([own_parts, common_parts(world, true)].concat())
}
