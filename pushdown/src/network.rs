//! The rules as linked slots, in which nothing begins with itself.
//!
//! Rules that can begin with each other form a *group*. To enter one of them is to enter all, at the symbols that
//! are not of the group. When a member ends, the alternatives that begin with it go on, on the same stack. That is
//! the left-corner transform, without its quadratic size.

use logitmus_bnf::{Bnf, Symbol};
use rustc_hash::FxHashMap;

use crate::graph::components;
use crate::lists::Lists;

/// The slot that ends every rule that is not left-recursive.
pub(crate) const END: u32 = 0;

/// The rest of an alternative. Equal rests are one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    /// A symbol, and the slot after it.
    Expect(Symbol, u32),
    End,
    EndOfLeftRecursive(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    /// A rule begins only with rules of its own group or of lower ones.
    pub group: u32,
    /// Tells the rules of a group apart, from 0.
    pub member: u32,
    pub is_nullable: bool,
}

#[derive(Debug)]
pub(crate) struct Network {
    pub slots: Vec<Slot>,
    pub rules: Vec<Rule>,
    /// For each group, the slots whose symbol can read its first byte or token.
    pub firsts: Lists<u32>,
    /// For each left-recursive rule, the slots after it in the alternatives of its group that begin with it.
    pub corners: Lists<u32>,
    /// The slot that expects `root`, if there is a member.
    pub start: Option<u32>,
    /// Ascending. No symbol tells the bytes of one class apart.
    pub class_of: [u8; 256],
    /// The first byte of each class.
    pub classes: Vec<u8>,
    pub names_tokens: bool,
}

impl Network {
    pub(crate) fn new(bnf: &Bnf) -> Self {
        let nullable = nullable(bnf);
        let mut beginnings = Vec::new();
        for (rule, symbols) in bnf.alternatives() {
            let leading = symbols[..leading(symbols, &nullable)].iter();
            beginnings.extend(leading.filter_map(rule_of).map(|first| (rule, first)));
        }
        let groups = components(&Lists::grouped(bnf.rules, &beginnings));
        let mut is_left_recursive = vec![false; bnf.rules];
        for (rule, first) in beginnings {
            is_left_recursive[rule as usize] |= groups[rule as usize] == groups[first as usize];
        }

        let mut slots = vec![Slot::End];
        let mut numbers =
            FxHashMap::with_capacity_and_hasher(2 * bnf.alternatives().len(), Default::default());
        let mut number = |slot| {
            *numbers.entry(slot).or_insert_with(|| {
                slots.push(slot);
                slots.len() as u32 - 1
            })
        };
        let (mut firsts, mut corners, mut has_member) = (Vec::new(), Vec::new(), false);
        for (rule, symbols) in bnf.alternatives() {
            let (group, leading) = (groups[rule as usize], leading(symbols, &nullable));
            let mut next =
                if is_left_recursive[rule as usize] { number(Slot::EndOfLeftRecursive(rule)) } else { END };
            for (index, symbol) in symbols.iter().enumerate().rev() {
                let slot = number(Slot::Expect(*symbol, next));
                match rule_of(symbol) {
                    _ if index >= leading => {}
                    Some(first) if groups[first as usize] == group => corners.push((first, next)),
                    _ => firsts.push((group, slot)),
                }
                next = slot;
            }
            has_member |= rule == bnf.root;
        }
        let start = has_member.then(|| number(Slot::Expect(Symbol::Rule(bnf.root), END)));

        let mut sizes = vec![0; bnf.rules];
        let rules = groups.iter().zip(nullable).map(|(&group, is_nullable)| {
            sizes[group as usize] += 1;
            Rule { group, member: sizes[group as usize] - 1, is_nullable }
        });
        let (class_of, classes) = byte_classes(&slots);
        Self {
            rules: rules.collect(),
            firsts: Lists::grouped(bnf.rules, &firsts),
            corners: Lists::grouped(bnf.rules, &corners),
            names_tokens: slots.iter().any(|slot| slot.named_token().is_some()),
            slots,
            start,
            class_of,
            classes,
        }
    }

    #[inline]
    pub(crate) fn class(&self, byte: u8) -> usize {
        self.class_of[usize::from(byte)].into()
    }
}

impl Slot {
    pub(crate) fn named_token(&self) -> Option<u32> {
        match *self {
            Self::Expect(Symbol::Token(token) | Symbol::AnyTokenBut(token), _) => Some(token),
            _ => None,
        }
    }
}

pub(crate) fn rule_of(symbol: &Symbol) -> Option<u32> {
    if let Symbol::Rule(rule) = *symbol { Some(rule) } else { None }
}

/// How many symbols have only nullable ones before them.
fn leading(symbols: &[Symbol], nullable: &[bool]) -> usize {
    let is_solid = |symbol| rule_of(symbol).is_none_or(|rule| !nullable[rule as usize]);
    symbols.iter().position(is_solid).map_or(symbols.len(), |index| index + 1)
}

fn nullable(bnf: &Bnf) -> Vec<bool> {
    // The alternatives made of rules alone: each one's rule, and how many of its symbols are still in doubt.
    let (mut doubts, mut uses, mut found) = (Vec::new(), Vec::new(), Vec::new());
    for (rule, symbols) in bnf.alternatives().filter(|(_, it)| it.iter().all(|it| rule_of(it).is_some())) {
        uses.extend(symbols.iter().filter_map(rule_of).map(|used| (used, doubts.len() as u32)));
        doubts.push((rule, symbols.len()));
        found.extend(symbols.is_empty().then_some(rule));
    }
    let (uses, mut nullable) = (Lists::grouped(bnf.rules, &uses), vec![false; bnf.rules]);
    while let Some(rule) = found.pop() {
        if !std::mem::replace(&mut nullable[rule as usize], true) {
            for &alternative in uses.get(rule) {
                let (user, left) = &mut doubts[alternative as usize];
                *left -= 1;
                found.extend((*left == 0).then_some(*user));
            }
        }
    }
    nullable
}

fn byte_classes(slots: &[Slot]) -> ([u8; 256], Vec<u8>) {
    let mut begins = [false; 257];
    for slot in slots {
        if let Slot::Expect(Symbol::Byte(low, high), _) = *slot {
            (begins[usize::from(low)], begins[usize::from(high) + 1]) = (true, true);
        }
    }
    let mut classes = Vec::new();
    let class_of = std::array::from_fn(|byte| {
        classes.extend((byte == 0 || begins[byte]).then_some(byte as u8));
        (classes.len() - 1) as u8
    });
    (class_of, classes)
}
