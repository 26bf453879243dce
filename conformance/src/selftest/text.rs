//! The results of a self-test, as a terminal shows them.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use logitmus_suite::messages;

use super::{Hunt, Results};

impl Results {
    /// `fixtures` is the folder that the cases came from, for the commands that repeat a failure.
    pub(crate) fn text(&self, fixtures: Option<&Path>) -> String {
        Text { results: self, fixtures }.to_string()
    }
}

struct Text<'a> {
    results: &'a Results,
    fixtures: Option<&'a Path>,
}

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Results { faults, variants } = self.results;
        for hunt in faults {
            let verdict = if hunt.caught_by.is_empty() { "MISSED" } else { "caught" };
            writeln!(
                out,
                "{verdict} {}   rule {}   ({})",
                hunt.quarry.name, hunt.quarry.rule, hunt.quarry.kind
            )?;
            hunt.caught_by.iter().try_for_each(|id| writeln!(out, "  by {id}"))?;
            hunt.misblamed.iter().try_for_each(|other| writeln!(out, "  but {other}"))?;
        }
        for trial in variants {
            for case in &trial.accusations {
                let repeat =
                    case.repeat_command("run", self.fixtures, &["--planted".into(), trial.name.clone()]);
                write!(out, "\nWRONGLY FAILED {}\n{}", trial.name, messages::failure(case, &repeat))?;
            }
        }

        if !faults.is_empty() {
            totals(out, "Kind", faults, |hunt| hunt.quarry.kind)?;
            totals(out, "Source", faults, |hunt| hunt.quarry.source)?;
        }
        if !variants.is_empty() {
            writeln!(out, "\n{:32} passed  unsupported  wrongly failed", "Conforming variant")?;
        }
        for trial in variants {
            let accused = trial.accusations.len();
            writeln!(out, "{:32} {:6}  {:11}  {accused:14}", trial.name, trial.passed, trial.unsupported)?;
        }
        let [right, catches, failures] = self.results.first_rule_right();
        if catches > 0 {
            let share = |all: usize| format!("{all} ({:.1}%)", 100.0 * right as f64 / all as f64);
            writeln!(
                out,
                "\nThe first rule named is the right one in {right} cases: of those that catch a bug, {};",
                share(catches)
            )?;
            writeln!(out, "of those that fail under any rule, {}.", share(failures))?;
        }
        let caught = faults.iter().filter(|hunt| !hunt.caught_by.is_empty()).count();
        let cleared = variants.iter().filter(|trial| trial.is_cleared()).count();
        writeln!(
            out,
            "\n{caught} of {} injected bugs caught, {cleared} of {} conforming variants passed",
            faults.len(),
            variants.len()
        )
    }
}

fn totals(
    out: &mut Formatter<'_>,
    heading: &str,
    faults: &[Hunt],
    group: fn(&Hunt) -> &'static str,
) -> fmt::Result {
    let mut counts = BTreeMap::<&str, (usize, usize)>::new();
    for hunt in faults {
        let (caught, planted) = counts.entry(group(hunt)).or_default();
        (*caught, *planted) = (*caught + usize::from(!hunt.caught_by.is_empty()), *planted + 1);
    }
    writeln!(out, "\n{heading:40} caught  injected")?;
    counts.iter().try_for_each(|(name, (caught, planted))| writeln!(out, "{name:40} {caught:6}  {planted:8}"))
}
