//! Edits that make a request's numbers plain to read.

use std::collections::BTreeSet;

use logitmus_analysis::batch::Size;
use logitmus_analysis::renumber::{mentioned, renumber};
use logitmus_analysis::walk;
use logitmus_protocol::{Profile, Reply};
use serde_json::{Value, json};

use super::Failure;
use super::edits::{Edit, Pass, edit};

pub(crate) const PASSES: &[Pass] = &[write_rows_out, round_logits, lower_numbers];

/// A model with more logits than this is easier to read as a seed.
const MOST_WRITTEN: usize = 400;
/// How many logits are made before the unused tokens are taken out, and how many numbers are tried singly.
const MOST_MADE: usize = 1 << 18;
const MOST_NUMBERS: usize = 60;

/// Replaces a seed by the rows that the oracle or the engine reads, with or without the tokens they skip.
fn write_rows_out(failure: &Failure, profile: &Profile) -> Vec<Edit> {
    let mut request = failure.trial.request.clone();
    let (mut histories, size) = (walk::histories(&request, profile), Size::of(&request).vocab_size);
    let mut taken = BTreeSet::new();
    if let Some(Reply::Result(answer)) = &failure.outcome.reply {
        for path in walk::paths(&request, answer) {
            let known = &path[..path.iter().take_while(|&&token| (token as usize) < size).count()];
            let start = (1..known.len()).find(|&length| histories.contains(&known[..length]));
            histories
                .extend((start.unwrap_or(known.len())..known.len()).map(|length| known[..length].to_vec()));
            taken.extend(known.iter().copied());
        }
    }
    let rows = histories.len();
    let Some(model) = walk::model_of(&mut request).filter(|_| (1..=MOST_MADE).contains(&(rows * size)))
    else {
        return Vec::new();
    };
    *model = walk::written_out(model, histories);
    model.default = model.rows[rows - 1].logits.clone();
    model.rows.pop();

    let whole = json!(request);
    taken.extend(mentioned(&whole, size));
    let mut narrow = whole.clone();
    renumber(&mut narrow, size, &Vec::from_iter(taken.iter().copied()));
    let readable =
        [(whole, size), (narrow, taken.len())].into_iter().filter(|(_, size)| rows * size <= MOST_WRITTEN);
    readable.map(|(written, _)| edit(move |json, _| json.clone_from(&written))).collect()
}

/// Calls `visit` with the JSON pointer and the field's name of each number, and of each list of scalars.
fn each_leaf(place: String, key: &str, value: &Value, visit: &mut dyn FnMut(&str, &str, &Value)) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| each_leaf(format!("{place}/{key}"), key, it, visit))
        }
        Value::Array(items) if items.iter().any(|item| item.is_array() || item.is_object()) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, it)| each_leaf(format!("{place}/{index}"), key, it, visit));
        }
        _ => visit(&place, key, value),
    }
}

/// Rounds all rows at once, and then each, as coarsely as the failure allows.
fn round_logits(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let mut rows = Vec::new();
    each_leaf(String::new(), "", &failure.trial.json, &mut |place, key, _| {
        rows.extend(["logits", "default"].contains(&key).then(|| place.to_owned()));
    });
    let singly = rows.iter().take(MOST_NUMBERS).map(|row| vec![row.clone()]);
    let rounded = |rows: Vec<String>, step: f64| {
        edit(move |json, _| {
            for row in &rows {
                for logit in json.pointer_mut(row).and_then(Value::as_array_mut).into_iter().flatten() {
                    if let Some(value) = logit.as_f64() {
                        // Adding zero turns -0 into 0.
                        *logit = json!((value / step).round() * step + 0.0);
                    }
                }
            }
        })
    };
    let groups = [rows.clone()].into_iter().chain(singly);
    groups.flat_map(|rows| [1.0, 0.5, 0.125].map(|step| rounded(rows.clone(), step))).collect()
}

/// Moves counts, parameters, mask words and single logits towards 0 or 1.
fn lower_numbers(failure: &Failure, _: &Profile) -> Vec<Edit> {
    const SINGLE: [&str; 11] = [
        "min_new_tokens",
        "num_return",
        "count",
        "length",
        "k",
        "size",
        "rollback",
        "pad",
        "seed",
        "start",
        "columns",
    ];
    let (json, mut numbers) = (&failure.trial.json, Vec::new());
    let is_listed =
        |key: &str| ["masks", "draws"].contains(&key) || (key == "logits" && json.get("logits").is_some());
    each_leaf(String::new(), "", json, &mut |place, key, value| match value {
        Value::Array(items) if is_listed(key) => {
            numbers.push((place.to_owned(), json!(vec![0; items.len()])));
            numbers.extend(
                (0..items.len().min(MOST_NUMBERS)).map(|index| (format!("{place}/{index}"), json!(0))),
            );
        }
        Value::Number(number) if SINGLE.contains(&key) => {
            let size = number.as_u64().unwrap_or(0);
            let near = [size / 2, size.saturating_sub(1)].into_iter().filter(|_| key != "seed");
            let smaller = BTreeSet::from_iter([0, 1, 2].into_iter().chain(near));
            numbers.extend(smaller.range(..size).map(|smaller| (place.to_owned(), json!(smaller))));
        }
        _ => {}
    });
    numbers.sort_by_key(|(place, _)| place.starts_with("/logits") || place.starts_with("/random"));
    let set = |(place, value): (String, Value)| {
        edit(move |json, _| json.pointer_mut(&place).into_iter().for_each(|it| it.clone_from(&value)))
    };
    numbers.into_iter().take(MOST_NUMBERS).map(set).collect()
}
