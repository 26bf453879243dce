//! One engine's run.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use logitmus_fixtures::is_in_server_area;
use logitmus_suite::budget::shortfalls;
use logitmus_suite::report::{Bug, CaseReport, Report, commonest};

use super::address::slug;
use super::catalogue::Catalogue;
use super::features::owns;
use super::text::shortened;
use crate::reports::causes::{Cause, counted, grouped};

/// The characters of a name that a table has room for.
const LONGEST_NAME: usize = 32;

pub(super) struct Column<'a> {
    pub report: &'a Report,
    /// The start of its anchors.
    pub anchor: String,
    /// The name of its report, if that says more than the engine's.
    pub file: Option<String>,
    /// The same engine has another column, or it is a server that gives no name.
    is_ambiguous: bool,
    pub failures: Vec<(Cause<'a>, Vec<&'a CaseReport>)>,
    /// For each cause, the features that it belongs to.
    pub features_of: BTreeMap<Cause<'a>, BTreeSet<&'static str>>,
    /// How many cases a filter left out.
    filtered_out: usize,
}

impl<'a> Column<'a> {
    pub(super) fn all(reports: &[(Option<&str>, &'a Report)], catalogue: &Catalogue) -> Vec<Self> {
        let mut anchors = HashSet::new();
        let others = || reports.iter().map(|(_, report)| report);
        let column = |&(file, report): &(Option<&str>, &'a Report)| {
            let name = &report.greeting.engine.name;
            let file = file.filter(|file| slug(file) != slug(name));
            let words = [Some(&**name), file].into_iter().flatten().map(slug).filter(|it| !it.is_empty());
            let stem =
                Some(Vec::from_iter(words).join(".")).filter(|it| !it.is_empty()).unwrap_or("engine".into());
            let mut numbered =
                [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
            let failures = grouped(report, &report.cases);
            let features = |cases: &[&CaseReport]| {
                let used = commonest(cases.iter().flat_map(|case| catalogue.features(case)));
                used.into_iter()
                    .filter(|(id, count)| owns(id, *count, cases.len()))
                    .map(|(id, _)| *id)
                    .collect()
            };
            // An older report does not say that it was filtered, but one of the same cases may show it.
            let size = |report: &Report| report.cases.iter().filter(|case| !case.scale).count();
            let largest =
                others().filter(|it| it.suite.corpus == report.suite.corpus).map(|it| size(it)).max();
            let is_whole = report.shard.is_none() && !report.interrupted;
            let lacking = largest.filter(|_| is_whole).map(|largest| largest - size(report));
            Self {
                report,
                anchor: numbered.find(|anchor| anchors.insert(anchor.clone())).unwrap_or_default(),
                file: file.map(String::from),
                is_ambiguous: name == "server"
                    || others().filter(|it| it.greeting.engine.name == *name).count() > 1,
                features_of: failures.iter().map(|(cause, cases)| (*cause, features(cases))).collect(),
                failures,
                filtered_out: report.filtered_out.or(lacking).unwrap_or(0),
            }
        };
        reports.iter().map(column).collect()
    }

    /// A short name that tells it from the other columns.
    pub(super) fn name(&self) -> String {
        let file = self.file.as_ref().filter(|_| self.is_ambiguous);
        shortened(file.unwrap_or(&self.report.greeting.engine.name), LONGEST_NAME)
    }

    /// The engine's name and version, and its report's name if those do not tell it apart.
    pub(super) fn title(&self) -> String {
        let file = self.file.as_ref().filter(|_| self.is_ambiguous);
        self.report.title() + &file.map(|file| format!(" ({file})")).unwrap_or_default()
    }

    pub(super) fn is_a_server(&self) -> bool {
        self.report.cases.first().is_some_and(|case| is_in_server_area(&case.id))
    }

    /// Those that some case shows, the largest first, and then the rest.
    pub(super) fn bugs(&self) -> Vec<(&'a str, &'a Bug, &[&'a CaseReport])> {
        let shown = self.failures.iter().filter_map(|(cause, cases)| match *cause {
            Cause::Bug(id) => Some((id, &self.report.bugs[id], &cases[..])),
            _ => None,
        });
        let mut others = BTreeMap::from_iter(self.report.other_bugs.iter().chain(&self.report.bugs));
        others.retain(|id, _| !self.features_of.contains_key(&Cause::Bug(id)));
        shown.chain(others.into_iter().map(|(id, bug)| (&**id, bug, &[][..]))).collect()
    }

    pub(super) fn unexplained(&self) -> impl Iterator<Item = &(Cause<'a>, Vec<&'a CaseReport>)> {
        self.failures.iter().filter(|(cause, _)| !cause.is_a_bug())
    }

    /// The ways in which the run is not whole: each in a word or two, and in a sentence.
    pub(super) fn gaps(&self) -> Vec<(String, String)> {
        let report = self.report;
        let interrupted = report.interrupted.then(|| {
            (
                "interrupted".into(),
                format!("The run was interrupted after {}.", counted(report.cases.len(), "case")),
            )
        });
        let shard = report.shard.as_ref().map(|it| {
            (
                format!("shard {}/{}", it.index, it.count),
                format!("This is only shard {} of {}.", it.index, it.count),
            )
        });
        let filtered = (self.filtered_out > 0).then(|| {
            ("filtered".into(), format!("A filter left out {}.", counted(self.filtered_out, "case")))
        });
        let unasked = report.cases.iter().filter(|case| case.never_reached_the_engine()).count();
        let cut_short = (unasked > 0)
            .then(|| ("cut short".into(), format!("{} never reached the engine.", counted(unasked, "case"))));
        [interrupted, shard, filtered, cut_short].into_iter().flatten().collect()
    }

    /// What a reader must know before trusting it.
    pub(super) fn caveats(&self) -> Vec<String> {
        let objections = self.report.objections.iter().map(|it| format!("{}.", it.replace("\n  ", ": ")));
        let budget = shortfalls(self.report).into_iter().map(|it| format!("It has a budget of draws: {it}."));
        self.gaps().into_iter().map(|(_, sentence)| sentence).chain(objections).chain(budget).collect()
    }

    /// What ran, the profile, and the precision unless it is f32 throughout.
    pub(super) fn conditions(&self) -> String {
        let (greeting, profile) = (&self.report.greeting, &self.report.judged_under.name);
        let dtype = greeting.dtype;
        let precision =
            (dtype != Default::default()).then(|| format!(", {} logits, {} sums", dtype.logits, dtype.sums));
        let setup = greeting.setup.as_ref().map(|setup| format!("{setup}; ")).unwrap_or_default();
        format!("{setup}profile {profile}{}", precision.unwrap_or_default())
    }
}
