//! Writes the rules of shapes. A rule may derive nothing: the grammar prunes those, so it has no dead end.

mod array;
mod object;
mod scalars;

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::Result;
use super::automaton::Automaton;
use super::document::Place;
use super::nodes::{ENDLESS, Kind, NodeId, Numbered};
use super::numbers::Divisor;
use super::shape::{Claim, Shape};
use super::solver::Solver;
use crate::grammar::rules::{RuleId, Rules, Sequence, Symbol};

/// Longer repetitions are counted in blocks of this many, so that their rules grow with the logarithm.
const BLOCK: i128 = 256;

/// The rules, and the one for the values that fit `root`.
pub(super) fn write(solver: Solver, root: NodeId) -> Result<(Rules, RuleId)> {
    let (rules, values, pending, shapes, classes, magnitudes, patterns) = Default::default();
    let mut writer = Writer { solver, rules, values, pending, shapes, classes, magnitudes, patterns };
    let root = writer.value(&[Claim::fits(root)])?;
    while let Some((claims, rule)) = writer.pending.pop() {
        let mut alternatives = Vec::new();
        for kind in Kind::ALL {
            for shape in writer.solver.shapes(kind, &claims)? {
                alternatives.push(vec![writer.shape(shape)?]);
            }
        }
        writer.rules.define(rule, alternatives)?;
    }
    Ok((writer.rules, root))
}

struct Writer<'s> {
    solver: Solver<'s>,
    rules: Rules,
    values: FxHashMap<Vec<Claim<'s>>, RuleId>,
    /// The values whose rules are declared and not yet defined.
    pending: Vec<(Vec<Claim<'s>>, RuleId)>,
    shapes: FxHashMap<Shape<'s>, Symbol>,
    classes: FxHashMap<Vec<(u32, u32)>, Symbol>,
    magnitudes: FxHashMap<Magnitudes, Symbol>,
    patterns: FxHashMap<String, Automaton>,
}

type Magnitudes = (Kind, (i128, i128), Vec<(Divisor, bool)>);

/// What may be written in a state, and the state after it unless that is the end.
type Move<S> = (Sequence, Option<S>);

impl<'s> Writer<'s> {
    /// The rule for the values of which all the claims are true.
    fn value(&mut self, claims: &[Claim<'s>]) -> Result<RuleId> {
        Ok(*self.values.entry(self.solver.simplified(claims)?).or_insert_with_key(|claims| {
            let rule = self.rules.declare();
            self.pending.push((claims.clone(), rule));
            rule
        }))
    }

    fn shape(&mut self, shape: Shape<'s>) -> Result<Symbol> {
        if let Some(&symbol) = self.shapes.get(&shape) {
            return Ok(symbol);
        }
        let symbol = match (shape.kind, shape.refusal) {
            (_, Some(_)) if self.solver.is_empty(&shape)? => self.rules.choice(Vec::new()),
            (_, Some((Place(argument), why))) => Err(self.solver.document.unsupported(argument, why)),
            (Kind::Null, _) => self.rules.choice(vec![bytes("null")]),
            (Kind::True, _) => self.rules.choice(vec![bytes("true")]),
            (Kind::False, _) => self.rules.choice(vec![bytes("false")]),
            (Kind::Integer | Kind::Float, _) => self.number(&shape),
            (Kind::String, _) => self.string(&shape),
            (Kind::Array, _) => self.array(&shape),
            (Kind::Object, _) => self.object(&shape),
        }?;
        self.shapes.insert(shape, symbol);
        Ok(symbol)
    }

    /// `opening`, and then the moves of a finite machine. Each state gets a rule.
    fn machine<S: Clone + Eq + Hash>(
        &mut self,
        opening: &str,
        start: S,
        mut moves: impl FnMut(&mut Self, &S) -> Result<Vec<Move<S>>>,
    ) -> Result<Symbol> {
        let (mut states, mut rules) = (Numbered::default(), vec![self.rules.declare()]);
        let mut current = states.number(start);
        while current < states.len() {
            let mut alternatives = Vec::new();
            for (mut symbols, next) in moves(self, &states[current])? {
                if let Some(next) = next.map(|next| states.number(next)) {
                    rules.resize_with(states.len(), || self.rules.declare());
                    symbols.push(Symbol::Rule(rules[next]));
                }
                alternatives.push(symbols);
            }
            self.rules.define(rules[current], alternatives)?;
            current += 1;
        }
        self.rules.choice(vec![[bytes(opening), vec![Symbol::Rule(rules[0])]].concat()])
    }

    /// The rules for one item or member, each with what is still wanted of others after it.
    ///
    /// Of the claims that some value must make true, `wanted` numbers those still open, and this value may
    /// settle those in `offered`.
    fn settling(
        &mut self,
        claims: &[Claim<'s>],
        offered: &[(usize, Claim<'s>)],
        wanted: &[usize],
    ) -> Result<Vec<(Symbol, Vec<usize>)>> {
        let mut ways = vec![(claims.to_vec(), wanted.to_vec())];
        self.solver.steps.take(wanted.len() * (1 + offered.len()))?;
        for &(number, claim) in offered.iter().filter(|(number, _)| wanted.contains(number)) {
            let is_certain = self.is_certain(claims, claim)?;
            for (mut claims, mut wanted) in if is_certain { std::mem::take(&mut ways) } else { ways.clone() }
            {
                claims.extend((!is_certain).then_some(claim));
                wanted.retain(|&other| other != number);
                if !self.solver.is_impossible(&claims)? {
                    ways.push((claims, wanted));
                }
            }
        }
        ways.into_iter().map(|(claims, wanted)| Ok((Symbol::Rule(self.value(&claims)?), wanted))).collect()
    }

    /// True only if the claims imply one more.
    fn is_certain(&mut self, claims: &[Claim<'s>], claim: Claim<'s>) -> Result<bool> {
        self.solver.is_impossible(&[claims, &[claim.opposite()]].concat())
    }

    fn repeat(&mut self, item: Symbol, least: i128, most: i128) -> Result<Sequence> {
        let required = self.exactly(item, least)?;
        let optional =
            if most == ENDLESS { self.rules.repeat(item, 0, None) } else { self.up_to(item, most - least) };
        Ok([required, vec![optional?]].concat())
    }

    fn exactly(&mut self, item: Symbol, count: i128) -> Result<Sequence> {
        let mut symbols = Vec::new();
        if count >= BLOCK {
            let block = self.block(item)?;
            symbols = self.exactly(block, count / BLOCK)?;
        }
        symbols.extend(vec![item; (count % BLOCK) as usize]);
        Ok(symbols)
    }

    fn up_to(&mut self, item: Symbol, most: i128) -> Result<Symbol> {
        if most < 2 * BLOCK {
            return self.rules.repeat(item, 0, Some(most as usize));
        }
        let block = self.block(item)?;
        let fewer_blocks = vec![self.up_to(block, most / BLOCK - 1)?, self.up_to(item, BLOCK - 1)?];
        let all_blocks = [self.exactly(block, most / BLOCK)?, vec![self.up_to(item, most % BLOCK)?]].concat();
        self.rules.choice(vec![fewer_blocks, all_blocks])
    }

    fn block(&mut self, item: Symbol) -> Result<Symbol> {
        self.rules.choice(vec![vec![item; BLOCK as usize]])
    }
}

fn bytes(text: &str) -> Sequence {
    text.bytes().map(|byte| Symbol::Byte(byte, byte)).collect()
}

/// The count of characters, items or keys after one more. It stops where more make no difference.
fn one_more(count: i128, shape: &Shape, at_least: i128) -> i128 {
    if shape.high == ENDLESS { (count + 1).min(shape.low.max(at_least)) } else { count + 1 }
}

fn comma_after(count: i128) -> Sequence {
    bytes(if count == 0 { "" } else { "," })
}
