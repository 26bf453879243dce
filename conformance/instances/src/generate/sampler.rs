//! Candidates for a shape, and valid values for a subschema, within a budget of work.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::patterns::Patterns;
use super::{DEPTH, INSTANCE_BYTES, arrays, numbers, objects, strings};
use crate::document::{Address, Document, address};
use crate::plain::is_plain_under;
use crate::shape::{Shape, distinct, listed, type_of};

/// In bytes of candidates, roughly. It is counted and not timed, so that the result can be repeated.
const WORK: usize = 6 << 20;
/// What any step costs, however small its value.
const OVERHEAD: usize = 32;
/// The most values of an `enum`, or branches of a `oneOf`, that get near misses of their own.
const NEAR_MISSES: usize = 4;

pub(super) fn one_of_each_type() -> [Value; 8] {
    [json!("a"), json!(1), json!(0.5), json!(null), json!(true), json!([]), json!({}), json!("1")]
}

pub(super) fn bytes(value: &Value) -> usize {
    value.to_string().len()
}

pub(super) struct Sampler<'d> {
    pub(super) document: &'d Document,
    pub(super) patterns: Patterns,
    samples: HashMap<Vec<Address>, Option<Value>>,
    /// The subschemas that are being sampled, outermost first.
    open: Vec<Vec<Address>>,
    /// How often a search gave up because of what was open.
    retreats: usize,
    spent: usize,
}

impl<'d> Sampler<'d> {
    pub(super) fn new(document: &'d Document) -> Self {
        let (patterns, samples) = Default::default();
        Self { document, patterns, samples, open: Vec::new(), retreats: 0, spent: 0 }
    }

    /// False once the budget is used up.
    pub(super) fn spend(&mut self, bytes: usize) -> bool {
        self.spent = self.spent.saturating_add(bytes + OVERHEAD);
        self.spent <= WORK
    }

    pub(super) fn fits(&mut self, nodes: &[&Value], value: &Value) -> bool {
        let size = bytes(value);
        self.spend(size) && size <= INSTANCE_BYTES && nodes.iter().all(|node| self.document.fits(node, value))
    }

    /// A small value that is valid under all of `nodes`, and plain if we find one.
    pub(super) fn sample(&mut self, nodes: &[&'d Value]) -> Option<Value> {
        let key: Vec<_> = nodes.iter().map(|node| address(node)).collect();
        if let Some(known) = self.samples.get(&key).cloned() {
            return known.filter(|value| self.spend(bytes(value)));
        }
        let retreats = self.retreats;
        let found = self.search(nodes, 1).pop();
        // From another starting point, the same search may get further.
        if found.is_some() || self.retreats == retreats {
            self.samples.insert(key, found.clone());
        }
        found
    }

    /// Up to `count` distinct valid values, the plain ones first.
    pub(super) fn search(&mut self, nodes: &[&'d Value], count: usize) -> Vec<Value> {
        let key: Vec<_> = nodes.iter().map(|node| address(node)).collect();
        if self.open.len() > DEPTH || self.open.contains(&key) || !self.spend(OVERHEAD) {
            self.retreats += 1;
            return Vec::new();
        }
        self.open.push(key);
        let shapes = Shape::all(self.document, nodes, None);
        let (mut plain, mut others) = (Vec::new(), Vec::new());
        for propose in [Self::seeds, Self::variations, Self::strangers] {
            for shape in &shapes {
                if plain.len() >= count {
                    break;
                }
                for value in propose(self, shape) {
                    if plain.len() < count && !objects::repeats_a_key(&value) && self.fits(nodes, &value) {
                        let kind = if is_plain_under(self.document, nodes, &value) {
                            &mut plain
                        } else {
                            &mut others
                        };
                        if !kind.contains(&value) {
                            kind.push(value);
                        }
                    }
                }
            }
        }
        self.open.pop();
        plain.into_iter().chain(others).take(count).collect()
    }

    /// The smallest candidates that are likely to be valid.
    pub(super) fn seeds(&mut self, shape: &Shape<'d>) -> Vec<Value> {
        if let Some(choices) = shape.choices().first() {
            return choices.to_vec();
        }
        let of_type = |name| match name {
            "object" => objects::smallest(self, shape).into_iter().collect(),
            "array" => arrays::smallest(self, shape).into_iter().collect(),
            "string" => strings::seeds(self, shape),
            "number" => numbers::seeds(shape),
            "boolean" => vec![json!(true), json!(false)],
            _ => vec![Value::Null],
        };
        types(shape).into_iter().flat_map(of_type).collect()
    }

    /// Candidates on both sides of each keyword's edge.
    pub(super) fn variations(&mut self, shape: &Shape<'d>) -> Vec<Value> {
        if !self.spend(OVERHEAD) {
            return Vec::new();
        }
        let choices = shape.choices().first().copied().unwrap_or_default();
        let mut values: Vec<_> = choices.iter().take(NEAR_MISSES).flat_map(near_misses).collect();
        for name in types(shape) {
            values.extend(match name {
                "object" => objects::variations(self, shape),
                "array" => arrays::variations(self, shape),
                "string" => strings::variations(self, shape),
                "number" => numbers::variations(shape),
                _ => Vec::new(),
            });
        }
        values
    }

    /// The last resort: the schema's own examples, and values that its keywords say nothing about.
    fn strangers(&mut self, shape: &Shape<'d>) -> Vec<Value> {
        let examples = shape.each("default").chain(shape.each("examples").flat_map(listed)).cloned();
        examples.chain(one_of_each_type()).collect()
    }

    /// Candidates that have the shape, and also fit its `not` or a second branch of its `oneOf`.
    pub(super) fn clashes(&mut self, shape: &Shape<'d>) -> Vec<Value> {
        let rivals = |branches| listed(branches).iter().filter(|branch| !shape.has(branch)).take(NEAR_MISSES);
        let mut values = Vec::new();
        for rival in shape.each("not").chain(shape.each("oneOf").flat_map(rivals)) {
            for other in Shape::all(self.document, &[rival], None).iter().take(NEAR_MISSES) {
                let both = shape.and(other);
                let mut seeds = self.seeds(&both);
                seeds.retain(|seed| self.fits(&[rival], seed));
                values.extend(seeds.into_iter().take(NEAR_MISSES));
            }
        }
        values
    }
}

fn types<'d>(shape: &Shape<'d>) -> Vec<&'d str> {
    match (shape.types(), shape.choices().first()) {
        (types, _) if !types.is_empty() || shape.each("type").next().is_some() => types,
        (_, Some(choices)) => distinct(choices.iter().map(type_of)),
        (_, None) => vec!["number", "string", "boolean", "null", "array", "object"],
    }
}

fn near_misses(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => vec![json!("null"), json!(false)],
        Value::Bool(truth) => vec![json!(!truth), json!(u8::from(*truth))],
        Value::Number(number) => {
            let at = number.as_f64().unwrap_or(0.0);
            [at + 1.0, at - 1.0, at * 10.0]
                .into_iter()
                .map(numbers::value)
                .chain([number.to_string().into()])
                .collect()
        }
        Value::String(text) => strings::near_misses(text).into_iter().map(Value::from).collect(),
        Value::Array(items) => {
            let mut misses = vec![[items.as_slice(), &[json!(1)]].concat().into()];
            if let Some((last, others)) = items.split_last() {
                misses.push(others.into());
                misses.push([others, &near_misses(last)[..1]].concat().into());
            }
            misses
        }
        Value::Object(object) => {
            let with = |key: &str, member: Value| {
                let mut changed = object.clone();
                changed.insert(key.to_owned(), member);
                Value::from(changed)
            };
            let changed = object.iter().take(1).map(|(key, member)| with(key, near_misses(member).remove(0)));
            changed.chain([with("zz", json!(1)), json!({})]).collect()
        }
    }
}
