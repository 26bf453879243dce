//! The choices of a profile as data, so that they can be varied.

use logitmus_protocol::Profile;
use serde_json::{Value, json};

/// A choice, such as `beam.score`.
pub(crate) struct Choice {
    pub id: String,
    /// In the order of preference where several fit: the strictest first, and of those the reference's.
    pub values: Vec<String>,
}

impl Choice {
    /// Read from the profile's schema, so that a new choice is probed without a change here.
    pub(crate) fn all() -> Vec<Self> {
        let schema = json!(schemars::schema_for!(Profile));
        let definition = |property: &Value| {
            property["$ref"].as_str().and_then(|path| schema.pointer(&path[1..])).unwrap_or(&Value::Null)
        };
        let properties = |owner: &Value| owner["properties"].as_object().cloned().unwrap_or_default();
        let mut choices = Vec::new();
        for (group, members) in properties(&schema) {
            for (name, choice) in properties(definition(&members)) {
                let variants = definition(&choice)["oneOf"].as_array().into_iter().flatten();
                let mut values =
                    Vec::from_iter(variants.filter_map(|it| it["const"].as_str()).map(String::from));
                values.sort_by_key(|value| leniency(value));
                choices.push(Self { id: format!("{group}.{name}"), values });
            }
        }
        choices
    }

    /// Whether one of these operations can show it.
    pub(crate) fn concerns(&self, ops: &[String]) -> bool {
        let showing: &[&str] = match self.id.split_once('.').unwrap_or_default() {
            ("beam", _) => &["beam_search"],
            ("tree", "forced_text" | "padding_bits") => &["draft_tree", "matcher"],
            ("tree", _) => &["draft_tree"],
            ("process", "history" | "count_history" | "ban_history") => {
                &["beam_search", "generate", "verify"]
            }
            ("process", "draw_order") => &["sample", "generate", "verify"],
            ("process", _) => &["process", "sample", "generate", "verify"],
            ("stop", "eos_before_marker") => &["beam_search", "generate", "verify", "draft_tree", "matcher"],
            ("stop", "conflict") => &["beam_search", "generate", "verify"],
            ("stop", _) => &["beam_search", "generate"],
            _ => &["generate"],
        };
        ops.iter().any(|op| showing.contains(&op.as_str()))
    }

    pub(crate) fn value_in(&self, profile: &Profile) -> String {
        json!(profile).pointer(&self.pointer()).and_then(Value::as_str).unwrap_or_default().into()
    }

    /// The profile with another of this choice's values.
    pub(crate) fn set(&self, profile: &Profile, value: &str) -> Profile {
        let mut wire = json!(profile);
        *wire.pointer_mut(&self.pointer()).expect("a profile spells out every choice") = value.into();
        serde_json::from_value(wire).expect("the value is from the schema")
    }

    /// The values that `profile` does not have.
    pub(crate) fn alternatives(&self, profile: &Profile) -> impl Iterator<Item = &str> {
        let present = self.value_in(profile);
        self.values.iter().map(String::as_str).filter(move |value| *value != present)
    }

    fn pointer(&self) -> String {
        format!("/{}", self.id.replace('.', "/"))
    }
}

/// Above 0 for a value under which the judge accepts all that it does under a lower one, and more.
pub(crate) fn leniency(value: &str) -> u8 {
    match value {
        "any" | "filler" | "dropped" | "one_split" => 2,
        "dropped_above_width_one" => 1,
        _ => 0,
    }
}

/// Every change of one choice, as its index and its new value.
pub(crate) fn changes<'a>(choices: &'a [Choice], profile: &Profile) -> Vec<(usize, &'a str)> {
    let of_one =
        |(index, choice): (usize, &'a Choice)| choice.alternatives(profile).map(move |value| (index, value));
    choices.iter().enumerate().flat_map(of_one).collect()
}

/// Every change of two choices by `changes`, with the profile that it gives.
pub(crate) fn pairs<'a>(
    choices: &'a [Choice],
    profile: &'a Profile,
    changes: &'a [(usize, &'a str)],
) -> impl Iterator<Item = ([(usize, &'a str); 2], Profile)> {
    // No reply depends both on a choice of trees and on any other, and those of outputs each show by themselves.
    let family = |index: usize| ["tree.", "output."].map(|group| choices[index].id.starts_with(group));
    changes.iter().flat_map(move |&first| {
        let changed = choices[first.0].set(profile, first.1);
        let others = changes.iter().filter(move |it| it.0 > first.0 && family(it.0) == family(first.0));
        others.map(move |&second| ([first, second], choices[second.0].set(&changed, second.1)))
    })
}
