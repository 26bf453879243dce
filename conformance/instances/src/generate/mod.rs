//! The search for instances. It visits each place that an instance can have, puts candidates there in an
//! otherwise valid instance, and lets the validator label them.
//!
//! `sampler` finds a valid value for a subschema; `numbers`, `strings`, `arrays` and `objects` propose
//! candidates, right or wrong; `selection` keeps a spread of them.

mod arrays;
mod numbers;
mod objects;
mod patterns;
mod sampler;
mod selection;
mod strings;

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use crate::Instance;
use crate::check::findings;
use crate::document::{Address, Document, pointer_below};
use crate::plain::{has_plain_scalars, is_plain};
use crate::shape::Shape;
use sampler::Sampler;
use selection::Labelled;

const INSTANCE_BYTES: usize = 4 << 10;
const DEPTH: usize = 24;
/// How often one definition is explored: at one depth, and in all. This is what ends recursion.
const VISITS_AT_A_DEPTH: usize = 2;
const VISITS: usize = 6;

pub(crate) fn instances(document: &Document, most: usize) -> Vec<Instance> {
    let mut search = Search {
        document,
        sampler: Sampler::new(document),
        depths: HashMap::new(),
        seen: HashSet::new(),
        found: Vec::new(),
    };
    let root =
        Place { instance: Value::Null, pointer: String::new(), nodes: vec![document.root()], depth: 0 };
    // Breadth first, so that it is the deepest places that are left out if the work runs out.
    let mut pending = VecDeque::from([root]);
    while let Some(place) = pending.pop_front().filter(|_| search.sampler.spend(1)) {
        pending.extend(search.explore(&place));
    }
    selection::spread(search.found, most)
}

/// A hole in an instance, and the subschemas that apply there.
struct Place<'d> {
    instance: Value,
    pointer: String,
    nodes: Vec<&'d Value>,
    depth: usize,
}

impl Place<'_> {
    fn filled(&self, value: &Value) -> Value {
        let mut instance = self.instance.clone();
        *instance.pointer_mut(&self.pointer).expect("the instance has the place") = value.clone();
        instance
    }
}

struct Search<'d> {
    document: &'d Document,
    sampler: Sampler<'d>,
    /// For each shape, the depths at which it was explored.
    depths: HashMap<Vec<Address>, Vec<usize>>,
    seen: HashSet<String>,
    found: Vec<Labelled>,
}

impl<'d> Search<'d> {
    /// Returns the places just below.
    fn explore(&mut self, place: &Place<'d>) -> Vec<Place<'d>> {
        let mut below = Vec::new();
        for (branch, shape) in Shape::all(self.document, &place.nodes, None).iter().enumerate() {
            if !self.is_due(shape, place.depth) {
                continue;
            }
            let mut candidates = self.sampler.seeds(shape);
            candidates.extend(self.sampler.variations(shape));
            let mut valid = Vec::new();
            for candidate in candidates {
                if self.offer(place, branch, &candidate) && self.sampler.fits(&shape.parts, &candidate) {
                    valid.push(candidate);
                }
            }
            for candidate in self.sampler.clashes(shape) {
                self.offer(place, branch, &candidate);
            }
            if place.depth < DEPTH && shape.choices().is_empty() {
                below.extend(self.places_below(place, shape, &valid));
            }
        }
        for candidate in sampler::one_of_each_type() {
            self.offer(place, 0, &candidate);
        }
        below
    }

    fn is_due(&mut self, shape: &Shape, depth: usize) -> bool {
        let depths = self.depths.entry(shape.identity()).or_default();
        let is_due =
            depths.len() < VISITS && depths.iter().filter(|&&at| at == depth).count() < VISITS_AT_A_DEPTH;
        depths.extend(is_due.then_some(depth));
        is_due
    }

    /// Labels the instance that has the candidate in its place, and says whether it is valid.
    fn offer(&mut self, place: &Place, branch: usize, candidate: &Value) -> bool {
        if !self.sampler.spend(1) {
            return false;
        }
        let instance = place.filled(candidate);
        let text = instance.to_string().replace(objects::AGAIN, "");
        if !self.sampler.spend(text.len()) || text.len() > INSTANCE_BYTES {
            return false;
        }
        let findings = findings(self.document, text.as_bytes());
        let is_valid = findings.is_empty();
        let is_fair =
            || if is_valid { is_plain(self.document, text.as_bytes()) } else { has_plain_scalars(candidate) };
        if self.seen.insert(text.clone()) && is_fair() {
            self.found.push(Labelled { text, findings, place: (place.pointer.clone(), branch) });
        }
        is_valid && !objects::repeats_a_key(candidate)
    }

    /// Each member and item of the valid values, within the first value that has it. Objects and arrays come
    /// smallest first, so little else is in the way.
    fn places_below(&self, place: &Place<'d>, shape: &Shape<'d>, valid: &[Value]) -> Vec<Place<'d>> {
        let mut taken = HashSet::new();
        let mut below = Vec::new();
        for host in valid {
            let children: Vec<(String, Vec<&Value>)> = match host {
                Value::Object(object) => {
                    let fresh = object.keys().filter(|key| !taken.contains(*key));
                    fresh.map(|key| (key.clone(), shape.member_schemas(self.document, key))).collect()
                }
                // Two items after the prefix, because a grammar has one rule for the first and one for the others.
                Value::Array(items) => (0..items.len().min(shape.prefix_length() + 2))
                    .map(|index| (index.to_string(), shape.item_schemas(index)))
                    .collect(),
                _ => continue,
            };
            for (key, nodes) in children {
                if !nodes.is_empty() && taken.insert(key.clone()) {
                    let pointer = pointer_below(&place.pointer, &key);
                    below.push(Place {
                        instance: place.filled(host),
                        pointer,
                        nodes,
                        depth: place.depth + 1,
                    });
                }
            }
        }
        below
    }
}
