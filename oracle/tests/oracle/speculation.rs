//! Speculation changes neither what is generated nor how often.

use std::collections::BTreeMap;

use logitmus_oracle::request::{ConstraintSpec, Draft, Generate, Processor, Random, Verify, VerifyTree};
use logitmus_oracle::{Code, Token};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::strategies::{Shape, chain, generation, model, penalty, seeded_model, shape, tokens};
use crate::{ask, check, witness};

const VOCAB: usize = 4;

fn generated(request: &Generate) -> Result<Vec<Token>, Code> {
    ask!(Generate, request)
        .map(|mut answer| answer.outputs[0].remove(0).tokens)
        .map_err(|refusal| refusal.code)
}

/// The verification of one tree under the rules of `plain`, after `prefix`.
fn verification(plain: &Generate, prefix: &[Token], shape: &Shape) -> Verify {
    let Shape { next_token, next_sibling, draft_tokens, .. } = shape.clone();
    let mut tree = VerifyTree::new(plain.prompts[0].clone(), next_token, next_sibling, draft_tokens);
    tree.prefix = prefix.to_vec();
    let mut verify = Verify::new(plain.model.clone(), vec![tree]);
    (verify.eos, verify.processors) = (plain.eos.clone(), plain.processors.clone());
    verify.constraint = plain.constraint.clone();
    verify
}

#[test]
fn plain_greedy_decoding_takes_a_best_token() {
    check("greedy", 500, generation(2..=6, 8), |mut plain| {
        plain.prompts.truncate(1);
        let outcome = generated(&plain);
        for (position, &token) in outcome.iter().flatten().enumerate() {
            let row = witness::next_row(&plain, &outcome.as_ref().unwrap()[..position]);
            let chosen = row[token as usize];
            assert!(
                chosen.is_finite() && row.iter().all(|&other| other <= chosen + 1e-5),
                "{token} of {row:?}"
            );
        }
        format!("{outcome:?}")
    });
}

#[test]
fn greedy_chains_equal_plain_decoding() {
    let cases = (generation(VOCAB..=VOCAB, 12), chain(VOCAB), option::of(model(VOCAB)), 1..6_usize);
    check("greedy_chains", 500, cases, |(mut plain, chain, drafter, length)| {
        plain.processors = chain;
        let mut speculative = plain.clone();
        // The target as its own drafter has long chains accepted.
        speculative.draft = Some(Draft::new(drafter.unwrap_or(plain.model.clone()), length));
        assert_eq!(ask!(Generate, speculative), ask!(Generate, plain));
        format!("{:?}", generated(&speculative))
    });
}

#[test]
fn greedy_trees_equal_plain_decoding() {
    let cases = (generation(VOCAB..=VOCAB, 1), chain(VOCAB), vec(shape(VOCAB, 24), 4));
    check("greedy_trees", 500, cases, |(mut plain, chain, shapes)| {
        plain.prompts.truncate(1);
        (plain.processors, plain.min_new_tokens, plain.stop_sequences) = (chain, 0, Vec::new());
        let (mut emitted, mut blocks) = (Vec::new(), Vec::new());
        for shape in &shapes {
            let Ok(mut answer) = ask!(Verify, verification(&plain, &emitted, shape)) else {
                plain.max_new_tokens = emitted.len() + shape.parents.len();
                assert_eq!(generated(&plain), Err(Code::NoAllowedToken));
                break;
            };
            let accepted = answer.outputs[0].remove(0);
            let has_ended = plain.eos.contains(accepted.tokens.last().unwrap());
            assert_is_longest_drafted_path(shape, &accepted.tokens, &accepted.nodes.unwrap());
            emitted.extend(&accepted.tokens);
            blocks.push(accepted.tokens);
            plain.max_new_tokens = emitted.len();
            assert_eq!(generated(&plain).as_ref(), Ok(&emitted));
            if has_ended {
                break;
            }
        }
        format!("{blocks:?}")
    });
}

fn assert_is_longest_drafted_path(shape: &Shape, tokens: &[Token], nodes: &[usize]) {
    assert!([nodes.len(), nodes.len() + 1].contains(&tokens.len()));
    let mut parent = 0;
    for (depth, &token) in tokens.iter().enumerate() {
        let drafts_it =
            |node: usize| shape.parents[node] == Some(parent) && shape.draft_tokens[node] == i64::from(token);
        match nodes.get(depth) {
            Some(&node) => assert!(drafts_it(node)),
            None => assert!(!(0..shape.parents.len()).any(drafts_it), "the bonus was drafted"),
        }
        parent = nodes.get(depth).copied().unwrap_or(parent);
    }
}

/// Draws are the multiples of 2^-53.
const DRAWS: u64 = 1 << 53;

/// The intervals of [0, 1) on which a step function is constant, as a draw inside each and its length.
fn intervals(function: impl Fn(f64) -> Option<Token>) -> Vec<(f64, f64)> {
    let real = |draw: u64| draw as f64 / DRAWS as f64;
    let (mut start, mut found) = (0, Vec::new());
    while start < DRAWS {
        let value = function(real(start));
        let (mut inside, mut end) = (start, DRAWS);
        while end - inside > 1 {
            let middle = inside.midpoint(end);
            *(if function(real(middle)) == value { &mut inside } else { &mut end }) = middle;
        }
        // Bisection holds only if no value comes back after another.
        assert!((1..8).all(|eighth| function(real(start + (end - start) / 8 * eighth)) == value));
        found.push((real(start.midpoint(inside)), real(end - start)));
        start = end;
    }
    found
}

/// The probability of each output of `emit`, whose token i depends on its first 2i + 2 draws.
fn integrate(emit: impl Fn(Vec<f64>) -> Vec<Token>) -> BTreeMap<Vec<Token>, f64> {
    let emit = |draws: &[f64]| emit(draws.iter().copied().chain(std::iter::repeat(0.0)).take(16).collect());
    let (mut boxes, mut distribution) = (vec![(Vec::new(), 1.0)], BTreeMap::new());
    while let Some((draws, volume)) = boxes.pop() {
        let (tokens, position) = (emit(&draws), draws.len() / 2);
        if position == tokens.len() {
            *distribution.entry(tokens).or_default() += volume;
            continue;
        }
        let with = |draw| [draws.as_slice(), &[draw]].concat();
        let sides = intervals(|draw| emit(&with(draw)).get(position).copied());
        boxes.extend(sides.into_iter().map(|(draw, length)| (with(draw), volume * length)));
    }
    distribution
}

/// No output is a prefix of another, so each must be as likely as the target makes its tokens.
fn assert_is_target(distribution: &BTreeMap<Vec<Token>, f64>, plain: &Generate) -> String {
    let mut covered = 0.0;
    for (tokens, &probability) in distribution {
        let value = |position| {
            witness::log_softmax(&witness::next_row(plain, &tokens[..position]))[tokens[position] as usize]
        };
        let target = (0..tokens.len()).map(value).sum::<f64>().exp();
        assert!(target > 0.0, "{tokens:?} is banned");
        assert!(
            (probability - target).abs() <= 1e-5 * target + 1e-11,
            "{tokens:?}: {probability} is not {target}"
        );
        covered += target;
    }
    assert!((covered - 1.0).abs() < 1e-9, "the outputs cover {covered}");
    Vec::from_iter(distribution.iter().map(|(tokens, probability)| format!("{tokens:?} {probability:.6}")))
        .join("; ")
}

/// A generation of three tokens from a vocabulary of three, which never runs out of tokens.
fn small_generation() -> impl Strategy<Value = Generate> {
    let members = option::of(vec(tokens(2, 0..=3), 1..8));
    (seeded_model(3), 2..=3_usize, vec(penalty(), 0..2), members).prop_map(
        |(model, k, penalties, members)| {
            let mut plain = Generate::new(model, vec![vec![0]], 3);
            plain.processors = [vec![Processor::TopK { k }], penalties].concat();
            (plain.eos, plain.constraint) =
                (vec![2], members.map(|sequences| ConstraintSpec::Trie { sequences }));
            plain
        },
    )
}

#[test]
fn sampled_chains_have_the_distribution_of_the_target() {
    check(
        "sampled_chains",
        60,
        (small_generation(), seeded_model(3), 1..=3_usize),
        |(plain, drafter, length)| {
            let distribution = integrate(|draws| {
                let mut speculative = plain.clone();
                speculative.draft = Some(Draft::new(drafter.clone(), length));
                speculative.random = Some(Random::Draws(vec![draws]));
                generated(&speculative).unwrap()
            });
            assert_is_target(&distribution, &plain)
        },
    );
}

#[test]
fn sampled_trees_have_the_distribution_of_the_target() {
    check("sampled_trees", 100, (small_generation(), shape(3, 8)), |(plain, shape)| {
        let distribution = integrate(|draws| {
            let mut verify = verification(&plain, &[], &shape);
            verify.random = Some(Random::Draws(vec![draws]));
            ask!(Verify, verify).unwrap().outputs[0].remove(0).tokens
        });
        assert_is_target(&distribution, &plain)
    });
}

/// A distribution over three tokens, in which some may have no chance.
fn drafter() -> impl Strategy<Value = Vec<f64>> {
    vec(0..4_u8, 3).prop_filter_map("no token has a chance", |weights| {
        let total = f64::from(weights.iter().sum::<u8>());
        (total > 0.0).then(|| weights.into_iter().map(|weight| f64::from(weight) / total).collect())
    })
}

/// The links of a chain of two drafts, of two siblings, of three, and of two with a child below the second.
const LINKS: [(&[i64], &[i64]); 4] = [
    (&[1, 2, -1], &[-1, -1, -1]),
    (&[1, -1, -1], &[-1, 2, -1]),
    (&[1, -1, -1, -1], &[-1, 2, 3, -1]),
    (&[1, -1, 3, -1], &[-1, 2, -1, -1]),
];

/// Every way to draw a token for each node, with its probability and each node's q. That is one of the node's
/// `drafters`, picked by the token before, so a sibling may be drawn with or without replacement.
fn drawn_drafts(drafters: &[Vec<Vec<f64>>]) -> Vec<(Vec<i64>, Vec<Vec<f64>>, f64)> {
    drafters.iter().fold(vec![(vec![0], Vec::new(), 1.0)], |drafts, by_token| {
        let mut longer = Vec::new();
        for (tokens, rows, probability) in drafts {
            let q = &by_token[tokens[tokens.len() - 1] as usize];
            longer.extend((0..).zip(q).filter(|(_, chance)| **chance > 0.0).map(|(token, chance)| {
                (
                    [&tokens[..], &[token]].concat(),
                    [&rows[..], std::slice::from_ref(q)].concat(),
                    probability * chance,
                )
            }));
        }
        longer
    })
}

/// How long an output is depends on the drafts, so the target's own probabilities finish each to three tokens.
fn finished(plain: &Generate, tokens: Vec<Token>, probability: f64, all: &mut BTreeMap<Vec<Token>, f64>) {
    if tokens.len() == 3 || plain.eos.contains(&tokens[tokens.len() - 1]) {
        return *all.entry(tokens).or_default() += probability;
    }
    for (token, value) in (0..).zip(witness::log_softmax(&witness::next_row(plain, &tokens))) {
        if value != witness::BANNED {
            finished(plain, [&tokens[..], &[token]].concat(), probability * value.exp(), all);
        }
    }
}

#[test]
fn drafts_that_are_drawn_from_their_own_distributions_give_that_of_the_target() {
    let cases = (small_generation(), select(&LINKS[..]), vec(vec(drafter(), 3), 3));
    check("sampled_drafts", 40, cases, |(plain, (next_token, next_sibling), drafters)| {
        let mut distribution = BTreeMap::new();
        for (draft_tokens, rows, of_drafts) in drawn_drafts(&drafters[..next_token.len() - 1]) {
            let mut tree = VerifyTree::new(vec![0], next_token.into(), next_sibling.into(), draft_tokens);
            tree.draft_probs = rows;
            let mut verify = Verify::new(plain.model.clone(), vec![tree]);
            (verify.eos, verify.processors) = (plain.eos.clone(), plain.processors.clone());
            verify.constraint = plain.constraint.clone();
            let given_drafts = integrate(|draws| {
                let mut verify = verify.clone();
                verify.random = Some(Random::Draws(vec![draws]));
                ask!(Verify, verify).unwrap().outputs[0].remove(0).tokens
            });
            for (tokens, probability) in given_drafts {
                finished(&plain, tokens, of_drafts * probability, &mut distribution);
            }
        }
        assert_is_target(&distribution, &plain)
    });
}

/// The target's distribution alone would also come from ignoring q.
#[test]
fn a_draft_is_accepted_with_the_ratio_of_p_to_q() {
    check("acceptance", 100, (small_generation(), drafter()), |(plain, q)| {
        let token = q.iter().position(|&chance| chance > 0.0).unwrap();
        let mut tree = VerifyTree::new(vec![0], vec![1, -1], vec![-1, -1], vec![0, token as i64]);
        tree.draft_probs = vec![q.clone()];
        let outputs = integrate(|draws| {
            let mut verify = Verify::new(plain.model.clone(), vec![tree.clone()]);
            (verify.eos, verify.processors) = (plain.eos.clone(), plain.processors.clone());
            (verify.constraint, verify.random) = (plain.constraint.clone(), Some(Random::Draws(vec![draws])));
            ask!(Verify, verify).unwrap().outputs[0][0].tokens[..1].to_vec()
        });
        let accepted = outputs.get(&vec![token as Token]).copied().unwrap_or(0.0);
        let p = witness::log_softmax(&witness::next_row(&plain, &[]))[token].exp();
        assert!((accepted - (p / q[token]).min(1.0)).abs() < 1e-5, "{accepted} for p = {p} and q = {q:?}");
        format!("p {p:.4}, q {:.4}: {accepted:.4}", q[token])
    });
}
