//! Lawful ways to report a search that no variant of `logitmus selftest` has.

use logitmus::profile::{EosInOutput, ShortList};
use logitmus::reply::{BeamAnswer, Finish, ObservedRow, ObservedStep, Output};
use logitmus::{Answer, Profile, Real, Request};
use logitmus_oracle::beam::Search;
use logitmus_oracle::beam::ties::{Contender, Cut, Standing, TieBreaker};
use logitmus_suite::judge::Judgement;

use crate::bench::{self, CASES};

/// Asserts that every answer of `engine` passes, and gives how many there were.
fn assert_passes(profile: &Profile, engine: impl Fn(&Request) -> Option<Answer>) -> usize {
    let judge = bench::judge(profile);
    let verdicts = CASES
        .iter()
        .filter_map(|case| Some((&case.id, bench::broken_rules(&judge, case, engine(&case.request())?))));
    let (passed, others): (Vec<_>, Vec<_>) = verdicts.partition(|(_, verdict)| *verdict == Ok(Vec::new()));
    assert!(others.is_empty(), "under {}: {others:#?}", profile.name);
    passed.len()
}

/// Settles every exact tie the other way.
struct LastOfEquals;

impl TieBreaker for LastOfEquals {
    fn cut<T: Contender>(&mut self, _: Cut, ranked: &mut [T], _: usize) {
        ranked
            .chunk_by_mut(|left, right| left.standing().value == right.standing().value)
            .for_each(<[T]>::reverse);
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        left.value < right.value
    }
}

fn search_with_other_ties(request: &Request, profile: &Profile) -> Option<Answer> {
    let Request::BeamSearch(request) = request else { return None };
    // Searched one by one, the copies of a prompt would share their draws.
    if request.random.is_some() {
        return None;
    }
    let (search, mut answer) = (Search::new(request, profile).ok()?, BeamAnswer::default());
    for prompt in &request.prompts {
        let mut observed = Vec::new();
        let result = search.run_with(prompt, &mut LastOfEquals, |_, step| {
            // Slots come worst first, and one of them twice.
            let slots = step.parents.iter().rev().chain(step.parents.first());
            let rows = slots.map(|beam| ObservedRow::new(Some(beam.tokens.clone()), None));
            observed.push(ObservedStep::new(step.number, rows.collect()));
        });
        answer.outputs.push(result.ok()?.iter().map(|finished| search.rules.output(finished)).collect());
        answer.observed.get_or_insert_default().push(observed);
    }
    Some(Answer::BeamSearch(answer))
}

#[test]
fn a_hook_alone_may_be_shown_with_repeats_and_other_ties() {
    let profile = Profile::default();
    let outputs =
        |answer| if let Some(Answer::BeamSearch(answer)) = answer { answer.outputs } else { Vec::new() };
    let differs = |request: &Request| {
        outputs(search_with_other_ties(request, &profile)) != outputs(bench::answer(&profile, request))
    };
    assert!(
        CASES.iter().filter(|case| case.forces.contains(&"tie".into())).any(|case| differs(&case.request()))
    );
    assert!(assert_passes(&profile, |request| search_with_other_ties(request, &profile)) > 400);
}

#[test]
fn an_engine_may_drop_eos_pad_with_filler_and_round_its_scores() {
    let mut profile = Profile::default();
    (profile.stop.eos_in_output, profile.beam.short_list) = (EosInOutput::Dropped, ShortList::Filler);
    let judged = assert_passes(&profile, |request| {
        let (Request::BeamSearch(search), Answer::BeamSearch(mut answer)) =
            (request, bench::answer(&profile, request)?)
        else {
            return None;
        };
        // Only a known search can tell which of several EOS ids was dropped.
        if search.eos.len() > 1 && !search.variety().is_empty() {
            return None;
        }
        for outputs in &mut answer.outputs {
            for output in outputs.iter_mut() {
                output
                    .tokens
                    .truncate(output.tokens.len() - usize::from(output.finish.take() == Some(Finish::Eos)));
                output.score =
                    output.score.map(|score| Real(((f64::from(score.0) * 1e4).round() / 1e4) as f32));
            }
            outputs.resize(search.returned(), Output::new(vec![0], Some(-1e10), None));
        }
        Some(Answer::BeamSearch(answer))
    });
    assert!(judged > 400);
}

#[test]
fn a_script_that_only_the_profile_makes_invalid_is_not_judged() {
    let request = serde_json::json!({"op": "matcher", "vocab_size": 4, "eos": [3],
        "constraint": {"kind": "after", "marker": [1], "constraint": {"kind": "trie", "sequences": [[2]]}},
        "script": [{"accept": [3]}, {"accept": [0, 0]}, {"rollback": 2}]});
    let request: Request = serde_json::from_value(request).unwrap();
    let profile = serde_json::json!({"name": "early-eos", "stop": {"eos_before_marker": "allowed"}});
    let reply = logitmus::Reply::Result(bench::answer(&Profile::default(), &request).unwrap());
    let judgement = bench::judge(&serde_json::from_value(profile).unwrap()).judge(&request, false, &reply);
    assert!(matches!(judgement, Judgement::Unsupported(why) if why.contains("under this profile")));
}
