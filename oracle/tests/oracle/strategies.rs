//! Random requests over vocabularies so small that their rules meet. `logitmus-candle` tests with these too.

use std::ops::RangeInclusive;

use logitmus_oracle::request::{
    BeamSearch, ConstraintSpec, DraftTree, EarlyStopping, Generate, Processor, Row, ScriptedModel,
};
use logitmus_oracle::{Real, Token};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Runs a property on the same cases every time.
pub(crate) fn for_each<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |case| {
        property(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

pub(crate) fn tokens(vocab: usize, lengths: RangeInclusive<usize>) -> BoxedStrategy<Vec<Token>> {
    vec(0..vocab as Token, lengths).boxed()
}

/// Exact in every dtype, and often tied or banned.
pub(crate) fn logit() -> BoxedStrategy<f32> {
    let sixteenths = (-96..=96_i8).prop_map(|sixteenths| f32::from(sixteenths) / 16.0);
    prop_oneof![6 => sixteenths, 2 => Just(1.0), 1 => Just(f32::NEG_INFINITY)].boxed()
}

pub(crate) fn seeded_model(vocab: usize) -> BoxedStrategy<ScriptedModel> {
    any::<u32>().prop_map(move |seed| ScriptedModel::new(vocab, Row::Seeded { seed })).boxed()
}

pub(crate) fn model(vocab: usize) -> BoxedStrategy<ScriptedModel> {
    let rows = btree_map(tokens(vocab, 1..=3), vec(logit(), vocab), 0..12);
    let with_rows = |(model, rows): (ScriptedModel, std::collections::BTreeMap<_, Vec<f32>>)| {
        rows.into_iter().fold(model, |model, (history, row)| model.with_row(history, Row::list(row)))
    };
    (seeded_model(vocab), rows).prop_map(with_rows).boxed()
}

/// A processor that never bans a token.
pub(crate) fn penalty() -> BoxedStrategy<Processor> {
    let (factor, amount) = (|| select(&[0.7, 1.3, 2.0][..]), || select(&[-0.4, 0.6, 3.0][..]));
    prop_oneof![
        factor().prop_map(|value| Processor::Temperature { value }),
        factor().prop_map(|penalty| Processor::RepetitionPenalty { penalty }),
        amount().prop_map(|penalty| Processor::FrequencyPenalty { penalty }),
        amount().prop_map(|penalty| Processor::PresencePenalty { penalty }),
    ]
    .boxed()
}

/// A processor that beam search takes.
pub(crate) fn pointwise(vocab: usize) -> BoxedStrategy<Processor> {
    let bias = btree_map(0..vocab as Token, logit().prop_map(Real), 0..3);
    prop_oneof![
        6 => penalty(),
        1 => (1..4_usize).prop_map(|size| Processor::NoRepeatNgram { size }),
        1 => vec(tokens(vocab, 1..=3), 0..3).prop_map(|sequences| Processor::BadWords { sequences }),
        1 => bias.prop_map(|bias| Processor::LogitBias { bias: bias.into_iter().collect() }),
        1 => tokens(vocab, vocab..=2 * vocab).prop_map(|tokens| Processor::AllowedTokens { tokens }),
        1 => tokens(vocab, 0..=1).prop_map(|tokens| Processor::ForbiddenTokens { tokens }),
    ]
    .boxed()
}

pub(crate) fn probability() -> BoxedStrategy<f64> {
    (0..=50_u8).prop_map(|fiftieths| f64::from(fiftieths) / 50.0).boxed()
}

pub(crate) fn chain(vocab: usize) -> BoxedStrategy<Vec<Processor>> {
    let processor = prop_oneof![
        6 => pointwise(vocab),
        1 => (1..=vocab + 1).prop_map(|k| Processor::TopK { k }),
        1 => probability().prop_map(|p| Processor::TopP { p }),
        1 => probability().prop_map(|p| Processor::MinP { p }),
    ];
    vec(processor, 0..4).boxed()
}

/// EOS ids, and a constraint that names none of them.
pub(crate) fn language(vocab: usize) -> BoxedStrategy<(Vec<Token>, ConstraintSpec)> {
    let edges = btree_map((0..3_u32, 0..vocab as Token), 0..4_u32, vocab..=2 * vocab);
    let parts =
        (tokens(vocab, 0..=2), vec(tokens(vocab, 0..=5), 0..16), option::of((edges, vec(0..4_u32, 0..4))));
    let assemble = |(eos, mut sequences, automaton): (Vec<Token>, Vec<Vec<Token>>, Option<_>)| {
        sequences.iter_mut().for_each(|member| member.retain(|token| !eos.contains(token)));
        let constraint = automaton.map_or(ConstraintSpec::Trie { sequences }, |(edges, accepting)| {
            let edges =
                std::collections::BTreeMap::into_iter(edges).map(|((from, token), to)| (from, token, to));
            ConstraintSpec::Automaton {
                start: 0,
                accepting,
                edges: edges.filter(|edge| !eos.contains(&edge.1)).collect(),
            }
        });
        (eos, constraint)
    };
    parts.prop_map(assemble).boxed()
}

/// Plain greedy decoding of one to three prompts, with processors that beam search takes too.
pub(crate) fn generation(vocabs: RangeInclusive<usize>, most_steps: usize) -> BoxedStrategy<Generate> {
    let of_vocab = move |vocab| {
        let basics =
            (model(vocab), vec(tokens(vocab, 1..=2), 1..=3), 1..=most_steps, select(&[0, 0, 1, 3][..]));
        let rules = (vec(pointwise(vocab), 0..3), vec(tokens(vocab, 2..=3), 0..3));
        (basics, rules, language(vocab), prop::bool::weighted(0.35)).prop_map(
            |((model, prompts, steps, least), rules, (eos, constraint), is_constrained)| {
                let mut generate = Generate::new(model, prompts, steps);
                (generate.processors, generate.stop_sequences) = rules;
                (generate.eos, generate.min_new_tokens) = (eos, least);
                generate.constraint = is_constrained.then_some(constraint);
                generate
            },
        )
    };
    vocabs.prop_flat_map(of_vocab).boxed()
}

pub(crate) fn beam_search(vocabs: RangeInclusive<usize>, most_steps: usize) -> BoxedStrategy<BeamSearch> {
    let stopping = select(&[EarlyStopping::Heuristic, EarlyStopping::Immediate, EarlyStopping::Never][..]);
    let scoring = (select(&[1.0, 0.0, 0.6, 2.0, -1.0][..]), stopping);
    (generation(vocabs, most_steps), 1..=5_usize, option::of(any::<Index>()), scoring)
        .prop_map(|(plain, width, returned, scoring)| {
            let mut search = BeamSearch::new(plain.model, plain.prompts, width, plain.max_new_tokens);
            (search.eos, search.constraint, search.processors) =
                (plain.eos, plain.constraint, plain.processors);
            (search.min_new_tokens, search.stop_sequences) = (plain.min_new_tokens, plain.stop_sequences);
            (search.length_penalty, search.early_stopping) = scoring;
            search.num_return = returned.map(|returned| 1 + returned.index(width));
            search
        })
        .boxed()
}

/// A tree with its nodes in any order.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub next_token: Vec<i64>,
    pub next_sibling: Vec<i64>,
    pub draft_tokens: Vec<i64>,
    /// None for the root, and for a node that is left unlinked.
    pub parents: Vec<Option<usize>>,
}

pub(crate) fn shape(vocab: usize, most_nodes: usize) -> BoxedStrategy<Shape> {
    let of_size = move |nodes| {
        let token = prop_oneof![15 => 0..vocab as i64, 1 => select(vec![-1, vocab as i64, 1 << 32])];
        let order = Just(Vec::from_iter(1..nodes)).prop_shuffle();
        (vec(token, nodes), order, vec(option::weighted(0.95, any::<Index>()), nodes)).prop_map(
            move |(draft_tokens, order, picks)| {
                let (mut next_token, mut next_sibling) = (vec![-1; nodes], vec![-1; nodes]);
                let (mut parents, mut placed) = (vec![None; nodes], vec![0]);
                for (node, pick) in order.into_iter().zip(picks) {
                    parents[node] = pick.map(|pick| *pick.get(&placed));
                    if let Some(parent) = parents[node] {
                        next_sibling[node] = std::mem::replace(&mut next_token[parent], node as i64);
                    }
                    placed.push(node);
                }
                Shape { next_token, next_sibling, draft_tokens, parents }
            },
        )
    };
    (1..=most_nodes).prop_flat_map(of_size).boxed()
}

/// A traversal, and each node's parent. Its prefix is one that the constraint allows.
pub(crate) fn draft_tree() -> BoxedStrategy<(DraftTree, Vec<Option<usize>>)> {
    let of_vocab = |vocab| {
        (language(vocab), shape(vocab, 12), tokens(vocab, 0..=2)).prop_map(
            move |((eos, constraint), shape, prefix)| {
                let mut tree = DraftTree::new(vocab, constraint);
                (tree.eos, tree.prefix, tree.draft_tokens) = (eos, prefix, shape.draft_tokens);
                (tree.next_token, tree.next_sibling) = (shape.next_token, shape.next_sibling);
                while tree.validate().is_err() {
                    tree.prefix.pop().expect("only the prefix can be at fault");
                }
                (tree, shape.parents)
            },
        )
    };
    select(&[3, 4, 4, 32, 33, 70][..]).prop_flat_map(of_vocab).boxed()
}
