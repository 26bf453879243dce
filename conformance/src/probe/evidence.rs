//! The engine's replies, each asked for once, and how well a profile accounts for them.

use std::collections::HashMap;

use anyhow::{bail, ensure};
use logitmus_analysis::batch::Size;
use logitmus_fixtures::Case;
use logitmus_protocol::request::ConstraintSpec;
use logitmus_protocol::{Greeting, Profile, Reply, Request};
use logitmus_suite::judge::{Judge, Judgement};
use logitmus_suite::link::{Breakdown, ErrorKind};
use logitmus_suite::runner::Runner;

use super::relevance::Relevance;
use crate::interrupt;

/// Each reply is judged hundreds of times, so only small cases are asked, and only so many of an operation.
const MOST_WORK: usize = 1 << 15;
const MOST_REPLIES: usize = 400;

pub(crate) struct Exhibit<'a> {
    pub case: &'a Case,
    pub request: Request,
    pub reply: Reply,
    relevance: Relevance,
}

pub(crate) struct Evidence<'a> {
    greeting: Greeting,
    pub exhibits: Vec<Exhibit<'a>>,
    /// The cases that ended in an error, with its message. They show nothing about a choice.
    pub errors: Vec<(&'a Case, String)>,
}

/// What the judge says of one reply under one profile.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    /// The reply is too close to call under this profile.
    pub is_undecided: bool,
    pub broken_rules: usize,
    pub untested_rules: usize,
}

impl Fit {
    pub(crate) fn passes(self) -> bool {
        self.broken_rules == 0
    }
}

/// A profile, and the fit of each exhibit under it.
pub(crate) struct Hypothesis {
    pub profile: Profile,
    pub fits: Vec<Fit>,
}

impl Hypothesis {
    pub(crate) fn failures(&self) -> usize {
        self.fits.iter().filter(|fit| !fit.passes()).count()
    }

    /// Lower is better. While several choices are wrong, mending one may mend no whole reply.
    pub(crate) fn misfit(&self) -> (usize, usize) {
        (self.failures(), self.fits.iter().map(|fit| fit.broken_rules).sum())
    }
}

impl<'a> Evidence<'a> {
    pub(crate) fn gather(runner: &mut Runner, cases: &[&'a Case]) -> anyhow::Result<Self> {
        let mut evidence =
            Self { greeting: runner.judge.greeting.clone(), exhibits: Vec::new(), errors: Vec::new() };
        evidence.ask(runner, cases)?;
        Ok(evidence)
    }

    /// Asks the cases that are written to tell choices apart, and then the smallest others.
    pub(crate) fn ask(&mut self, runner: &mut Runner, cases: &[&'a Case]) -> anyhow::Result<()> {
        // A sequence is for what earlier requests leave, which is no choice.
        let single = cases.iter().filter(|case| case.before.is_empty());
        let mut asked: Vec<_> = single.map(|&case| (case, case.request())).collect();
        asked
            .retain(|(_, request)| !matches!(**request, Request::ApplyMask(_)) && work(request) <= MOST_WORK);
        asked.retain(|(_, request)| !request.constraints().any(is_slow_to_compile));
        asked.sort_by_cached_key(|(case, request)| {
            (!case.forces.iter().any(|claim| claim.starts_with("choice:")), work(request))
        });
        let mut answered: HashMap<&str, usize> = HashMap::new();
        for (case, request) in asked {
            let count = answered.entry(request.op()).or_default();
            if *count == MOST_REPLIES {
                continue;
            }
            runner.turn_to(case);
            match runner.reply(&request) {
                Ok(reply @ (Reply::Result(_) | Reply::Rejected(_))) => {
                    *count += 1;
                    self.exhibits.push(Exhibit {
                        case,
                        relevance: Relevance::of(&request),
                        request: request.into_owned(),
                        reply,
                    });
                }
                Err(Judgement::Error(Breakdown { kind: ErrorKind::NotRestarted, message }))
                    if !interrupt::happened() =>
                {
                    bail!("{message}")
                }
                Ok(Reply::Error { message }) | Err(Judgement::Error(Breakdown { message, .. })) => {
                    self.errors.push((case, message))
                }
                _ => {}
            }
            ensure!(!interrupt::happened(), "interrupted");
        }
        Ok(())
    }

    pub(crate) fn weigh(&self, profile: Profile) -> Hypothesis {
        let judge = self.judge(profile);
        let fits = self.exhibits.iter().map(|exhibit| exhibit.fit(&judge)).collect();
        Hypothesis { profile: judge.profile, fits }
    }

    /// Weighs a profile that is near one already weighed. None once it is sure to fail over `most` replies.
    pub(crate) fn weigh_near(&self, known: &Hypothesis, profile: Profile, most: usize) -> Option<Hypothesis> {
        let (judge, mut fits, mut failures) = (self.judge(profile), known.fits.clone(), 0);
        // Those that fail already most likely fail again, which ends the work soonest.
        let mut order = Vec::from_iter(0..fits.len());
        order.sort_by_key(|&index| fits[index].passes());
        for index in order {
            let exhibit = &self.exhibits[index];
            if exhibit.relevance.may_differ(&known.profile, &judge.profile) {
                fits[index] = exhibit.fit(&judge);
            }
            failures += usize::from(!fits[index].passes());
            if failures > most {
                return None;
            }
        }
        Some(Hypothesis { profile: judge.profile, fits })
    }

    fn judge(&self, profile: Profile) -> Judge {
        Judge { greeting: self.greeting.clone(), profile, is_bit_exact: false }
    }
}

impl Exhibit<'_> {
    fn fit(&self, judge: &Judge) -> Fit {
        match judge.judge(&self.request, self.case.exact, &self.reply) {
            Judgement::Examined(exam) => Fit {
                broken_rules: exam.findings.len(),
                untested_rules: exam.untested.len(),
                is_undecided: false,
            },
            // A profile earns nothing by a reply that cannot be judged under it.
            _ => Fit { broken_rules: 1, untested_rules: 0, is_undecided: true },
        }
    }
}

/// The judge compiles a constraint each time. These take long, and show no choice that others do not.
fn is_slow_to_compile(constraint: &ConstraintSpec) -> bool {
    constraint.schema().is_some()
        || matches!(constraint.innermost(), ConstraintSpec::Regex { pattern } if pattern.contains('{'))
}

/// Roughly the logits that judging a reply takes.
fn work(request: &Request) -> usize {
    let size = Size::of(request);
    let rows = match request {
        Request::BeamSearch(it) => [it.beam_width, it.max_new_tokens],
        Request::Generate(it) => [it.count, it.max_new_tokens],
        Request::Sample(it) => [it.count, 1],
        Request::Verify(it) => [it.count, size.nodes],
        _ => [1, size.nodes],
    };
    [size.vocab_size, size.batch]
        .into_iter()
        .chain(rows)
        .fold(1, |work, factor| factor.max(1).saturating_mul(work))
}
