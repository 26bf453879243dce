//! Command lines as a CI job has them, on a few cases and an engine with several defects at once.

use std::io;
use std::sync::LazyLock;

use logitmus::profile::Score;
use logitmus::reply::Output;
use logitmus::{Answer, Backend, Dtype, Oracle, Profile, ProfileSource, Real, Reply, Request};
use logitmus_fixtures::Case;
use serde_json::json;

use crate::{Desk, Ran, SWITCH};

/// The first has a vocabulary of 8192, and the second a small one.
pub(crate) const BOTH: [&str; 2] = [SWITCH, "beam/parent-switch/both-from-second"];
pub(crate) const HOSTILE: &str = "<script>alert(1)</script> \"]]> & | `x` [a](b)\n\u{1b}\u{ffff}";

/// The oracle, but for a comma-separated list of defects.
pub(crate) struct Fake(pub(crate) String);

impl Backend for Fake {
    fn call(&mut self, request: &Request) -> Reply {
        let has = |defect| self.0.split(',').any(|it| it == defect);
        let mut profile = Profile::default();
        if has("sums") {
            profile.beam.score = Score::Sum;
        }
        let mut reply = Oracle::new(profile.clone()).call(request);
        let is_large = matches!(request, Request::BeamSearch(search) if search.model.vocab_size == 8192);
        if let Reply::Result(Answer::BeamSearch(answer)) = &mut reply {
            answer.outputs.iter_mut().for_each(|outputs| spoil_outputs(outputs, has));
        }
        match &mut reply {
            Reply::Result(Answer::Hello(greeting)) => {
                greeting.profile = Some(ProfileSource::of(&profile));
                greeting.engine.name = if has("hostile") { HOSTILE } else { "fake" }.into();
                greeting.limits.vocab_size = has("small").then_some(8000);
                if has("few") {
                    greeting.ops.retain(|op| op == "beam_search");
                    (greeting.limits.beam_width, greeting.limits.batch) = (Some(2), Some(1));
                    (greeting.limits.vocab_size, greeting.limits.tokens) = (Some(16), Some(8));
                }
                if has("bf16") {
                    greeting.dtype.sums = Dtype::Bf16;
                }
                greeting.adapter_applies.extend(has("helped").then(|| "stop.strings".into()));
            }
            _ if has("address") && is_large => {
                return Reply::error(format!("bad state at {request:p} (pid={})", std::process::id()));
            }
            _ if has("hostile") && is_large => return Reply::error(HOSTILE),
            Reply::Result(Answer::BeamSearch(answer)) if has("unwatched") => {
                answer.observed = None;
                if has("short") {
                    answer.outputs[0].pop();
                }
            }
            Reply::Result(Answer::DraftTree(answer)) if has("leaky") => answer.mask_after = Some(None),
            Reply::Result(Answer::BeamSearch(answer)) if has("stale") || has("staler") => {
                // The last slot of the last step starts with a token that is not its own.
                let steps = answer.observed.iter_mut().flatten().filter_map(|steps| steps.last_mut());
                for hook in steps.filter_map(|step| step.rows.last_mut()?.hook.as_mut()?.first_mut()) {
                    *hook += if has("stale") { 1000 } else { 999 };
                }
            }
            Reply::Result(Answer::DraftTree(answer)) if has("stale") => {
                answer.masks.iter_mut().flatten().last().into_iter().for_each(|mask| mask[0] ^= 1);
            }
            _ => {}
        }
        reply
    }
}

fn spoil_outputs(outputs: &mut [Output], has: impl Fn(&'static str) -> bool) {
    if has("ties-reversed") {
        outputs.chunk_by_mut(|left, right| left.score == right.score).for_each(<[_]>::reverse);
    }
    let last = outputs.len().saturating_sub(1);
    for (rank, output) in outputs.iter_mut().enumerate().filter(|_| has("low")) {
        let loss = if has("last-lower") && rank == last { 0.6 } else { 0.5 };
        output.score = output.score.map(|score| Real(score.0 - loss + if has("noisy") { 2e-5 } else { 0.0 }));
    }
}

pub(crate) fn serve(defects: &str) {
    logitmus::serve(&mut Fake(defects.into()), io::stdin().lock(), io::stdout()).unwrap();
}

impl Desk {
    /// Runs a command line, in which a last word `@defects` stands for a fake engine. Gives all that it printed.
    #[track_caller]
    pub(crate) fn expect(&self, line: &str, status: i32, phrases: &[&str]) -> String {
        let words = Vec::from_iter(line.split(' '));
        let ran: Ran = match words.split_last() {
            Some((fake, words)) if fake.starts_with('@') => self.with_fake(words, fake),
            _ => self.logitmus(&words),
        };
        ran.assert(status, phrases);
        ran.text
    }

    /// Copies some cases of the suite to `cases.json`, which loads far sooner than all of them.
    pub(crate) fn with_cases(&self, globs: &[&str]) {
        static ALL: LazyLock<Vec<Case>> = LazyLock::new(|| logitmus_fixtures::embedded().unwrap());
        let is_wanted =
            |case: &&Case| globs.iter().any(|glob| wildmatch::WildMatch::new(glob).matches(&case.id));
        let cases = Vec::from_iter(ALL.iter().filter(is_wanted));
        self.write("cases.json", &json!({"format": 1, "cases": cases}).to_string());
    }

    #[track_caller]
    pub(crate) fn run(&self, words: &str, status: i32, phrases: &[&str]) -> String {
        self.expect(&format!("run --fixtures cases.json {words}"), status, phrases)
    }

    /// Each element of a JUnit file that says how a test went, with its message.
    pub(crate) fn outcomes(&self, name: &str) -> Vec<String> {
        let text = self.read(name);
        let document = roxmltree::Document::parse(&text).unwrap();
        let outcome = |node: roxmltree::Node| {
            Some(format!("{}: {}", node.tag_name().name(), node.attribute("message")?))
        };
        document.descendants().filter_map(outcome).collect()
    }
}
