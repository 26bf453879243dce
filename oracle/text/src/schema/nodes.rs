//! A schema as a Boolean formula, in the same few terms whatever its draft.

use std::hash::Hash;
use std::ops::Index;

use rustc_hash::FxHashMap;

use super::document::Place;
use super::formats::Format;
use super::numbers::Divisor;

pub(super) type NodeId = usize;
pub(super) type LanguageId = usize;

pub(super) const ANYTHING: NodeId = 0;
pub(super) const NOTHING: NodeId = 1;

/// Beyond the [measure](Atom::Within) of every value.
pub(super) const ENDLESS: i128 = 1 << 100;

/// Every value is of exactly one kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Null,
    True,
    False,
    /// A number that is written as an integer, and fits `i64` or `u64`.
    Integer,
    /// Any other number. It stands for the nearest `f64`.
    Float,
    String,
    Array,
    Object,
}

impl Kind {
    pub(super) const ALL: [Self; 8] = [
        Self::Null,
        Self::True,
        Self::False,
        Self::Integer,
        Self::Float,
        Self::String,
        Self::Array,
        Self::Object,
    ];
}

/// A place is that of the keyword to name if the node cannot be enforced.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node<'s> {
    All(Vec<NodeId>),
    Any(Vec<NodeId>),
    One(Vec<NodeId>, Place<'s>),
    Not(NodeId, Place<'s>),
    /// The subschema at a place.
    Reference(Place<'s>),
    Kinds(Vec<Kind>),
    /// True of all values of other kinds.
    For(Kind, Atom<'s>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Atom<'s> {
    /// Bounds an integer's value, a float's rank, or the number of characters, items or keys.
    Within(i128, i128, Option<Place<'s>>),
    Multiple(Divisor),
    Matches(LanguageId),
    /// Always true. It gives keys their order.
    Order(Source, Vec<&'s str>),
    Has(&'s str),
    /// If the key is there, its value fits.
    Member(&'s str, NodeId),
    /// The value of each key of a language fits.
    Members(LanguageId, NodeId),
    /// If there is an item at the index, it fits.
    Item(usize, NodeId),
    /// Each item from the index on fits.
    Items(usize, NodeId),
    /// Neither this nor its negation can be enforced, for the reason given.
    Refused(Place<'s>, &'static str),
}

/// Where an order of keys comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Constant,
    /// `properties`, at its place among the keywords.
    Properties,
    /// The same, as if it were the first keyword, and so before `allOf`, `$ref` and their like.
    PropertiesFirst,
    Required,
}

/// A set of strings.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Language<'s> {
    Words(Vec<&'s str>),
    /// The strings in which each of the patterns is found. They are in the syntax of the `regex` crate.
    Patterns(Vec<String>, Place<'s>),
    /// One that is not exact lacks some valid strings, and so cannot be negated.
    Format {
        format: Format,
        is_exact: bool,
    },
    /// The strings that are in none of these.
    Outside(Vec<LanguageId>),
    /// The strings that do not fit a node.
    Misfits(NodeId, Place<'s>),
}

#[derive(Default)]
pub(super) struct Formula<'s> {
    pub(super) nodes: Numbered<Node<'s>>,
    pub(super) languages: Numbered<Language<'s>>,
    pub(super) subschemas: FxHashMap<Place<'s>, NodeId>,
}

/// Equal things share a number, so that subschemas which are alike share their rules.
pub(super) struct Numbered<T> {
    things: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { things: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub(super) fn number(&mut self, thing: T) -> usize {
        *self.numbers.entry(thing).or_insert_with_key(|thing| {
            self.things.push(thing.clone());
            self.things.len() - 1
        })
    }

    pub(super) fn len(&self) -> usize {
        self.things.len()
    }
}

impl<T> Index<usize> for Numbered<T> {
    type Output = T;

    fn index(&self, number: usize) -> &T {
        &self.things[number]
    }
}
