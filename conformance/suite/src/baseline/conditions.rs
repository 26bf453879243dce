//! What an engine is judged under. A change here can make a wrong reply pass, with no case the wiser.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_protocol::{Greeting, Profile};
use serde_json::{Value, json};

use crate::report::departures;

/// Each setting that is declared, such as `dtype.logits`, with its value.
pub type Conditions = BTreeMap<String, String>;

/// The fields of a handshake that are no conditions; any that is added later is one. What `ops` and `limits`
/// rule out shows case by case, and a profile counts by its choices, not its name.
const LEFT_OUT: [&str; 5] = ["protocol", "engine", "ops", "limits", "profile"];

pub fn of(greeting: &Greeting, profile: &Profile) -> Conditions {
    let choices = departures(profile).into_iter();
    let mut conditions =
        Conditions::from_iter(choices.map(|(name, value)| (format!("profile.{name}"), value)));
    for (name, value) in json!(greeting).as_object().into_iter().flatten() {
        if !LEFT_OUT.contains(&name.as_str()) {
            enter(&mut conditions, name.clone(), value);
        }
    }
    conditions
}

fn enter(conditions: &mut Conditions, name: String, value: &Value) {
    let spell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let spelling = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, value)| enter(conditions, format!("{name}.{key}"), value));
        }
        Value::Array(items) => Vec::from_iter(BTreeSet::from_iter(items.iter().map(spell))).join(", "),
        _ => spell(value),
    };
    conditions.insert(name, spelling);
}

/// A heading and a line for each condition that differs.
pub fn changes(old: &Conditions, new: &Conditions) -> Vec<String> {
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
    let change = |name: &String| {
        let [was, now] = [old, new].map(|side| side.get(name).map_or("the default", String::as_str));
        (was != now).then(|| format!("CHANGED CONDITION {name}\n  was {was}; now {now}"))
    };
    names.into_iter().filter_map(change).collect()
}
