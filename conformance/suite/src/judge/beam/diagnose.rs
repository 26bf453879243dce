//! Explains outputs that no lawful run gives, by where they first part from the oracle's.

use std::collections::HashSet;

use logitmus_analysis::trace::{Fate, Step, Trace};
use logitmus_oracle::beam::ties::Standing;
use logitmus_oracle::beam::{Finished, Stop};
use logitmus_protocol::reply::{Finish, ObservedStep};
use logitmus_protocol::{Refusal, Rule};

use super::observed::is_watched;
use super::resolve::histories_of;
use super::{Prompt, Returned};
use crate::judge::{Finding, Hearing};
use crate::show;

impl Hearing<'_> {
    pub(super) fn diagnose(
        &mut self,
        prompt: &Prompt,
        returned: &[Returned],
        observed: &[ObservedStep],
    ) -> Result<(), Refusal> {
        let trace = Trace::of(prompt.search, prompt.tokens)?;
        let Replayed { mut findings, lawful, finished } = prompt.replay_all(returned);
        // A sequence that breaks a rule by itself is the plainest evidence. Failing that, the earliest is.
        if findings.is_empty() {
            let histories: Vec<_> = trace.steps.iter().map(|(step, _)| histories_of(&step.parents)).collect();
            findings.extend(prompt.watch(&histories, observed, returned, false));
            let held_every_beam = findings.is_empty() && is_watched(observed);
            findings.push(prompt.first_departure(&trace, &finished));
            findings.extend(prompt.never_pooled(&trace, &finished).filter(|_| held_every_beam));
        } else {
            findings.extend(returned.iter().find_map(|one| prompt.outlived_death(one)));
        }
        findings.into_iter().for_each(|finding| self.exam.find_with(finding, []));

        let earlier_lines = self.exam.snapshot.len();
        self.lawful_outputs(prompt, &lawful, &finished);
        self.exam.snapshot.truncate(earlier_lines);
        // Even the score of an unlawful sequence is computed with rounding.
        let steps = prompt.search.request.max_new_tokens;
        let divisors =
            [1, steps].map(|length| prompt.search.rules.divisor(prompt.tokens, length, Finish::Length));
        let unit = Standing { value: 1.0, divisor: divisors.into_iter().fold(1.0, f64::min), steps };
        self.exam.noise = self.exam.noise.max(2.0 * prompt.tolerance.of_reported(unit));
        // Sorted, since near ties may come in either order.
        let mut lines: Vec<String> = returned.iter().map(|one| prompt.snapshot_line(one)).collect();
        lines.sort();
        self.exam.snapshot.push(format!("{}{} returned", prompt.within, lines.len()));
        self.exam.snapshot.extend(lines);
        Ok(())
    }
}

/// The outputs, each held to the rules that it could break whatever the search did.
pub(super) struct Replayed<'a> {
    pub findings: Vec<Finding>,
    /// Those that break none, and their true scores.
    pub lawful: Vec<Returned<'a>>,
    pub finished: Vec<Finished>,
}

impl Prompt<'_> {
    pub(super) fn replay_all<'a>(&self, returned: &[Returned<'a>]) -> Replayed<'a> {
        let (mut findings, mut lawful, mut finished) = (Vec::new(), Vec::new(), Vec::new());
        let mut distinct = HashSet::new();
        for one in returned {
            match self.replay(one) {
                Err(finding) => findings.push(finding),
                Ok(_) if !distinct.insert(&one.tokens) => {
                    let finding = Finding::new(
                        Rule::BeamNoDuplicates,
                        self.place(one.rank),
                        "a new sequence",
                        format_args!("{} again", show::list(&one.tokens)),
                    );
                    findings.push(finding);
                }
                Ok(replayed) => {
                    lawful.push(Returned { tokens: one.tokens.clone(), ..*one });
                    finished.push(replayed);
                }
            }
        }
        Replayed { findings, lawful, finished }
    }

    fn snapshot_line(&self, returned: &Returned) -> String {
        let output = returned.output;
        let finish = output.finish.map(|finish| format!(" {finish}")).unwrap_or_default();
        let score = output.score.map(|score| format!(" {}", show::real(score.0))).unwrap_or_default();
        format!("{}{:?}{finish}{score}", self.within, output.tokens)
    }

    /// A sequence that a short list lacks cannot have been evicted. If its beam was live, it was not let in.
    fn never_pooled(&self, trace: &Trace, returned: &[Finished]) -> Option<Finding> {
        let lost = trace.result.iter().find(|due| returned.iter().all(|one| one.tokens != due.tokens))?;
        let place = format!("{}step {}", self.within, lost.tokens.len());
        let expected = format!("{} among the finished hypotheses", show::list(&lost.tokens));
        (returned.len() < self.search.request.returned())
            .then(|| Finding::new(Rule::BeamFinishers, place, expected, "a list that has room, and lacks it"))
    }

    /// For distinct, lawful sequences that are not the oracle's result.
    fn first_departure(&self, trace: &Trace, returned: &[Finished]) -> Finding {
        let spell = |finished: &Finished| {
            format!("{} at {}", show::list(&finished.tokens), show::real(finished.score))
        };
        let lacks = |list: &[Finished], one: &Finished| list.iter().all(|other| other.tokens != one.tokens);
        let lost = trace.result.iter().find(|due| lacks(returned, due));
        let strangers = || returned.iter().filter(|one| lacks(&trace.result, one));
        let expected = lost.map_or("nothing more".into(), spell);

        let departures = strangers().filter_map(|stranger| Some((stranger, departure(trace, stranger)?)));
        if let Some((stranger, (number, rule, cause))) = departures.min_by_key(|(_, (number, ..))| *number) {
            return Finding::new(
                rule,
                format_args!("{}step {number}", self.within),
                expected,
                spell(stranger),
            )
            .because(cause);
        }

        let saw = strangers()
            .next()
            .map_or(format!("only {} of {} sequences", returned.len(), trace.result.len()), spell);
        let number = lost.map_or(trace.steps.len(), |lost| lost.tokens.len());
        let had_death = trace.steps[..number].iter().any(|(step, _)| !step.died.is_empty());
        let (rule, cause) =
            if lost.is_some() && !returned.is_empty() && returned.iter().all(|one| one.tokens.len() < number)
            {
                (Rule::BeamStopTest, "no returned sequence is as long as this step")
            } else if had_death {
                (Rule::BeamDiesAlone, "it is lost after another beam had no candidate")
            } else {
                (Rule::BeamPoolKeepsBest, "a better sequence never finished, or was evicted")
            };
        Finding::new(rule, format_args!("{}step {number}", self.within), expected, saw).because(cause)
    }
}

/// The step at which the oracle let go of a sequence before it could finish, with the rule and the cause.
fn departure(trace: &Trace, stranger: &Finished) -> Option<(usize, Rule, String)> {
    let tokens = &stranger.tokens;
    let finishes = |step: &Step| {
        let is_it =
            |parent: usize, token| tokens.split_last() == Some((&token, &step.parents[parent].tokens));
        step.ranked.iter().any(|it| it.fate == Fate::Finished && is_it(it.parent, it.token))
    };
    trace.steps.iter().take(tokens.len()).find_map(|(step, _)| {
        let (number, stem) = (step.number, &tokens[..step.number]);
        let is_live = step.live.iter().any(|beam| beam.tokens == stem);
        let (rule, cause) = if is_live && step.stop == Some(Stop::StopTest) {
            (Rule::BeamStopTest, "the search goes on after its stop test holds".into())
        } else if is_live || finishes(step) {
            return None;
        } else if number == tokens.len() {
            (Rule::BeamFinishers, "it finishes though it does not rank high enough".into())
        } else {
            (Rule::BeamBestCandidates, format!("{} is not among the best candidates", show::list(stem)))
        };
        Some((number, rule, cause))
    })
}
