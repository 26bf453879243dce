//! The choice among labelled candidates.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::Instance;
use crate::check::Finding;
use crate::shape::in_turn;

pub(super) struct Labelled {
    pub(super) text: String,
    pub(super) findings: Vec<Finding>,
    /// The pointer to the value that was varied, and the branch of the schema that it followed.
    pub(super) place: (String, usize),
}

impl Labelled {
    fn keyword(&self) -> Option<&str> {
        self.findings.first()?.flaw.keyword.as_deref()
    }

    fn source(&self) -> &str {
        self.findings.first().map_or("", |finding| &finding.source)
    }
}

/// Valid and invalid ones take turns; so do the keywords, their occurrences, and the places of each.
pub(super) fn spread(found: Vec<Labelled>, most: usize) -> Vec<Instance> {
    let (valid, invalid) = with_fewest_flaws(found).into_iter().partition(|it| it.findings.is_empty());
    let by_place = |all| alternate(all, |it| it.place.clone(), |one_place| one_place);
    let by_source = |all| alternate(all, |it| it.source().to_owned(), by_place);
    let by_keyword = alternate(invalid, |it| it.keyword().map(str::to_owned), by_source);
    let mut kept = in_turn(vec![with_fullest_second(by_place(valid)), first_of_each_source(by_keyword)]);
    kept.truncate(most);
    kept.sort_by_key(|it| it.text.len());
    kept.into_iter().map(|it| Instance { breaks: it.keyword().map(str::to_owned), text: it.text }).collect()
}

/// An instance with several flaws stays only if its keyword cannot be broken with fewer.
fn with_fewest_flaws(mut found: Vec<Labelled>) -> Vec<Labelled> {
    let mut fewest = HashMap::new();
    for it in found.iter().filter(|it| !it.findings.is_empty()) {
        let count = fewest.entry(it.source().to_owned()).or_insert(usize::MAX);
        *count = it.findings.len().min(*count);
    }
    found.retain(|it| it.findings.is_empty() || it.findings.len() == fewest[it.source()]);
    found
}

/// Groups by `key`, orders each group by `arrange`, and takes from the groups in turn, short ones first.
fn alternate<K: Ord>(
    all: Vec<Labelled>,
    key: impl Fn(&Labelled) -> K,
    arrange: impl Fn(Vec<Labelled>) -> Vec<Labelled>,
) -> Vec<Labelled> {
    let mut groups: BTreeMap<K, Vec<Labelled>> = BTreeMap::new();
    for it in all {
        groups.entry(key(&it)).or_default().push(it);
    }
    let mut groups: Vec<_> = groups.into_values().map(arrange).collect();
    groups.sort_by_key(|group| group[0].text.len());
    in_turn(groups)
}

/// No occurrence of a keyword is broken twice before each is broken once.
fn first_of_each_source(all: Vec<Labelled>) -> Vec<Labelled> {
    let mut seen = HashSet::new();
    let (first, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| seen.insert(it.source().to_owned()));
    first.into_iter().chain(others).collect()
}

/// The instance with the most members covers much at once, and would otherwise be the first to go.
fn with_fullest_second(mut valid: Vec<Labelled>) -> Vec<Labelled> {
    if let Some(fullest) = (1..valid.len()).max_by_key(|&index| valid[index].text.matches("\":").count()) {
        valid[1..=fullest].rotate_right(1);
    }
    valid
}
