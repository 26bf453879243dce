//! Random requests for the operations that use no beams.

use logitmus_common::model::Script;
use logitmus_oracle::request::{
    Action, ApplyMask, Draft, DraftTree, Generate, Logits, Matcher, Process, Processor, Random, Sample,
    ScriptedModel, Verify, VerifyTree,
};
use logitmus_oracle::{Real, Token};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use super::strategies::{PLAIN_LOGITS, draft_tree, eos_and_constraint, processor, row, token};

fn chain(vocab: usize, logits: &'static [f32]) -> BoxedStrategy<Vec<Processor>> {
    let share = || prop_oneof![select(vec![0.0, 1e-13, 0.25, 0.5, 1.0_f64.next_down(), 1.0]), 0.0..1.0];
    let any_kind = prop_oneof![
        4 => processor(vocab, logits),
        1 => prop_oneof![1..4_usize, 1..=vocab + 1, Just(usize::MAX)].prop_map(|k| Processor::TopK { k }),
        1 => share().prop_map(|p| Processor::TopP { p }),
        1 => share().prop_map(|p| Processor::MinP { p }),
        2 => (prop_oneof![1..5_usize, 1..=vocab + 1], share(), any::<bool>()).prop_map(|(count, p, is_top)| {
            let processor = if is_top { Processor::TopP { p } } else { Processor::MinP { p } };
            Processor::MinKeep { count, processor: processor.into() }
        }),
    ];
    vec(any_kind, 0..4).boxed()
}

/// One chain for a whole batch, or one for each member.
fn chains(
    vocab: usize,
    logits: &'static [f32],
    batch: usize,
) -> impl Strategy<Value = (Vec<Processor>, Vec<Vec<Processor>>)> {
    prop_oneof![(chain(vocab, logits), Just(vec![])), (Just(vec![]), vec(chain(vocab, logits), batch))]
}

/// No draws, a seed, or draws at the ends of [0, 1) and on the borders between equal shares.
fn random(batch: usize) -> impl Strategy<Value = Option<Random>> {
    let cycle = vec(select(vec![0.0, 0.25, 0.5, 0.75, 1e-12, 1.0_f64.next_down()]), 1..6);
    let draws = cycle.prop_map(|cycle| cycle.into_iter().cycle().take(200).collect());
    option::weighted(
        0.75,
        prop_oneof![any::<u32>().prop_map(Random::Seed), vec(draws, batch).prop_map(Random::Draws)],
    )
}

fn values(vocab: usize, logits: &'static [f32]) -> impl Strategy<Value = Vec<Real>> {
    row(vocab, logits).prop_map(move |row| {
        Script::new(&ScriptedModel::new(vocab, row)).logits(&[]).into_iter().map(Real).collect()
    })
}

pub(crate) fn process(vocabs: &'static [usize], logits: &'static [f32]) -> impl Strategy<Value = Process> {
    (select(vocabs), 1..4_usize).prop_flat_map(move |(vocab, batch)| {
        let rank_two = vec(values(vocab, logits), batch).prop_map(Logits::Rows);
        let rank_three = vec(vec(values(vocab, logits), 2), batch).prop_map(Logits::Positions);
        let histories = vec(vec(token(vocab), 0..40), batch);
        (prop_oneof![rank_two, rank_three], histories, chains(vocab, logits, batch)).prop_map(
            |(logits, histories, (shared, own))| {
                let mut request = Process::new(logits, histories, shared);
                request.row_processors = own;
                request
            },
        )
    })
}

pub(crate) fn sample(vocabs: &'static [usize], logits: &'static [f32]) -> impl Strategy<Value = Sample> {
    process(vocabs, logits).prop_flat_map(|mut rows| {
        let mut request =
            Sample::new(rows.logits.last_positions_mut().into_iter().map(|row| row.clone()).collect());
        (request.processors, request.row_processors) = (rows.processors, rows.row_processors);
        request.histories = rows.histories;
        (random(request.logits.len()), 1..70_usize, Just(request)).prop_map(|(random, count, mut request)| {
            (request.random, request.count) = (random, count);
            request
        })
    })
}

/// A model in which some short histories after the prompt `[0]` have rows of their own.
fn model(vocab: usize) -> impl Strategy<Value = ScriptedModel> {
    let listed = btree_map(vec(token(vocab), 0..3), row(vocab, PLAIN_LOGITS), 0..4);
    (row(vocab, PLAIN_LOGITS), listed).prop_map(move |(default, rows)| {
        let add = |model: ScriptedModel, (tokens, row)| model.with_row([vec![0], tokens].concat(), row);
        rows.into_iter().fold(ScriptedModel::new(vocab, default), add)
    })
}

pub(crate) fn generate(vocabs: &'static [usize]) -> impl Strategy<Value = Generate> {
    (select(vocabs), 1..4_usize).prop_flat_map(|(vocab, batch)| {
        let prompts = vec(prop_oneof![Just(vec![0]), vec(token(vocab), 1..4)], batch);
        // A drafter with no model of its own is the target's twin, and so is often accepted.
        let models = (model(vocab), option::of((option::of(model(vocab)), 1..5_usize)));
        let lengths = (1..9_usize, select(&[0, 0, 1, 3][..]), 1..5_usize);
        let rules = (chain(vocab, PLAIN_LOGITS), vec(vec(token(vocab), 1..4), 0..3), random(batch));
        (prompts, models, lengths, rules, eos_and_constraint(vocab), prop::bool::weighted(0.35)).prop_map(
            |(prompts, (model, draft), lengths, rules, (eos, constraint), is_constrained)| {
                let mut request = Generate::new(model.clone(), prompts, 1);
                request.draft = draft.map(|(own, length)| Draft::new(own.unwrap_or(model), length));
                (request.max_new_tokens, request.min_new_tokens, request.count) = lengths;
                (request.processors, request.stop_sequences, request.random) = rules;
                (request.eos, request.constraint) = (eos, is_constrained.then_some(constraint));
                request.ignore_eos = !is_constrained && request.count.is_multiple_of(2);
                request
            },
        )
    })
}

/// Unequal trees, under the first one's constraint if under any.
pub(crate) fn verify(vocabs: &'static [usize]) -> impl Strategy<Value = Verify> {
    (select(Vec::from_iter(vocabs.chunks(1))), 1..4_usize).prop_flat_map(|(only, batch)| {
        let rooted = draft_tree(only, 20).prop_filter("has a root", |tree| !tree.draft_tokens.is_empty());
        let settings = (chains(only[0], PLAIN_LOGITS, batch), random(batch), 1..5_usize);
        (model(only[0]), vec(rooted, batch), settings, prop::bool::weighted(0.35)).prop_map(
            |(model, trees, (chains, random, count), is_constrained)| {
                let first = trees[0].clone();
                let convert = |(index, tree): (usize, DraftTree)| {
                    let mut converted =
                        VerifyTree::new(vec![0], tree.next_token, tree.next_sibling, tree.draft_tokens);
                    let is_usable =
                        |token: &Token| !first.eos.contains(token) && (index == 0 || !is_constrained);
                    converted.prefix = tree.prefix.into_iter().filter(is_usable).collect();
                    converted
                };
                let mut request = Verify::new(model, trees.into_iter().enumerate().map(convert).collect());
                (request.processors, request.row_processors) = chains;
                (request.random, request.count) = (random, count);
                (request.eos, request.constraint) = (first.eos, is_constrained.then_some(first.constraint));
                request
            },
        )
    })
}

/// Masks that are narrower or wider than a strided view of the logits.
pub(crate) fn apply_mask(widths: &'static [usize]) -> impl Strategy<Value = ApplyMask> {
    (select(widths), 1..5_usize, 0..3_usize).prop_flat_map(|(width, rows, spare)| {
        let words = (width / 32 + spare).max(1);
        let indices = option::of(subsequence(Vec::from_iter(0..rows), 0..=rows).prop_shuffle());
        let view = (option::of(1..=width), option::of(1..=words), indices);
        (vec(values(width, PLAIN_LOGITS), rows..rows + 2), vec(vec(any::<u32>(), words), rows), view)
            .prop_map(|(logits, masks, view)| {
                let mut request = ApplyMask::new(logits, masks);
                (request.columns, request.mask_words, request.indices) = view;
                request
            })
    })
}

pub(crate) fn matcher(vocabs: &'static [usize]) -> impl Strategy<Value = Matcher> {
    select(vocabs).prop_flat_map(|vocab| {
        let calls = vec((vec(token(vocab), 0..4), option::weighted(0.4, any::<Index>())), 0..24);
        (eos_and_constraint(vocab), calls).prop_map(move |((eos, constraint), calls)| {
            let mut request = Matcher::new(vocab, constraint, Vec::new());
            request.eos = eos;
            for (tokens, rollback) in calls {
                request
                    .script
                    .push(rollback.map_or(Action::Accept(tokens), |count| Action::Rollback(count.index(4))));
                if request.validate().is_err() {
                    request.script.pop();
                }
            }
            request
        })
    })
}
