//! Serde's errors, in the terms of someone who writes JSON and not Rust.

use serde_json::Value;

use crate::spelling;

/// Serde quotes the value at fault, however long it is.
const LONGEST: usize = 2000;
const NOT_FINITE: &str = r#"JSON has no Infinity or NaN; write "-inf", "inf" or "nan", in quotes"#;

/// What was likely meant where the syntax of `line` fails. Columns count bytes, from 1.
pub(crate) fn of_syntax(line: &str, column: usize) -> Option<&'static str> {
    let (before, after) = line.split_at_checked(column.checked_sub(1)?)?;
    let is_letter = |letter: char| letter.is_ascii_alphabetic();
    let start = before.trim_end_matches(is_letter).len();
    let word = &line[start..line.len() - after.trim_start_matches(is_letter).len()];
    Some(match (word, after.chars().next()?) {
        ("Infinity" | "NaN" | "inf" | "Inf" | "nan", _) => NOT_FINITE,
        ("True" | "False" | "None", _) => "JSON spells true, false and null so",
        (_, '/' | '#') => "JSON has no comments",
        (_, '\'' | '“' | '”' | '‘' | '’') => "JSON puts text in straight double quotes",
        _ => return None,
    })
}

/// The names that serde quotes: the one at fault, then those that it knows.
pub(crate) fn quoted(cause: &str) -> impl Iterator<Item = &str> {
    cause.split('`').skip(1).step_by(2)
}

/// Rewords `cause`. `found` is the value at fault, or the object that lacks a field.
pub(crate) fn of_misfit(cause: &str, found: Option<&Value>) -> String {
    let mut names = quoted(cause);
    let name = names.next().unwrap_or_default();
    let text = if cause.starts_with("unknown ") {
        let (unknown, _) = cause.split_once(", expected ").unwrap_or((cause, ""));
        let text = spelling::nearest(name, names).map(|meant| format!("{unknown}; did you mean `{meant}`?"));
        text.as_deref().unwrap_or(cause).replacen("unknown variant", "unknown value", 1)
    } else if cause.starts_with("missing field") {
        let keys = found.and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
        let near = spelling::nearest(name, keys.map(String::as_str));
        near.map_or(cause.into(), |near| format!("{cause}; is `{near}` meant to be it?"))
    } else {
        of_wrong_value(cause, found).unwrap_or(cause.into())
    };
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn of_wrong_value(cause: &str, found: Option<&Value>) -> Option<String> {
    let rest = cause.strip_prefix("invalid type: ").or(cause.strip_prefix("invalid value: "))?;
    let (given, due) = rest.rsplit_once(", expected ")?;
    let due = match due {
        "usize" | "u64" => "a whole number from 0 to 2^64 - 1",
        "u32" => "a whole number from 0 to 2^32 - 1",
        "i64" => "a whole number of 64 bits",
        "i32" => "a whole number of 32 bits",
        "f32" | "f64" => "a number",
        "a sequence" => "a list",
        "a map" => "an object",
        _ if due.starts_with("struct ") || due.starts_with("internally tagged enum ") => "an object",
        _ => due,
    };
    let given = match given {
        "sequence" => "a list",
        "map" => "an object",
        _ if given.starts_with("string ") => given.trim_start_matches("string "),
        _ => quoted(given).next().unwrap_or(given),
    };
    let hint = match found {
        Some(Value::Null) => "; a field at its default is left out",
        Some(Value::String(text)) if text.parse::<serde_json::Number>().is_ok() && due.contains("number") => {
            "; write it without quotes"
        }
        _ => "",
    };
    Some(format!("expected {due}, not {given}{hint}"))
}
