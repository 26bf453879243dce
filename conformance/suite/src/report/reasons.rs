//! Why cases tested nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::CaseReport;

/// Each distinct item with its count, the commonest first.
pub fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

impl CaseReport {
    /// In a line, why it did not test `rule`, or tested nothing.
    pub fn why_untested(&self, rule: Option<&str>) -> &str {
        let of_the_rule = rule.and_then(|rule| self.untested.get(rule).or(self.unchecked.get(rule)));
        let why = of_the_rule.or(self.message.as_ref());
        why.map_or("the case breaks another rule", |why| why.lines().next().unwrap_or_default())
    }
}
