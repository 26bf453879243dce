//! Tests the suite itself: it must catch each planted fault, and accuse no lawful engine.

pub(crate) mod servers;
mod text;
mod variants;

use anyhow::Context;
use logitmus_analysis::batch::Size;
use logitmus_fixtures::Case;
use logitmus_planted::{Engine, Fault};
use logitmus_server::Bug;
use logitmus_suite::budget;
use logitmus_suite::report::{CaseReport, Verdict};
use logitmus_suite::runner::Runner;
use rayon::prelude::*;
use serde::Serialize;

pub(crate) use variants::{Variant, variants};

/// The magnitude from which a case is large: 256.
const LARGE: u32 = 2;
/// In a quick run, a variant takes one in so many large cases.
const HANDS: usize = 6;

#[derive(Serialize)]
pub(crate) struct Results {
    pub faults: Vec<Hunt>,
    pub variants: Vec<Trial>,
}

/// A fault of the planted engine, or a bug of the reference server.
#[derive(Serialize)]
pub(crate) struct Quarry {
    pub name: String,
    pub kind: &'static str,
    pub source: &'static str,
    pub rule: &'static str,
    pub description: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<&'static str>,
}

/// What the cases made of one fault.
#[derive(Serialize)]
pub(crate) struct Hunt {
    #[serde(flatten)]
    pub quarry: Quarry,
    /// Cases that fail under its rule, and do not once it is switched off.
    pub caught_by: Vec<String>,
    /// The cases that failed until enough had caught it, and that pass once it is switched off.
    pub failures: usize,
    /// Those of them that name another rule first, each with that rule.
    pub named_wrongly: Vec<String>,
    /// For a fault that was missed, a case that fails all the same, and what it blames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misblamed: Option<String>,
}

/// What the cases made of one lawful variant.
#[derive(Serialize)]
pub(crate) struct Trial {
    pub name: String,
    pub passed: usize,
    pub unsupported: usize,
    /// The cases that failed, or ended in an error.
    pub accusations: Vec<CaseReport>,
}

impl Results {
    /// Stops sending cases to a fault once `enough` have caught it.
    pub(crate) fn of(
        cases: &[&Case],
        faults: &[&'static Fault],
        variants: &[Variant],
        enough: usize,
    ) -> anyhow::Result<Self> {
        // Each is sent many times, so recipes are drawn once.
        let drawn = |&case: &&Case| match case.before[..] {
            [] => Case { request: Some(case.request().into_owned()), generate: None, ..case.clone() },
            // Its changes may be to the recipe.
            _ => case.clone(),
        };
        let mut cases: Vec<Case> = cases.par_iter().map(drawn).collect();
        cases.sort_by_cached_key(magnitude);
        // Large cases take most of the time, so a quick run deals them out among the variants.
        let dealt_from =
            if enough == 1 { cases.partition_point(|case| magnitude(case) < LARGE) } else { cases.len() };
        let share = |turn: usize| {
            cases[..dealt_from].iter().chain(cases[dealt_from..].iter().skip(turn % HANDS).step_by(HANDS))
        };
        Ok(Self {
            faults: faults
                .par_iter()
                .with_max_len(1)
                .map(|fault| hunt(&cases, fault, enough))
                .collect::<anyhow::Result<_>>()?,
            variants: variants
                .par_iter()
                .enumerate()
                .with_max_len(1)
                .map(|(turn, variant)| trial(share(turn), variant))
                .collect::<anyhow::Result<_>>()?,
        })
    }

    pub(crate) fn add_server_bugs(
        &mut self,
        cases: &[Case],
        bugs: &[&'static Bug],
        enough: usize,
    ) -> anyhow::Result<()> {
        let hunts = bugs.par_iter().with_max_len(1).map(|bug| servers::hunt(cases, bug, enough));
        self.faults.extend(hunts.collect::<anyhow::Result<Vec<_>>>()?);
        Ok(())
    }

    /// How many cases name a fault's own rule first, of how many that catch one, and of how many that fail.
    pub(crate) fn first_rule_right(&self) -> [usize; 3] {
        let counts: [fn(&Hunt) -> usize; 3] =
            [|it| it.failures - it.named_wrongly.len(), |it| it.caught_by.len(), |it| it.failures];
        counts.map(|count| self.faults.iter().map(count).sum())
    }

    pub(crate) fn is_success(&self) -> bool {
        self.faults.iter().all(|hunt| !hunt.caught_by.is_empty())
            && self.variants.iter().all(Trial::is_cleared)
    }
}

impl Trial {
    fn is_cleared(&self) -> bool {
        self.accusations.is_empty() && self.passed > 0
    }
}

/// The engine with the fault, or the lawful variant, of this name.
pub fn engine(name: &str) -> anyhow::Result<Engine> {
    let lawful = variants()?.into_iter().find(|variant| variant.name == name).map(|variant| variant.engine);
    Fault::named(name).map(Engine::with_fault).or(lawful).with_context(|| {
        format!(
            "there is no injected bug or conforming variant {name:?}; `logitmus selftest --list` shows the names"
        )
    })
}

fn hunt(cases: &[Case], fault: &'static Fault, enough: usize) -> anyhow::Result<Hunt> {
    let engine = Engine::with_fault(fault);
    let runners = [Runner::greet(engine.clone(), None)?, Runner::greet(engine.mended(), None)?];
    let quarry = Quarry {
        name: fault.name(),
        kind: fault.kind.description(),
        source: fault.source.description(),
        rule: fault.rule,
        description: fault.description,
        link: fault.link,
    };
    let cases = cases.iter().filter(|case| fault.ops.contains(&case.request().op()));
    Ok(Hunt::of(quarry, runners, cases.collect(), enough))
}

impl Hunt {
    fn of(
        quarry: Quarry,
        [mut faulty, mut mended]: [Runner; 2],
        mut cases: Vec<&Case>,
        enough: usize,
    ) -> Self {
        // Cases that cite the rule are the likeliest to catch it.
        cases.sort_by_key(|case| case.rules.iter().all(|rule| rule.id() != quarry.rule));
        let (mut caught_by, mut failures, mut named_wrongly) = (Vec::new(), 0, Vec::new());
        for case in cases {
            let report = faulty.run(case).report;
            if !report.is_fault() || mended.run(case).report.is_fault() {
                continue;
            }
            failures += 1;
            let blamed = report.findings.first().map_or("an error", |finding| &finding.rule);
            named_wrongly.extend((blamed != quarry.rule).then(|| format!("{} reports {blamed}", report.id)));
            caught_by.extend(report.breaks(quarry.rule).then_some(report.id));
            if caught_by.len() == enough {
                break;
            }
        }
        let misblamed = named_wrongly.first().filter(|_| caught_by.is_empty()).cloned();
        Self { quarry, caught_by, failures, named_wrongly, misblamed }
    }
}

/// The order of a case's size.
fn magnitude(case: &Case) -> u32 {
    let size = Size::of(&case.request());
    let draws = budget::draws(&case.request()).map_or(0, |(count, each)| count * each);
    let work = size.vocab_size * size.beam_width.unwrap_or(1) * size.batch + size.tokens + size.nodes + draws;
    work.checked_ilog(16).unwrap_or(0)
}

fn trial<'a>(cases: impl Iterator<Item = &'a Case>, variant: &Variant) -> anyhow::Result<Trial> {
    let mut runner = Runner::greet(variant.engine.clone(), None)?;
    let mut trial = Trial { name: variant.name.clone(), passed: 0, unsupported: 0, accusations: Vec::new() };
    for report in cases.map(|case| runner.run(case).report) {
        match report.verdict {
            Verdict::Pass => trial.passed += 1,
            Verdict::Unsupported => trial.unsupported += 1,
            Verdict::Fail | Verdict::Error => trial.accusations.push(report),
        }
    }
    Ok(trial)
}
