//! What no case can show: things that the judge leaves to an engine, but that the oracle must do as written.

use logitmus_oracle::beam::ties::{Contender, Cut, Standing, TieBreaker};
use logitmus_oracle::beam::{Search, Step};
use logitmus_oracle::processors::ranked;
use logitmus_oracle::profile::{AtCap, StopTest};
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

/// p is (1/2, 1/2), and the first draw is above p / q. The judge allows for an engine that finds a residual.
#[test]
fn a_draft_is_accepted_if_the_residual_is_all_zeros() {
    let Answer::Verify(verified) = answer(json!({
        "op": "verify", "model": {"vocab_size": 2}, "random": {"draws": [[0.99999, 0.25, 0.25, 0.25]]},
        "trees": [{
            "prompt": [0], "next_token": [1, -1], "next_sibling": [-1, -1], "draft_tokens": [0, 1],
            "draft_probs": [[0.5, 0.50005]]
        }]
    })) else {
        panic!("the answer to another operation")
    };
    assert_eq!(verified.outputs[0][0].tokens, [1, 0]);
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

/// The beams [1] and [3] die. With two groups, each has one of them.
#[test]
fn a_step_names_its_parents_by_their_ranks() {
    let dead = |token| json!({"history": [0, token], "logits": {"fill": "-inf"}});
    let rows = json!([{"history": [0], "logits": [0, -1, -2, -3, "-inf"]}, dead(1), dead(3)]);
    for mut request in
        [json!({}), json!({"random": {"seed": 1}}), json!({"beam_groups": 2, "diversity_penalty": 8})]
    {
        request["model"] = json!({"vocab_size": 5, "rows": rows, "default": {"seed": 1}});
        (request["prompts"], request["beam_width"]) = (json!([[0]]), json!(4));
        request["max_new_tokens"] = json!(12);
        let (request, profile) = (serde_json::from_value(request).unwrap(), Profile::default());
        let mut steps = Vec::<Step>::new();
        Search::new(&request, &profile).unwrap().run(&[0], |step| steps.push(step.clone())).unwrap();

        assert_eq!(Vec::from_iter(steps.iter().flat_map(|step| step.died.clone())), [1, 3]);
        assert_eq!(steps[11].finishers.len(), 4);
        for step in &steps {
            let child = |parent: usize, token| [&step.parents[parent].tokens[..], &[token]].concat();
            for beam in &step.live {
                assert_eq!(beam.tokens, child(beam.parent, beam.tokens[step.number - 1]));
                assert!(step.candidates.iter().any(|it| child(it.parent, it.token) == beam.tokens));
            }
        }
    }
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

#[test]
fn the_tie_breaker_orders_the_live_beams_only_where_that_sets_a_later_bonus() {
    let orders = |diversity_rate| {
        let model = ScriptedModel::new(3, Row::list([0.0, 1.0, 2.0]));
        let (mut request, mut profile) = (BeamSearch::new(model, vec![vec![0]], 3, 3), Profile::default());
        (request.diversity_rate, profile.beam.at_cap) = (diversity_rate, AtCap::LiveBeams);
        let mut clerk = Clerk { reach: 0.0, cuts: Vec::new() };
        Search::new(&request, &profile).unwrap().run_with(&[0], &mut clerk, |_, _| {}).unwrap();
        Vec::from_iter(clerk.cuts.into_iter().filter(|cut| cut.0 == Cut::Order).map(|cut| cut.1))
    };
    assert_eq!(orders(0.5), [3, 2, 3, 2]);
    assert!(orders(0.0).is_empty());
}
