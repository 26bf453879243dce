//! Multiplies claims out into shapes, and proves some shapes empty.
//!
//! The result is exact whether or not a proof is found. A proof saves shapes, and some refusals: most branches
//! of a `oneOf` cannot overlap, and then neither needs the negation of the other.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::automaton::Automaton;
use super::document::{Document, Place};
use super::nodes::{ANYTHING, Atom, Formula, Kind, LanguageId, NOTHING, Node, NodeId};
use super::shape::{Claim, Shape};
use super::{Result, Steps};
use crate::{TextError, limits};

/// How far into a value a proof looks.
const PROOF_DEPTH: usize = 12;

pub(super) struct Solver<'s> {
    pub(super) document: &'s Document<'s>,
    pub(super) formula: &'s Formula<'s>,
    pub(super) steps: &'s Steps,
    pub(super) automata: FxHashMap<LanguageId, Rc<Automaton>>,
    proofs: FxHashMap<Vec<Claim<'s>>, bool>,
    depth: usize,
}

impl<'s> Solver<'s> {
    pub(super) fn new(document: &'s Document<'s>, formula: &'s Formula<'s>, steps: &'s Steps) -> Self {
        Self { document, formula, steps, automata: Default::default(), proofs: Default::default(), depth: 0 }
    }

    /// The same claims in fewer words, so that a recursive schema comes back to a list that it has had.
    pub(super) fn simplified(&self, claims: &[Claim<'s>]) -> Result<Vec<Claim<'s>>> {
        self.steps.take(4 + 4 * claims.len())?;
        let (mut kept, mut seen) = (Vec::new(), FxHashSet::default());
        for &(mut claim) in claims {
            while let Node::Reference(target) = &self.formula.nodes[claim.node] {
                self.steps.take(1)?;
                claim.node = self.formula.subschemas[target];
            }
            if claim.is_never_true() || seen.contains(&(claim.node, !claim.holds)) {
                return Ok(vec![Claim::fits(NOTHING)]);
            }
            seen.insert((claim.node, claim.holds));
            if claim.node != ANYTHING && claim.node != NOTHING && !kept.contains(&claim) {
                self.steps.take(kept.len() / 8)?;
                kept.push(claim);
            }
        }
        Ok(kept)
    }

    /// The values of a kind of which all the claims are true. The shapes may overlap.
    pub(super) fn shapes(&mut self, kind: Kind, claims: &[Claim<'s>]) -> Result<Vec<Shape<'s>>> {
        let excluded = claims.iter().filter(|claim| !claim.holds).copied().collect();
        let start = Shape { excluded, ..Shape::any(kind) };
        let mut open = self.all(start, claims.iter().filter(|claim| claim.holds).copied())?;
        let mut done = Vec::new();
        while let Some(mut shape) = open.pop() {
            let mut excluded = std::mem::take(&mut shape.excluded);
            let Some(claim) = excluded.pop() else {
                done.push(shape);
                continue;
            };
            let overlap = self.narrow(self.copy(&shape)?, claim.opposite())?;
            shape.excluded = excluded;
            if self.are_empty(&overlap)? {
                open.push(shape);
                continue;
            }
            for part in self.narrow(shape, claim)? {
                if !self.is_empty(&part)? {
                    open.push(part);
                }
            }
            check_count(open.len() + done.len())?;
        }
        self.distinct(done)
    }

    /// The values of the shape of which the claim is true. It recurses, so its frame is kept small.
    fn narrow(&self, mut shape: Shape<'s>, claim: Claim<'s>) -> Result<Vec<Shape<'s>>> {
        self.steps.take(2)?;
        let each = |nodes: &'s [NodeId]| nodes.iter().map(move |&node| claim.about(node));
        match (&self.formula.nodes[claim.node], claim.holds) {
            (Node::All(nodes), true) | (Node::Any(nodes), false) => self.all(shape, each(nodes)),
            (Node::Any(nodes), true) | (Node::All(nodes), false) => {
                self.any(each(nodes).map(|claim| self.narrow(self.copy(&shape)?, claim)))
            }
            (Node::One(nodes, place), true) => self.exactly_one(&shape, nodes, *place, claim),
            (Node::One(nodes, _), false) => self.none_or_several(&shape, nodes, claim),
            (Node::Not(node, place), true) => {
                shape.excluded.push(claim.excluding(*node, *place));
                Ok(vec![shape])
            }
            (Node::Not(node, _), false) => self.narrow(shape, claim.opposite().about(*node)),
            (Node::Reference(target), _) => self.narrow(shape, claim.about(self.formula.subschemas[target])),
            (Node::Kinds(kinds), holds) if kinds.contains(&shape.kind) == holds => Ok(vec![shape]),
            (Node::For(kind, atom), _) if *kind == shape.kind => self.atom(shape, atom, claim),
            (Node::For(..), true) => Ok(vec![shape]),
            (Node::Kinds(_) | Node::For(..), _) => Ok(Vec::new()),
        }
    }

    fn exactly_one(
        &self,
        shape: &Shape<'s>,
        nodes: &[NodeId],
        place: Place<'s>,
        claim: Claim<'s>,
    ) -> Result<Vec<Shape<'s>>> {
        self.any(nodes.iter().enumerate().map(|(index, &chosen)| {
            let mut shapes = self.narrow(self.copy(shape)?, claim.about(chosen))?;
            for shape in &mut shapes {
                self.steps.take(nodes.len())?;
                let others = nodes[..index].iter().chain(&nodes[index + 1..]);
                shape.excluded.extend(others.map(|&other| claim.excluding(other, place)));
            }
            Ok(shapes)
        }))
    }

    fn none_or_several(
        &self,
        shape: &Shape<'s>,
        nodes: &[NodeId],
        claim: Claim<'s>,
    ) -> Result<Vec<Shape<'s>>> {
        let pairs = (0..nodes.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        let both = |pair: [usize; 2]| pair.map(|index| claim.opposite().about(nodes[index]));
        let mut shapes = self.any(pairs.map(|pair| self.all(self.copy(shape)?, both(pair))))?;
        let mut none = self.copy(shape)?;
        none.excluded.extend(nodes.iter().map(|&node| claim.about(node)));
        shapes.push(none);
        Ok(shapes)
    }

    fn atom(&self, mut shape: Shape<'s>, atom: &'s Atom<'s>, claim: Claim<'s>) -> Result<Vec<Shape<'s>>> {
        if claim.holds {
            self.steps.take((shape.languages.len() + shape.divisors.len()) / 8)?;
            return Ok(Vec::from_iter(shape.with(atom, claim)));
        }
        if let (Atom::Matches(language), Some(place)) = (atom, claim.negation)
            && !self.is_exact(*language)
        {
            shape.refusal.get_or_insert((place, "it negates a format that is enforced too strictly"));
            return Ok(vec![shape]);
        }
        self.steps.take(shape.size())?;
        Ok(shape.without(atom, claim))
    }

    fn all(&self, shape: Shape<'s>, claims: impl IntoIterator<Item = Claim<'s>>) -> Result<Vec<Shape<'s>>> {
        let mut shapes = vec![shape];
        for claim in claims {
            shapes = self.any(shapes.into_iter().map(|shape| self.narrow(shape, claim)))?;
            if shapes.is_empty() {
                break;
            }
        }
        Ok(shapes)
    }

    fn any(&self, branches: impl Iterator<Item = Result<Vec<Shape<'s>>>>) -> Result<Vec<Shape<'s>>> {
        let (mut shapes, mut has_grown) = (Vec::new(), false);
        for branch in branches {
            let branch = branch?;
            has_grown |= branch.len() > 1;
            shapes.extend(branch);
            check_count(shapes.len())?;
        }
        if has_grown { self.distinct(shapes) } else { Ok(shapes) }
    }

    fn distinct(&self, mut shapes: Vec<Shape<'s>>) -> Result<Vec<Shape<'s>>> {
        if shapes.len() > 1 {
            self.steps.take(shapes.iter().map(Shape::size).sum())?;
            let mut seen = FxHashSet::default();
            let mut are_new = Vec::from_iter(shapes.iter().map(|shape| seen.insert(shape))).into_iter();
            shapes.retain(|_| are_new.next() == Some(true));
        }
        Ok(shapes)
    }

    fn copy(&self, shape: &Shape<'s>) -> Result<Shape<'s>> {
        self.steps.take(shape.size()).map(|()| shape.clone())
    }

    /// True only if no value makes all the claims true.
    pub(super) fn is_impossible(&mut self, claims: &[Claim<'s>]) -> Result<bool> {
        let claims = self.simplified(claims)?;
        if claims == [Claim::fits(NOTHING)] {
            return Ok(true);
        }
        let known = self.proofs.get(&claims).copied();
        if known.is_some() || self.depth == PROOF_DEPTH {
            return Ok(known == Some(true));
        }
        // A proof may not rest on itself.
        self.proofs.insert(claims.clone(), false);
        self.depth += 1;
        let mut is_impossible = true;
        for kind in Kind::ALL {
            is_impossible = is_impossible && self.shapes(kind, &claims).and_then(|it| self.are_empty(&it))?;
        }
        self.depth -= 1;
        self.proofs.insert(claims, is_impossible);
        Ok(is_impossible)
    }

    fn are_empty(&mut self, shapes: &[Shape<'s>]) -> Result<bool> {
        shapes.iter().try_fold(true, |so_far, shape| Ok(so_far && self.is_empty(shape)?))
    }

    /// True only if the shape has no value.
    pub(super) fn is_empty(&mut self, shape: &Shape<'s>) -> Result<bool> {
        match shape.kind {
            Kind::String => {
                let exact = Vec::from_iter(shape.languages.iter().copied().filter(|it| self.is_exact(it.0)));
                Ok(self.strings(&exact)?.is_empty())
            }
            Kind::Array => (0..shape.low.min(shape.prefix_length() as i128 + 1) as usize)
                .try_fold(false, |so_far, index| {
                    Ok(so_far || self.is_impossible(&shape.claims_of_item(index))?)
                }),
            Kind::Object => {
                shape.required.iter().try_fold(shape.required.len() as i128 > shape.high, |so_far, key| {
                    Ok(so_far || self.claims_of_member(shape, key).and_then(|it| self.is_impossible(&it))?)
                })
            }
            _ => Ok(false),
        }
    }

    pub(super) fn claims_of_member(&mut self, shape: &Shape<'s>, key: &str) -> Result<Vec<Claim<'s>>> {
        let mut claims = shape.member.get(key).cloned().unwrap_or_default();
        for &(keys, claim) in &shape.every_member {
            claims.extend(self.has_string(keys, key)?.then_some(claim));
        }
        Ok(claims)
    }
}

fn check_count(shapes: usize) -> Result<()> {
    if shapes > limits::SCHEMA_SHAPES {
        let what = "the number of alternatives for one value, once combinations are multiplied out,";
        return Err(TextError::over_limit(what, limits::SCHEMA_SHAPES));
    }
    Ok(())
}
