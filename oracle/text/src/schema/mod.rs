//! JSON Schema, compiled to a grammar of compact JSON. `docs/spec/json-schema-subset.md` states the subset.
//!
//! `read` turns the keywords of a `document` into a formula of `nodes`. The `solver` multiplies a formula out
//! into `shape`s, each of which describes some values of one kind. `write` gives each shape its rules.

mod automaton;
mod document;
mod formats;
mod languages;
mod nodes;
mod numbers;
mod read;
mod shape;
mod solver;
mod write;

use std::cell::Cell;

use serde_json::Value;

use crate::{Grammar, TextError, limits};

type Result<T> = std::result::Result<T, TextError>;

impl Grammar {
    /// Compact JSON texts that are valid under a schema, with keys in the schema's order.
    ///
    /// The draft is the one that `$schema` names, or else 2020-12, and its formats are asserted. A keyword that
    /// cannot be enforced is refused by name: see [`TextError::is_unsupported`].
    ///
    /// ```
    /// use logitmus_text::{Grammar, Recogniser};
    ///
    /// let grammar = Grammar::from_json_schema(&serde_json::json!({"type": "integer", "maximum": 12}))?;
    /// let one = grammar.step(&grammar.start().unwrap(), b'1').unwrap();
    /// assert!(grammar.step(&one, b'2').is_some() && grammar.step(&one, b'3').is_none());
    /// # Ok::<(), logitmus_text::TextError>(())
    /// ```
    pub fn from_json_schema(schema: &Value) -> Result<Self> {
        let steps = Steps::default();
        let document = document::Document::new(schema, &steps)?;
        let (formula, root) = read::read(&document, &steps)?;
        let (rules, root) = write::write(solver::Solver::new(&document, &formula, &steps), root)?;
        Ok(Self::lay_out(&rules, root))
    }
}

/// The work that a schema has taken so far. It is counted and not timed, so that a refusal can be repeated.
#[derive(Default)]
struct Steps(Cell<usize>);

impl Steps {
    fn take(&self, steps: usize) -> Result<()> {
        self.0.set(self.0.get().saturating_add(steps));
        if self.0.get() > limits::SCHEMA_STEPS {
            return Err(TextError::over_limit(
                "the number of steps to expand the schema",
                limits::SCHEMA_STEPS,
            ));
        }
        Ok(())
    }
}
