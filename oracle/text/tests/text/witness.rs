//! Random small grammars, and their short texts by enumeration: no parsing and no automaton.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::Verdict;

pub(crate) const MAX_LENGTH: usize = 6;
pub(crate) const RULE_NAMES: [&str; 3] = ["root", "second", "third"];

#[derive(Clone, Debug)]
pub(crate) enum Expression {
    Literal(&'static str),
    Class(&'static str),
    Rule(usize),
    Both(Box<Self>, Box<Self>),
    Either(Box<Self>, Box<Self>),
    Repeat(Box<Self>, usize, Option<usize>),
}

pub(crate) fn terminal(
    literals: &'static [&str],
    classes: &'static [&str],
) -> impl Strategy<Value = Expression> {
    prop_oneof![
        2 => prop::sample::select(literals).prop_map(Expression::Literal),
        1 => prop::sample::select(classes).prop_map(Expression::Class),
    ]
}

pub(crate) fn expression(
    leaf: impl Strategy<Value = Expression> + 'static,
) -> impl Strategy<Value = Expression> {
    leaf.prop_recursive(4, 16, 2, |inner| {
        let inner = inner.prop_map(Box::new);
        let pair = (inner.clone(), inner.clone());
        prop_oneof![
            3 => pair.clone().prop_map(|(left, right)| Expression::Both(left, right)),
            3 => pair.prop_map(|(left, right)| Expression::Either(left, right)),
            1 => (inner, 0..3_usize, prop::option::of(0..3_usize))
                .prop_map(|(item, min, extra)| Expression::Repeat(item, min, extra.map(|extra| min + extra))),
        ]
    })
}

#[derive(Clone, Copy)]
pub(crate) enum Notation {
    Gbnf,
    Regex,
}

impl Expression {
    pub(crate) fn write(&self, notation: Notation) -> String {
        match (self, notation) {
            (Self::Literal(text), Notation::Gbnf) => format!("\"{text}\""),
            (Self::Literal(text), Notation::Regex) => format!("({text})"),
            (Self::Class(""), Notation::Regex) => "[a&&b]".to_owned(),
            (Self::Class(characters), _) => format!("[{characters}]"),
            (Self::Rule(rule), _) => format!(" {} ", RULE_NAMES[*rule]),
            (Self::Both(left, right), _) => left.write(notation) + &right.write(notation),
            (Self::Either(left, right), _) => format!("({}|{})", left.write(notation), right.write(notation)),
            (Self::Repeat(item, min, max), _) => {
                let max = max.map_or(String::new(), |max| max.to_string());
                format!("({}){{{min},{max}}}", item.write(notation))
            }
        }
    }

    fn language(&self, rules: &[Language]) -> Language {
        match self {
            Self::Literal(text) => Language::of(text),
            Self::Class(characters) => characters
                .chars()
                .map(|one| Language::of(&one.to_string()))
                .fold(Language::default(), Language::or),
            Self::Rule(rule) => rules[*rule].clone(),
            Self::Both(left, right) => left.language(rules).then(&right.language(rules)),
            Self::Either(left, right) => left.language(rules).or(right.language(rules)),
            Self::Repeat(item, min, max) => {
                let item = item.language(rules);
                let powers = std::iter::successors(Some(Language::of("")), |power| Some(power.then(&item)));
                powers
                    .take(max.unwrap_or(min + MAX_LENGTH) + 1)
                    .skip(*min)
                    .fold(Language::default(), Language::or)
            }
        }
    }
}

/// The members, and the prefixes of members however long, of at most `MAX_LENGTH` bytes.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Language {
    members: BTreeSet<String>,
    prefixes: BTreeSet<String>,
}

impl Language {
    /// The least solution of the rules, for the first of them.
    pub(crate) fn of_rules(rules: &[Expression]) -> Self {
        let mut known = vec![Self::default(); rules.len()];
        loop {
            let next: Vec<Self> = rules.iter().map(|rule| rule.language(&known)).collect();
            if next == known {
                return known.swap_remove(0);
            }
            known = next;
        }
    }

    pub(crate) fn verdict(&self, text: &str) -> Verdict {
        match (self.members.contains(text), self.prefixes.contains(text)) {
            (true, _) => Verdict::Member,
            (_, true) => Verdict::Prefix,
            _ => Verdict::Refused,
        }
    }

    fn of(text: &str) -> Self {
        let prefixes = (0..=text.len()).map(|end| text[..end].to_owned()).collect();
        Self { members: [text.to_owned()].into(), prefixes }
    }

    fn or(self, other: Self) -> Self {
        Self { members: &self.members | &other.members, prefixes: &self.prefixes | &other.prefixes }
    }

    fn then(&self, other: &Self) -> Self {
        if other.prefixes.is_empty() {
            return Self::default();
        }
        let followed_by = |tails: &BTreeSet<String>| -> BTreeSet<String> {
            let pairs = self.members.iter().flat_map(|head| tails.iter().map(move |tail| (head, tail)));
            pairs
                .filter(|(head, tail)| head.len() + tail.len() <= MAX_LENGTH)
                .map(|(head, tail)| head.clone() + tail)
                .collect()
        };
        Self {
            members: followed_by(&other.members),
            prefixes: &self.prefixes | &followed_by(&other.prefixes),
        }
    }
}
