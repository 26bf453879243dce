//! A schema as a graph: a validator for each subschema, and the target of each reference.
//!
//! A subschema is a `&Value` into the document, and is known by its address.

use std::collections::HashMap;
use std::sync::Mutex;

use jsonschema::{Draft, PatternOptions, Registry, ValidationOptions, Validator, ValidatorMap};
use serde_json::{Value, json};

/// Steps of a pattern that needs backtracking, after which the match counts as undecided.
const BACKTRACKING_STEPS: usize = 100_000;
const BASE_URI: &str = "json-schema:///";

pub(crate) const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

pub(crate) type Address = usize;

pub(crate) fn address(node: &Value) -> Address {
    std::ptr::from_ref(node).addr()
}

/// The JSON pointer to a member or an item.
pub(crate) fn pointer_below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

#[derive(Debug)]
pub(crate) struct Document {
    /// Boxed, so that its address survives a move.
    root: Box<Value>,
    draft: Draft,
    validators: ValidatorMap,
    /// As URI fragments, which are the keys of `validators`.
    pointers: HashMap<Address, String>,
    targets: HashMap<Address, Address>,
    /// The schemas that `fits_alone` has compiled, by their text.
    loose: Mutex<HashMap<String, Option<Validator>>>,
}

impl Document {
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        let root = Box::new(schema.clone());
        let validators =
            options().build_map(&root).map_err(|error| match error.instance_path().as_str() {
                "" => format!("the schema cannot be used: {error}"),
                at => format!("the schema is malformed at {at}: {error}"),
            })?;
        let draft = validators["#"].draft();
        let mut pointers = HashMap::new();
        let mut pending = vec![(&*root, "#".to_owned())];
        while let Some((node, pointer)) = pending.pop() {
            pending.extend(
                children(node).into_iter().map(|(key, child)| (child, pointer_below(&pointer, &key))),
            );
            pointers.insert(address(node), pointer);
        }
        let targets = targets(&root, draft).unwrap_or_default();
        Ok(Self { root, draft, validators, pointers, targets, loose: Mutex::default() })
    }

    pub(crate) fn root(&self) -> &Value {
        &self.root
    }

    pub(crate) fn draft(&self) -> Draft {
        self.draft
    }

    pub(crate) fn validator(&self) -> &Validator {
        &self.validators["#"]
    }

    pub(crate) fn fits(&self, node: &Value, value: &Value) -> bool {
        let validator = self.pointers.get(&address(node)).and_then(|pointer| self.validators.get(pointer));
        validator.is_some_and(|validator| validator.is_valid(value))
    }

    /// Where the subschema's reference leads, dynamic scope aside. `None` if it leads to a meta-schema.
    pub(crate) fn target(&self, node: &Value) -> Option<&Value> {
        self.root.pointer(&self.pointers.get(self.targets.get(&address(node))?)?[1..])
    }

    /// Validates under a schema that is no part of the document. False if that does not compile.
    pub(crate) fn fits_alone(&self, schema: &Value, value: &Value) -> bool {
        let mut loose = self.loose.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let validator = loose.entry(schema.to_string()).or_insert_with(|| options().build(schema).ok());
        validator.as_ref().is_some_and(|validator| validator.is_valid(value))
    }

    pub(crate) fn matches(&self, pattern: &str, text: &str) -> bool {
        self.fits_alone(&json!({"pattern": pattern}), &text.into())
    }
}

fn options() -> ValidationOptions<'static> {
    jsonschema::options()
        .offline()
        .should_validate_formats(true)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACKING_STEPS))
        // No draft requires a validator to look into encoded content.
        .without_content_media_type_support("application/json")
        .without_content_encoding_support("base64")
}

fn children(node: &Value) -> Vec<(String, &Value)> {
    match node {
        Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), member)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    }
}

fn targets(root: &Value, draft: Draft) -> Option<HashMap<Address, Address>> {
    let registry =
        Registry::new().draft(draft).add(BASE_URI, draft.create_resource_ref(root)).ok()?.prepare().ok()?;
    let mut targets = HashMap::new();
    let mut pending = vec![(root, registry.resolver(jsonschema::uri::from_str(BASE_URI).ok()?))];
    while let Some((node, outer)) = pending.pop() {
        let resolver = outer.in_subresource(draft.create_resource_ref(node)).unwrap_or(outer);
        let reference = REFERENCES.iter().find_map(|keyword| node[keyword].as_str());
        if let Some(target) = reference.and_then(|reference| resolver.lookup(reference).ok()) {
            targets.insert(address(node), address(target.contents()));
        }
        pending.extend(children(node).into_iter().map(|(_, child)| (child, resolver.clone())));
    }
    Some(targets)
}
