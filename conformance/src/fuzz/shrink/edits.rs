//! Edits that take something out of a request. One that leaves no valid request is simply not sent.

use std::collections::BTreeSet;
use std::ops::Range;

use logitmus_analysis::batch::{self, Size};
use logitmus_analysis::features;
use logitmus_analysis::nodes::Nodes;
use logitmus_analysis::renumber::{mentioned, renumber};
use logitmus_protocol::{Profile, Request, Token};
use serde_json::{Value, json};

use super::{Failure, text};

/// Changes the JSON of a request, which it is also given as it was.
pub(crate) type Edit = Box<dyn Fn(&mut Value, &Request)>;
pub(crate) type Pass = fn(&Failure, &Profile) -> Vec<Edit>;

pub(crate) const STRUCTURE: &[Pass] =
    &[drop_features, batch_rows, sizes, prune_trees, lists, prompts, text::shorten, vocabulary];

/// A smaller search takes another course, so it gets this many other models in which to fail.
const OTHER_SEEDS: u32 = 4;

pub(crate) fn edit(change: impl Fn(&mut Value, &Request) + 'static) -> Edit {
    Box::new(change)
}

/// Halves, quarters and so on of a list, each from the end, so that removing one leaves the next in place.
/// Of many small pieces, only those at the ends are given.
fn pieces(length: usize) -> Vec<Range<usize>> {
    const AT_EACH_END: usize = 6;
    let halved = |&size: &usize| (size > 1).then(|| size.div_ceil(2));
    let of_size = |size: usize| {
        let count = length.div_ceil(size);
        let places =
            (0..count).rev().filter(move |&place| place < AT_EACH_END || place + AT_EACH_END >= count);
        places.map(move |place| place * size..length.min((place + 1) * size))
    };
    std::iter::successors(Some(length.div_ceil(2).max(1)), halved).flat_map(of_size).collect()
}

pub(crate) fn drop_features(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let without = |feature| edit(move |json, request| features::remove(json, &Size::of(request), &feature));
    let mut all = Vec::from_iter(failure.trial.features());
    // Sizes go first, which makes every later request quicker.
    all.sort_by_key(|feature| !["model", "prompts", "beam_width"].contains(&feature.field.as_str()));
    all.into_iter().map(without).collect()
}

fn batch_rows(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let without = |rows: Range<usize>| edit(move |json, _| batch::remove_rows(json, rows.clone()));
    pieces(Size::of(&failure.trial.request).batch).into_iter().map(without).collect()
}

fn sizes(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let (json, mut edits) = (&failure.trial.json, Vec::new());
    let with_other_seeds = |change: std::rc::Rc<dyn Fn(&mut Value)>| {
        let seeds = (0..OTHER_SEEDS).filter(|_| json.get("model").is_some()).map(Some);
        Vec::from_iter([None].into_iter().chain(seeds).map(|seed| {
            let change = change.clone();
            edit(move |json, _| {
                let before = json.clone();
                change(json);
                if let Some(seed) = seed.filter(|_| *json != before) {
                    (json["model"]["rows"], json["model"]["default"]) = (json!([]), json!({"seed": seed}));
                }
            })
        }))
    };
    for field in ["beam_width", "max_new_tokens"] {
        let size = json[field].as_u64().unwrap_or(0) as usize;
        let smaller = BTreeSet::from([1, 2, 3, size / 2, size * 3 / 4, size.saturating_sub(1)]);
        for smaller in smaller.into_iter().filter(|smaller| (1..size).contains(smaller)) {
            edits.extend(with_other_seeds(std::rc::Rc::new(move |json| {
                features::set_size(json, field, smaller)
            })));
        }
    }
    // So does a search without a feature that only steered it to the fault.
    let steers = |field: &str| !["prompts", "model", "beam_width"].contains(&field);
    for feature in failure.trial.features().into_iter().filter(|feature| steers(&feature.field)) {
        let size = Size::of(&failure.trial.request);
        edits.extend(with_other_seeds(std::rc::Rc::new(move |json| features::remove(json, &size, &feature))));
    }
    edits
}

fn prune_trees(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let (json, mut edits) = (&failure.trial.json, Vec::new());
    for place in features::trees(json) {
        let count = json.pointer(&place).map_or(0, |tree| Nodes::read(tree).len());
        for (gone, takes_subtrees) in
            pieces(count).into_iter().flat_map(|it| [(it.clone(), true), (it, false)])
        {
            let place = place.clone();
            edits.push(edit(move |json, _| {
                let Some(tree) = json.pointer_mut(&place) else { return };
                let nodes = Nodes::read(tree);
                let depth = if takes_subtrees { usize::MAX } else { 1 };
                let stays = |node| nodes.lineage(node).take(depth).all(|it| it == 0 || !gone.contains(&it));
                nodes.pruned(stays).write(tree);
            }));
        }
    }
    edits
}

/// Removes pieces of every list whose length is free.
fn lists(failure: &Failure, _: &Profile) -> Vec<Edit> {
    const NOT_FREE: [&str; 10] = [
        "logits",
        "default",
        "vocabulary",
        "next_token",
        "next_sibling",
        "draft_tokens",
        "history",
        "prompts",
        "masks",
        "random",
    ];
    const OF_TUPLES: [&str; 3] = ["edges", "set", "bias"];
    const MOST_ENTERED: usize = 24;
    fn collect(place: String, key: &str, value: &Value, edits: &mut Vec<Edit>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| collect(format!("{place}/{key}"), key, value, edits));
            }
            Value::Array(items) if !NOT_FREE.contains(&key) => {
                edits.extend(pieces(items.len()).into_iter().map(|piece| remove_piece(place.clone(), piece)));
                let entered = if OF_TUPLES.contains(&key) { 0 } else { MOST_ENTERED };
                for (index, item) in items.iter().enumerate().take(entered) {
                    collect(format!("{place}/{index}"), key, item, edits);
                }
            }
            _ => {}
        }
    }
    let (json, mut edits) = (&failure.trial.json, Vec::new());
    collect(String::new(), "", json, &mut edits);
    // The guard rows of a buffer.
    let buffer = json["logits"].as_array().map_or(0, Vec::len);
    edits.extend(json.get("masks").map(|_| remove_piece("/logits".into(), buffer - 1..buffer)));
    edits
}

fn remove_piece(place: String, piece: Range<usize>) -> Edit {
    edit(move |json, _| {
        if let Some(Value::Array(items)) = json.pointer_mut(&place) {
            items.drain(piece.start.min(items.len())..piece.end.min(items.len()));
        }
    })
}

/// Shortens each prompt, and with it the histories of the rows that follow it.
fn prompts(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (index, prompt) in failure.trial.json["prompts"].as_array().into_iter().flatten().enumerate() {
        for piece in pieces(prompt.as_array().map_or(0, Vec::len)) {
            edits.push(edit(move |json, _| {
                let Some(old) = json["prompts"][index].as_array().cloned() else { return };
                let shorten = |tokens: Option<&mut Vec<Value>>| {
                    if let Some(tokens) = tokens.filter(|it| it.starts_with(&old) && piece.end <= old.len()) {
                        tokens.drain(piece.clone());
                    }
                };
                shorten(json["prompts"][index].as_array_mut());
                let rows = json["model"]["rows"].as_array_mut().into_iter().flatten();
                rows.for_each(|row| shorten(row["history"].as_array_mut()));
            }));
        }
    }
    edits
}

/// Whether a token stays, given those that the request names.
type Stays = Box<dyn Fn(&BTreeSet<Token>, usize) -> bool>;

fn vocabulary(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let keeping = |stays: Stays| {
        edit(move |json, request| {
            let size = Size::of(request).vocab_size;
            let named = mentioned(json, size);
            let order =
                Vec::from_iter((0..size).filter(|&token| stays(&named, token)).map(|token| token as Token));
            // With one token there is no choice, and engines fail for reasons of their own.
            if order.len() == size || order.len() < 2 {
                return;
            }
            renumber(json, size, &order);
            // Masks lose as many words as the rows do.
            let lost_words = size.div_ceil(32) - order.len().div_ceil(32);
            let masks = json.get_mut("masks").and_then(Value::as_array_mut).into_iter().flatten();
            masks
                .filter_map(Value::as_array_mut)
                .for_each(|it| it.truncate(it.len().saturating_sub(lost_words)));
        })
    };
    let named_only = keeping(Box::new(|named, token| token < 2 || named.contains(&(token as Token))));
    let without = |piece: Range<usize>| keeping(Box::new(move |_, token| !piece.contains(&token)));
    [named_only]
        .into_iter()
        .chain(pieces(Size::of(&failure.trial.request).vocab_size).into_iter().map(without))
        .collect()
}
