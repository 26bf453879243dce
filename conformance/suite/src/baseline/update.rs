//! Takes a run into a baseline, and keeps what a person wrote there.

use std::collections::BTreeSet;

use logitmus_fixtures::Case;
use logitmus_protocol::Request;

use super::compare::spell_rules;
use super::{Baseline, FORMAT, Failure, broken_rules, conditions};
use crate::report::{CaseReport, Report, Verdict};

impl Baseline {
    /// Entries for cases of `corpus` that did not run are kept. Gives what its author should look at.
    pub fn update(&mut self, report: &Report, corpus: &[Case]) -> Vec<String> {
        let earlier = self.clone();
        let ran: BTreeSet<&String> = report.cases.iter().map(|case| &case.id).collect();
        let known: BTreeSet<&String> = corpus.iter().map(|case| &case.id).collect();
        let stays = |id: &String| !ran.contains(id) && known.contains(id);
        self.failures.retain(|id, _| stays(id));
        self.numbers.retain(|id, _| stays(id));
        self.erratic.retain(|id, _| ran.contains(id) || known.contains(id));
        self.unsupported.retain(stays);
        self.passing.get_or_insert_default().cases.retain(stays);
        self.untested.values_mut().for_each(|ids| ids.retain(stays));
        let named = earlier.excused().chain(earlier.passing.iter().flat_map(|passing| &passing.cases));
        self.not_upgraded = named.filter(|id| stays(id) && earlier.is_in_format_1(id)).cloned().collect();

        let is_missing = |op: &&&str| !report.greeting.ops.iter().any(|offered| offered == **op);
        self.missing_ops = Request::OPS.iter().filter(is_missing).map(ToString::to_string).collect();
        self.conditions = conditions::of(&report.greeting, &report.judged_under);
        (self.format, self.engine) = (FORMAT, Some(report.greeting.engine.clone()));
        report.cases.iter().for_each(|case| self.enter(case, &earlier));
        self.untested.retain(|_, ids| !ids.is_empty());

        let mut news = earlier.changed_conditions(&report.greeting, &report.judged_under);
        for (id, failure) in &self.failures {
            if let Some(before) =
                earlier.failures.get(id).filter(|before| !before.breaks_just(&failure.rules))
            {
                let (was, now, excuse) =
                    (spell_rules(&before.rules), spell_rules(&failure.rules), self.excuse(id));
                news.push(format!(
                    "CHANGED RULES {id}\n  was {was}; now {now}\n  check that this still holds: {excuse}"
                ));
            }
        }
        news.extend(self.loose_ends());
        if let dropped @ 1.. = earlier.stale_ids(corpus).len() {
            news.push(format!("It lost the entries of {dropped} cases that are not among these fixtures."));
        }
        news
    }

    fn enter(&mut self, case: &CaseReport, earlier: &Self) {
        let (id, before) = (&case.id, earlier.failures.get(&case.id));
        // Neither noise nor the luck of an erratic case is a reason to touch a line that someone has reviewed.
        let is_settled = earlier.erratic.contains_key(id) || !earlier.is_in_format_1(id);
        if let Some(before) = before.filter(|_| is_settled && earlier.compare(case).is_none()) {
            self.failures.insert(id.clone(), before.clone());
            self.numbers.extend(earlier.numbers.get(id).map(|numbers| (id.clone(), numbers.clone())));
            self.not_upgraded.extend(earlier.not_upgraded.get(id).cloned());
            return;
        }
        match case.verdict {
            Verdict::Pass => {
                self.passing.get_or_insert_default().cases.insert(id.clone());
                for rule in case.not_tested().into_keys() {
                    self.untested.entry(rule.clone()).or_default().insert(id.clone());
                }
            }
            Verdict::Unsupported if self.missing_ops.contains(&case.op) => {}
            Verdict::Unsupported => {
                self.unsupported.insert(id.clone());
            }
            Verdict::Fail | Verdict::Error => {
                let whole = case.returned.whole.as_ref();
                let returned = whole.map_or(&case.returned.lines, |whole| &whole.lines).clone();
                let failure =
                    Failure { rules: broken_rules(case), returned, ..before.cloned().unwrap_or_default() };
                self.failures.insert(id.clone(), failure);
                let numbers = whole.map(|whole| &whole.numbers).filter(|numbers| !numbers.is_empty());
                self.numbers.extend(numbers.map(|numbers| (id.clone(), numbers.clone())));
                self.not_upgraded.extend(case.returned.has_only_format_1().then(|| id.clone()));
            }
        }
    }
}
