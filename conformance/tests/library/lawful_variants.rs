//! Engines that differ from the oracle only as the specification lets them are never accused.

use logitmus::profile::{EosInOutput, ShortList};
use logitmus::reply::{BeamAnswer, Finish, ObservedRow, ObservedStep, Output};
use logitmus::request::Logits;
use logitmus::{Answer, Dtype, Profile, Real, Request};
use logitmus_fixtures::profiles;
use logitmus_oracle::beam::{Contender, Cut, Referee, Search, Standing};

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

#[test]
fn the_oracle_passes_under_every_shipped_profile() {
    for name in profiles::names().into_iter().filter(|&name| name != "reference") {
        let profile = profiles::shipped(name).unwrap();
        assert!(assert_passes(&profile, |request| bench::answer(&profile, request)) > 1000);
    }
}

/// Settles every exact tie the other way.
struct LastOfEquals;

impl Referee for LastOfEquals {
    fn cut<T: Contender>(&mut self, _: Cut, ranked: &mut [T], _: usize) {
        ranked
            .chunk_by_mut(|left, right| left.standing().value == right.standing().value)
            .for_each(<[T]>::reverse);
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        left.value < right.value
    }
}

fn search_with_other_ties(request: &Request, profile: &Profile, is_watched: bool) -> Option<Answer> {
    let Request::BeamSearch(request) = request else { return None };
    let (search, mut answer) = (Search::new(request, profile).ok()?, BeamAnswer::default());
    for prompt in &request.prompts {
        let mut observed = Vec::new();
        let result = search.run(prompt, &mut LastOfEquals, |_, step| {
            // Slots come worst first, and one of them twice.
            let slots = step.parents.iter().rev().chain(step.parents.first());
            let rows = slots.map(|beam| ObservedRow::new(Some(beam.tokens.clone()), None));
            observed.push(ObservedStep::new(step.number, rows.collect()));
        });
        answer.outputs.push(result.ok()?.iter().map(|finished| search.output(finished)).collect());
        if is_watched {
            answer.observed.get_or_insert_default().push(observed);
        }
    }
    Some(Answer::BeamSearch(answer))
}

#[test]
fn ties_may_be_settled_the_other_way_and_slots_come_in_any_order() {
    let profile = Profile::default();
    let outputs =
        |answer| if let Some(Answer::BeamSearch(answer)) = answer { answer.outputs } else { Vec::new() };
    let differs = |request: &Request| {
        outputs(search_with_other_ties(request, &profile, false)) != outputs(bench::answer(&profile, request))
    };
    assert!(
        CASES.iter().filter(|case| case.forces.contains(&"tie".into())).any(|case| differs(&case.request()))
    );
    for is_watched in [false, true] {
        assert!(
            assert_passes(&profile, |request| search_with_other_ties(request, &profile, is_watched)) > 400
        );
    }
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
fn logits_rounded_to_bf16_pass_only_where_that_is_declared() {
    let profile = Profile::default();
    let (plain, mut declared) = (bench::judge(&profile), bench::judge(&profile));
    declared.greeting.dtype.logits = Dtype::Bf16;
    let mut faulted_as_f32 = 0;
    for case in CASES.iter().filter(|case| case.id.starts_with("process/")) {
        let Some(Answer::Process(mut answer)) = bench::answer(&profile, &case.request()) else { continue };
        let round = |logit: &mut Real| logit.0 = half::bf16::from_f32(logit.0).to_f32().min(f32::MAX);
        Logits::last_positions_mut(&mut answer.logits).into_iter().flatten().for_each(round);
        let verdict = bench::broken_rules(&declared, case, Answer::Process(answer.clone()));
        assert!(verdict.as_ref().map_or(true, Vec::is_empty), "{}: {verdict:?}", case.id);
        faulted_as_f32 +=
            usize::from(bench::broken_rules(&plain, case, Answer::Process(answer)) != Ok(Vec::new()));
    }
    assert!(faulted_as_f32 > 0);
}

#[test]
fn the_oracles_draws_are_never_faulted_under_the_tolerance_of_half_precision() {
    let profile = Profile::default();
    let mut judge = bench::judge(&profile);
    (judge.greeting.dtype.logits, judge.greeting.dtype.sums) = (Dtype::Bf16, Dtype::Bf16);
    for case in CASES.iter().filter(|case| ["sample", "generate", "verify"].contains(&case.request().op())) {
        let verdict =
            bench::answer(&profile, &case.request()).map(|answer| bench::broken_rules(&judge, case, answer));
        assert!(!matches!(&verdict, Some(Ok(broken)) if !broken.is_empty()), "{}: {verdict:?}", case.id);
    }
}
