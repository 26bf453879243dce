//! What no case can show: things that the judge leaves to an engine, but that the oracle must do as written.

use logitmus_oracle::beam::Search;
use logitmus_oracle::beam::ties::{Contender, Cut, Standing, TieBreaker};
use logitmus_oracle::processors::ranked;
use logitmus_oracle::profile::StopTest;
use logitmus_oracle::request::{BeamSearch, Row, ScriptedModel};
use logitmus_oracle::{Answer, Oracle, Profile, Request};
use serde_json::{Value, json};

fn answer(request: Value) -> Answer {
    Oracle::default().answer(&serde_json::from_value::<Request>(request).unwrap()).unwrap()
}

/// Four tokens are equally likely, and the drafter proposes token 1 twice.
#[test]
fn each_position_of_a_speculative_generation_has_two_draws() {
    const LENGTH: usize = 200;
    // No draw is on a boundary, and drafts are accepted often enough to reach the bonus token.
    let draws: Vec<f64> =
        (0..2 * LENGTH).map(|index| (((index * index * 37 % 101) as f64 + 0.5) / 101.0).powi(2)).collect();
    let (mut expected, mut accepted, mut bonuses) = (Vec::new(), 0, 0);
    for pair in draws.chunks(2) {
        let (token, run) = match accepted {
            2 => ((pair[1] * 4.0) as u32, 0),
            _ if pair[0] < 0.25 => (1, accepted + 1),
            _ => ([0, 2, 3][(pair[1] * 3.0) as usize], 0),
        };
        bonuses += usize::from(accepted == 2);
        accepted = run;
        expected.push(token);
    }
    assert!(bonuses > 10);

    let Answer::Generate(generated) = answer(json!({
        "op": "generate", "model": {"vocab_size": 4}, "prompts": [[0]], "max_new_tokens": LENGTH,
        "random": {"draws": [draws]}, "draft": {"model": {"vocab_size": 4, "default": [0, 5, 0, 0]}, "length": 2}
    })) else {
        panic!("the answer to another operation")
    };
    assert_eq!(generated.outputs[0][0].tokens, expected);
}

#[test]
fn zeros_of_either_sign_rank_by_token_id() {
    assert_eq!(ranked(&[-0.0, 0.0, -0.0, 1.0, 0.0]), [3, 0, 1, 2, 4]);
}

#[test]
fn histories_are_reported_unless_the_search_is_very_long() {
    let is_observed = |steps: usize| {
        let request = json!({"op": "beam_search", "model": {"vocab_size": 2}, "prompts": [[0]], "beam_width": 1, "max_new_tokens": steps});
        matches!(answer(request), Answer::BeamSearch(answer) if answer.observed.is_some())
    };
    assert!(is_observed(3) && !is_observed(2049));
}

/// Notes the size of each ranking that it is asked to cut.
struct Clerk {
    reach: f32,
    cuts: Vec<(Cut, usize)>,
}

impl TieBreaker for Clerk {
    fn cut<T: Contender>(&mut self, cut: Cut, ranked: &mut [T], keep: usize) {
        assert!(ranked.len() > keep, "a tie-breaker looks at the first that is left out");
        assert!(
            ranked.iter().all(|it| it.standing().steps == it.tokens().len()),
            "errors grow with the steps"
        );
        self.cuts.push((cut, ranked.len()));
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        left.value <= right.value
    }

    fn reach(&self, _: Standing) -> Option<f32> {
        Some(self.reach)
    }
}

/// The cuts of a search of width 1 in which every row is `logits`, and token 0 is EOS.
fn cuts(logits: &[f32], stop_test: StopTest, reach: f32) -> Vec<(Cut, usize)> {
    let model = ScriptedModel::new(logits.len(), Row::list(logits.iter().copied()));
    let (mut request, mut profile) = (BeamSearch::new(model, vec![vec![0]], 1, 3), Profile::default());
    (request.eos, request.length_penalty, profile.beam.stop_test) = (vec![0], 0.0, stop_test);
    let mut clerk = Clerk { reach, cuts: Vec::new() };
    Search::new(&request, &profile).unwrap().run_with(&[0], &mut clerk, |_, _| {}).unwrap();
    clerk.cuts
}

#[test]
fn the_tie_breaker_is_shown_every_candidate_within_its_reach() {
    let logits: Vec<f32> = (0..16_u8).map(f32::from).collect();
    assert!(cuts(&logits, StopTest::BestLive, 100.0).contains(&(Cut::Live, 15)));
    assert!(cuts(&logits, StopTest::BestLive, 0.0).contains(&(Cut::Live, 3)));
}

#[test]
fn the_tie_breaker_picks_the_leader_only_where_the_stop_test_asks_and_there_is_a_rival() {
    let asks =
        |logits: &[f32], stop_test| cuts(logits, stop_test, 0.0).iter().any(|cut| cut.0 == Cut::Leader);
    assert!(asks(&[0.0, 1.0, 2.0], StopTest::EnoughFinished));
    assert!(!asks(&[0.0, 1.0, 2.0], StopTest::BestLive));
    assert!(!asks(&[0.0, f32::NEG_INFINITY], StopTest::EnoughFinished));
}
