use std::collections::BTreeMap;

use logitmus_oracle::beam::Search;
use logitmus_oracle::reply::Finish;
use logitmus_oracle::request::{BeamSearch, Row, ScriptedModel};
use logitmus_oracle::{Profile, Token};

use crate::{ask, check, strategies, witness};

/// Every sequence that can follow the first prompt, with its score and why it ends.
fn exhaustive(search: &BeamSearch) -> BTreeMap<Vec<Token>, (f64, Finish)> {
    let (mut pending, mut finished) = (vec![(Vec::new(), 0.0)], BTreeMap::new());
    while let Some((generated, sum)) = pending.pop() {
        let history = [search.prompts[0].as_slice(), &generated].concat();
        let row = witness::log_softmax(&witness::logits(&search.model, &history));
        let mut row = witness::process(&search.processors, &history, row);
        witness::mask(search.constraint.as_ref(), &search.eos, search.min_new_tokens, &generated, &mut row);
        for (token, value) in (0..).zip(row).filter(|(_, value)| value.is_finite()) {
            let tokens = [generated.as_slice(), &[token]].concat();
            let finish = if search.eos.contains(&token) {
                Finish::Eos
            } else if search.stop_sequences.iter().any(|stop| tokens.ends_with(stop)) {
                Finish::Stop
            } else if tokens.len() == search.max_new_tokens {
                Finish::Length
            } else {
                pending.push((tokens, sum + value));
                continue;
            };
            let score = (sum + value) / (tokens.len() as f64).powf(search.length_penalty);
            finished.insert(tokens, (score, finish));
        }
    }
    finished
}

#[test]
fn a_beam_as_wide_as_the_search_space_is_exhaustive() {
    check("exhaustive_beam", 500, strategies::beam_search(2..=4, 4), |mut search| {
        search.prompts.truncate(1);
        search.beam_width = search.model.vocab_size.pow(search.max_new_tokens as u32);
        search.num_return = None;
        let mut expected = exhaustive(&search);
        let outputs = ask!(BeamSearch, search).unwrap().outputs.remove(0);
        assert!(outputs.is_sorted_by(|left, right| left.score >= right.score));
        let mut shown = Vec::new();
        for output in outputs {
            let (exact, finish) = expected.remove(&output.tokens).expect("a sequence that exists, once");
            let score = output.score.unwrap().0;
            assert!(
                (f64::from(score) - exact).abs() <= 2e-5 * exact.abs().max(1.0),
                "{score} is not {exact}"
            );
            assert_eq!(output.finish, Some(finish));
            shown.push(format!("{:?} {score} {finish}", output.tokens));
        }
        assert!(expected.is_empty(), "not found: {expected:?}");
        format!("{} sequences: {}", shown.len(), shown.join("; "))
    });
}

#[test]
fn a_step_tells_a_dead_beam_from_an_outranked_one() {
    let died_at_step_two = |second_row| {
        let model = ScriptedModel::new(16, Row::default())
            .with_row(vec![0], Row::sparse(0.0, [(1, 20.0), (2, 10.0)]))
            .with_row(vec![0, 2], second_row);
        let (request, profile) = (BeamSearch::new(model, vec![vec![0]], 2, 2), Profile::default());
        let mut died = Vec::new();
        Search::new(&request, &profile).unwrap().run(&[0], |step| died.push(step.died.clone())).unwrap();
        died.remove(1)
    };
    assert_eq!(died_at_step_two(Row::default()), [0; 0]);
    assert_eq!(died_at_step_two(Row::sparse(f32::NEG_INFINITY, [])), [1]);
}
