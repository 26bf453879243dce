//! The rules of objects: the keys that the schema orders, and then all others in any order.
//!
//! No grammar can keep those others from coming twice. That is harmless where each value fits its key, whichever
//! one a reader keeps. Where validity would rest on their being distinct, the schema is refused.

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{Move, Writer, bytes, comma_after, one_more};
use crate::grammar::rules::Symbol;
use crate::schema::Result;
use crate::schema::automaton::Automaton;
use crate::schema::document::Place;
use crate::schema::nodes::{Kind, Source};
use crate::schema::shape::{Claim, Shape};

/// Up to this many required keys that `properties` does not name may come in any order.
const UNORDERED_KEYS: usize = 6;

/// One key, or a set of keys that the shape treats alike.
struct Member<'s> {
    key: Symbol,
    claims: Vec<Claim<'s>>,
    /// The claims of `some_member` that are about its keys, with their numbers.
    offered: Vec<(usize, Claim<'s>)>,
    is_required: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    /// The ordered keys that have been written or left out.
    passed: usize,
    count: i128,
    /// The claims of `some_member` that are still open.
    wanted: Vec<usize>,
    /// The unordered members that are required and have not come.
    missing: Vec<usize>,
}

impl<'s> Writer<'s> {
    pub(super) fn object(&mut self, shape: &Shape<'s>) -> Result<Symbol> {
        self.solver.steps.take(shape.size())?;
        let mut orders =
            vec![named_keys(shape, Source::Properties), named_keys(shape, Source::PropertiesFirst)];
        orders.dedup();
        let objects =
            orders.iter().map(|(ordered, unordered)| Ok(vec![self.in_order(shape, ordered, unordered)?]));
        let objects = objects.collect::<Result<_>>()?;
        self.rules.choice(objects)
    }

    fn in_order(&mut self, shape: &Shape<'s>, ordered: &[&str], unordered: &[&str]) -> Result<Symbol> {
        let ordered = ordered.iter().map(|key| self.named(shape, key)).collect::<Result<Vec<_>>>()?;
        let mut others = unordered.iter().map(|key| self.named(shape, key)).collect::<Result<Vec<_>>>()?;
        others.extend(self.unnamed(shape)?);
        others.iter().filter(|it| !it.is_required).try_for_each(|it| self.check_repeats(shape, it))?;

        let wanted = Vec::from_iter(0..shape.some_member.len());
        let missing = Vec::from_iter((0..others.len()).filter(|&index| others[index].is_required));
        self.machine("{", State { passed: 0, count: 0, wanted, missing }, |writer, state| {
            writer.solver.steps.take(state.missing.len() + state.wanted.len())?;
            if let Some(member) = ordered.get(state.passed) {
                let after = State { passed: state.passed + 1, ..state.clone() };
                let mut moves = writer.member(shape, member, &after)?;
                moves.extend((!member.is_required).then_some((Vec::new(), Some(after))));
                return Ok(moves);
            }
            let may_end = state.count >= shape.low && state.wanted.is_empty() && state.missing.is_empty();
            let mut moves = Vec::from_iter(may_end.then(|| (bytes("}"), None)));
            for (index, member) in others.iter().enumerate() {
                writer.solver.steps.take(1 + state.missing.len())?;
                if !member.is_required || state.missing.contains(&index) {
                    let mut after = state.clone();
                    after.missing.retain(|&other| other != index);
                    moves.extend(writer.member(shape, member, &after)?);
                }
            }
            Ok(moves)
        })
    }

    fn member(&mut self, shape: &Shape, member: &Member<'s>, state: &State) -> Result<Vec<Move<State>>> {
        if state.count == shape.high {
            return Ok(Vec::new());
        }
        let ways = self.settling(&member.claims, &member.offered, &state.wanted)?;
        let moves = ways.into_iter().map(|(value, wanted)| {
            let symbols = [comma_after(state.count), vec![member.key], bytes(":"), vec![value]].concat();
            (symbols, Some(State { count: one_more(state.count, shape, 1), wanted, ..state.clone() }))
        });
        Ok(moves.collect())
    }

    fn named(&mut self, shape: &Shape<'s>, key: &str) -> Result<Member<'s>> {
        let mut offered = Vec::new();
        for (number, &(keys, claim)) in shape.some_member.iter().enumerate() {
            offered.extend(self.solver.has_string(keys, key)?.then_some((number, claim)));
        }
        Ok(Member {
            key: self.rules.choice(vec![bytes(&Value::from(key).to_string())])?,
            claims: self.solver.claims_of_member(shape, key)?,
            offered,
            is_required: shape.required.contains(key),
        })
    }

    /// Sorts the keys that the shape does not name by the languages that they are in.
    fn unnamed(&mut self, shape: &Shape<'s>) -> Result<Vec<Member<'s>>> {
        let steps = self.solver.steps;
        let names = Vec::from_iter(shape.member.keys().chain(&shape.required).copied());
        let keys = Automaton::anything().filter(&Automaton::of_words(&names, steps)?, false, steps)?;
        let mut sets = vec![(keys, Vec::new(), Vec::new())];
        let every = shape.every_member.iter().map(|condition| (None, condition));
        let some = shape.some_member.iter().enumerate().map(|(number, condition)| (Some(number), condition));
        for (number, &(language, claim)) in every.chain(some) {
            let language = self.solver.automaton(language)?;
            for (keys, mut claims, mut offered) in std::mem::take(&mut sets) {
                steps.take(claims.len() + offered.len())?;
                sets.push((keys.filter(&language, false, steps)?, claims.clone(), offered.clone()));
                match number {
                    Some(number) => offered.push((number, claim)),
                    None if claim.is_never_true() => continue,
                    None => claims.push(claim),
                }
                sets.push((keys.filter(&language, true, steps)?, claims, offered));
            }
            sets.retain(|(keys, ..)| !keys.is_empty());
        }
        let member = |(keys, claims, offered)| {
            let key = self.spell(&keys, "\"", &Shape::any(Kind::String))?;
            Ok(Member { key, claims, offered, is_required: false })
        };
        sets.into_iter().map(member).collect()
    }

    /// Refuses the shape if a second value for one of the member's keys could make an object invalid.
    fn check_repeats(&mut self, shape: &Shape<'s>, member: &Member<'s>) -> Result<()> {
        let mut blamed = None;
        if shape.low > shape.required.len() as i128 + 1 && !self.solver.is_impossible(&member.claims)? {
            blamed = shape.raised_by;
        }
        for &(_, claim) in &member.offered {
            if !self.is_certain(&member.claims, claim)?
                && !self.is_certain(&member.claims, claim.opposite())?
            {
                blamed = claim.negation;
            }
        }
        match blamed {
            Some(Place(argument)) if !self.solver.is_empty(shape)? => {
                Err(self.solver.document.unsupported(argument, "it needs additional keys to be distinct"))
            }
            _ => Ok(()),
        }
    }
}

/// The keys that have an order, in it, and the others that the shape names.
fn named_keys<'s>(shape: &Shape<'s>, properties: Source) -> (Vec<&'s str>, Vec<&'s str>) {
    let (mut ordered, mut seen) = (Vec::new(), FxHashSet::default());
    for source in [Source::Constant, properties, Source::Required] {
        let unordered = shape.required.iter().filter(|key| !seen.contains(*key)).count();
        if source != Source::Required || unordered > UNORDERED_KEYS {
            let lists = shape.orders.iter().filter(|(other, _)| *other == source);
            ordered.extend(lists.flat_map(|(_, keys)| *keys).filter(|key| seen.insert(**key)));
        }
    }
    (ordered, shape.member.keys().chain(&shape.required).copied().filter(|key| seen.insert(key)).collect())
}
