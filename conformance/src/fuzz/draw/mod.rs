//! proptest strategies for valid requests. A request is drawn as parts of its JSON form, which are merged.

mod decoding;
mod drafts;
mod language;
mod rows;
pub(crate) mod server;
mod world;

use std::fmt::Debug;

use logitmus_protocol::request::Op;
use logitmus_protocol::{Limits, Request};
use proptest::prelude::*;
use proptest::sample::select;
use serde::Serialize;
use serde_json::{Value, json};

/// Some fields of a request, as a JSON object.
type Part = BoxedStrategy<Value>;

/// Requests of one operation, within `limits`. Sizes, prompts and EOS ids stay as they are when one shrinks.
pub(crate) fn requests(op: &'static str, limits: &Limits) -> BoxedStrategy<Request> {
    let request = move |world: world::World| {
        let fields = match Op::named(op) {
            Some(Op::BeamSearch) => decoding::beam_search(&world),
            Some(Op::Generate) => decoding::generate(&world),
            Some(Op::DraftTree) => drafts::draft_tree(&world),
            Some(Op::Verify) => drafts::verify(&world),
            Some(Op::Matcher) => drafts::matcher(&world),
            Some(Op::Process) => rows::process(&world),
            Some(Op::Sample) => rows::sample(&world),
            Some(Op::ApplyMask) => rows::apply_mask(&world),
            Some(Op::Hello) | None => unreachable!("only those of Request::OPS are drawn"),
        };
        merged(vec![fixed(json!({"op": op})), fields])
            .prop_map(|wire| serde_json::from_value(wire).expect("the parts make a request"))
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
