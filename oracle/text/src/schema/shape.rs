//! Some values of one kind, described by conditions that all hold.

use std::collections::{BTreeMap, BTreeSet};

use super::document::Place;
use super::nodes::{ANYTHING, Atom, ENDLESS, Kind, LanguageId, NOTHING, NodeId, Source};
use super::numbers::{Divisor, rank};

/// That a value fits a node, or that it does not.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Claim<'s> {
    pub(super) node: NodeId,
    pub(super) holds: bool,
    /// The keyword whose negation this is part of. Such claims give keys no order.
    pub(super) negation: Option<Place<'s>>,
}

impl<'s> Claim<'s> {
    pub(super) fn fits(node: NodeId) -> Self {
        Self { node, holds: true, negation: None }
    }

    pub(super) fn about(self, node: NodeId) -> Self {
        Self { node, ..self }
    }

    pub(super) fn opposite(self) -> Self {
        Self { holds: !self.holds, ..self }
    }

    /// That the value does not fit `node`, for the keyword at `place`.
    pub(super) fn excluding(self, node: NodeId, place: Place<'s>) -> Self {
        Self { node, holds: false, negation: self.negation.or(Some(place)) }
    }

    pub(super) fn is_never_true(self) -> bool {
        self.node == if self.holds { NOTHING } else { ANYTHING }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Shape<'s> {
    pub(super) kind: Kind,
    /// The least and the greatest [measure](Atom::Within).
    pub(super) low: i128,
    pub(super) high: i128,
    /// The keyword that `low` comes from.
    pub(super) raised_by: Option<Place<'s>>,
    /// Each with whether the number is its multiple.
    pub(super) divisors: Vec<(Divisor, bool)>,
    /// Each with whether the string is in it.
    pub(super) languages: Vec<(LanguageId, bool)>,
    pub(super) item: BTreeMap<usize, Vec<Claim<'s>>>,
    /// What is true of every item from an index on, and what is true of at least one.
    pub(super) every_item: Vec<(usize, Claim<'s>)>,
    pub(super) some_item: Vec<(usize, Claim<'s>)>,
    pub(super) orders: Vec<(Source, &'s [&'s str])>,
    pub(super) required: BTreeSet<&'s str>,
    pub(super) member: BTreeMap<&'s str, Vec<Claim<'s>>>,
    /// What is true of the value of every key of a language, and what is true of that of at least one.
    pub(super) every_member: Vec<(LanguageId, Claim<'s>)>,
    pub(super) some_member: Vec<(LanguageId, Claim<'s>)>,
    /// Negations that are still to be worked in. They come last, when most of them have become needless.
    pub(super) excluded: Vec<Claim<'s>>,
    /// A condition that is missing from the others, and why.
    pub(super) refusal: Option<(Place<'s>, &'static str)>,
}

impl<'s> Shape<'s> {
    pub(super) fn any(kind: Kind) -> Self {
        let (low, high) = match kind {
            Kind::Integer => (i64::MIN.into(), u64::MAX.into()),
            Kind::Float => (rank(f64::MIN), rank(f64::MAX)),
            _ => (0, ENDLESS),
        };
        let (divisors, languages, item, every_item, some_item, orders) = Default::default();
        let (required, member, every_member, some_member, excluded, raised_by, refusal) = Default::default();
        Self {
            kind,
            low,
            high,
            raised_by,
            divisors,
            languages,
            item,
            every_item,
            some_item,
            orders,
            required,
            member,
            every_member,
            some_member,
            excluded,
            refusal,
        }
    }

    /// About what it costs to copy.
    pub(super) fn size(&self) -> usize {
        let claims = self.item.values().chain(self.member.values()).map(Vec::len).sum::<usize>();
        let every = self.every_item.len() + self.every_member.len();
        let some = self.some_item.len() + self.some_member.len();
        let ordered = self.orders.iter().map(|(_, keys)| 1 + keys.len() / 4).sum::<usize>();
        let scalar = self.divisors.len() + self.languages.len();
        8 + 2 * claims + every + some + ordered + scalar + self.required.len() + self.excluded.len() / 4
    }

    /// Its values of which the atom is true. `claim` is the one about the atom.
    pub(super) fn with(mut self, atom: &'s Atom<'s>, claim: Claim<'s>) -> Option<Self> {
        match *atom {
            Atom::Within(low, high, place) => return self.within(low, high, claim.negation.or(place)),
            Atom::Multiple(divisor) => add(&mut self.divisors, divisor, true)?,
            Atom::Matches(language) => add(&mut self.languages, language, true)?,
            Atom::Order(source, ref keys) => {
                self.orders.extend(claim.negation.is_none().then_some((source, &keys[..])));
            }
            Atom::Has(key) => drop(self.required.insert(key)),
            Atom::Member(key, node) => self.member.entry(key).or_default().push(claim.about(node)),
            Atom::Members(keys, node) => self.every_member.push((keys, claim.about(node))),
            Atom::Item(index, node) => self.item.entry(index).or_default().push(claim.about(node)),
            Atom::Items(from, node) => self.every_item.push((from, claim.about(node))),
            Atom::Refused(place, why) => self.refusal = self.refusal.or(Some((place, why))),
        }
        self.unless_contradictory(atom)
    }

    /// Its values of which the atom is false.
    pub(super) fn without(mut self, atom: &'s Atom<'s>, claim: Claim<'s>) -> Vec<Self> {
        let negation = claim.negation;
        let shape = match *atom {
            Atom::Within(low, high, _) => {
                let below = self.clone().within(-ENDLESS, low - 1, negation);
                return below.into_iter().chain(self.within(high + 1, ENDLESS, negation)).collect();
            }
            Atom::Multiple(divisor) => add(&mut self.divisors, divisor, false).map(|()| self),
            Atom::Matches(language) => add(&mut self.languages, language, false).map(|()| self),
            Atom::Order(..) => None,
            Atom::Has(key) => {
                self.member.insert(key, vec![Claim::fits(NOTHING)]);
                Some(self)
            }
            Atom::Member(key, node) => {
                self.required.insert(key);
                self.member.entry(key).or_default().push(claim.about(node));
                Some(self)
            }
            Atom::Members(_, ANYTHING) | Atom::Items(_, ANYTHING) => None,
            Atom::Members(keys, node) => {
                self.some_member.push((keys, claim.about(node)));
                Some(self)
            }
            Atom::Item(index, node) => {
                self.item.entry(index).or_default().push(claim.about(node));
                self.within(index as i128 + 1, ENDLESS, negation)
            }
            Atom::Items(from, node) => {
                self.some_item.push((from, claim.about(node)));
                self.within(from as i128 + 1, ENDLESS, negation)
            }
            Atom::Refused(..) => self.with(atom, claim),
        };
        Vec::from_iter(shape.and_then(|shape| shape.unless_contradictory(atom)))
    }

    fn within(mut self, low: i128, high: i128, place: Option<Place<'s>>) -> Option<Self> {
        if low > self.low {
            (self.low, self.raised_by) = (low, place.filter(|_| self.kind == Kind::Object));
        }
        self.high = self.high.min(high);
        (self.low <= self.high).then_some(self)
    }

    /// Drops a shape in which the atom's key has become both required and forbidden.
    fn unless_contradictory(self, atom: &Atom) -> Option<Self> {
        let (Atom::Has(key) | Atom::Member(key, _)) = atom else { return Some(self) };
        let is_forbidden =
            self.member.get(key).is_some_and(|it| it.iter().any(|claim| claim.is_never_true()));
        (!is_forbidden || !self.required.contains(key)).then_some(self)
    }

    pub(super) fn claims_of_item(&self, index: usize) -> Vec<Claim<'s>> {
        let general = self.every_item.iter().filter(|(from, _)| *from <= index).map(|&(_, claim)| claim);
        self.item.get(&index).into_iter().flatten().copied().chain(general).collect()
    }

    /// The index from which all items are alike.
    pub(super) fn prefix_length(&self) -> usize {
        let starts = self.every_item.iter().chain(&self.some_item).map(|&(from, _)| from);
        starts.chain(self.item.keys().map(|index| index + 1)).max().unwrap_or(0)
    }
}

/// `None` if the list says the opposite.
fn add<T: PartialEq + Copy>(list: &mut Vec<(T, bool)>, subject: T, holds: bool) -> Option<()> {
    if !list.contains(&(subject, holds)) {
        list.push((subject, holds));
    }
    (!list.contains(&(subject, !holds))).then_some(())
}
