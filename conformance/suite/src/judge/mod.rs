//! Holds a reply against the specification, under the engine's profile and within its tolerance.

mod acceptance;
mod bans;
mod beam;
mod chain;
mod ending;
mod exact;
mod fill;
mod finding;
mod forced;
mod frequencies;
mod generate;
mod masks;
pub(crate) mod message;
mod output;
mod pooled;
pub(crate) mod precedence;
mod process;
mod sample;
mod schema;
mod subjects;
mod tokens;
mod tree;
mod verify;

use logitmus_analysis::batch::Size;
use logitmus_oracle::Oracle;
use logitmus_protocol::request::ConstraintSpec;
use logitmus_protocol::{Answer, Code, Greeting, Profile, Refusal, Reply, Request, Rule, known};

use crate::link::{Breakdown, ErrorKind, Flaw, Heard};
pub(crate) use beam::FILLER_SUM;
pub use finding::{Examination, Finding};
pub(crate) use output::Shown;
pub use pooled::Power;
pub(crate) use schema::space;

pub struct Judge {
    pub greeting: Greeting,
    pub profile: Profile,
    /// Built-in backends must also equal the oracle bit for bit.
    pub is_bit_exact: bool,
}

pub enum Judgement {
    Examined(Box<Examination>),
    /// Nothing was put to the test, and why.
    Unsupported(String),
    Error(Breakdown),
}

/// One case before the judge.
struct Hearing<'a> {
    greeting: &'a Greeting,
    profile: &'a Profile,
    /// The case sits on a threshold that every format computes exactly.
    is_exact: bool,
    /// Some mask is wrong about more than EOS, which then has no fault of its own.
    has_wrong_mask: bool,
    exam: Examination,
}

impl Judge {
    pub(crate) fn judge_heard(&self, request: &Request, is_exact: bool, heard: &Heard) -> Judgement {
        let mut judgement = self.judge(request, is_exact, &heard.reply);
        if let Judgement::Examined(exam) = &mut judgement {
            for Flaw { place, expected, saw } in &heard.flaws {
                exam.find(Finding::new(Rule::ProtocolReplyShape, place, expected, saw));
            }
        }
        judgement
    }

    pub fn judge(&self, request: &Request, is_exact: bool, reply: &Reply) -> Judgement {
        let (as_sent, request) = (request, &*request.under(&self.profile));
        let mut hearing = Hearing {
            greeting: &self.greeting,
            profile: &self.profile,
            is_exact,
            has_wrong_mask: false,
            exam: Examination::default(),
        };
        let oracle = || Oracle::new(self.profile.clone()).answer(request);
        let unsupported = match reply.known() {
            known::Reply::Result(answer) => {
                let outcome =
                    hearing.examine(request, &forced::with_every_split(&self.profile, request, answer));
                if outcome.is_ok() {
                    hearing.note_an_answer(request);
                }
                if outcome.is_ok() && self.is_bit_exact && hearing.exam.findings.is_empty() {
                    exact::compare(&mut hearing.exam, oracle(), answer);
                }
                outcome.err().and_then(|refusal| hearing.missed_refusal(as_sent, &refusal))
            }
            known::Reply::Rejected(given) => hearing.weigh_refusal(request, given, oracle().err()),
            known::Reply::Unsupported { field, message } => Some(format!("{field}: {message}")),
            known::Reply::Error { message } => {
                return Judgement::Error(Breakdown { kind: ErrorKind::Reported, message: message.clone() });
            }
        };
        let mut exam = hearing.exam;
        if let Some(why) = unsupported.or(exam.undecided.take().filter(|_| exam.findings.is_empty())) {
            return Judgement::Unsupported(why);
        }
        for rule in self.greeting.adapter_applies.iter().filter_map(|id| Rule::from_id(id)) {
            exam.leave_untested(rule, "the adapter applies it, not the engine");
        }
        Judgement::Examined(exam.into())
    }
}

impl Hearing<'_> {
    /// The error is the refusal that the request should have got.
    fn examine(&mut self, request: &Request, answer: &Answer) -> Result<(), Refusal> {
        if let (Request::Matcher(matcher), Answer::Matcher(answer)) = (request, answer) {
            matcher.fill.iter().for_each(|fill| self.stray_writes(fill, matcher.vocab_size, answer));
        }
        match request.constraint().and_then(ConstraintSpec::schema) {
            Some(schema) => self.by_bounds(schema, request, answer),
            None if request.constraints().any(|it| it.schema().is_some()) => self.row_by_row(request, answer),
            None => self.exactly(request, answer),
        }
    }

    fn exactly(&mut self, request: &Request, answer: &Answer) -> Result<(), Refusal> {
        match (request, answer) {
            (Request::BeamSearch(request), Answer::BeamSearch(answer)) => self.beam_search(request, answer),
            (Request::DraftTree(request), Answer::DraftTree(answer)) => self.draft_tree(request, answer),
            (Request::Process(request), Answer::Process(answer)) => self.process(request, answer),
            (Request::Sample(request), Answer::Sample(answer)) => self.sample(request, answer),
            (Request::Generate(request), Answer::Generate(answer)) => self.generate(request, answer),
            (Request::Verify(request), Answer::Verify(answer)) => self.verify(request, answer),
            (Request::ApplyMask(request), Answer::ApplyMask(answer)) => self.apply_mask(request, answer),
            (Request::Matcher(request), Answer::Matcher(answer)) => self.matcher(request, answer),
            _ => {
                let expected = format!("an answer to {}", request.op());
                self.exam.find(Finding::new(
                    Rule::ProtocolReplyShape,
                    "result",
                    expected,
                    "that of another operation",
                ));
                Ok(())
            }
        }
    }

    /// What holding any answer to the specification checks.
    fn note_an_answer(&mut self, request: &Request) {
        self.exam.check(Rule::ProtocolReplyShape);
        self.exam.check(Rule::RequestValidIsAnswered);
        self.exam.expose(subjects::of(request));
        // Each row is held to the answer that it has alone.
        self.exam.expose((Size::of(request).batch > 1).then_some(Rule::BatchIndependent));
    }

    /// Gives the reason if the case cannot be judged.
    fn missed_refusal(&mut self, request: &Request, due: &Refusal) -> Option<String> {
        if due.code == Code::OverLimit {
            return Some(format!("the case is beyond the oracle's limits: {}", due.message));
        }
        // A choice can change how many tokens a script accepts, and so how many it may roll back.
        if matches!(request, Request::Matcher(_)) && Oracle::default().answer(request).is_ok() {
            return Some(format!("the script is not valid under this profile: {}", due.message));
        }
        let finding = Finding::new(
            rule_of_refusal(request, due),
            "reply",
            format_args!("rejected as {}", due.code),
            "a result",
        );
        self.exam.find(finding.because(format_args!("it does not notice that {}", due.message)));
        None
    }

    /// Gives the reason if the refusal merely declines the case.
    fn weigh_refusal(&mut self, request: &Request, given: &Refusal, due: Option<Refusal>) -> Option<String> {
        let saw = format!("rejected as {}", given.code);
        let finding = match due {
            _ if schema::may_be_refused(request, due.as_ref()) => {
                return Some(format!("the engine refuses this schema: {}", given.message));
            }
            Some(due) if [due.code, Code::EngineRefused].contains(&given.code) => {
                self.exam.check(rule_of_refusal(request, &due));
                self.exam.expose((due.code == Code::InvalidTree).then_some(Rule::RequestInvalidIsRefused));
                // The engine got as far as the step that allows nothing.
                if due.code == Code::NoAllowedToken {
                    self.exam.expose(subjects::of(request));
                }
                return None;
            }
            _ if given.code == Code::OverLimit => {
                return Some(format!("over the engine's limit: {}", given.message));
            }
            None if masks::may_be_refused(request) => {
                return Some(format!("the engine refuses this layout: {}", given.message));
            }
            Some(due) => Finding::new(
                rule_of_refusal(request, &due),
                "reply",
                format_args!("rejected as {}", due.code),
                saw,
            ),
            None => Finding::new(Rule::RequestValidIsAnswered, "reply", "a result", saw),
        };
        self.exam.find(finding.because(format_args!("it says: {}", given.message)));
        None
    }
}

fn rule_of_refusal(request: &Request, refusal: &Refusal) -> Rule {
    match (refusal.code, request) {
        (Code::InvalidTree, Request::DraftTree(tree))
            if tree.next_token.is_empty() && tree.draft_tokens.is_empty() =>
        {
            Rule::TreeEmpty
        }
        (Code::InvalidTree, _) => Rule::TreeMalformedIsRefused,
        (Code::NoAllowedToken, Request::BeamSearch(_)) => Rule::BeamDiesAlone,
        (Code::NoAllowedToken, _) => Rule::SampleNothingAllowed,
        _ => Rule::RequestInvalidIsRefused,
    }
}
