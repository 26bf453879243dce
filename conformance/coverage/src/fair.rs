//! Whether a drawn request is fair to every engine, and the case that it makes.

use logitmus_analysis::trace::Trace;
use logitmus_fixtures::generate::Recipe;
use logitmus_fixtures::generate::enlarged::Enlarged;
use logitmus_fixtures::{Case, claims};
use logitmus_oracle::Oracle;
use logitmus_oracle::beam::Search;
use logitmus_protocol::request::{Effect, Hello, Op, Processor};
use logitmus_protocol::{Answer, Backend, Profile, Request, Rule};
use logitmus_suite::judge::{Judge, Judgement};
use logitmus_suite::ties;
use serde_json::json;

use crate::model::{Model, Set, members};

/// The claims that a request must make about its close calls. None if rounding could change its answer, or if
/// other draws than the oracle's could get it refused.
pub(crate) fn close_calls(request: &Request) -> Option<Vec<&'static str>> {
    if let Request::BeamSearch(_) = request {
        // A wide search may have a few close calls, but each tie doubles the answers that the judge must try.
        let is_fair =
            claims::check_beam_margins(request, false).is_ok() && first_close_step(request, 1e-4).is_none();
        return is_fair.then(Vec::new);
    }
    let (judge, calls) = (judge(), claims::close_calls(request));
    // Among a thousand steps, some are close. The judge follows the engine's own tokens.
    let is_long = matches!(request, Request::Generate(it) if it.max_new_tokens > 128);
    let is_clear = is_long || ties::is_clear(&judge, request) && !calls.contains(&"tie");
    let is_safe = request.random().is_none() || is_long || !may_run_dry(&judge, request);
    (is_clear && is_safe).then_some(calls)
}

/// Only a ban can leave a row with nothing.
fn may_run_dry(judge: &Judge, request: &Request) -> bool {
    let mut request = request.clone();
    let can_ban = |it: &Processor| it.effect() == Effect::Bans || it.kind() == "logit_bias";
    let has_bans = request.chains_mut().into_iter().flatten().any(|it| can_ban(it))
        || request.constraints().next().is_some();
    has_bans && ties::may_run_dry(judge, &request)
}

/// The first step of a search whose margin is below `least`, with the history of its last beam.
pub(crate) fn first_close_step(request: &Request, least: f64) -> Option<Vec<u32>> {
    let (Request::BeamSearch(request), profile) = (request, Profile::default()) else { return None };
    let search = Search::new(request, &profile).ok()?;
    request.prompts.iter().find_map(|prompt| {
        let (step, _) =
            Trace::of(&search, prompt).ok()?.steps.into_iter().find(|(_, margin)| *margin < least)?;
        Some([&prompt[..], &step.parents[step.ranked.last()?.parent].tokens].concat())
    })
}

fn judge() -> Judge {
    let Ok(Answer::Hello(greeting)) = Oracle::default().answer(&Request::Hello(Hello::default())) else {
        unreachable!("the oracle greets")
    };
    Judge { greeting, profile: Profile::default(), is_bit_exact: false }
}

/// None if the judge cannot decide on the oracle's own answer.
pub(crate) fn case(
    model: &Model,
    drawn: Enlarged,
    goal: Set,
    counting: Set,
    forces: &[&str],
) -> Option<Case> {
    let (area, main) = match model.op {
        Op::BeamSearch => ("beam", &[Rule::BeamBestCandidates][..]),
        Op::Generate => ("stop", &[Rule::SampleGreedy, Rule::SampleSupport][..]),
        Op::Verify => ("verify", &[Rule::VerifyGreedy, Rule::VerifyDistribution][..]),
        Op::Process => ("process", &[Rule::ProcessInOrder][..]),
        Op::Sample => ("sample", &[Rule::SampleGreedy, Rule::SampleSupport][..]),
        Op::DraftTree => ("tree", &[Rule::TreeLiveRow][..]),
        Op::Matcher => ("mask", &[Rule::MaskAllowedNext][..]),
        Op::ApplyMask | Op::Hello => ("mask", &[Rule::MaskBansUnsetBits][..]),
    };
    let request = drawn.whole();
    let Judgement::Examined(exam) = judge().judge(&request, false, &Oracle::default().call(&request)) else {
        return None;
    };
    let cited =
        members(goal).chain(members(counting)).flat_map(|index| &model.points[index].rules).chain(main);
    let (cited, mut rules) = (Vec::from_iter(cited.copied()), Vec::new());
    let tested = exam.tested(&cited);
    for rule in cited.into_iter().filter(|rule| tested.contains(rule)) {
        rules.extend(Some(rule).filter(|rule| !rules.contains(rule)));
    }
    if rules.is_empty() {
        rules.extend(tested.last());
    }
    let named = counting & !model.set(&["constraint"]);
    let mut case = json!({
        "id": format!("{area}/crossed/{}", model.names(goal).join(".")),
        "purpose": format!("These meet: {}.", model.names(named).join(", ")),
        "rules": rules,
        "forces": forces,
    });
    match drawn.changes_nothing() {
        true => case["request"] = json!(drawn.request),
        false => case["generate"] = json!(Recipe::Enlarged(drawn.into())),
    }
    serde_json::from_value(case).ok()
}
