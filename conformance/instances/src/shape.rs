//! The subschemas that apply to one value, once a branch of each choice is taken.

use serde_json::Value;

use crate::document::{Address, Document, address};

/// The most shapes of one value, and the most subschemas that are visited to find them.
const SHAPES: usize = 96;
const VISITS: usize = 2000;
const NESTING: usize = 64;

/// Each type, with the keywords that say something about that type alone.
const KEYWORDS_BY_TYPE: [(&str, &[&str]); 4] = [
    (
        "object",
        &[
            "properties",
            "required",
            "additionalProperties",
            "patternProperties",
            "propertyNames",
            "minProperties",
            "maxProperties",
            "dependencies",
            "dependentRequired",
            "dependentSchemas",
            "unevaluatedProperties",
        ],
    ),
    (
        "array",
        &["items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains", "unevaluatedItems"],
    ),
    ("string", &["minLength", "maxLength", "pattern", "format"]),
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
];

pub(crate) fn is_assertion(keyword: &str) -> bool {
    ["type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"].contains(&keyword)
        || KEYWORDS_BY_TYPE.iter().any(|(_, keywords)| keywords.contains(&keyword))
}

pub(crate) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The items of an array; nothing for another value.
pub(crate) fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object; nothing for another value.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, member)| (key.as_str(), member))
}

/// The subschemas of an array's first items, and that of the rest, in the words of any draft.
pub(crate) fn item_schemas(part: &Value) -> (&[Value], Option<&Value>) {
    match part.get("items") {
        Some(Value::Array(first)) => (first, part.get("additionalItems")),
        rest => (listed(&part["prefixItems"]), rest),
    }
}

pub(crate) fn distinct<T: PartialEq>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in all {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

#[derive(Clone, Default)]
pub(crate) struct Shape<'d> {
    pub(crate) parts: Vec<&'d Value>,
    /// The keys that bring dependent schemas into `parts`.
    triggers: Vec<&'d str>,
    /// Some of it is missing: a limit was reached, or a reference leads out or in a circle.
    pub(crate) is_partial: bool,
}

impl<'d> Shape<'d> {
    /// The ways to satisfy all of `nodes`; given a value, only the ways in which that one does.
    pub(crate) fn all(document: &'d Document, nodes: &[&'d Value], value: Option<&Value>) -> Vec<Self> {
        Expansion { document, value, open: Vec::new(), visits: 0 }.all_of(nodes.iter().copied())
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.parts.extend(other.parts.iter().filter(|part| !self.has(part)));
        both.triggers.extend(other.triggers.iter().filter(|key| !self.triggers.contains(key)));
        both.is_partial |= other.is_partial;
        both
    }

    pub(crate) fn has(&self, node: &Value) -> bool {
        self.parts.iter().any(|part| address(part) == address(node))
    }

    /// The same for all references to one definition.
    pub(crate) fn identity(&self) -> Vec<Address> {
        let asserts = |part: &&&Value| members(part).any(|(keyword, _)| is_assertion(keyword));
        self.parts.iter().filter(asserts).map(|part| address(part)).collect()
    }

    /// The keyword's value in each part that has it.
    pub(crate) fn each(&self, keyword: &str) -> impl Iterator<Item = &'d Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    pub(crate) fn numbers(&self, keyword: &str) -> impl Iterator<Item = f64> {
        self.each(keyword).filter_map(Value::as_f64)
    }

    pub(crate) fn strings(&self, keyword: &str) -> impl Iterator<Item = &'d str> {
        self.each(keyword).filter_map(Value::as_str)
    }

    pub(crate) fn least(&self, keyword: &str) -> usize {
        self.numbers(keyword).map(|count| count as usize).max().unwrap_or(0)
    }

    pub(crate) fn most(&self, keyword: &str) -> Option<usize> {
        self.numbers(keyword).map(|count| count as usize).min()
    }

    /// The values of each `const` and each `enum`.
    pub(crate) fn choices(&self) -> Vec<&'d [Value]> {
        self.each("const").map(std::slice::from_ref).chain(self.each("enum").map(listed)).collect()
    }

    /// The types that are declared, or else those that the keywords suggest. An integer is a `number`.
    pub(crate) fn types(&self) -> Vec<&'d str> {
        let names = |declared: &'d Value| -> Vec<&'d str> {
            let names = listed(declared).iter().chain([declared]).filter_map(Value::as_str);
            distinct(names.map(|name| if name == "integer" { "number" } else { name }))
        };
        let declared = self.each("type").map(names).reduce(|mut common, next| {
            common.retain(|name| next.contains(name));
            common
        });
        declared.unwrap_or_else(|| {
            let is_used = |keyword: &&str| self.each(keyword).next().is_some();
            KEYWORDS_BY_TYPE
                .iter()
                .filter(|(_, keywords)| keywords.iter().any(is_used))
                .map(|(name, _)| *name)
                .collect()
        })
    }

    /// The keys of `properties`, in order.
    pub(crate) fn named_keys(&self) -> Vec<&'d str> {
        distinct(self.each("properties").flat_map(members).map(|(key, _)| key))
    }

    pub(crate) fn required_keys(&self) -> Vec<&'d str> {
        let required = self.each("required").flat_map(listed).filter_map(Value::as_str);
        distinct(required.chain(self.triggers.iter().copied()))
    }

    pub(crate) fn member_schemas(&self, document: &Document, key: &str) -> Vec<&'d Value> {
        let of_part = |&part: &&'d Value| {
            let matching =
                members(&part["patternProperties"]).filter(|(pattern, _)| document.matches(pattern, key));
            let own: Vec<_> =
                part["properties"].get(key).into_iter().chain(matching.map(|(_, node)| node)).collect();
            if own.is_empty() { part.get("additionalProperties").into_iter().collect() } else { own }
        };
        self.or_unevaluated(self.parts.iter().flat_map(of_part).collect(), "unevaluatedProperties")
    }

    pub(crate) fn item_schemas(&self, index: usize) -> Vec<&'d Value> {
        let own = self
            .parts
            .iter()
            .map(|part| item_schemas(part))
            .filter_map(|(first, rest)| first.get(index).or(rest));
        self.or_unevaluated(own.collect(), "unevaluatedItems")
    }

    pub(crate) fn prefix_length(&self) -> usize {
        self.parts.iter().map(|part| item_schemas(part).0.len()).max().unwrap_or(0)
    }

    fn or_unevaluated(&self, nodes: Vec<&'d Value>, keyword: &str) -> Vec<&'d Value> {
        if nodes.is_empty() { self.each(keyword).collect() } else { nodes }
    }
}

struct Expansion<'d, 'v> {
    document: &'d Document,
    value: Option<&'v Value>,
    open: Vec<Address>,
    visits: usize,
}

impl<'d> Expansion<'d, '_> {
    fn all_of(&mut self, nodes: impl IntoIterator<Item = &'d Value>) -> Vec<Shape<'d>> {
        nodes.into_iter().fold(vec![Shape::default()], |shapes, node| product(&shapes, &self.expand(node)))
    }

    fn expand(&mut self, node: &'d Value) -> Vec<Shape<'d>> {
        self.visits += 1;
        if self.visits > VISITS || self.open.len() > NESTING || self.open.contains(&address(node)) {
            return vec![Shape { is_partial: true, ..Shape::default() }];
        }
        if *node == false || self.value.is_some_and(|value| !self.document.fits(node, value)) {
            return Vec::new();
        }
        self.open.push(address(node));
        let target = self.document.target(node);
        let is_dynamic = node.get("$dynamicRef").or(node.get("$recursiveRef")).is_some();
        let is_partial = is_dynamic || node.get("$ref").is_some() && target.is_none();
        let mut factors = vec![self.all_of(target.into_iter().chain(listed(&node["allOf"])))];
        for branches in ["anyOf", "oneOf"].into_iter().filter_map(|keyword| node.get(keyword)) {
            factors.push(in_turn(listed(branches).iter().map(|branch| self.expand(branch)).collect()));
        }
        if let Some(condition) = node.get("if") {
            factors.push(self.conditional(node, condition));
        }
        for (key, dependent) in members(&node["dependentSchemas"]).chain(members(&node["dependencies"])) {
            if !dependent.is_array() {
                factors.push(self.dependent(key, dependent));
            }
        }
        self.open.pop();
        let own = Shape { parts: vec![node], triggers: Vec::new(), is_partial };
        factors.iter().fold(vec![own], |shapes, factor| product(&shapes, factor))
    }

    fn conditional(&mut self, node: &'d Value, condition: &'d Value) -> Vec<Shape<'d>> {
        let mut shapes = self.all_of([condition].into_iter().chain(node.get("then")));
        if self.value.is_none_or(|value| !self.document.fits(condition, value)) {
            shapes.extend(self.all_of(node.get("else")));
        }
        shapes
    }

    fn dependent(&mut self, key: &'d str, dependent: &'d Value) -> Vec<Shape<'d>> {
        let is_present = self.value.map(|value| value.get(key).is_some());
        let mut shapes = Vec::from_iter((is_present != Some(true)).then(Shape::default));
        if is_present != Some(false) {
            shapes.extend(product(
                &[Shape { triggers: vec![key], ..Shape::default() }],
                &self.expand(dependent),
            ));
        }
        shapes
    }
}

/// Pairs that leave the first shape on one side only come first, so that a cut keeps every branch.
fn product<'d>(left: &[Shape<'d>], right: &[Shape<'d>]) -> Vec<Shape<'d>> {
    let mut pairs: Vec<_> = (0..left.len()).flat_map(|l| (0..right.len()).map(move |r| (l, r))).collect();
    pairs.sort_by_key(|&(l, r)| (l.min(r), l + r));
    pairs.into_iter().take(SHAPES).map(|(l, r)| left[l].and(&right[r])).collect()
}

/// The first of each list, then the second of each, and so on.
pub(crate) fn in_turn<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut ranked: Vec<_> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, item)| item).collect()
}
