//! The requests of a sequence, each by how it differs from the case's own.

use logitmus_fixtures::Case;
use logitmus_protocol::json::Field;
use serde_json::json;

use super::{WIDEST_CONSTRAINT, brief};

/// A line for each of the first `count` requests.
pub(crate) fn lines(case: &Case, count: usize) -> Vec<String> {
    let line = |(index, turn): (usize, &Case)| {
        let mut wire = json!(turn.request());
        if turn.request().op() != case.request().op() {
            return format!("request {}: {}", index + 1, brief(&wire, WIDEST_CONSTRAINT));
        }
        wire["http"] = json!(turn.http);
        let change = |path: &String| match Field::parse(path).find(&wire) {
            Some(value) => format!("with {path}: {}", brief(value, WIDEST_CONSTRAINT)),
            None => format!("without {path}"),
        };
        let changes = Vec::from_iter(case.differences(turn).iter().map(change)).join("; ");
        format!("request {}: {}", index + 1, if changes.is_empty() { "as above" } else { &changes })
    };
    case.sequence().iter().take(count).enumerate().map(line).collect()
}
