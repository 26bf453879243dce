//! Requests as JSON: a valid one of each operation, and a table of those that are refused. The tests of
//! `logitmus serve` send the same table to every backend.

mod decoding;
mod shapes;
mod valid;
mod work;

use logitmus_oracle::Code;
use serde_json::{Value, json};
pub(crate) use valid::valid;

/// A request, and the field that its refusal blames.
pub(crate) struct Bad {
    pub code: Code,
    pub field: String,
    pub request: Value,
}

struct Table(Vec<Bad>);

impl Table {
    /// Each of `rows` is the field that must be blamed, and the edits that put it at fault.
    fn add(&mut self, code: Code, op: &str, rows: Value) {
        let bad =
            |row: &Value| Bad { code, field: row[0].as_str().unwrap().into(), request: edited(op, &row[1]) };
        self.0.extend(rows.as_array().unwrap().iter().map(bad));
    }
}

pub(crate) fn bad() -> Vec<Bad> {
    let mut table = Table(Vec::new());
    decoding::add_to(&mut table);
    shapes::add_to(&mut table);
    work::add_to(&mut table);
    table.0
}

/// A valid request with each `"pointer": value` of `edits` put in.
pub(crate) fn edited(op: &str, edits: &Value) -> Value {
    let mut request = valid(op);
    for (pointer, value) in edits.as_object().unwrap() {
        match request.pointer_mut(&format!("/{pointer}")) {
            Some(place) => *place = value.clone(),
            None => request[pointer] = value.clone(),
        }
    }
    request
}

/// After `a`, each of 3,000 alternatives returns to each of 3,000 callers.
pub(crate) fn costly_grammar() -> Value {
    let gbnf = format!("root ::= {}\none ::= {}", ["one [b]"; 3000].join("|"), ["[a]"; 3000].join("|"));
    json!({"kind": "grammar", "gbnf": gbnf})
}

fn many(item: Value, count: usize) -> Value {
    Value::Array(vec![item; count])
}
