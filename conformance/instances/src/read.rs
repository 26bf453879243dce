//! Reading a JSON text, although `Value` cannot hold all that JSON's grammar allows.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;
use serde_json::Value;

/// Every decimal of this many digits survives the trip through an `f64`.
pub(crate) const EXACT_DIGITS: usize = 15;

static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?<string>"(?:[^"\\]|\\.)*")(?<colon>[ \t\r\n]*:)?|-?[0-9][-+.0-9eE]*"#)
        .expect("it is valid")
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(?<lone>\\u[dD][89a-fA-F]..)|\\.").expect("it is valid")
});

pub(crate) struct Reading {
    pub(crate) value: Value,
    /// The numbers and strings in `value` that only approximate what the text says.
    pub(crate) stand_ins: Vec<Value>,
}

impl Reading {
    pub(crate) fn is_exact(&self, part: &Value) -> bool {
        match part {
            Value::Array(items) => items.iter().all(|item| self.is_exact(item)),
            Value::Object(members) => members.values().all(|member| self.is_exact(member)),
            scalar => !self.stand_ins.contains(scalar),
        }
    }
}

/// An error if the text is not JSON; `None` if it is, but is too deep or has a lone surrogate in a key.
pub(crate) fn read(text: &[u8]) -> Result<Option<Reading>, String> {
    let text = str::from_utf8(text).map_err(|error| error.to_string())?;
    // Skipping a value checks its syntax and nothing else.
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| error.to_string())?;
    let (mut stand_ins, mut keys_are_exact) = (Vec::new(), true);
    let readable = STRING_OR_NUMBER.replace_all(text, |token: &Captures| {
        let stand_in = match token.name("string") {
            Some(string) => without_lone_surrogates(string.as_str()),
            // serde_json reads it as a float, which draft 4 does not take for an integer.
            None if &token[0] == "-0" => return "0".to_owned(),
            None => rounded(&token[0]),
        };
        let Some(stand_in) = stand_in else { return token[0].to_owned() };
        keys_are_exact &= token.name("colon").is_none();
        let spelling = stand_in.to_string();
        stand_ins.push(stand_in);
        spelling
    });
    let value = serde_json::from_str(&readable).ok().filter(|_| keys_are_exact);
    Ok(value.map(|value| Reading { value, stand_ins }))
}

/// `None` if the string has none.
fn without_lone_surrogates(string: &str) -> Option<Value> {
    let replaced = ESCAPE.replace_all(string, |escape: &Captures| {
        escape.name("lone").map_or(&escape[0], |_| "\u{FFFD}").to_owned()
    });
    (replaced != string).then(|| serde_json::from_str(&replaced).ok())?
}

/// The nearest float that is finite and not zero, or `None` if the number needs no rounding.
fn rounded(number: &str) -> Option<Value> {
    let digits = number.split(['e', 'E']).next()?.replace(['-', '.'], "");
    let significant = digits.trim_matches('0').len();
    let nearest: f64 = number.parse().ok()?;
    let size = nearest.abs();
    let is_exact =
        significant == 0 || significant <= EXACT_DIGITS && (f64::MIN_POSITIVE..9e15).contains(&size);
    (!is_exact).then(|| size.clamp(0f64.next_up(), f64::MAX).copysign(nearest).into())
}
