//! Random searches and profiles, as JSON. Rules are drawn on the same few tokens, so that they collide.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

const BANNED: f32 = f32::NEG_INFINITY;
/// Exact in f16 and bf16, and few enough to tie.
pub(crate) const TYING: &[f32] = &[0.0, -0.0, 0.5, 0.5, 3.0, -7.0, 12.0, 24.0, -48.0, BANNED];
/// Sums overflow, and different logits round to one sum.
pub(crate) const EXTREME: &[f32] =
    &[0.0, 3e-8, -3e-8, 1e-42, 2.0, 2.000_000_2, 3e9, -3e9, f32::MAX, f32::MIN, BANNED];

/// Token t spells the t-th of these, cyclically: "a", "b", "ab", "ba", "c", nothing and "bca".
const SPELLINGS: [&str; 7] = ["61", "62", "6162", "6261", "63", "", "626361"];

/// An object with one value for each field.
fn object(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    values.prop_map(move |values| names.iter().copied().zip(values).collect()).boxed()
}

fn one_of(list: Value) -> BoxedStrategy<Value> {
    select(list.as_array().expect("a list").clone()).boxed()
}

fn list(
    item: impl Strategy<Value = Value> + 'static,
    length: std::ops::Range<usize>,
) -> BoxedStrategy<Value> {
    vec(item, length).prop_map(Value::from).boxed()
}

fn tagged(kind: &str, field: &'static str, value: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
    object(vec![("kind", one_of(json!([kind]))), (field, value)])
}

/// Every combination of the choices that a beam search reads.
pub(crate) fn choices() -> BoxedStrategy<Value> {
    let beam = object(vec![
        ("mask_stage", one_of(json!(["after_softmax", "before_softmax"]))),
        ("candidates", one_of(json!(["all", "twice_width", "width_per_eos", "twice_width_per_beam"]))),
        ("finishing_ranks", one_of(json!(["among_first_k", "all"]))),
        ("finished_beam", one_of(json!(["leaves", "leaves", "leaves", "keeps_slot"]))),
        ("length", one_of(json!(["generated", "with_prompt_without_eos"]))),
        ("score", one_of(json!(["normalised", "sum"]))),
        ("at_cap", one_of(json!(["candidates", "live_beams"]))),
        ("stop_test", one_of(json!(["best_live", "best_candidate", "enough_finished", "never"]))),
        ("width_one", one_of(json!(["beam", "greedy"]))),
        ("dead_end", one_of(json!(["dies", "dies", "refused"]))),
    ]);
    let process = object(vec![
        ("history", one_of(json!(["with_prompt", "generated"]))),
        ("count_history", one_of(json!(["as_history", "generated"]))),
        ("ban_history", one_of(json!(["as_history", "generated"]))),
    ]);
    let stop = object(vec![
        ("match_from", one_of(json!(["generated", "prompt"]))),
        ("minimum", one_of(json!(["bans_eos", "bans_stop_tokens", "holds_stops"]))),
        ("conflict", one_of(json!(["no_token", "constraint_wins"]))),
    ]);
    object(vec![("beam", beam), ("process", process), ("stop", stop)])
}

#[derive(Clone, Copy)]
struct Parts {
    vocab: usize,
    logits: &'static [f32],
}

impl Parts {
    /// At the edges of vectors, blocks, tiles and the vocabulary.
    fn id(self) -> impl Strategy<Value = usize> {
        select(vec![0, 1, 2, 3, 15, 32, 63, 64, 1023, 1024, 2048, self.vocab - 1])
            .prop_map(move |id| id % self.vocab)
    }

    fn tokens(self, length: std::ops::Range<usize>) -> BoxedStrategy<Value> {
        list(self.id().prop_map(Value::from), length)
    }

    fn logit(self) -> impl Strategy<Value = Value> {
        select(self.logits).prop_map(|logit| json!(logitmus_oracle::Real(logit)))
    }

    fn token_values(self) -> BoxedStrategy<Value> {
        btree_map(self.id(), self.logit(), 0..7)
            .prop_map(|map| json!(Vec::from_iter(map.into_iter().rev())))
            .boxed()
    }

    /// Every n-th token: many in each tile, or a few.
    fn spread(self) -> impl Strategy<Value = Vec<usize>> {
        select(&[1, 2, 7, 9, 300][..]).prop_map(move |gap| (0..self.vocab).step_by(gap).collect())
    }

    fn row(self) -> BoxedStrategy<Value> {
        prop_oneof![
            3 => object(vec![("fill", self.logit().boxed()), ("set", self.token_values())]),
            3 => any::<u32>().prop_map(|seed| json!({"seed": seed})),
            1 => vec(self.logit(), 2..6).prop_map(move |cycle| cycle.into_iter().cycle().take(self.vocab).collect()),
        ]
        .boxed()
    }

    fn processor(self) -> impl Strategy<Value = Value> + 'static {
        let (factor, amount) = (json!([1e-6, 0.4, 0.9, 1, 1.7, 1e6]), json!([-3, -0.3, 0, 0.7, 5]));
        let some_tokens = prop_oneof![self.tokens(0..9), self.spread().prop_map(Value::from)].boxed();
        prop_oneof![
            tagged("temperature", "value", one_of(factor.clone())),
            tagged("repetition_penalty", "penalty", one_of(factor)),
            tagged("frequency_penalty", "penalty", one_of(amount.clone())),
            tagged("presence_penalty", "penalty", one_of(amount)),
            (1..6, one_of(json!(["repetition_penalty", "frequency_penalty", "presence_penalty"])))
                .prop_map(|(size, kind)| {
                    json!({"kind": "penalty_window", "size": size, "processor": {"kind": kind, "penalty": 1.5}})
                })
                .boxed(),
            tagged("no_repeat_ngram", "size", one_of(json!([1, 2, 2, 3]))),
            tagged("bad_words", "sequences", list(self.tokens(1..4), 0..5)),
            tagged("logit_bias", "bias", self.token_values()),
            tagged("allowed_tokens", "tokens", some_tokens.clone()),
            tagged("forbidden_tokens", "tokens", some_tokens),
        ]
    }

    /// A constraint that names no EOS id.
    fn constraint(self, eos: Vec<usize>) -> impl Strategy<Value = Value> {
        let edges = btree_map((0..4_usize, self.id()), 0..5_usize, 0..30);
        (0..5, vec(vec(self.id(), 0..5), 0..20), edges, self.spread(), vec(0..5, 0..4)).prop_map(
            move |(kind, mut members, mut edges, spread, accepting)| {
                members.iter_mut().for_each(|member| member.retain(|id| !eos.contains(id)));
                edges.extend(spread.into_iter().map(|id| ((accepting.len() % 2, id), id % 4)));
                edges.retain(|(_, id), _| !eos.contains(id));
                let edges = Vec::from_iter(edges.into_iter().map(|((from, id), to)| [from, id, to]));
                let gbnf = [r#"root ::= "a" root "b" | "c"?"#, "root ::= root root | [ab] | root \"c\"", "root ::= .{2,4}"];
                let grammar = json!({"kind": "grammar", "gbnf": gbnf[members.len() % 3]});
                let marker = members.iter().find(|member| !member.is_empty());
                match kind {
                    3 if marker.is_some() => json!({"kind": "after", "marker": marker, "constraint": grammar}),
                    3 | 4 => grammar,
                    0 => json!({"kind": "trie", "sequences": members}),
                    1 => json!({"kind": "automaton", "start": 0, "accepting": accepting, "edges": edges}),
                    _ => json!({"kind": "regex", "pattern": (["(ab)+c?", "[ab]*c", "b{2,3}a"][members.len() % 3])}),
                }
            },
        )
    }
}

pub(crate) fn search(
    vocabs: &'static [usize],
    widths: &'static [usize],
    logits: &'static [f32],
) -> impl Strategy<Value = Value> {
    let shape = (select(vocabs), select(widths)).prop_flat_map(move |(vocab, width)| {
        let parts = Parts { vocab, logits };
        (Just((vocab, width)), vec(parts.id(), 0..4))
    });
    shape.prop_flat_map(move |((vocab, width), eos)| {
        let parts = Parts { vocab, logits };
        let settings = object(vec![
            ("prompts", list(parts.tokens(1..6), 1..4)),
            ("num_return", one_of(json!([width, width, 1, width.div_ceil(2)]))),
            ("max_new_tokens", one_of(json!([1, 2, 3, 4, 5, 8]))),
            ("min_new_tokens", one_of(json!([0, 0, 1, 3]))),
            ("length_penalty", one_of(json!([1, 0, 0.7, 3, -1.5]))),
            ("early_stopping", one_of(json!(["heuristic", "immediate", "never"]))),
            ("processors", list(parts.processor(), 0..4)),
            ("stop_sequences", list(parts.tokens(1..4), 0..3)),
            ("stop_strings", one_of(json!([[], [], [], [], ["c"], ["aba"], ["bb", "abca"]]))),
        ]);
        let scripted = btree_map(vec(parts.id(), 0..3), parts.row(), 0..5);
        let constraint = proptest::option::weighted(0.4, parts.constraint(eos.clone()));
        (settings, parts.row(), scripted, constraint).prop_map(
            move |(mut search, default, scripted, constraint)| {
                let prompt: Vec<usize> =
                    serde_json::from_value(search["prompts"][0].clone()).expect("a prompt");
                let rows = scripted.into_iter().map(
                    |(tokens, row)| json!({"history": ([&prompt[..], &tokens].concat()), "logits": row}),
                );
                search["model"] =
                    json!({"vocab_size": vocab, "rows": Value::from_iter(rows), "default": default});
                (search["op"], search["eos"], search["beam_width"]) =
                    (json!("beam_search"), json!(eos), json!(width));
                search["vocabulary"] = SPELLINGS.into_iter().cycle().take(vocab).collect();
                if let Some(constraint) = constraint {
                    search["constraint"] = constraint;
                }
                search
            },
        )
    })
}
