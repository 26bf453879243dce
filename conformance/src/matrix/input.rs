//! What a case sends to an engine: its constraint, vocabulary, logits and settings.

use std::collections::BTreeSet;

use logitmus_fixtures::Case;
use logitmus_suite::report::CaseReport;
use logitmus_suite::show;
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::catalogue::failed_request;
use super::text::shortened;
use crate::explain::{brief, sequence};

/// The characters of one field, and of one of its rows.
const LONGEST: usize = 1500;
const LONGEST_ROW: usize = 300;
const MOST_TOKENS: usize = 48;
const BYTES: usize = 256;

/// Of a large vocabulary, it spells the tokens that the `failures` or a matcher's calls name.
pub(super) fn table(case: &Case, failures: &[&CaseReport]) -> Markup {
    // A case for a server is a short script of the test model, and its whole request only spells that out.
    let script = Some(json!(case.generate)["prompted"].take()).filter(Value::is_object);
    let is_scripted = script.is_some();
    let mut request = script.unwrap_or_else(|| json!(case.request()));
    if let Some(Value::Array(tokens)) = request.get("vocabulary") {
        request["vocabulary"] = spelled(tokens, failures, &request["script"]).into();
    }
    let prompts = request.get_mut("prompts").and_then(Value::as_array_mut).into_iter().flatten();
    prompts.filter_map(Value::as_object_mut).for_each(drop_blanks);
    let mut fields = Vec::new();
    flatten("", &request, &mut fields);
    case.http.iter().for_each(|http| flatten("http", &json!(http), &mut fields));
    if !case.before.is_empty() {
        // The whole sequence may be cut short, so those that fail are also given alone.
        let lines = sequence::lines(case, usize::MAX);
        let failed = BTreeSet::from_iter(failures.iter().filter_map(|it| failed_request(it, lines.len())));
        fields.extend(failed.into_iter().map(|number| ("fails at".into(), lines[number - 1].clone())));
        fields.push(("sent in this order".into(), lines.join("\n")));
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
        @if is_scripted {
            p.note {
                "A prompt dictates what the test model says. At each step " code { "say" }
                " has the most likely token, " code { "else" } " the next, and " code { "draft" }
                " the draft model's."
            }
        }
    }
}

/// Drops the lists of a prompt that name no token.
fn drop_blanks(prompt: &mut Map<String, Value>) {
    prompt.retain(|_, list| !list.as_array().is_some_and(|names| names.iter().all(Value::is_null)));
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
        Value::Array(rows) if path.ends_with("model.rows") && rows.is_empty() => return,
        Value::Array(rows) if path.ends_with("model.rows") => {
            let line = |row: &Value| {
                let [history, logits] = ["history", "logits"].map(|it| brief(&row[it], LONGEST_ROW));
                format!("after {history}, the logits {logits}\n")
            };
            // No line is shorter than 16 characters, so the rest would be cut anyway.
            rows.iter().take(LONGEST / 16).map(line).collect()
        }
        _ if path.ends_with("model.default") => {
            let kind = if value.get("seed").is_some() { "pseudo-random logits from" } else { "the logits" };
            format!("after any history without a row, {kind} {}", brief(value, LONGEST / 2))
        }
        _ => brief(value, LONGEST - 40),
    };
    fields.push((path.into(), text));
}

fn spelled(vocabulary: &[Value], failures: &[&CaseReport], calls: &Value) -> String {
    let bytes = |id: usize| hex::decode(vocabulary[id].as_str().unwrap_or_default()).unwrap_or_default();
    let token = |id: usize| format!("{id} {}", show::bytes(&bytes(id)));
    let count = vocabulary.len();
    if count <= MOST_TOKENS {
        return Vec::from_iter((0..count).map(token)).join(", ");
    }
    let calls = calls.to_string();
    let findings = failures.iter().flat_map(|case| &case.findings);
    let texts = findings.flat_map(|it| it.cause.iter().chain([&it.place, &it.saw, &it.expected]));
    let texts = texts.chain([&calls]);
    let numbers = texts.flat_map(|text| text.split(|it: char| !it.is_ascii_digit())).flat_map(str::parse);
    let mut named = BTreeSet::new();
    let has_bytes = count >= BYTES && (0..BYTES).all(|id| bytes(id) == [id as u8]);
    let (rest, note) = if has_bytes { (BYTES, " Each id below 256 is that byte.") } else { (0, "") };
    let ids = numbers.chain(rest..count).filter(|&id| id < count && named.insert(id));
    let mut ids = Vec::from_iter(ids.take(MOST_TOKENS));
    ids.sort_unstable();
    format!("{count} tokens.{note} Among them: {}", Vec::from_iter(ids.into_iter().map(token)).join(", "))
}
