//! For each bug of a baseline, a request that shows it, with the right answer and the engine's.

use logitmus_fixtures::Case;
use logitmus_oracle::Oracle;
use logitmus_protocol::{Backend, Profile, Reply, Request, Rule};
use logitmus_suite::baseline::Baseline;
use logitmus_suite::messages;
use logitmus_suite::report::Bug;
use logitmus_suite::runner::{Outcome, Runner};
use logitmus_suite::show;
use serde_json::{Value, json};

use crate::explain::{brief, fields, sequence};
use crate::fuzz::shrunk;
use crate::matrix::literal;

/// A request of more characters than this is shrunk, unless the bug has a smaller case.
const READABLE: usize = 900;
/// A longer answer is left out, since the findings say where it is wrong.
const LONGEST_ANSWER: usize = 300;

/// The case to show a bug by: its example if that is readable, or else the smallest with the fewest other bugs.
pub(crate) fn plainest_case<'a>(baseline: &Baseline, id: &str, corpus: &'a [Case]) -> Option<&'a Case> {
    let (ids, example) = (baseline.cases_of(id), baseline.bugs[id].example.as_deref());
    corpus.iter().filter(|case| ids.contains(&case.id.as_str())).min_by_key(|case| {
        let size = size(&case.request());
        let is_the_example = example == Some(&case.id) && (size <= READABLE || case.http.is_some());
        (
            !is_the_example,
            baseline.bugs_of(&case.id).len(),
            !(case.crowd.is_empty() && case.before.is_empty()),
            size,
        )
    })
}

fn size(request: &Request) -> usize {
    let mut wire = json!(request);
    // Its tokens are single bytes and the pieces of one text, which the findings quote.
    if has_a_schema(request) {
        wire["vocabulary"].take();
    }
    wire.to_string().len()
}

fn has_a_schema(request: &Request) -> bool {
    request.constraints().any(|constraint| constraint.schema().is_some())
}

pub(crate) struct Reproduction {
    case: Case,
    pub outcome: Outcome,
}

impl Reproduction {
    /// None if the case does not fail.
    pub(crate) fn of(case: &Case, runner: &mut Runner, must_stop: &dyn Fn() -> bool) -> Option<Self> {
        let (outcome, request) = (runner.run(case), case.request());
        if !outcome.report.is_fault() {
            return None;
        }
        let is_too_large = size(&request) > READABLE
            && case.http.is_none()
            && case.before.is_empty()
            && !has_a_schema(&request);
        Some(match is_too_large.then(|| shrunk(runner, case, must_stop)).flatten() {
            Some((trial, mut outcome)) if trial.request != *request => {
                outcome.report.id = format!("{}, shrunk", case.id);
                Self { case: trial.case(String::new(), String::new(), Rule::RequestValidIsAnswered), outcome }
            }
            _ => Self { case: case.clone(), outcome },
        })
    }

    /// A section of Markdown. `curls` stand for the request to a server.
    pub(crate) fn section(&self, bug: &Bug, profile: &Profile, curls: &str) -> String {
        let request = self.case.request();
        let mut lines = match self.case.http {
            Some(_) => Vec::from_iter(curls.lines().map(|line| line.trim().to_owned())),
            None => fields("", &json!(request)),
        };
        // The findings quote the text that a matcher was given.
        if has_a_schema(&request) && matches!(*request, Request::Matcher(_)) {
            lines.retain(|line| line.starts_with("constraint"));
        }
        let turns = self.case.sequence();
        let sent = self.outcome.member.map_or(turns.len(), |failed| failed + 1).min(turns.len());
        lines.extend(
            self.case.http.is_none().then(|| sequence::lines(&self.case, sent)).into_iter().flatten(),
        );
        let request = turns[..sent].last().map_or(request, Case::request);
        lines.push(String::new());
        lines.extend(messages::findings(&self.outcome.report).lines().take(12).map(String::from));
        // The findings give a mask as a set, which is plainer than its words.
        let has_masks = matches!(*request, Request::Matcher(_) | Request::DraftTree(_));
        if self.case.http.is_none() && !has_a_schema(&request) && !has_masks {
            let right = Oracle::new(profile.clone()).call(&request);
            let answers = short(&right).zip(self.outcome.reply.as_ref().and_then(short));
            lines.extend(answers.into_iter().flat_map(|(right, given)| {
                [String::new(), format!("a right answer: {right}"), format!("the engine's:   {given}")]
            }));
        }
        let block = lines.iter().map(|line| format!("    {}", show::line(line)).trim_end().to_owned() + "\n");
        format!("\n## {}\n\n{}", literal(&bug.title.replace('`', "")), String::from_iter(block))
    }
}

fn short(reply: &Reply) -> Option<String> {
    let mut wire = json!(reply);
    if let Some(result) = wire.get_mut("result").and_then(Value::as_object_mut) {
        result.shift_remove("observed");
    }
    let answer = wire.get("result").unwrap_or(&wire);
    (answer.to_string().len() <= LONGEST_ANSWER).then(|| brief(answer, LONGEST_ANSWER))
}
