//! Puts cases to a backend, and turns each reply into a verdict.

use anyhow::{Context, bail};
use logitmus_fixtures::{Case, Relation, profiles};
use logitmus_protocol::request::Hello;
use logitmus_protocol::{Answer, Greeting, Profile, ProfileSource, Reply, Request, Rule, spelling, wire};

use crate::judge::{Finding, Judge, Judgement, space};
use crate::link::{Breakdown, Heard, Link};
use crate::picture::Picture;
use crate::reach::beyond_reach;
use crate::report::{CaseReport, Verdict, choices};
use crate::{budget, chat, crowd, narrow, relations, sequence, show};

pub struct Runner {
    link: Box<dyn Link>,
    pub judge: Judge,
}

/// A case's report, and the reply if the engine gave one of its own.
pub struct Outcome {
    pub report: CaseReport,
    pub reply: Option<Reply>,
    /// In a crowd or a sequence, the number of the first member that did not pass.
    pub member: Option<usize>,
}

impl Outcome {
    /// The report, with what only a written report needs, and takes time to work out.
    pub fn in_full(self, case: &Case, judge: &Judge) -> CaseReport {
        let Self { mut report, reply, member } = self;
        let failed = member.and_then(|index| case.sequence().into_iter().nth(index));
        let case = &*budget::fit(&judge.greeting, failed.as_ref().unwrap_or(case)).0;
        match (report.verdict, reply) {
            (Verdict::Pass, Some(reply)) => report.by_choice = choices::relied_on(judge, case, &reply),
            (Verdict::Fail, Some(reply)) => {
                report.picture = Picture::of(&case.request(), &judge.profile, &reply, &report.findings);
            }
            _ => {}
        }
        report
    }
}

impl Runner {
    /// Greets a backend. `profile` overrides the one that it names.
    pub fn greet(mut link: impl Link + 'static, profile: Option<Profile>) -> anyhow::Result<Self> {
        let greeting = match link.ask(&Request::Hello(Hello::default())) {
            Ok(Reply::Result(Answer::Hello(greeting))) => greeting,
            Ok(Reply::Error { message }) | Err(Breakdown { message, .. }) => bail!("no handshake: {message}"),
            Ok(other) => bail!("no handshake: the answer to hello is {}", serde_json::json!(other)),
        };
        if let Some(cause) = wire::protocol_mismatch(greeting.protocol.into()) {
            bail!("the handshake: {cause}");
        }
        if let Some(unknown) = greeting.adapter_applies.iter().find(|id| Rule::from_id(id).is_none()) {
            bail!("the handshake's adapter_applies: {}", Rule::unknown(&show::line(unknown)));
        }
        let draws = |op: &&String| ["sample", "generate", "verify"].contains(&op.as_str());
        if let Some(op) = greeting.draw_budget.keys().find(|op| !draws(op)) {
            bail!("the handshake's draw_budget: `{}` is not sample, generate or verify", show::line(op));
        }
        // An operation that we do not know may be a later version's, unless it is so near one that is not offered.
        let lacking = || Request::OPS.iter().copied().filter(|op| !greeting.ops.iter().any(|it| it == op));
        for op in greeting.ops.iter().filter(|op| *op != "hello" && !Request::OPS.contains(&op.as_str())) {
            if let Some(meant) = spelling::nearest(op, lacking()) {
                let op = show::line(op);
                bail!("the handshake's ops: there is no operation `{op}`; did you mean `{meant}`?");
            }
        }
        let profile = match (profile, &greeting.profile) {
            (Some(profile), _) => profile,
            (None, Some(ProfileSource::Named(name))) => {
                profiles::shipped(&show::line(name)).context("the handshake's profile")?
            }
            (None, Some(ProfileSource::Inline(profile))) => profile.clone(),
            (None, _) => Profile::default(),
        };
        Ok(Self { link: Box::new(link), judge: Judge { greeting, profile, is_bit_exact: false } })
    }

    /// Judges a case, and if it fails, asks smaller requests to find what the failure depends on.
    pub fn run(&mut self, case: &Case) -> Outcome {
        self.run_with(case, true)
    }

    /// For a caller that shrinks a failure itself. Only the rows of a small batch are asked again.
    pub fn run_without_narrowing(&mut self, case: &Case) -> Outcome {
        self.run_with(case, false)
    }

    fn run_with(&mut self, case: &Case, narrows: bool) -> Outcome {
        let (case, full_count) = budget::fit(&self.judge.greeting, case);
        let (case, request) = (&*case, case.request());
        let mut report = CaseReport { full_count, ..CaseReport::new(case, request.op()) };
        if !case.crowd.is_empty() {
            let (judgement, member) = crowd::judge(&self.judge, self.link.as_mut(), &case.crowd);
            enter(&mut report, case, judgement);
            return Outcome { report, reply: None, member };
        }
        if !case.before.is_empty() {
            let (judge, link) = (&self.judge, self.link.as_mut());
            let hearing = sequence::judge(judge, &mut |turn| ask_in_turn(judge, link, turn), case);
            enter(&mut report, case, hearing.judgement);
            return Outcome { report, reply: hearing.reply, member: hearing.failed };
        }
        if let Some(http) = case.http.as_ref().filter(|http| http.message.is_some()) {
            enter(&mut report, case, chat::judge(&self.judge, self.link.as_mut(), &request, http));
            return Outcome { report, reply: None, member: None };
        }
        self.turn_to(case);
        let (mut judgement, mut given) = self.ask(&request, case.exact);
        let (handed_on, has_flaws) = (self.link.handed_on(), !self.link.flaws().is_empty());
        let mut is_wrong = false;
        if let Judgement::Examined(exam) = &mut judgement {
            is_wrong = !exam.findings.is_empty();
            if is_wrong {
                exam.findings.extend(narrow::by_single_rows(&request, |row| self.ask(row, case.exact).0));
            } else if let (Some(relation), Some(Reply::Result(answer))) = (case.relation, &given) {
                match self.check_relation(relation, &request, answer) {
                    // What an engine draws without regard to its seed differs from run to run.
                    Ok(Some(finding)) if matches!(relation, Relation::Again) => {
                        exam.find_with(finding, ["another answer to the same seed".into()]);
                    }
                    Ok(Some(finding)) => exam.find(finding),
                    // No reply alone shows it.
                    Ok(None) if matches!(relation, Relation::Again) => exam.check(Rule::SampleSeedRepeats),
                    Ok(None) => {}
                    Err(instead) => judgement = instead,
                }
            }
        }
        let asks_for_json = case.http.as_ref().is_some_and(|http| http.with.contains_key("response_format"));
        if is_wrong
            && asks_for_json
            && given.as_ref().is_some_and(|reply| space::explains(&self.judge.profile, &request, reply))
        {
            (judgement, is_wrong) = (Judgement::Unsupported(space::IS_REQUIRED.into()), false);
        }
        enter(&mut report, case, judgement);
        // No setting explains a flaw.
        if let Some(reply) = given.as_ref().filter(|_| is_wrong && narrows && !has_flaws) {
            self.narrow(&request, case.exact, reply, &mut report);
        }
        if let Some(why) = handed_on.filter(|_| report.verdict == Verdict::Pass) {
            withhold_credit(&mut report, why);
            given = None;
        }
        Outcome { report, reply: given, member: None }
    }

    /// The requests from now on are sent as this case says.
    pub fn turn_to(&mut self, case: &Case) {
        self.link.turn_to(case);
    }

    /// The engine's reply, or the judgement of a request that has none.
    pub fn reply(&mut self, request: &Request) -> Result<Reply, Judgement> {
        reply(self.link.as_mut(), &self.judge.greeting, request)
    }

    /// Asks what `relation` ties to a request that the engine has answered. See [`relations::check`].
    pub fn check_relation(
        &mut self,
        relation: Relation,
        request: &Request,
        answer: &Answer,
    ) -> Result<Option<Finding>, Judgement> {
        let ask = |twin: &Request| reply(self.link.as_mut(), &self.judge.greeting, twin);
        relations::check(&self.judge, ask, relation, request, answer)
    }

    fn ask(&mut self, request: &Request, is_exact: bool) -> (Judgement, Option<Reply>) {
        ask(&self.judge, self.link.as_mut(), request, is_exact)
    }

    fn narrow(&mut self, request: &Request, is_exact: bool, reply: &Reply, report: &mut CaseReport) {
        let rules = |report: &CaseReport| Vec::from_iter(report.findings.iter().map(|it| it.rule.clone()));
        let (before, adapter_applies) = (rules(report), self.judge.greeting.adapter_applies.clone());
        narrow::lookalike::blame(&self.judge, request, is_exact, reply, &mut report.findings);
        let ask = |smaller: &Request| self.ask(smaller, is_exact).0;
        narrow::by_halves_and_chains(request, &mut report.findings, &adapter_applies, ask);
        narrow::lookalike::blame_ignored_processor(
            &self.judge,
            request,
            is_exact,
            reply,
            &mut report.findings,
        );
        if rules(report) != before {
            report.rules_before_narrowing = before;
        }
    }
}

fn ask(judge: &Judge, link: &mut dyn Link, request: &Request, is_exact: bool) -> (Judgement, Option<Reply>) {
    match reply(link, &judge.greeting, request) {
        Ok(reply) => {
            let heard = Heard { reply, flaws: link.flaws() };
            (judge.judge_heard(request, is_exact, &heard), Some(heard.reply))
        }
        Err(instead) => (instead, None),
    }
}

/// One request of a sequence. If its reply is not the engine's own work, it left nothing in the engine.
fn ask_in_turn(judge: &Judge, link: &mut dyn Link, turn: &Case) -> (Judgement, Option<Reply>) {
    link.turn_to(turn);
    match (ask(judge, link, &turn.request(), turn.exact), link.handed_on()) {
        ((Judgement::Examined(exam), _), Some(why)) if exam.findings.is_empty() => {
            (Judgement::Unsupported(why.into()), None)
        }
        (asked, _) => asked,
    }
}

fn enter(report: &mut CaseReport, case: &Case, judgement: Judgement) {
    match judgement {
        Judgement::Unsupported(why) => report.decline(why),
        Judgement::Error(breakdown) => *report = CaseReport::of_error(case, &report.op, breakdown),
        Judgement::Examined(exam) => report.conclude(case, *exam),
    }
}

/// A right reply that is not the engine's own work tests none of its rules.
fn withhold_credit(report: &mut CaseReport, why: &str) {
    let rules = report.rules.iter().filter(|rule| !report.untested.contains_key(*rule));
    report.unchecked = rules.map(|rule| (rule.clone(), why.into())).collect();
    report.checked = None;
    report.decline(why.into());
}

fn reply(link: &mut dyn Link, greeting: &Greeting, request: &Request) -> Result<Reply, Judgement> {
    match beyond_reach(greeting, request) {
        Some(why) => Err(Judgement::Unsupported(why)),
        None => link.ask(request).map_err(Judgement::Error),
    }
}
