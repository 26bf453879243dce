//! What a case sends to an engine: its constraint, vocabulary, logits and settings.

use std::collections::BTreeSet;

use logitmus_fixtures::Case;
use logitmus_suite::report::CaseReport;
use logitmus_suite::show;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::text::shortened;
use crate::explain::{brief, sequence};

/// The characters of one field, and of one of its rows.
const LONGEST: usize = 1500;
const LONGEST_ROW: usize = 300;
const MOST_TOKENS: usize = 48;

/// Of a large vocabulary, it spells the tokens that the `failures` name.
pub(super) fn table(case: &Case, failures: &[&CaseReport]) -> Markup {
    // A case for a server is a short script of the test model, and its whole request only spells that out.
    let script = Some(json!(case.generate)["prompted"].take()).filter(Value::is_object);
    let mut request = script.unwrap_or_else(|| json!(case.request()));
    if let Some(Value::Array(tokens)) = request.get("vocabulary") {
        request["vocabulary"] = spelled(tokens, failures).into();
    }
    let mut fields = Vec::new();
    flatten("", &request, &mut fields);
    case.http.iter().for_each(|http| flatten("http", &json!(http), &mut fields));
    if !case.before.is_empty() {
        fields.push(("sent in this order".into(), sequence::lines(case, usize::MAX).join("\n")));
    }
    if !case.crowd.is_empty() {
        fields.push((
            "sent at once".into(),
            format!("{} requests, of which this is the first", case.crowd.len()),
        ));
    }
    html! {
        dl.fields {
            @for (name, text) in &fields { dt { (show::printable(name)) } dd { (shortened(text, LONGEST)) } }
        }
    }
}

fn flatten(path: &str, value: &Value, fields: &mut Vec<(String, String)>) {
    let is_whole =
        ["default", "schema"].iter().any(|it| path.ends_with(it)) || path.starts_with("http.with.");
    let text = match value {
        Value::Object(inner) if !is_whole => {
            let dot = if path.is_empty() { "" } else { "." };
            return inner
                .iter()
                .for_each(|(key, value)| flatten(&format!("{path}{dot}{key}"), value, fields));
        }
        Value::String(text) if ["gbnf", "pattern", "vocabulary"].iter().any(|it| path.ends_with(it)) => {
            text.clone()
        }
        Value::Array(rows) if path.ends_with("model.rows") && !rows.is_empty() => {
            let line = |row: &Value| {
                let [history, logits] = ["history", "logits"].map(|it| brief(&row[it], LONGEST_ROW));
                format!("after {history}, the logits {logits}\n")
            };
            // No line is shorter than 16 characters, so the rest would be cut anyway.
            rows.iter().take(LONGEST / 16).map(line).collect()
        }
        _ if path.ends_with("model.default") => {
            format!("after any other history, the logits {}", brief(value, LONGEST / 2))
        }
        _ => brief(value, LONGEST - 40),
    };
    fields.push((path.into(), text));
}

fn spelled(vocabulary: &[Value], failures: &[&CaseReport]) -> String {
    let bytes = |id: usize| hex::decode(vocabulary[id].as_str().unwrap_or_default()).unwrap_or_default();
    let token = |id: usize| format!("{id} {}", show::bytes(&bytes(id)));
    let count = vocabulary.len();
    if count <= MOST_TOKENS {
        return Vec::from_iter((0..count).map(token)).join(", ");
    }
    let findings = failures.iter().flat_map(|case| &case.findings);
    let texts = findings.flat_map(|it| it.cause.iter().chain([&it.place, &it.saw, &it.expected]));
    let numbers = texts.flat_map(|text| text.split(|it: char| !it.is_ascii_digit())).flat_map(str::parse);
    let mut named = BTreeSet::new();
    let ids = numbers.chain(0..count).filter(|&id| id < count && named.insert(id));
    let mut ids = Vec::from_iter(ids.take(MOST_TOKENS));
    ids.sort_unstable();
    format!("{count} tokens, among them {}", Vec::from_iter(ids.into_iter().map(token)).join(", "))
}
