//! Candidates for an object.

use serde_json::{Map, Value, json};

use super::patterns::Alphabet;
use super::sampler::{Sampler, bytes, one_of_each_type};
use super::{INSTANCE_BYTES, strings};
use crate::shape::{Shape, distinct, listed, members};

/// A `Value` cannot have a key twice. The second has this prefix, which is cut from the text.
pub(super) const AGAIN: &str = "<the same key again>";
/// The most keys of one object that are repeated.
const REPEATS: usize = 2;
/// The most members that fit into an instance.
const MEMBERS: usize = INSTANCE_BYTES / 6;

type Object = Map<String, Value>;

pub(super) fn repeats_a_key(value: &Value) -> bool {
    members(value).any(|(key, _)| key.starts_with(AGAIN))
}

pub(super) fn smallest<'d>(sampler: &mut Sampler<'d>, shape: &Shape<'d>) -> Option<Value> {
    let mut builder = Builder::new(sampler, shape);
    builder.smallest().map(|object| builder.in_order(object))
}

pub(super) fn variations<'d>(sampler: &mut Sampler<'d>, shape: &Shape<'d>) -> Vec<Value> {
    let mut builder = Builder::new(sampler, shape);
    let Some(base) = builder.smallest() else { return Vec::new() };
    let mut objects = Vec::new();
    let dependents = builder.dependencies.iter().map(|(key, _)| key.to_string());
    let named = builder.named.iter().map(|key| key.to_string()).chain(dependents).collect();
    for key in distinct([named, builder.extra_keys(), builder.misnamed_keys()].concat()) {
        if !base.contains_key(&key) {
            objects.extend(builder.with_optional(&base, &key));
        }
    }
    let full = builder.grown(base.clone(), builder.named.len(), false);
    objects.insert(0, base.clone());
    objects.push(full.clone());
    // Without a required key; also among optional ones, which a grammar reaches by other rules.
    for key in base.keys() {
        objects.push(without(&base, key));
    }
    objects.extend(base.keys().next_back().map(|key| without(&full, key)));
    for (key, needed) in builder.dependencies.clone() {
        if let Some(object) = builder.with(base.clone(), key) {
            objects.extend(needed.iter().map(|needed| without(&object, needed)));
        }
    }
    if let Some(most) = shape.most("maxProperties") {
        objects.extend([most, most.saturating_add(1)].map(|count| builder.grown(base.clone(), count, true)));
    }
    let mut values: Vec<_> = objects.into_iter().map(|object| builder.in_order(object)).collect();
    values.extend(builder.with_repeated_keys(&base));
    values
}

fn without(object: &Object, key: &str) -> Object {
    let mut smaller = object.clone();
    smaller.shift_remove(key);
    smaller
}

struct Builder<'s, 'd> {
    sampler: &'s mut Sampler<'d>,
    shape: &'s Shape<'d>,
    named: Vec<&'d str>,
    /// Each key that needs others, with those.
    dependencies: Vec<(&'d str, Vec<&'d str>)>,
}

impl<'s, 'd> Builder<'s, 'd> {
    fn new(sampler: &'s mut Sampler<'d>, shape: &'s Shape<'d>) -> Self {
        let dependencies =
            (shape.each("dependentRequired").chain(shape.each("dependencies")).flat_map(members))
                .map(|(key, needed)| (key, listed(needed).iter().filter_map(Value::as_str).collect()))
                .collect();
        Self { sampler, shape, named: shape.named_keys(), dependencies }
    }

    fn smallest(&mut self) -> Option<Object> {
        let required = self.shape.required_keys();
        let object = required.iter().try_fold(Object::new(), |object, key| self.with(object, key))?;
        Some(self.grown(object, self.shape.least("minProperties"), true))
    }

    /// With a valid value for the key, and for the keys that it needs.
    fn with(&mut self, mut object: Object, key: &str) -> Option<Object> {
        let mut pending = vec![key];
        while let Some(key) = pending.pop() {
            if !object.contains_key(key) {
                let member = self.sampler.sample(&self.shape.member_schemas(self.sampler.document, key))?;
                object.insert(key.to_owned(), member);
                let dependencies = self.dependencies.iter().filter(|(dependent, _)| *dependent == key);
                pending.extend(dependencies.flat_map(|(_, needed)| needed));
            }
        }
        Some(object)
    }

    /// With any value for the key, if there is no valid one.
    fn with_optional(&mut self, base: &Object, key: &str) -> Option<Object> {
        if !self.sampler.spend(base.values().map(bytes).sum()) {
            return None;
        }
        self.with(base.clone(), key).or_else(|| {
            // A value that another key could have, so that the key is the only thing wrong.
            let patterns = self.shape.each("patternProperties").flat_map(members);
            let usual = patterns.take(1).find_map(|(_, node)| self.sampler.sample(&[node]));
            Some(base.clone().into_iter().chain([(key.to_owned(), usual.unwrap_or(json!(1)))]).collect())
        })
    }

    /// With more keys, the named ones first, until it has `count` or we find no more.
    fn grown(&mut self, mut object: Object, count: usize, takes_extra_keys: bool) -> Object {
        if object.len() >= count || count > MEMBERS && takes_extra_keys {
            return object;
        }
        let mut keys: Vec<String> = self.named.iter().map(|key| key.to_string()).collect();
        if takes_extra_keys {
            let extra = self.extra_keys();
            let mut more =
                [extra.clone(), extra.iter().flat_map(|key| strings::run(key, count)).collect()].concat();
            let names: Vec<_> = self.shape.each("propertyNames").collect();
            more.retain(|key| self.sampler.fits(&names, &key.as_str().into()));
            keys.extend(more);
        }
        for key in keys {
            if object.len() >= count || !self.sampler.spend(object.len()) {
                break;
            }
            object = self.with(object.clone(), &key).unwrap_or(object);
        }
        object
    }

    /// Keys that are not named: for each pattern, for `propertyNames`, and for neither.
    fn extra_keys(&mut self) -> Vec<String> {
        let names: Vec<_> = self.shape.each("propertyNames").collect();
        let mut keys = Vec::new();
        for (pattern, _) in self.shape.each("patternProperties").flat_map(members) {
            let plans = [(1, Alphabet::LettersFirst), (3, Alphabet::Reversed)];
            keys.extend(
                plans
                    .into_iter()
                    .filter_map(|(length, by)| self.sampler.patterns.string(&[pattern], length, by)),
            );
        }
        let has_patterns = !keys.is_empty();
        if !names.is_empty() {
            keys.extend(self.sampler.search(&names, 6).iter().filter_map(Value::as_str).map(str::to_owned));
        }
        keys.push("zz".to_owned());
        keys.extend(has_patterns.then(|| "! ?".to_owned()));
        keys.retain(|key| !self.named.contains(&key.as_str()));
        distinct(keys)
    }

    /// Keys around the edges of `propertyNames`.
    fn misnamed_keys(&mut self) -> Vec<String> {
        let names: Vec<_> = self.shape.each("propertyNames").collect();
        let shapes =
            if names.is_empty() { Vec::new() } else { Shape::all(self.sampler.document, &names, None) };
        let values = shapes.iter().take(4).flat_map(|shape| self.sampler.variations(shape));
        values.filter_map(|value| value.as_str().map(str::to_owned)).collect()
    }

    /// A named key a second time, where extra keys go, and with a value that only an extra key may have.
    fn with_repeated_keys(&mut self, base: &Object) -> Vec<Value> {
        let document = self.sampler.document;
        let Some(extra) = self.extra_keys().pop() else { return Vec::new() };
        let extra = self.shape.member_schemas(document, &extra);
        let mut allowed: Vec<_> = self.sampler.sample(&extra).into_iter().chain(one_of_each_type()).collect();
        allowed.retain(|value| self.sampler.fits(&extra, value));
        let repeated = self.named.clone().into_iter().filter_map(|key| {
            let own = self.shape.member_schemas(document, key);
            let wrong = allowed.iter().find(|value| !self.sampler.fits(&own, value))?;
            let object = self.with(base.clone(), key)?;
            let mut value = self.in_order(object);
            value[format!("{AGAIN}{key}")] = wrong.clone();
            Some(value)
        });
        repeated.take(REPEATS).collect()
    }

    fn in_order(&self, mut object: Object) -> Value {
        let named: Vec<_> = self.named.iter().filter_map(|key| object.shift_remove_entry(*key)).collect();
        named.into_iter().chain(object).collect::<Object>().into()
    }
}
