//! Candidates for an array.

use serde_json::{Value, json};

use super::sampler::{Sampler, bytes, one_of_each_type};
use super::{INSTANCE_BYTES, numbers, strings};
use crate::shape::{Shape, distinct};

pub(super) fn smallest<'d>(sampler: &mut Sampler<'d>, shape: &Shape<'d>) -> Option<Value> {
    let hits = least_hits(shape);
    let length = shape.least("minItems").max(hits);
    let whole_prefix = length.max(shape.prefix_length().min(shape.most("maxItems").unwrap_or(usize::MAX)));
    let items = build(sampler, shape, whole_prefix, hits).or_else(|| build(sampler, shape, length, hits));
    items.map(Value::from)
}

pub(super) fn variations<'d>(sampler: &mut Sampler<'d>, shape: &Shape<'d>) -> Vec<Value> {
    let (least, prefix, hits) = (shape.least("minItems"), shape.prefix_length(), least_hits(shape));
    let around = |count: usize| [count.saturating_sub(1), count, count.saturating_add(1)];
    let lengths = [prefix + 1, prefix + 2, 0].into_iter().chain(around(least));
    let lengths = lengths.chain(shape.most("maxItems").into_iter().flat_map(around));
    let mut plans: Vec<_> = lengths.map(|length| (length, hits.min(length))).collect();
    if shape.each("contains").next().is_some() {
        for hits in [hits].into_iter().chain(shape.most("maxContains")).flat_map(around) {
            plans.extend([(least.max(hits), hits), (least.max(hits.saturating_add(1)), hits)]);
        }
    }
    let mut arrays: Vec<_> = distinct(plans)
        .into_iter()
        .filter_map(|(length, hits)| build(sampler, shape, length, hits))
        .collect();
    if let Some(items) = build(sampler, shape, prefix, hits.min(prefix)) {
        // For where no item is allowed, and so none can be sampled.
        arrays.push([items, vec![json!(1)]].concat());
    }
    if is_unique(shape) {
        // Side by side, and apart.
        for length in [least.max(2), least.max(3)] {
            if let Some(mut items) = build(sampler, shape, length - 1, hits.min(length - 1)) {
                items.push(items[0].clone());
                arrays.push(items);
            }
        }
    }
    arrays.into_iter().map(Value::from).collect()
}

fn is_unique(shape: &Shape) -> bool {
    shape.each("uniqueItems").any(|unique| *unique == true)
}

fn least_hits(shape: &Shape) -> usize {
    match (shape.each("contains").next(), shape.each("minContains").next()) {
        (None, _) => 0,
        (Some(_), None) => 1,
        (Some(_), Some(_)) => shape.least("minContains"),
    }
}

/// An array whose last `hits` items fit `contains`, and whose others do not, as far as we find such items.
fn build<'d>(sampler: &mut Sampler<'d>, shape: &Shape<'d>, length: usize, hits: usize) -> Option<Vec<Value>> {
    if length > INSTANCE_BYTES / 2 {
        return None;
    }
    let contains: Vec<_> = shape.each("contains").collect();
    let (prefix, is_unique) = (shape.prefix_length(), is_unique(shape));
    let (mut items, mut size, mut pool) = (Vec::new(), 0, Vec::new());
    for index in 0..length {
        let is_hit = index + hits >= length;
        if index <= prefix || index + hits == length {
            let nodes =
                [shape.item_schemas(index), if is_hit { contains.clone() } else { Vec::new() }].concat();
            let avoided = if is_hit { &[] } else { contains.as_slice() };
            pool = match is_unique || !avoided.is_empty() {
                true => assortment(sampler, &nodes, length),
                false => sampler.sample(&nodes).into_iter().collect(),
            };
            pool.sort_by_cached_key(|item| !avoided.is_empty() && sampler.fits(avoided, item));
        }
        let item = if is_unique { pool.iter().find(|item| !items.contains(*item)) } else { pool.first() }?;
        size += bytes(item) + 1;
        if size > INSTANCE_BYTES || !sampler.spend(if is_unique { index } else { 0 }) {
            return None;
        }
        items.push(item.clone());
    }
    Some(items)
}

/// Distinct valid values, at least `count` if we can.
fn assortment<'d>(sampler: &mut Sampler<'d>, nodes: &[&'d Value], count: usize) -> Vec<Value> {
    let mut values = sampler.search(nodes, count.max(4));
    let mut more = match values.first() {
        Some(Value::String(first)) => strings::run(first, count).into_iter().map(Value::from).collect(),
        Some(Value::Number(first)) => {
            let shape = Shape::all(sampler.document, nodes, None).into_iter().next().unwrap_or_default();
            numbers::run(&shape, first.as_f64().unwrap_or(0.0), count)
        }
        _ => Vec::new(),
    };
    more.extend(one_of_each_type());
    more.retain(|value| !values.contains(value) && sampler.fits(nodes, value));
    values.extend(more);
    values
}
