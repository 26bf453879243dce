//! An engine's choices, each explained beside the reference's.

use std::sync::LazyLock;

use logitmus_protocol::Profile;
use logitmus_suite::report::departures;
use maud::{Markup, html};
use schemars::schema_for;
use serde_json::{Value, json};

use super::text::prose;

/// The doc comments of the choices reach us through it.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| schema_for!(Profile).to_value());

fn definition(property: &Value) -> &'static Value {
    let name = property["$ref"].as_str().unwrap_or_default().trim_start_matches("#/$defs/");
    &SCHEMA["$defs"][name]
}

fn description(schema: &Value) -> Markup {
    prose(&schema["description"].as_str().unwrap_or_default().replace('\n', " "))
}

/// Those that differ from the reference's and are `wanted`.
pub(super) fn list(profile: &Profile, wanted: impl Fn(&String) -> bool) -> Markup {
    let choices = departures(profile).into_iter().filter(|(choice, _)| wanted(choice));
    html! { @for (choice, value) in choices { (explained(&choice, &value)) } }
}

fn explained(choice: &str, value: &str) -> Markup {
    let (group, name) = choice.split_once('.').unwrap_or_default();
    let property = &definition(&SCHEMA["properties"][group])["properties"][name];
    let reference = json!(Profile::default())[group][name].take();
    let reference = reference.as_str().unwrap_or_default();
    let meaning = |value: &str| {
        let mut values = definition(property)["oneOf"].as_array().into_iter().flatten();
        html! {
            code { (value) }
            ": " (description(values.find(|it| it["const"] == value).unwrap_or(&Value::Null)))
        }
    };
    html! {
        div.card {
            h4 { code { (choice) " = " (value) } }
            p { (description(property)) }
            dl { dt { "this engine" } dd { (meaning(value)) } dt { "reference" } dd { (meaning(reference)) } }
        }
    }
}
