//! Searches of the probe's own. A case tells a choice's values apart under the reference's other choices,
//! and need not under an engine's.

use logitmus_fixtures::Case;
use serde_json::{Value, json};

const PREFIX: &str = "probe/grid-";

/// Every combination of a few values of what decides how a search ends, each on another seeded model.
pub(crate) fn cases() -> Vec<Case> {
    let axes: [(&str, [Value; 3]); 5] = [
        ("beam_width", [1, 2, 3].map(Value::from)),
        ("max_new_tokens", [2, 3, 6].map(Value::from)),
        ("eos", [json!([4]), json!([3, 4]), json!([2, 3, 4])]),
        ("length_penalty", [0, 1, 2].map(Value::from)),
        ("early_stopping", ["heuristic", "immediate", "never"].map(Value::from)),
    ];
    let case = |index: usize| {
        let model = json!({"vocab_size": 5, "default": {"seed": index}});
        let mut request = json!({"op": "beam_search", "model": model, "prompts": [[1]]});
        for (power, (field, values)) in (0..).zip(&axes) {
            request[field] = values[index / 3_usize.pow(power) % 3].clone();
        }
        let case = json!({"id": format!("{PREFIX}{index}"), "purpose": "", "rules": [], "request": request});
        serde_json::from_value(case).expect("it has the form of a case")
    };
    (0..3_usize.pow(axes.len() as u32)).map(case).collect()
}

/// Whether a case is one of these, which `run` and `explain` do not know.
pub(crate) fn has(case: &Case) -> bool {
    case.id.starts_with(PREFIX)
}
