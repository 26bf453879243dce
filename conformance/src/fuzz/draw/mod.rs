//! proptest strategies for valid requests. A request is drawn as parts of its JSON form, which are merged.

mod decoding;
mod drafts;
mod language;
mod rows;
mod world;

use std::fmt::Debug;

use logitmus_protocol::Limits;
use proptest::prelude::*;
use proptest::sample::select;
use serde::Serialize;
use serde_json::{Value, json};

/// Some fields of a request, as a JSON object.
type Part = BoxedStrategy<Value>;

/// Requests of one operation, within `limits`. Sizes, prompts and EOS ids stay as they are when one shrinks.
pub(crate) fn requests(op: &'static str, limits: &Limits) -> BoxedStrategy<Value> {
    let request = move |world: world::World| {
        let fields = match op {
            "beam_search" => decoding::beam_search(&world),
            "generate" => decoding::generate(&world),
            "draft_tree" => drafts::draft_tree(&world),
            "verify" => drafts::verify(&world),
            "matcher" => drafts::matcher(&world),
            "process" => rows::process(&world),
            "sample" => rows::sample(&world),
            "apply_mask" => rows::apply_mask(&world),
            _ => unreachable!("there is a strategy for each of Request::OPS"),
        };
        merged(vec![fixed(json!({"op": op})), fields])
    };
    world::worlds(op, limits).no_shrink().prop_flat_map(request).boxed()
}

fn fixed(fields: Value) -> Part {
    Just(fields).boxed()
}

fn field<T: Serialize + Debug + 'static>(name: &'static str, values: BoxedStrategy<T>) -> Part {
    values.prop_map(move |value| json!({name: value})).boxed()
}

/// One of a few values. It shrinks towards the first.
fn one_of<T: Clone + Debug + 'static>(values: impl Into<Vec<T>>) -> BoxedStrategy<T> {
    select(values.into()).boxed()
}

fn sometimes(probability: f64, part: Part) -> Part {
    prop::option::weighted(probability, part).prop_map(|fields| fields.unwrap_or(json!({}))).boxed()
}

/// Of two parts with the same field, the later wins.
fn merged(parts: Vec<Part>) -> Part {
    let fields = |part| if let Value::Object(fields) = part { fields } else { serde_json::Map::new() };
    parts.prop_map(move |parts| Value::Object(parts.into_iter().flat_map(fields).collect())).boxed()
}
