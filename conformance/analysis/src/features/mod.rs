//! The features that a request uses, and the request without one of them.

use std::collections::BTreeSet;

use logitmus_protocol::Token;
use serde_json::{Value, json};

use crate::batch::{self, Size};
use crate::nodes::Nodes;
use crate::renumber::{mentioned, renumber};

/// Fields that say nothing by being there.
const ALWAYS_THERE: [&str; 17] = [
    "op",
    "model",
    "prompts",
    "beam_width",
    "max_new_tokens",
    "vocab_size",
    "vocabulary",
    "next_token",
    "next_sibling",
    "draft_tokens",
    "logits",
    "histories",
    "masks",
    "script",
    "trees",
    "processors",
    "constraint",
];

/// A size above these is a feature of its own, since a fault may lie in the code for large requests.
const NARROW: usize = 8;
const SHORT: usize = 16;
const ONE_WORD: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feature {
    pub name: String,
    /// The field that an engine without the feature is likely to name.
    pub field: String,
}

pub type Features = BTreeSet<Feature>;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn items_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// Where a request has draft trees, as JSON pointers.
pub fn trees(request: &Value) -> Vec<String> {
    let own = request.get("draft_tokens").map(|_| String::new());
    own.into_iter()
        .chain((0..items(&request["trees"]).count()).map(|index| format!("/trees/{index}")))
        .collect()
}

fn has_bans(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_bans),
        Value::Object(fields) => fields.values().any(has_bans),
        _ => value == "-inf",
    }
}

fn is_outside(token: &Value, size: &Size) -> bool {
    token.as_u64().is_none_or(|token| token >= size.vocab_size as u64)
}

pub fn of(request: &Value, size: &Size) -> Features {
    let mut features = Features::new();
    let mut add =
        |field: &str, name: &str| _ = features.insert(Feature { name: name.into(), field: field.into() });
    for (field, value) in request.as_object().into_iter().flatten() {
        match (field.as_str(), value) {
            ("early_stopping", Value::String(when)) => add(field, when),
            ("random", Value::Object(source)) => source.keys().for_each(|source| add(field, source)),
            _ if ALWAYS_THERE.contains(&field.as_str()) => {}
            _ => add(field, field),
        }
    }
    let processors = items(&request["processors"]).chain(items(&request["row_processors"]).flat_map(items));
    processors.filter_map(|it| it["kind"].as_str()).for_each(|kind| add("processors", kind));
    request["constraint"]["kind"].as_str().into_iter().for_each(|kind| add("constraint", kind));

    let trees = Vec::from_iter(trees(request).iter().filter_map(|place| request.pointer(place)));
    let lengths = BTreeSet::from_iter(items(&request["prompts"]).map(|prompt| items(prompt).count()));
    let drafted = || trees.iter().flat_map(|tree| items(&tree["draft_tokens"]));
    let shown_by_values = [
        ("eos", "several_eos", request["eos"].get(1).is_some()),
        ("prompts", "batch", size.batch > 1),
        ("prompts", "unequal_prompts", lengths.len() > 1),
        ("logits", "rank_3", request["logits"][0][0].is_array()),
        ("logits", "banned_logits", has_bans(&request["model"]) || has_bans(&request["logits"])),
        ("next_token", "branching", trees.iter().any(|tree| !Nodes::read(tree).is_chain())),
        ("draft_tokens", "no_token", drafted().any(|token| is_outside(token, size))),
        ("trees", "prefix", items(&request["trees"]).any(|tree| tree.get("prefix").is_some())),
        ("script", "rollback", items(&request["script"]).any(|call| call.get("rollback").is_some())),
        ("beam_width", "wide", size.beam_width.is_some_and(|width| width > NARROW)),
        ("prompts", "large_batch", size.batch > NARROW),
        ("model", "long", size.tokens > SHORT),
        ("draft_tokens", "large_tree", size.nodes > SHORT),
        ("model", "large_vocabulary", size.vocab_size > ONE_WORD),
    ];
    shown_by_values
        .into_iter()
        .filter(|(.., is_used)| *is_used)
        .for_each(|(field, name, _)| add(field, name));
    features
}

/// The outcome may still have the feature, or be invalid.
pub fn remove(request: &mut Value, size: &Size, feature: &Feature) {
    let mut each_tree = |change: &dyn Fn(&mut Value)| {
        trees(request).iter().for_each(|place| request.pointer_mut(place).into_iter().for_each(change));
    };
    match (feature.field.as_str(), feature.name.as_str()) {
        (_, "branching") => each_tree(&|tree| {
            let nodes = Nodes::read(tree);
            let path = BTreeSet::from_iter(nodes.lineage(nodes.deepest()));
            nodes.pruned(|node| path.contains(&node)).write(tree);
        }),
        (_, "large_tree") => each_tree(&|tree| Nodes::read(tree).pruned(|node| node < NARROW).write(tree)),
        (_, "no_token") => each_tree(&|tree| {
            items_mut(tree.get_mut("draft_tokens"))
                .filter(|it| is_outside(it, size))
                .for_each(|it| *it = json!(0));
        }),
        ("trees", field) => each_tree(&|tree| drop_field(tree, field)),
        ("processors", kind) => {
            let without = |chain: &mut Value| retain(chain, |processor| processor["kind"] != kind);
            request.get_mut("processors").into_iter().for_each(without);
            items_mut(request.get_mut("row_processors")).for_each(without);
        }
        ("row_processors", _) => {
            request["processors"] = request["row_processors"].get(0).cloned().unwrap_or(json!([]));
            drop_field(request, "row_processors");
        }
        ("random", _) => ["random", "count"].into_iter().for_each(|field| drop_field(request, field)),
        (_, "several_eos") => request["eos"] = json!([request["eos"][0]]),
        (_, "batch") => batch::remove_rows(request, 1..size.batch),
        (_, "large_batch") => batch::remove_rows(request, 3..size.batch),
        (_, "unequal_prompts") => {
            let shortest = items(&request["prompts"]).map(|prompt| items(prompt).count()).min();
            keep_last(request, "prompts", shortest.unwrap_or(1));
        }
        (_, "rank_3") => items_mut(request.get_mut("logits")).for_each(|positions| {
            *positions = items(positions).last().filter(|last| last.is_array()).unwrap_or(positions).clone();
        }),
        (_, "banned_logits") => {
            ["model", "logits"]
                .into_iter()
                .for_each(|field| request.get_mut(field).into_iter().for_each(lift_bans));
        }
        (_, "rollback") => retain(&mut request["script"], |call| call.get("rollback").is_none()),
        (_, "wide") => set_size(request, "beam_width", NARROW / 2),
        (_, "long") => {
            ["prompts", "histories"].into_iter().for_each(|field| keep_last(request, field, SHORT / 4));
            set_size(request, "max_new_tokens", SHORT / 2);
        }
        (_, "large_vocabulary") => {
            let mut kept = mentioned(request, size.vocab_size);
            kept.extend(0..4 as Token);
            renumber(request, size.vocab_size, &Vec::from_iter(kept.into_iter().take(ONE_WORD)));
        }
        (field, _) => drop_field(request, field),
    }
}

/// Lowers a size that the request has, and `num_return` with the width.
pub fn set_size(request: &mut Value, field: &str, size: usize) {
    let bound = [field].into_iter().chain((field == "beam_width").then_some("num_return"));
    for field in bound {
        if let Some(value) = request.get_mut(field) {
            *value = value.as_u64().unwrap_or(0).min(size as u64).into();
        }
    }
}

fn drop_field(object: &mut Value, field: &str) {
    object.as_object_mut().map(|fields| fields.shift_remove(field));
}

fn retain(list: &mut Value, keep: impl FnMut(&Value) -> bool) {
    if let Value::Array(items) = list {
        items.retain(keep);
    }
}

fn keep_last(request: &mut Value, field: &str, length: usize) {
    for tokens in items_mut(request.get_mut(field)).filter_map(Value::as_array_mut) {
        tokens.drain(..tokens.len().saturating_sub(length));
    }
}

/// Makes each -inf a low value, and not the same one.
fn lift_bans(value: &mut Value) {
    fn lift(value: &mut Value, lifted: &mut u32) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| lift(item, lifted)),
            Value::Object(fields) => fields.values_mut().for_each(|item| lift(item, lifted)),
            _ if value == "-inf" => {
                (*value, *lifted) = (json!(-12.0 - f64::from(*lifted % 32) / 2.0), *lifted + 1)
            }
            _ => {}
        }
    }
    lift(value, &mut 0);
}
