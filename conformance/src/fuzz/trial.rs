//! One request that the fuzzer tries, and what came of it.

use logitmus_analysis::batch::Size;
use logitmus_analysis::features::{self, Feature, Features};
use logitmus_common::prompted::BLANK;
use logitmus_fixtures::http::{Endpoint, Http};
use logitmus_fixtures::{Case, Relation};
use logitmus_protocol::request::Row;
use logitmus_protocol::{Request, Rule};
use logitmus_suite::report::{CaseReport, Verdict};
use logitmus_suite::runner::{Outcome, Runner};
use logitmus_suite::ties;
use serde_json::{Map, json};

#[derive(Clone)]
pub(crate) struct Trial {
    pub request: Request,
    pub relation: Option<Relation>,
    /// Where it is sent, if to a server.
    pub endpoint: Option<Endpoint>,
}

/// Orders trials, the simplest first: sizes, features, seeded rows, the length of the text, and the text.
pub(crate) type Weight = ([usize; 8], String);

impl Trial {
    /// Drops a vocabulary that nothing reads.
    pub(crate) fn new(mut request: Request, relation: Option<Relation>) -> Self {
        logitmus_coverage::tidy(&mut request);
        Self { request, relation, endpoint: None }
    }

    pub(crate) fn features(&self) -> Features {
        use Feature::{Eos, LargeVocabulary, Long, SeveralEos, Special, Text};
        let mut features = features::of(&self.request);
        // No request to a server is without these.
        if self.request.model().is_some_and(|model| model.is_prompted()) {
            features.retain(|it| ![Eos, SeveralEos, Text, Special, Long, LargeVocabulary].contains(it));
        }
        features
    }

    pub(crate) fn weight(&self) -> Weight {
        let size = Size::of(&self.request);
        let (steps, text) = (size.steps, serde_json::to_string(&self.request).expect("a request is JSON"));
        let is_seeded = self.request.model().is_some_and(|model| matches!(model.default, Row::Seeded { .. }));
        let (width, features) = (size.beam_width.unwrap_or(0), self.features().len());
        // A script's blanks have as many digits as its cues, so what it names counts in place of nodes.
        let nodes = match &self.request {
            Request::Generate(it) if it.model.is_prompted() => {
                it.prompts.concat().iter().filter(|&&it| it != BLANK).count()
            }
            _ => size.nodes,
        };
        ([width, steps, size.batch, nodes, size.vocab_size, features, is_seeded.into(), text.len()], text)
    }

    pub(crate) fn case(&self, id: String, purpose: String, rule: Rule) -> Case {
        Case {
            id,
            purpose,
            rules: vec![rule],
            forces: Vec::new(),
            exact: false,
            link: None,
            request: Some(self.request.clone()),
            generate: None,
            before: Vec::new(),
            relation: self.relation,
            scale: false,
            expect: None,
            http: self.endpoint.map(|endpoint| Http {
                endpoint: Some(endpoint),
                with: Map::from_iter([("stream_options".into(), json!({"include_usage": true}))]),
                ..Http::default()
            }),
            crowd: Vec::new(),
        }
    }

    /// Runs it as `run` would. None if what it shows would be unfair to a correct engine.
    pub(crate) fn run(&self, runner: &mut Runner) -> Option<Outcome> {
        if !ties::is_clear(&runner.judge, &self.request) {
            return None;
        }
        let mut case = self.case(String::new(), String::new(), Rule::RequestValidIsAnswered);
        // A request that runs out of tokens tests these instead.
        case.rules.extend([Rule::SampleNothingAllowed, Rule::BeamDiesAlone]);
        let outcome = runner.run_without_narrowing(&case);
        let was_refused = outcome.report.breaks(Rule::RequestValidIsAnswered.id());
        (!(was_refused && ties::may_run_dry(&runner.judge, &self.request))).then_some(outcome)
    }
}

/// The first rule that a case breaks, or the kind of its error. Shrinking keeps it.
pub(crate) fn fault(report: &CaseReport) -> Option<String> {
    if report.verdict != Verdict::Error {
        return report.findings.first().map(|finding| finding.rule.clone());
    }
    // The first words of a message say what happened; the later ones hold sizes and ids.
    let kind = report.message.as_deref().unwrap_or_default().split([':', '\n']).next().unwrap_or_default();
    let words = kind.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    Some(format!("error.{}", Vec::from_iter(words.take(4)).join("-").to_lowercase()))
}
