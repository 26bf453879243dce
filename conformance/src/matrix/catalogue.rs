//! The cases that the reports name. A report has no requests, so they are looked up by their permanent ids.

use std::collections::{BTreeSet, HashMap, HashSet};

use logitmus_fixtures::{Case, is_in_server_area};
use logitmus_protocol::Rule;
use logitmus_suite::report::{CaseReport, Suite};
use rayon::prelude::*;

use super::features;

pub(super) struct Catalogue(HashMap<String, Entry>);

struct Entry {
    source: Option<Source>,
    features: BTreeSet<&'static str>,
    /// Of a sequence that some engine fails, the features of each request.
    turns: Vec<BTreeSet<&'static str>>,
}

pub(super) struct Source {
    pub case: Case,
    /// The digest of the cases that it was found among.
    pub corpus: String,
    /// It is one of the suite's own.
    pub is_built_in: bool,
}

impl Catalogue {
    /// The `given` cases come before the suite's own.
    pub(super) fn new(named: &[&CaseReport], given: &[Case]) -> anyhow::Result<Self> {
        let ops: HashMap<&str, &str> = named.iter().map(|case| (&*case.id, &*case.op)).collect();
        let has = |of_servers| ops.keys().any(|id| is_in_server_area(id) == of_servers);
        let mut built_in = Vec::from_iter(has(false).then(logitmus_fixtures::embedded).transpose()?);
        built_in.extend(has(true).then(logitmus_fixtures::for_servers).transpose()?);
        let digests = Vec::from_iter(built_in.iter().map(|cases| Suite::of(cases).corpus));
        let given_digest = Suite::of(given).corpus;

        let corpora = built_in.iter().map(Vec::as_slice).zip(&digests).chain([(given, &given_digest)]);
        let found: HashMap<&str, _> =
            corpora.flat_map(|(cases, digest)| cases.iter().map(move |it| (&*it.id, (it, digest)))).collect();
        let failing: HashSet<&str> = named.iter().filter(|it| it.is_fault()).map(|it| &*it.id).collect();
        let entry = |(&id, &op): (&&str, &&str)| {
            let source = found.get(id).map(|&(case, digest)| Source {
                case: case.clone(),
                corpus: digest.clone(),
                is_built_in: digests.contains(digest),
            });
            let case = source.as_ref().map(|it| &it.case);
            let features = features::used_by(op, case);
            let turns = case.filter(|_| failing.contains(id)).map(features::of_turns).unwrap_or_default();
            (id.to_owned(), Entry { source, features, turns })
        };
        Ok(Self(ops.par_iter().map(entry).collect()))
    }

    pub(super) fn source(&self, case: &CaseReport) -> Option<&Source> {
        self.0[&case.id].source.as_ref()
    }

    /// Those that its verdict bears on. A sequence goes on past a request that the engine declines, so its
    /// failure bears only on the request that failed, unless the earlier ones are to blame.
    pub(super) fn features(&self, case: &CaseReport) -> &BTreeSet<&'static str> {
        let Entry { features, turns, .. } = &self.0[&case.id];
        let failed =
            failed_request(case, turns.len()).filter(|_| !case.breaks(Rule::RequestIndependent.id()));
        failed.map_or(features, |number| &turns[number - 1])
    }
}

/// Which of the `count` requests of a sequence failed, from 1. A report says so only in words.
pub(super) fn failed_request(case: &CaseReport, count: usize) -> Option<usize> {
    let place = case.findings.first().map(|it| &it.place).or(case.message.as_ref());
    let place = place.filter(|_| case.is_fault())?;
    (1..=count).find(|number| place.contains(&format!("request {number} of {count}")))
}
