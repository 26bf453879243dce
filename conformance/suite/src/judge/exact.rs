//! Built-in backends equal the oracle bit for bit, ties included.

use logitmus_protocol::{Answer, Refusal};
use serde_json::{Value, json};

use super::{Examination, Finding};

/// No rule of the specification: it binds only our own backends.
const BIT_EXACT: &str = "built-in.bit-exact";

pub(crate) fn compare(exam: &mut Examination, expected: Result<Answer, Refusal>, seen: &Answer) {
    let (mut expected, seen) =
        (expected.map_or_else(|refusal| json!(refusal), |answer| json!(answer)), json!(seen));
    // Slots are a backend's own affair, and what they held has been judged already.
    expected.as_object_mut().map(|fields| fields.remove("observed"));
    // Equal bits settle whatever the tolerance left open.
    exam.undecided = None;
    if let Some(finding) = first_difference("result".into(), &expected, &seen) {
        exam.find(finding.because("a built-in backend must equal the oracle bit for bit"));
    }
}

fn first_difference(path: String, expected: &Value, seen: &Value) -> Option<Finding> {
    let same = match (expected, seen) {
        (Value::Object(fields), Value::Object(_)) => {
            return fields
                .iter()
                .find_map(|(key, value)| first_difference(format!("{path}.{key}"), value, &seen[key]));
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            let mut pairs =
                items.iter().zip(others).enumerate().filter(|(_, (item, other))| !same_scalar(item, other));
            return pairs.find_map(|(index, (item, other))| {
                first_difference(format!("{path}[{index}]"), item, other)
            });
        }
        _ => same_scalar(expected, seen),
    };
    let brief = |value: &Value| value.to_string().chars().take(120).collect::<String>();
    (!same).then(|| Finding {
        rule: BIT_EXACT.into(),
        place: path,
        expected: brief(expected),
        saw: brief(seen),
        cause: None,
    })
}

fn same_scalar(left: &Value, right: &Value) -> bool {
    let bits = |value: &Value| value.as_f64().map(f64::to_bits);
    !left.is_array() && !left.is_object() && left == right && bits(left) == bits(right)
}
