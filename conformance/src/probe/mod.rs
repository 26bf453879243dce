//! Works out an engine's profile: asks once, and judges the replies under one profile after another.

mod choices;
mod evidence;
mod grid;
mod relevance;
mod search;
pub(crate) mod server;
mod support;

use std::sync::LazyLock;

use anyhow::{bail, ensure};
use logitmus_fixtures::Case;
use logitmus_protocol::{Profile, Request};
use logitmus_suite::runner::Runner;

use choices::{Choice, changes, leniency, pairs};
use evidence::{Evidence, Hypothesis};
use support::Support;

/// What a probe found.
pub(crate) struct Probed<'a> {
    pub profile: Profile,
    pub choices: Vec<Conclusion<'a>>,
    pub replies: usize,
    /// The cases whose replies fail even under the profile.
    pub unexplained: Vec<&'a Case>,
    /// The cases that ended in an error.
    pub errors: Vec<&'a Case>,
}

/// What it found about one choice.
pub(crate) struct Conclusion<'a> {
    pub choice: String,
    pub value: String,
    /// The other values that the replies do not rule out. The choice is settled if there is none.
    pub rivals: Vec<String>,
    /// The cases that speak for the value over the alternative that is hardest to rule out.
    pub in_favour: Vec<&'a Case>,
    /// The most replies that pass under one alternative, and not under the value.
    pub against: usize,
}

pub(crate) fn probe<'a>(
    runner: &mut Runner,
    cases: &[&'a Case],
    is_a_server: bool,
) -> anyhow::Result<Probed<'a>> {
    static GRID: LazyLock<Vec<Case>> = LazyLock::new(grid::cases);
    let mut evidence = Evidence::gather(runner, cases)?;
    if evidence.exhibits.iter().any(|exhibit| matches!(exhibit.request, Request::BeamSearch(_))) {
        evidence.ask(runner, &Vec::from_iter(GRID.iter()))?;
    }
    if evidence.exhibits.is_empty() {
        let example = evidence.errors.first().map(|(case, message)| format!("; {} gave: {message}", case.id));
        bail!("the engine answers none of the cases that a probe asks{}", example.unwrap_or_default());
    }
    let mut choices = Choice::all();
    choices.retain(|choice| {
        choice.concerns(&runner.judge.greeting.ops) && (!is_a_server || server::can_show(choice))
    });
    // Each choice of a server shows by itself, and trying them in pairs would take minutes.
    let in_pairs = !is_a_server;
    let best = search::best_profile(&evidence, &choices, in_pairs);
    let (replies, failures) = (best.fits.len(), best.failures());
    ensure!(
        2 * failures <= replies,
        "no profile fits: under the best, {failures} of {replies} replies fail; `logitmus run` shows why"
    );

    let mut conclusions = Vec::from_iter(choices.iter().map(|choice| conclude(&evidence, choice, &best)));
    if in_pairs {
        add_joint_rivals(&evidence, &choices, &best, &mut conclusions);
    }
    let failing =
        evidence.exhibits.iter().zip(&best.fits).filter(|(_, fit)| !fit.passes() && !fit.is_undecided);
    Ok(Probed {
        unexplained: failing.map(|(exhibit, _)| exhibit.case).filter(|case| !grid::has(case)).collect(),
        errors: evidence.errors.iter().map(|(case, _)| *case).filter(|case| !grid::has(case)).collect(),
        profile: if is_a_server {
            server::amended(&runner.judge.profile, &choices, &conclusions)
        } else {
            best.profile
        },
        choices: conclusions,
        replies,
    })
}

fn conclude<'a>(evidence: &Evidence<'a>, choice: &Choice, best: &Hypothesis) -> Conclusion<'a> {
    let supports = Support::of(evidence, choice, best);
    let weakest = supports.iter().map(|it| &it.in_favour).min_by_key(|in_favour| in_favour.len());
    Conclusion {
        choice: choice.id.clone(),
        value: choice.value_in(&best.profile),
        rivals: supports.iter().filter(|it| !it.is_clear()).map(|it| it.alternative.into()).collect(),
        in_favour: weakest.into_iter().flatten().map(|&index| evidence.exhibits[index].case).collect(),
        against: supports.iter().map(|it| it.against).max().unwrap_or(0),
    }
}

/// A value that fails alone may do as well as the best together with a change of a second choice.
fn add_joint_rivals(
    evidence: &Evidence,
    choices: &[Choice],
    best: &Hypothesis,
    conclusions: &mut [Conclusion],
) {
    let mut changes = changes(choices, &best.profile);
    changes.retain(|(_, value)| leniency(value) == 0);
    for (pair, profile) in pairs(choices, &best.profile, &changes) {
        let is_new = |&(index, value): &(usize, &str)| conclusions[index].rivals.iter().all(|it| it != value);
        let new = Vec::from_iter(pair.into_iter().filter(is_new));
        if !new.is_empty() && evidence.weigh_near(best, profile, best.failures()).is_some() {
            new.into_iter().for_each(|(index, value)| conclusions[index].rivals.push(value.into()));
        }
    }
}
