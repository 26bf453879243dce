//! Valid and invalid instances of any JSON Schema, for judging an engine by bounds: what it lets finish must
//! be valid, and the plain spelling of a valid instance must be possible.
//!
//! This crate is internal to logitmus, and may change in any release.
//!
//! ```
//! use logitmus_instances::Schema;
//!
//! let schema = Schema::new(&serde_json::json!({"type": "integer", "maximum": 7}))?;
//! assert!(schema.check(b" 7.0 ").is_ok() && !schema.is_plain(b" 7.0 ") && schema.is_plain(b"7"));
//!
//! let instances = schema.instances(20);
//! assert!(instances.iter().any(|it| it.text == "8" && it.breaks.as_deref() == Some("maximum")));
//! # Ok::<(), String>(())
//! ```

#![forbid(unsafe_code)]

mod check;
mod document;
mod formats;
mod generate;
mod plain;
mod read;
mod shape;
mod syntax;

use serde_json::Value;

use document::Document;
pub use syntax::{JsonPrefix, is_json_prefix};

/// A compiled JSON Schema.
#[derive(Debug)]
pub struct Schema(Document);

/// Why a text is not a valid instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// The keyword that is broken, or `None` if the text is not JSON. The schema `false` is named `false`.
    pub keyword: Option<String>,
    /// A JSON pointer into the instance.
    pub at: String,
    /// One sentence.
    pub message: String,
}

/// A text to offer to an engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// Compact JSON, of at most 4 KiB.
    pub text: String,
    /// The keyword that [`Schema::check`] names for it, or `None` if it is valid and plain.
    pub breaks: Option<String>,
}

impl Schema {
    /// Compiles a schema under the draft that its `$schema` names, or else 2020-12, and asserts the formats of
    /// that draft. A reference to a file or to a remote document is refused.
    pub fn new(schema: &Value) -> Result<Self, String> {
        Document::new(schema).map(Self)
    }

    /// Whether the text is JSON and its value is valid. Of duplicate keys, the last one counts.
    ///
    /// What cannot be decided is `Ok`: a verdict that depends on a number of more than 15 digits, on a lone
    /// surrogate or on a pattern that backtracks too long, and any JSON text that is nested 128 deep.
    pub fn check(&self, text: &[u8]) -> Result<(), Flaw> {
        check::findings(&self.0, text).into_iter().next().map_or(Ok(()), |finding| Err(finding.flaw))
    }

    /// Whether the text is valid, and is spelled in the one way that every correct engine must allow.
    pub fn is_plain(&self, text: &[u8]) -> bool {
        plain::is_plain(&self.0, text)
    }

    /// Up to `most` distinct instances, shortest first: plain ones that cover the schema, and invalid ones
    /// that break one keyword each where that is possible. The same schema always gives the same list.
    pub fn instances(&self, most: usize) -> Vec<Instance> {
        generate::instances(&self.0, most)
    }
}
