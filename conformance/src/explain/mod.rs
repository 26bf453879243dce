//! `logitmus explain`: a case or a rule, for a person.

mod lattice;
mod rows;
pub(crate) mod sequence;
mod tree;

use anyhow::bail;
use logitmus_fixtures::Case;
use logitmus_protocol::{Profile, Refusal, Request, Rule, wire};
use logitmus_suite::show;
use serde_json::{Value, json};

/// Longer values of a request are cut short.
const WIDEST: usize = 150;
const WIDEST_CONSTRAINT: usize = 600;
/// Longer runs of lines are cut short.
const MOST_LINES: usize = 40;

pub(crate) fn by_id(
    corpus: &[Case],
    id: &str,
    profile: &Profile,
    only_request: bool,
) -> anyhow::Result<String> {
    let text = match (Case::find(corpus, id), Rule::from_id(id)) {
        (Some(case), _) if only_request => {
            let sent = if case.before.is_empty() { vec![case] } else { case.sequence() };
            let line = |(id, it): (usize, &Case)| wire::line(&json!(id.to_string()), &it.request()) + "\n";
            return Ok((1..).zip(&sent).map(line).collect());
        }
        (Some(case), _) => describe(&case, profile),
        (None, Some(rule)) => {
            let cases = corpus.iter().filter(|case| case.rules.contains(&rule)).map(|case| case.id.clone());
            format!("{rule}\n{}\n\n{}", rule.statement(), section("Cases", cases))
        }
        (None, None) => {
            let near = corpus.iter().map(|case| case.id.as_str()).find(|other| other.contains(id));
            let hint =
                near.map_or("`logitmus list` shows the ids".into(), |near| format!("did you mean {near}?"));
            bail!("there is no case or rule {id:?}; {hint}");
        }
    };
    Ok(show::inert(&text))
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().fold(format!("{title}\n"), |text, line| text + format!("  {line}").trim_end() + "\n")
}

fn describe(case: &Case, profile: &Profile) -> String {
    let request = case.request();
    let link = case.link.as_ref().map(|link| format!("Reported at {link}\n")).unwrap_or_default();
    let rules = case.rules.iter().map(|rule| format!("{rule}: {}", rule.statement()));
    let mut parts = vec![
        format!("{}\n{}\n{link}", case.id, case.purpose),
        section("Rules", rules),
        section("Request", fields("", &json!(request))),
        section(&format!("Under the profile {}", profile.name), draw(&request, profile)),
    ];
    if !case.before.is_empty() {
        let title =
            format!("Sent to one process, in this order; `logitmus explain '{}#1'` shows the first", case.id);
        parts.insert(3, section(&title, sequence::lines(case, usize::MAX)));
    }
    parts.join("\n")
}

/// Compact JSON, cut short after `widest` characters.
pub(crate) fn brief(value: &Value, widest: usize) -> String {
    let text = plain_numbers(value).to_string();
    let Some((end, _)) = text.char_indices().nth(widest) else { return text };
    let innermost =
        std::iter::successors(value.as_array(), |list| list.first().filter(|_| list.len() == 1)?.as_array());
    let length =
        innermost.last().filter(|list| list.len() > 1).map(|list| format!(" ({} in all)", list.len()));
    format!("{} ...{}", &text[..end], length.unwrap_or_default())
}

/// Whole numbers in lists lose their `.0`.
fn plain_numbers(value: &Value) -> Value {
    let whole =
        |item: &Value| item.as_f64().filter(|it| item.is_f64() && it.fract() == 0.0 && it.abs() < 1e15);
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| whole(item).map_or_else(|| plain_numbers(item), |it| json!(it as i64)))
            .collect(),
        Value::Object(inner) => {
            inner.iter().map(|(key, value)| (key.clone(), plain_numbers(value))).collect()
        }
        other => other.clone(),
    }
}

/// A line for each field, and one for each scripted row.
pub(crate) fn fields(path: &str, value: &Value) -> Vec<String> {
    let whole_text = path.starts_with("constraint");
    let brief = |value: &Value| brief(value, if whole_text { WIDEST_CONSTRAINT } else { WIDEST });
    match value {
        Value::Array(tokens) if path == "vocabulary" => vec![format!("{path}: {}", spelled(tokens))],
        Value::Object(inner) if !path.ends_with("default") && !path.ends_with("schema") => {
            let dot = if path.is_empty() { "" } else { "." };
            inner.iter().flat_map(|(key, value)| fields(&format!("{path}{dot}{key}"), value)).collect()
        }
        Value::Array(rows) if path.ends_with("model.rows") => at_most(
            rows.iter()
                .map(|row| format!("{path}: after {}, {}", brief(&row["history"]), brief(&row["logits"]))),
        ),
        _ => vec![format!("{path}: {}", brief(value))],
    }
}

/// Each token's id and text.
fn spelled(vocabulary: &[Value]) -> String {
    let bytes =
        vocabulary.iter().map(|token| hex::decode(token.as_str().unwrap_or_default()).unwrap_or_default());
    match vocabulary.len() {
        count if count > MOST_LINES => format!("{count} tokens"),
        _ => {
            Vec::from_iter(bytes.enumerate().map(|(id, it)| format!("{id} {}", show::bytes(&it)))).join(", ")
        }
    }
}

fn at_most(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut shown: Vec<String> = lines.by_ref().take(MOST_LINES).collect();
    shown.extend(Some(lines.count()).filter(|&hidden| hidden > 0).map(|hidden| format!("({hidden} more)")));
    shown
}

/// The oracle's way to the answer, as lines of text.
pub fn draw(request: &Request, profile: &Profile) -> Vec<String> {
    let drawing: Result<_, Refusal> = match request {
        Request::BeamSearch(search) => lattice::draw(search, profile),
        Request::DraftTree(draft) => tree::draw_traversal(draft, profile),
        Request::Verify(verify) => tree::draw_verification(verify, profile),
        _ => rows::draw(request, profile),
    };
    drawing.unwrap_or_else(|refusal| vec![format!("rejected as {refusal}")])
}
