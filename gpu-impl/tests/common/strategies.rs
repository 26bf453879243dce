//! Random requests and profiles, small enough that rules collide and scores tie.

use logitmus_cuda::{Dtype, Emulation};
use logitmus_oracle::request::{
    BeamSearch, ConstraintSpec, DraftTree, EarlyStopping, Processor, Row, ScriptedModel,
};
use logitmus_oracle::{Profile, Real, Token};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

const NEG_INF: f32 = f32::NEG_INFINITY;

/// Exact in every dtype.
pub(crate) const PLAIN_LOGITS: &[f32] =
    &[0.0, 0.0, -0.0, 1.0, 1.0, 2.5, -3.0, 8.0, 20.0, -64.0, NEG_INF, NEG_INF];
/// Sums that overflow, and logits that differ while their rounded sums do not.
pub(crate) const EXTREME_LOGITS: &[f32] =
    &[0.0, 1e-7, -1e-7, 1e-40, 1.0, 1.000_000_1, 1e9, -1e9, f32::MAX, f32::MIN, NEG_INF];

pub(crate) fn dtype() -> impl Strategy<Value = Dtype> {
    select(&super::DTYPES[..])
}

pub(crate) fn emulation(checked: bool) -> impl Strategy<Value = Emulation> {
    any::<u64>().prop_map(move |seed| Emulation { seed, checked })
}

/// Any profile that the kernels follow.
pub(crate) fn profile() -> impl Strategy<Value = Profile> {
    const DEAD_ROWS: &[&str] = &["zeros", "ones", "eos_only", "unwritten", "any"];
    const CHOICES: &[(&str, &str, &[&str])] = &[
        ("beam", "mask_stage", &["after_softmax", "before_softmax"]),
        ("beam", "candidates", &["all", "twice_width", "width_per_eos"]),
        ("beam", "finishing_ranks", &["among_first_k", "all"]),
        ("beam", "length", &["generated", "with_prompt_without_eos"]),
        ("beam", "score", &["normalised", "sum"]),
        ("beam", "at_cap", &["candidates", "live_beams"]),
        ("beam", "stop_test", &["best_live", "best_candidate", "enough_finished", "never"]),
        ("beam", "width_one", &["beam", "greedy"]),
        ("beam", "dead_end", &["dies", "dies", "dies", "refused"]),
        ("process", "history", &["with_prompt", "generated"]),
        ("process", "top_k_ties", &["kept", "cut"]),
        ("process", "top_p_ties", &["cut", "kept"]),
        ("process", "top_p_edge", &["reached", "passed"]),
        ("process", "top_p_mass", &["renormalised", "before_top_k"]),
        ("stop", "match_from", &["generated", "prompt"]),
        ("stop", "conflict", &["no_token", "constraint_wins"]),
        ("tree", "empty_tree", &["no_rows", "refused"]),
        ("tree", "rejected_row", DEAD_ROWS),
        ("tree", "eos_row", DEAD_ROWS),
        ("tree", "cut_off_row", DEAD_ROWS),
    ];
    CHOICES.iter().map(|choice| select(choice.2)).collect::<Vec<_>>().prop_map(|values| {
        let mut choices = json!({});
        CHOICES.iter().zip(values).for_each(|(&(group, name, _), value)| choices[group][name] = value.into());
        super::profile(choices)
    })
}

/// A few tokens, at the edges of words, of tiles and of the vocabulary, so that rules meet on them.
pub(crate) fn token(vocab: usize) -> BoxedStrategy<Token> {
    let last = vocab as Token - 1;
    select([0, 1, 2, 3, 31, 32, 1023, 1024, 2047, last].map(|token| token % vocab as Token).to_vec()).boxed()
}

pub(crate) fn row(vocab: usize, logits: &'static [f32]) -> impl Strategy<Value = Row> {
    let sparse = (select(logits), btree_map(token(vocab), select(logits), 0..8));
    prop_oneof![
        3 => sparse.prop_map(|(fill, set)| Row::sparse(fill, set)),
        2 => any::<u32>().prop_map(|seed| Row::Seeded { seed }),
        1 => vec(select(logits), 1..8).prop_map(move |cycle| Row::list(cycle.into_iter().cycle().take(vocab))),
    ]
}

pub(crate) fn processor(vocab: usize, logits: &'static [f32]) -> impl Strategy<Value = Processor> {
    let factor = || select(&[1e-6, 0.3, 0.7, 1.0, 1.3, 2.0, 1e6][..]);
    let amount = || select(&[-2.0, -0.1, 0.0, 0.6, 3.0][..]);
    let bias = btree_map(token(vocab), select(logits).prop_map(Real), 0..4);
    prop_oneof![
        factor().prop_map(|value| Processor::Temperature { value }),
        factor().prop_map(|penalty| Processor::RepetitionPenalty { penalty }),
        amount().prop_map(|penalty| Processor::FrequencyPenalty { penalty }),
        amount().prop_map(|penalty| Processor::PresencePenalty { penalty }),
        (select(&[1, 2, 3, 7, usize::MAX][..]), factor(), amount(), 0..3_usize).prop_map(
            |(size, factor, penalty, kind)| {
                let penalties = [
                    Processor::RepetitionPenalty { penalty: factor },
                    Processor::FrequencyPenalty { penalty },
                    Processor::PresencePenalty { penalty },
                ];
                Processor::PenaltyWindow { size, processor: penalties[kind].clone().into() }
            }
        ),
        (1..4_usize).prop_map(|size| Processor::NoRepeatNgram { size }),
        vec(vec(token(vocab), 1..4), 0..4).prop_map(|sequences| Processor::BadWords { sequences }),
        bias.prop_map(|bias| Processor::LogitBias { bias: bias.into_iter().rev().collect() }),
        vec(token(vocab), 0..12).prop_map(|tokens| Processor::AllowedTokens { tokens }),
        vec(token(vocab), 0..3).prop_map(|tokens| Processor::ForbiddenTokens { tokens }),
    ]
}

/// EOS ids, and a constraint that names none of them.
pub(crate) fn eos_and_constraint(vocab: usize) -> impl Strategy<Value = (Vec<Token>, ConstraintSpec)> {
    let members = vec(vec(token(vocab), 0..5), 0..24);
    let automaton =
        (btree_map((0..4_u32, token(vocab)), 0..5_u32, 0..32), vec(0..5_u32, 0..4), any::<bool>());
    (vec(token(vocab), 0..4), members, option::of(automaton)).prop_map(
        move |(eos, mut sequences, automaton)| {
            let Some((mut edges, accepting, has_dense_state)) = automaton else {
                sequences.iter_mut().for_each(|member| member.retain(|token| !eos.contains(token)));
                return (eos, ConstraintSpec::Trie { sequences });
            };
            if has_dense_state {
                edges.extend((0..vocab as Token).step_by(3).map(|token| ((1, token), token % 4)));
            }
            let edges = edges.into_iter().map(|((from, token), to)| (from, token, to));
            let edges = edges.filter(|edge| !eos.contains(&edge.1)).collect();
            (eos, ConstraintSpec::Automaton { start: 0, accepting, edges })
        },
    )
}

pub(crate) fn beam_search(
    vocabs: &'static [usize],
    widths: &'static [usize],
    logits: &'static [f32],
) -> impl Strategy<Value = BeamSearch> {
    (select(vocabs), select(widths)).prop_flat_map(move |(vocab, width)| {
        let prompts = vec(vec(token(vocab), 1..4), 1..4);
        let model = (row(vocab, logits), btree_map(vec(token(vocab), 0..3), row(vocab, logits), 0..6));
        let stopping =
            select(&[EarlyStopping::Heuristic, EarlyStopping::Immediate, EarlyStopping::Never][..]);
        let lengths =
            (1..8_usize, select(&[0, 0, 1, 3][..]), select(&[1.0, 0.0, 0.6, 2.0, -1.0, 10.0][..]), stopping);
        let rules = (vec(processor(vocab, logits), 0..4), vec(vec(token(vocab), 1..4), 0..3));
        let constraint = (eos_and_constraint(vocab), prop::bool::weighted(0.4));
        (prompts, model, lengths, rules, constraint, option::of(1..=width)).prop_map(
            move |(
                prompts,
                (default, rows),
                lengths,
                rules,
                ((eos, constraint), is_constrained),
                num_return,
            )| {
                let model =
                    rows.into_iter().fold(ScriptedModel::new(vocab, default), |model, (generated, row)| {
                        model.with_row([prompts[0].clone(), generated].concat(), row)
                    });
                let mut search = BeamSearch::new(model, prompts, width, 1);
                (
                    search.max_new_tokens,
                    search.min_new_tokens,
                    search.length_penalty,
                    search.early_stopping,
                ) = lengths;
                (search.processors, search.stop_sequences) = rules;
                (search.eos, search.num_return) = (eos, num_return);
                search.constraint = is_constrained.then_some(constraint);
                search
            },
        )
    })
}

/// A sound tree in any order of nodes, with some parts unreachable.
pub(crate) fn draft_tree(vocabs: &'static [usize], max_nodes: usize) -> impl Strategy<Value = DraftTree> {
    (select(vocabs), 0..=max_nodes).prop_flat_map(|(vocab, nodes)| {
        let outside = select(vec![-1, vocab as i64, 1 << 32, i64::MIN]);
        let draft_token = prop_oneof![12 => token(vocab).prop_map(i64::from), 1 => outside];
        let order = Just(Vec::from_iter(1..nodes)).prop_shuffle();
        let parents = vec(option::weighted(0.93, any::<Index>()), nodes);
        let path = (vec(any::<Index>(), 0..5), any::<Index>());
        (eos_and_constraint(vocab), vec(draft_token, nodes), order, parents, path).prop_map(
            move |((eos, constraint), draft_tokens, order, parents, (picks, split))| {
                let mut tree = DraftTree::new(vocab, constraint);
                (tree.next_token, tree.next_sibling) = (vec![-1; nodes], vec![-1; nodes]);
                (tree.eos, tree.draft_tokens) = (eos, draft_tokens);
                let mut placed = vec![0];
                for (node, parent) in order.into_iter().zip(parents) {
                    if let Some(&parent) = parent.map(|parent| parent.get(&placed)) {
                        tree.next_sibling[node] =
                            std::mem::replace(&mut tree.next_token[parent], node as i64);
                    }
                    placed.push(node);
                }
                tree.prefix = allowed_path(&tree, &picks);
                tree.then = tree.prefix.split_off(split.index(tree.prefix.len() + 1));
                tree
            },
        )
    })
}

fn allowed_path(tree: &DraftTree, picks: &[Index]) -> Vec<Token> {
    let constraint = tree.validate().unwrap();
    let mut state = constraint.start();
    let next = |pick: &Index| {
        let allowed = Some(constraint.allowed(&state)).filter(|allowed| !allowed.is_empty())?;
        let token = *pick.get(&allowed);
        state = constraint.advance(&state, token)?;
        Some(token)
    };
    picks.iter().map_while(next).collect()
}
