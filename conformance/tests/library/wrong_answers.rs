//! Each way of spoiling the oracle's answer is caught in every case that it applies to, under its rule.

use logitmus::reply::{BeamAnswer, Finish, Output, TreeAnswer};
use logitmus::{Answer, Profile, Real, Reply, Request};
use logitmus_fixtures::profiles;
use logitmus_suite::judge::Judgement;
use logitmus_suite::report::choices::departures;
use serde_json::json;

use crate::bench::{self, CASES};

/// `spoil` gives None where it does not apply. Any of `rules` may be the first finding.
fn assert_caught(
    rules: &[&str],
    is_for: impl Fn(&Request) -> bool,
    spoil: impl Fn(&mut Answer) -> Option<()>,
) {
    let (profile, mut spoilt) = (Profile::default(), 0);
    let judge = bench::judge(&profile);
    let mut missed = Vec::new();
    // A schema is judged by bounds, under rules of its own.
    let is_exact = |request: &Request| request.constraints().all(|it| it.schema().is_none());
    for case in CASES.iter().filter(|case| is_for(&case.request()) && is_exact(&case.request())) {
        let Some(mut answer) = bench::answer(&profile, &case.request()) else { continue };
        if spoil(&mut answer).is_some() {
            spoilt += 1;
            let verdict = bench::broken_rules(&judge, case, answer);
            let first = verdict.as_ref().ok().and_then(|broken| broken.first());
            if !first.is_some_and(|first| rules.iter().any(|rule| first.starts_with(rule))) {
                missed.push((&case.id, verdict));
            }
        }
    }
    assert!(missed.is_empty(), "{} of {spoilt} were not caught under {rules:?}: {missed:?}", missed.len());
    assert!(spoilt >= 10, "only {spoilt} answers could be spoilt");
}

fn assert_caught_in_beams(rules: &[&str], spoil: impl Fn(&mut BeamAnswer) -> Option<()>) {
    // The largest searches would take most of the time of these tests. `selftest` has faults for those.
    let is_quick = |request: &Request| {
        let Request::BeamSearch(it) = request else { return false };
        // Other draws may keep another beam, and a second group may hold the same one. It has bugs for those too.
        // A long search under a rate has too many close calls to rule a lost sequence out.
        let is_decided = it.diversity_rate == 0.0 || it.max_new_tokens < 100;
        it.beam_width * it.model.vocab_size < 20_000
            && it.random.is_none()
            && it.beam_groups == 1
            && is_decided
    };
    assert_caught(rules, is_quick, |answer| {
        if let Answer::BeamSearch(answer) = answer { spoil(answer) } else { None }
    });
}

fn assert_caught_in_trees(rules: &[&str], spoil: impl Fn(&mut TreeAnswer) -> Option<()>) {
    let is_tree = |request: &Request| matches!(request, Request::DraftTree(_));
    assert_caught(
        rules,
        is_tree,
        |answer| if let Answer::DraftTree(answer) = answer { spoil(answer) } else { None },
    );
}

fn best(answer: &mut BeamAnswer) -> Option<&mut Output> {
    answer.outputs.last_mut()?.first_mut()
}

#[test]
fn a_lost_sequence_is_caught_with_or_without_observations() {
    for is_watched in [false, true] {
        assert_caught_in_beams(&["beam.pool-keeps-best", "beam.stop-test", "beam.dies-alone"], |answer| {
            answer.observed.take_if(|_| !is_watched);
            let outputs = answer.outputs.last_mut().filter(|outputs| !outputs.is_empty())?;
            outputs.remove(0);
            Some(())
        });
    }
}

#[test]
fn a_wrong_score_or_nan_is_caught() {
    let is_ordinary = |score: &&mut Real| score.0.abs() < 1e6;
    assert_caught_in_beams(&["beam.score-is-frozen"], |answer| {
        best(answer)?.score.as_mut().filter(is_ordinary).map(|score| score.0 = score.0 * 1.25 - 0.25)
    });
    assert_caught_in_beams(&["numbers.no-nan"], |answer| {
        best(answer).map(|best| best.score = Some(Real(f32::NAN)))
    });
}

#[test]
fn a_wrong_ending_is_caught() {
    let ended = |output: &&mut Output| output.finish == Some(Finish::Eos);
    assert_caught_in_beams(&["stop.nothing-after-eos"], |answer| {
        best(answer).filter(ended).map(|best| best.tokens.push(0))
    });
    assert_caught_in_beams(&["stop.only-for-cause"], |answer| best(answer)?.tokens.pop().map(drop));
    assert_caught_in_beams(&["stop.finish-reason"], |answer| {
        best(answer).filter(ended).map(|best| best.finish = Some(Finish::Length))
    });
}

#[test]
fn a_beam_that_was_not_kept_is_no_fault_of_the_hook() {
    assert_caught_in_beams(&["beam.best-candidates"], |answer| {
        let rows = &mut answer.observed.as_mut()?[0].last_mut()?.rows;
        (rows.len() > 1).then(|| rows.truncate(rows.len() - 1))
    });
}

#[test]
fn a_wrong_bit_is_caught_in_a_row_and_in_the_matcher() {
    // In some cases token 0 is EOS.
    assert_caught_in_trees(&["tree.live-row", "tree.dead-row", "constraint.eos-at-members"], |answer| {
        answer.masks.last_mut()?.as_mut().map(|mask| mask[0] ^= 1)
    });
    assert_caught_in_trees(&["tree.matcher-restored"], |answer| {
        answer.mask_after.as_mut()?.as_mut().map(|mask| mask[0] ^= 1)
    });
    assert_caught_in_trees(&["tree.matcher-restored"], |answer| {
        answer.masks_then.as_mut().filter(|_| answer.masks.len() > 1)?[0].as_mut().map(|mask| mask[0] ^= 1)
    });
    assert_caught(
        &["mask.", "constraint.eos-at-members"],
        |request| request.op() == "matcher",
        |answer| {
            let Answer::Matcher(answer) = answer else { return None };
            answer.steps.last_mut()?.mask.as_mut().map(|mask| mask[0] ^= 1)
        },
    );
}

#[test]
fn a_wrong_logit_is_caught() {
    assert_caught(
        &["process.", "mask."],
        |request| ["process", "apply_mask"].contains(&request.op()),
        |answer| {
            let (Answer::Process(answer) | Answer::ApplyMask(answer)) = answer else { return None };
            let logit = answer.logits.last_positions_mut().pop()?.last_mut()?;
            logit.0 = if logit.0.is_finite() { f32::NEG_INFINITY } else { 0.0 };
            Some(())
        },
    );
}

#[test]
fn a_generation_or_verification_that_is_one_token_short_or_long_is_caught() {
    let is_for = |request: &Request| ["generate", "verify"].contains(&request.op());
    fn tokens(answer: &mut Answer) -> Option<&mut Vec<u32>> {
        match answer {
            Answer::Generate(answer) => Some(&mut answer.outputs[0][0].tokens),
            Answer::Verify(answer) => Some(&mut answer.outputs[0][0].tokens),
            _ => None,
        }
    }
    assert_caught(&["stop.only-for-cause", "stop.ignore-eos", "verify.bonus"], is_for, |answer| {
        tokens(answer)?.pop().map(drop)
    });
    assert_caught(&["stop.", "verify.drafted-path"], is_for, |answer| {
        tokens(answer).map(|tokens| tokens.push(0))
    });
}

#[test]
fn every_other_profile_fails_under_the_reference() {
    let judge = bench::judge(&Profile::default());
    for name in profiles::names() {
        let profile = profiles::shipped(name).unwrap();
        if departures(&profile).is_empty() {
            continue;
        }
        let fails = |case: &logitmus_fixtures::Case| {
            let verdict = bench::answer(&profile, &case.request())
                .map(|answer| bench::broken_rules(&judge, case, answer));
            matches!(verdict, Some(Ok(broken)) if !broken.is_empty())
        };
        assert!(CASES.iter().any(fails), "no case tells {name} from the reference");
    }
}

/// The first rule that a spoilt answer breaks, and its cause.
fn first_finding(request: serde_json::Value, spoil: impl Fn(&mut Answer)) -> (String, String) {
    let (request, profile) = (serde_json::from_value(request).unwrap(), Profile::default());
    let mut answer = bench::answer(&profile, &request).unwrap();
    spoil(&mut answer);
    let Judgement::Examined(mut exam) = bench::judge(&profile).judge(&request, true, &Reply::Result(answer))
    else {
        panic!("it was not judged");
    };
    let finding = exam.findings.remove(0);
    (finding.rule, finding.cause.unwrap_or_default())
}

#[test]
fn a_missing_rollback_is_named_only_where_the_matcher_is_left_at_a_draft() {
    let tree = |[next_token, next_sibling, draft_tokens]: [&[i64]; 3], spoil: fn(&mut TreeAnswer)| {
        let request = json!({"op": "draft_tree", "vocab_size": 8, "constraint": {"kind": "trie", "sequences": [[1, 2]]},
            "next_token": next_token, "next_sibling": next_sibling, "draft_tokens": draft_tokens, "then": [1]});
        first_finding(request, |answer| {
            if let Answer::DraftTree(answer) = answer {
                spoil(answer)
            }
        })
    };
    let (chain, root_alone): ([&[i64]; 3], [&[i64]; 3]) =
        ([&[1, -1], &[-1, -1], &[0, 1]], [&[-1], &[-1], &[0]]);
    let (rule, cause) = tree(chain, |answer| answer.mask_after = Some(answer.masks[1].clone()));
    assert!(rule == "tree.matcher-restored" && cause.contains("mask of node 1"), "{rule}: {cause}");
    let (rule, cause) = tree(chain, |answer| answer.mask_after = Some(Some(vec![1 << 7])));
    assert!(rule == "tree.matcher-restored" && !cause.contains("rolled back"), "{rule}: {cause}");
    let (rule, cause) = tree(root_alone, |answer| answer.masks_then = Some(vec![Some(vec![1 << 7])]));
    assert!(rule == "mask.allowed-next" && !cause.contains("rolled back"), "{rule}: {cause}");
}

#[test]
fn a_closed_interval_is_named_only_where_the_draw_is_on_its_edge() {
    let cause = |draw: f64, token| {
        let request = json!({"op": "sample", "logits": [[0, 0, 0, 0]], "random": {"draws": [[draw]]}});
        let (rule, cause) = first_finding(request, |answer| {
            if let Answer::Sample(answer) = answer {
                answer.tokens[0][0] = token
            }
        });
        assert_eq!(rule, "sample.draw");
        cause
    };
    assert!(cause(0.5, 1).contains("confuses < and ≤"));
    assert_eq!([cause(0.5, 3), cause(0.6, 1)], ["", ""]);
}
