//! The cases for servers are fair, and each can fail.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use logitmus::request::Generate;
use logitmus::{Answer, Oracle, Profile, Request, Rule};
use logitmus_fixtures::{Case, claims, profiles};
use logitmus_instances::Schema;
use logitmus_suite::report::Verdict;
use logitmus_suite::runner::Runner;
use logitmus_suite::ties;

use crate::bench;

/// With each member in place of its crowd, and each request in place of its sequence.
static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let alone = |turn: Case| Case { rules: vec![Rule::ProtocolReplyShape], ..turn };
    let members = |case: Case| match &case.crowd[..] {
        [] if case.before.is_empty() => vec![case],
        [] => Vec::from_iter(case.sequence().into_iter().map(alone)),
        crowd => Vec::from_iter(
            crowd.iter().map(|it| Case { id: format!("{} {}", case.id, it.case.id), ..it.case.clone() }),
        ),
    };
    logitmus_fixtures::for_servers().unwrap().into_iter().flat_map(members).collect()
});

#[track_caller]
fn each_case(mut check: impl FnMut(&Case) -> Result<(), String>) {
    let failures =
        Vec::from_iter(CASES.iter().filter_map(|it| Some(format!("{}: {}", it.id, check(it).err()?))));
    assert!(CASES.len() > 400 && failures.is_empty(), "{}", failures.join("\n"));
}

/// Whether a case passes a server that answers `asked` in its place, and shows no ids.
fn passes(case: &Case, asked: &Request) -> Result<bool, String> {
    let mut answer = bench::answer(&Profile::default(), asked).unwrap();
    if let Answer::Generate(answer) = &mut answer {
        for output in answer.outputs.iter_mut().flatten() {
            (output.tokens, output.hides_tokens, output.usage, output.stop) = (Vec::new(), true, None, None);
        }
    }
    bench::broken_rules(&bench::judge(&profiles::shipped("openai").unwrap()), case, answer)
        .map(|broken| broken.is_empty())
}

#[test]
fn each_is_clear_of_ties_and_tests_a_rule_that_it_cites() {
    let mut runner = Runner::greet(Oracle::default(), None).unwrap();
    each_case(|case| {
        claims::check(case)?;
        let report = runner.run(case).report;
        match report.verdict {
            _ if !ties::is_clear(&runner.judge, &case.request()) => Err("is near a tie".into()),
            _ if !passes(case, &case.request())? => Err("fails without its ids".into()),
            Verdict::Pass => Ok(()),
            // Only a server gives a message, so the reference server's tests hold these to their rules.
            Verdict::Unsupported if case.http.as_ref().unwrap().message.is_some() => Ok(()),
            _ => Err(format!("{:?} {:?}", report.message, report.findings)),
        }
    });
}

#[test]
fn each_fails_a_server_that_ignores_a_setting_that_it_is_for() {
    type Neglect = Box<dyn Fn(&mut Generate)>;
    each_case(|case| {
        let Request::Generate(request) = &*case.request() else { return Ok(()) };
        let mut neglects: Vec<(Rule, Neglect)> = vec![
            (Rule::StopStrings, Box::new(|it| it.stop_strings.clear())),
            (Rule::StopSequences, Box::new(|it| it.stop_sequences.clear())),
            (Rule::StopMinLength, Box::new(|it| it.min_new_tokens = 0)),
            (Rule::StopIgnoreEos, Box::new(|it| it.ignore_eos = false)),
            (Rule::StopMaxLength, Box::new(|it| it.max_new_tokens += 1)),
            (Rule::ConstraintOutputObeys, Box::new(|it| it.constraint = None)),
            (Rule::ChatArguments, Box::new(|it| it.constraint = None)),
            (Rule::ProcessInOrder, Box::new(|it| it.processors.reverse())),
        ];
        if request.count > 100 {
            neglects.push((Rule::SampleFrequencies, Box::new(|it| it.random = None)));
        }
        for (index, processor) in request.processors.iter().enumerate() {
            neglects.push((processor.rule(), Box::new(move |it| _ = it.processors.remove(index))));
            if let Some(inner) = processor.layers().nth(1).cloned() {
                neglects.push((processor.rule(), Box::new(move |it| it.processors[index] = inner.clone())));
            }
        }
        for (rule, neglect) in neglects.iter().filter(|(rule, _)| case.rules.contains(rule)) {
            let mut asked = request.clone();
            neglect(&mut asked);
            if passes(case, &Request::Generate(asked))? {
                return Err(format!("passes a server that ignores {rule}"));
            }
        }
        Ok(())
    });
}

#[test]
fn under_a_schema_the_model_wants_an_invalid_text_and_is_left_a_plain_one() {
    let text = |request: &Generate| {
        let answer = bench::answer(&Profile::default(), &Request::Generate(request.clone()));
        let Some(Answer::Generate(mut answer)) = answer else { panic!("no answer") };
        answer.outputs.remove(0).remove(0).text.unwrap()
    };
    let mut broken = BTreeSet::new();
    for case in CASES.iter().filter(|it| it.id.starts_with("server/schema/")) {
        let Request::Generate(mut request) = case.request().into_owned() else { panic!("{}", case.id) };
        let format = &case.http.as_ref().unwrap().with["response_format"];
        let schema = Schema::new(&format["json_schema"]["schema"]).unwrap();
        assert!(schema.is_plain(text(&request).as_bytes()), "{}", case.id);
        request.constraint = None;
        broken.extend(schema.check(text(&request).as_bytes()).expect_err(&case.id).keyword);
    }
    let keywords = "additionalProperties anyOf const enum exclusiveMaximum exclusiveMinimum format maxItems \
        maxLength maximum minItems minLength minimum multipleOf oneOf pattern required type uniqueItems";
    assert_eq!(Vec::from_iter(broken).join(" "), keywords);
}

#[test]
fn one_that_claims_any_order_passes_the_reverse() {
    each_case(|case| match case.request().into_owned() {
        Request::Generate(mut request) if case.http.as_ref().unwrap().any_order => {
            request.processors.reverse();
            passes(case, &Request::Generate(request))?.then_some(()).ok_or("fails".into())
        }
        _ => Ok(()),
    });
}

#[test]
fn a_search_gives_the_same_sequences_under_each_profile_that_can_ask_for_it() {
    let searching = profiles::server_names().into_iter().map(|name| profiles::find_for_server(name).unwrap());
    let searching =
        Vec::from_iter(searching.filter(|it| it.server.iter().any(|it| it.fields.beam_width.is_some())));
    assert_eq!(searching.len(), 3);
    each_case(|case| {
        let request = case.request();
        let sequences = |profile| match bench::answer(profile, &request) {
            Some(Answer::BeamSearch(answer)) => {
                Vec::from_iter(answer.outputs.concat().into_iter().map(|it| it.tokens))
            }
            _ => Vec::new(),
        };
        let is_alike = request.op() == "generate"
            || searching.iter().all(|it| sequences(it) == sequences(&searching[0]));
        is_alike.then_some(()).ok_or("depends on the profile".into())
    });
}
