//! Settings near the ends of their ranges, and special forms of the input.

use std::collections::HashSet;

use logitmus_analysis::nodes::Nodes;
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::Op::{self, *};
use logitmus_protocol::request::{Hex, Part, Processor};
use logitmus_protocol::{Real, Request, Token};

use super::Test::{self, Beside, Is, Within};
use super::features::{WITH_CHAINS, WITH_CONSTRAINTS, WITH_CUTS, WITH_DRAWS, WITH_MODELS, WITH_STOPS};
use super::{Class, Point};
use crate::view::View;

/// A name, a kind of processor, the range of its number, and a number to draw. Nearer the ends of a range, rounding
/// hides what any other feature does; the cases in `limits` go there alone.
pub(crate) const LEVELS: &[(&str, &str, [f64; 2], f64)] = &[
    ("low-temperature", "temperature", [0.0, 0.0625], 0.0625),
    ("high-temperature", "temperature", [16.0, f64::MAX], 16.0),
    ("top-k-of-1", "top_k", [1.0, 1.0], 1.0),
    ("low-top-p", "top_p", [0.0, 0.01], 0.001),
    ("high-top-p", "top_p", [0.97, 1.0], 0.97),
    ("low-min-p", "min_p", [0.0, 0.04], 0.04),
    ("high-min-p", "min_p", [0.95, 1.0], 0.98),
    ("repetition-reward", "repetition_penalty", [0.0, 0.99], 0.5),
    ("frequency-reward", "frequency_penalty", [f64::MIN, 0.0], -0.75),
    ("presence-reward", "presence_penalty", [f64::MIN, 0.0], -1.5),
    ("window-of-1", "penalty_window", [1.0, 1.0], 1.0),
    ("n-gram-of-1", "no_repeat_ngram", [1.0, 1.0], 1.0),
    ("n-gram-of-4", "no_repeat_ngram", [4.0, f64::MAX], 4.0),
];

/// What reads the bytes of tokens, and what moves the state that it keeps.
const READERS_OF_BYTES: &[&str] = &[
    "regex",
    "grammar",
    "stop_strings",
    "text",
    "stream",
    "logprobs",
    "parent-switch",
    "draft-rejected",
    "rejected",
    "rollback",
];

/// What computes with logits.
const READERS_OF_VALUES: &[&str] = &[
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "typical_p",
    "repetition_penalty",
    "logit_bias",
    "draws",
    "seed",
    "logprobs",
    "draft-accepted",
    "draft-rejected",
    "draft_probs",
    "finished-beam",
    "other_length_penalty",
    "never",
];

pub(super) fn values() -> Vec<Point> {
    let value = |name, of, ops, test| Point::new(name, Class::Value, ops, test).needs(of);
    let level = |&(name, kind, [least, most], _): &(_, _, [f64; 2], _)| {
        value(name, kind, WITH_CHAINS, Within(least, most))
    };
    let others = [
        value(
            "bad-word-of-1",
            "bad_words",
            WITH_CHAINS,
            Beside(|view| without_bad_words(view, |it| it.len() == 1)),
        ),
        value(
            "infinite-bias",
            "logit_bias",
            WITH_CHAINS,
            Beside(|view| without_bias(view, |_, by| by.is_infinite())),
        ),
        value("bias-on-eos", "logit_bias", WITH_MODELS, Beside(bias_on_eos)).needs("eos"),
        value("eos-of-0", "eos", WITH_CONSTRAINTS, Is(|view| view.fields.eos == [0])),
        value("eos-in-prompt", "eos", WITH_MODELS, Is(|view| is_in_a_prompt(view, &view.fields.eos))),
        value(
            "pad-is-eos",
            "pad",
            WITH_STOPS,
            Is(|view| view.fields.eos.iter().any(|&it| Some(it) == view.fields.pad)),
        )
        .needs("eos"),
        value(
            "pad-in-prompt",
            "pad",
            WITH_STOPS,
            Is(|view| is_in_a_prompt(view, view.fields.pad.as_slice())),
        ),
        value(
            "stop-of-1",
            "stop_sequences",
            WITH_STOPS,
            Is(|view| view.fields.stop_sequences.iter().all(|it| it.len() == 1)),
        ),
        value(
            "draw-at-an-end",
            "draws",
            WITH_DRAWS,
            Is(|view| view.fields.draws.iter().step_by(2).any(is_at_an_end)),
        ),
        value("draft-of-1", "draft-accepted", &[Generate], Is(|view| view.fields.draft_length == Some(1))),
        value(
            "draft-past-cap",
            "draft-accepted",
            &[Generate],
            Is(|view| view.fields.draft_length > Some(view.fields.size.steps)),
        ),
        value("logprobs-of-0", "logprobs", &[Generate], Is(|view| view.fields.logprobs == Some(0))),
        value(
            "logprobs-of-all",
            "logprobs",
            &[Generate],
            Is(|view| view.fields.logprobs >= Some(view.fields.size.vocab_size)),
        ),
    ];
    let alone = |name, ops, test| Point::new(name, Class::Value, ops, test);
    let without_a_parent = [
        alone("minimum-without-eos", WITH_STOPS, Is(has_an_idle_minimum)),
        alone("ends-at-cap", WITH_STOPS, Is(ends_at_cap)),
    ];
    LEVELS.iter().map(level).chain(others).chain(without_a_parent).collect()
}

pub(super) fn shapes() -> Vec<Point> {
    let shape = |name, ops: &'static [Op], test: Test| Point::new(name, Class::Shape, ops, test);
    let spelling = |name, test| shape(name, WITH_CONSTRAINTS, Is(test)).meets_only(READERS_OF_BYTES);
    let trees = &[DraftTree, Verify];
    vec![
        shape("prompt-of-1", WITH_MODELS, Is(|view| view.fields.prompts.iter().any(|it| it.len() == 1))),
        shape("empty-history", &[Process, Sample], Is(|view| view.fields.prompts.iter().any(Vec::is_empty))),
        shape(
            "twin-prompts",
            WITH_MODELS,
            Is(|view| view.fields.prompts.windows(2).any(|it| it[0] == it[1])),
        ),
        shape("width-of-1", &[BeamSearch], Is(|view| view.fields.size.beam_width == Some(1))),
        shape(
            "width-above-vocabulary",
            &[BeamSearch],
            Is(|view| view.fields.size.beam_width > Some(view.fields.size.vocab_size)),
        ),
        shape(
            "negative-logits",
            WITH_CHAINS,
            Is(|view| in_a_row(view, |row| row.iter().all(|it| it.0 < 0.0))),
        ),
        shape(
            "banned-logits",
            WITH_CHAINS,
            Is(|view| in_a_row(view, |row| row.iter().any(|it| it.0.is_infinite()))),
        ),
        shape(
            "masked-logits",
            WITH_CUTS,
            Is(|view| in_a_row(view, |row| row.iter().any(|it| (f32::MIN..-1e20).contains(&it.0)))),
        )
        .meets_only(READERS_OF_VALUES),
        shape("large-logits", WITH_CHAINS, Is(|view| in_a_row(view, |row| row.iter().any(|it| it.0 > 89.0))))
            .meets_only(READERS_OF_VALUES),
        shape("certain-token", WITH_CHAINS, Is(|view| in_a_row(view, has_a_certain_token)))
            .meets_only(READERS_OF_VALUES),
        shape("cut-first", &[Generate, Verify, Process, Sample], Beside(with_cuts_last)),
        shape("processor-twice", WITH_CHAINS, Beside(with_each_kind_once)),
        spelling("split-character", |view| is_spelled(view, |bytes| str::from_utf8(bytes).is_err())),
        spelling("long-token", |view| is_spelled(view, |bytes| bytes.len() > 256)),
        spelling("zero-byte", |view| is_spelled(view, |bytes| bytes.len() > 1 && bytes.contains(&0))),
        spelling("white-space", |view| {
            is_spelled(view, |bytes| bytes.first().is_some_and(u8::is_ascii_whitespace))
        }),
        spelling("twin-tokens", has_twin_tokens),
        shape("chain", trees, Is(|view| view.fields.trees.iter().all(|it| it.len() > 3 && it.is_chain()))),
        shape("star", trees, Is(|view| view.fields.trees.iter().any(|it| it.len() > 3 && depth(it) == 1))),
        shape("lone-root", trees, Is(|view| view.fields.trees.iter().any(|it| it.len() == 1))),
        shape("twin-siblings", trees, Is(|view| view.fields.trees.iter().any(Nodes::has_twin_siblings))),
        shape(
            "no-token",
            trees,
            Is(|view| {
                view.fields
                    .trees
                    .iter()
                    .any(|it| it.arrays().2.iter().any(|&it| !view.fields.size.has_token(it)))
            }),
        ),
    ]
}

pub(super) fn depth(tree: &Nodes) -> usize {
    if tree.is_empty() { 0 } else { tree.lineage(tree.deepest()).count() - 1 }
}

fn is_at_an_end(draw: &f64) -> bool {
    !(1e-6..1.0 - 1e-6).contains(draw)
}

fn is_in_a_prompt(view: &View, tokens: &[Token]) -> bool {
    view.fields.prompts.iter().flatten().any(|token| tokens.contains(token))
}

fn in_a_row(view: &View, test: fn(&[Real]) -> bool) -> bool {
    view.fields.logits.iter().any(|row| test(row))
}

/// Its probability is exactly 1 in f32.
fn has_a_certain_token(row: &[Real]) -> bool {
    let best = row.iter().fold(f32::MIN, |best, value| best.max(value.0));
    row.iter().filter(|value| value.0 > best - 20.0).count() == 1
}

/// With no EOS, engines ban id -1 or id 0 in its place.
fn has_an_idle_minimum(view: &View) -> bool {
    let (fields, last) = (&view.fields, view.fields.size.vocab_size as Token - 1);
    let is_early =
        |token| view.outputs().iter().any(|(it, _)| it.iter().take(fields.minimum).any(|&it| it == token));
    fields.eos.is_empty() && is_early(last)
}

/// By EOS or a stop, on the last token that the cap allows.
fn ends_at_cap(view: &View) -> bool {
    view.outputs()
        .iter()
        .any(|(tokens, finish)| tokens.len() == view.fields.size.steps && *finish != Some(Finish::Length))
}

fn with_chains(view: &View, edit: impl Fn(&mut Vec<Processor>)) -> Option<Request> {
    let mut other = view.request.clone();
    other.chains_mut().into_iter().for_each(edit);
    (other != *view.request).then_some(other)
}

pub(super) fn without_bad_words(view: &View, goes: fn(&[Token]) -> bool) -> Option<Request> {
    with_chains(view, |chain| {
        for processor in chain {
            if let Processor::BadWords { sequences } = processor {
                sequences.retain(|it| !goes(it));
            }
        }
    })
}

fn without_bias(view: &View, goes: impl Fn(Token, f32) -> bool) -> Option<Request> {
    with_chains(view, |chain| {
        for processor in chain {
            if let Processor::LogitBias { bias } = processor {
                bias.retain(|(token, by)| !goes(*token, by.0));
            }
        }
    })
}

fn bias_on_eos(view: &View) -> Option<Request> {
    without_bias(view, |token, _| view.fields.eos.contains(&token))
}

fn with_cuts_last(view: &View) -> Option<Request> {
    with_chains(view, |chain| chain.sort_by_key(Processor::truncates))
}

fn with_each_kind_once(view: &View) -> Option<Request> {
    with_chains(view, |chain| {
        let mut seen = HashSet::new();
        chain.retain(|it| seen.insert(it.unwrapped().kind()));
    })
}

fn spelling<'a>(view: &'a View, token: Token) -> Option<&'a [u8]> {
    let Hex(bytes) =
        view.fields.spellings.get(token as usize).filter(|_| !view.fields.eos.contains(&token))?;
    Some(bytes)
}

fn is_spelled(view: &View, test: fn(&[u8]) -> bool) -> bool {
    !view.fields.spellings.is_empty()
        && view.tokens().into_iter().filter_map(|it| spelling(view, it)).any(test)
}

fn has_twin_tokens(view: &View) -> bool {
    let mut tokens = if view.fields.spellings.is_empty() { Vec::new() } else { view.tokens() };
    tokens.sort_unstable();
    tokens.dedup();
    let mut seen = HashSet::new();
    tokens.into_iter().filter_map(|it| spelling(view, it)).any(|bytes| !seen.insert(bytes))
}

/// The request without its stops that are longer than `most` tokens or bytes.
pub(super) fn without_long_stops(view: &View, most: usize) -> Option<Request> {
    let mut other = view.request.clone();
    for part in other.parts_mut() {
        match part {
            Part::StopSequences(stops) => stops.retain(|it| it.len() <= most),
            Part::StopStrings(stops) => stops.retain(|it| it.len() <= most),
            _ => {}
        }
    }
    (other != *view.request).then_some(other)
}
