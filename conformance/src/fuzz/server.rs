//! Generations on the test model, with only what a server can be asked.

use std::fmt::Debug;

use logitmus_common::prompted::{self, BLANK, EOS, KEYS, Script, Track};
use logitmus_protocol::profile::Server;
use logitmus_protocol::{Request, Token};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde::Serialize;
use serde_json::{Value, json};

/// Some fields of a request, as a JSON object.
type Part = BoxedStrategy<Value>;

/// A character may take several tokens. The tags of reasoning and tool calls are left out, since a server may
/// parse them.
#[rustfmt::skip]
const WORDS: [&[&str]; 24] = [
    &["A"], &["B"], &["x"], &["a"], &["b"], &["ab"], &["cde"], &["EN"], &[" "], &[" the"], &[". "], &["\n"], &["\n\n"],
    &["{\""], &["\\"], &["1"], &["12"], &["é"], &["0xc3", "0xa9"], &["0xe282", "0xac"], &["0x58f09f", "0x9880"],
    &["0xe282", "0xacc3", "0xa9"], &["0xff"], &["<sep>"],
];
/// Two of them differ from any token, so that one ban never leaves a step without a likely token.
const RIVALS: [&str; 4] = ["P", "Q", "R", "2"];
const KINDS_IN_A_LIKELY_ORDER: [&str; 8] = [
    "logit_bias",
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "temperature",
    "top_k",
    "top_p",
    "min_p",
];

fn token(name: &str) -> Token {
    prompted::token(name).expect("the test model has these tokens")
}

pub(crate) fn requests(server: &Server) -> BoxedStrategy<Request> {
    let server = server.clone();
    // Few words, so that they repeat.
    let said = subsequence(WORDS.to_vec(), 2..6).prop_flat_map(|words| vec(one_of(words), 1..9));
    let said = said.prop_map(|words| Vec::from_iter(words.concat().into_iter().map(token)));
    let request = move |said: Vec<Token>| {
        merged(parts(&said, &server))
            .prop_map(|wire| serde_json::from_value(wire).expect("the parts make a request"))
    };
    said.no_shrink().prop_flat_map(request).boxed()
}

fn parts(said: &[Token], server: &Server) -> Vec<Part> {
    let plain = json!({
        "op": "generate", "model": prompted::model(prompted::Role::Target, prompted::VOCAB_SIZE), "eos": EOS,
        "vocabulary": prompted::spelled_vocabulary(prompted::VOCAB_SIZE),
    });
    let text = any::<bool>().prop_map(|stream| json!({"special": prompted::SPECIAL, "stream": stream}));
    let random = (0..1000, one_of([1, 2, 4]))
        .prop_map(|(seed, count)| json!({"random": {"seed": seed}, "count": count}));
    let sampled = merged(vec![random.boxed(), field("processors", chain(said, server, true))]);
    let if_named = |is_named: bool, part| if is_named { sometimes(0.15, part) } else { fixed(json!({})) };
    let stop_ids = one_of(said.to_vec()).prop_map(|token| [[token]]).boxed();
    vec![
        fixed(plain),
        field("prompts", prompt(said).prop_map(|prompt| [prompt]).boxed()),
        field("text", text.boxed()),
        field("max_new_tokens", prop_oneof![1..=said.len() + 1, Just(said.len() + 1)].boxed()),
        prop_oneof![2 => field("processors", chain(said, server, false)), 1 => sampled].boxed(),
        sometimes(0.5, field("stop_strings", stop_strings(said))),
        sometimes(0.3, field("logprobs", (0..3).boxed())),
        if_named(server.fields.min_new_tokens.is_some(), field("min_new_tokens", (1..=said.len()).boxed())),
        if_named(server.fields.stop_ids.is_some(), field("stop_sequences", stop_ids)),
    ]
}

/// The script ends in EOS, with the cap no later.
fn prompt(said: &[Token]) -> BoxedStrategy<Vec<Token>> {
    let said = [said, &EOS[..1]].concat();
    let track = |names: Vec<Token>| vec(one_of(names), said.len());
    let rivals = RIVALS.map(token);
    let others = [&[BLANK; 6][..], &rivals[2..], &EOS, &said].concat();
    let lead = prop_oneof![4 => Just(vec![]), 1 => (one_of(KEYS), 0..300_usize).prop_map(|(key, blanks)| {
        [vec![key], vec![BLANK; blanks]].concat()
    })];
    let tracks = (track(rivals[..2].into()), track(others.clone()), track(others));
    let script = move |(lead, (second, third, draft))| {
        let script =
            Script { lead, ..Script::default() }.with(Track::Say, said.clone()).with(Track::Else, second);
        script
            .with(Track::Third, third)
            .with(Track::Draft, draft)
            .prompt()
            .expect("it is short and speakable")
    };
    (lead, tracks).no_shrink().prop_map(script).boxed()
}

/// Pieces of what the script says. Some go on otherwise, and so are only begun.
fn stop_strings(said: &[Token]) -> BoxedStrategy<Vec<String>> {
    let spoken = said.iter().filter(|token| !prompted::SPECIAL.contains(token));
    let bytes = Vec::from_iter(spoken.flat_map(|&token| prompted::spelling(token)));
    let letters = Vec::from_iter(bytes.utf8_chunks().flat_map(|run| run.valid().chars()).chain(['P']));
    let piece = move |(start, length, ending): (Index, usize, &str)| {
        String::from_iter(letters[start.index(letters.len())..].iter().take(length)) + ending
    };
    vec((any::<Index>(), 1..5_usize, one_of(["", "", "Z"])).prop_map(piece), 1..=4).boxed()
}

/// Within the ranges of OpenAI's API, in the server's own order, and mild enough to leave the script in charge.
fn chain(said: &[Token], server: &Server, is_sampled: bool) -> BoxedStrategy<Vec<Value>> {
    let mut kinds = KINDS_IN_A_LIKELY_ORDER;
    if !server.order.is_empty() {
        kinds.sort_by_key(|kind| {
            server.order.iter().position(|stage| json!(stage) == *kind).unwrap_or(usize::MAX)
        });
    }
    let numbers = |values: &[f64]| one_of(values).prop_map(Value::from).boxed();
    let processor = |kind: &'static str| {
        let (name, values) = match kind {
            "logit_bias" => {
                let entry =
                    (one_of([said, &EOS, &RIVALS.map(token)].concat()), one_of([2, -2, 1, -1, 5, -100]));
                ("bias", entry.prop_map(|entry| json!([entry])).boxed())
            }
            "repetition_penalty" if server.fields.repetition_penalty.is_some() => {
                ("penalty", numbers(&[1.7, 1.2, 0.7]))
            }
            "frequency_penalty" | "presence_penalty" => ("penalty", numbers(&[1.1, 0.4, -0.6, -1.1])),
            "temperature" if is_sampled => ("value", numbers(&[0.02, 0.5, 1.125])),
            "top_k" if is_sampled && server.fields.top_k.is_some() => {
                ("k", (1..3).prop_map(Value::from).boxed())
            }
            "top_p" if is_sampled => ("p", numbers(&[0.3, 0.7, 0.95])),
            "min_p" if is_sampled && server.fields.min_p.is_some() => ("p", numbers(&[0.9, 0.3, 0.1])),
            _ => return None,
        };
        Some(prop::option::weighted(0.25, values.prop_map(move |value| json!({"kind": kind, name: value}))))
    };
    let all = Vec::from_iter(kinds.into_iter().filter_map(processor));
    all.prop_map(|chain| chain.into_iter().flatten().collect()).boxed()
}

fn fixed(fields: Value) -> Part {
    Just(fields).boxed()
}

fn field<T: Serialize + Debug + 'static>(name: &'static str, values: BoxedStrategy<T>) -> Part {
    values.prop_map(move |value| json!({name: value})).boxed()
}

/// One of a few values.
fn one_of<T: Clone + Debug + 'static>(values: impl Into<Vec<T>>) -> BoxedStrategy<T> {
    select(values.into()).boxed()
}

fn sometimes(probability: f64, part: Part) -> Part {
    prop::option::weighted(probability, part).prop_map(|fields| fields.unwrap_or(json!({}))).boxed()
}

/// Of two parts with the same field, the later wins.
fn merged(parts: Vec<Part>) -> Part {
    let fields = |part| if let Value::Object(fields) = part { fields } else { serde_json::Map::new() };
    parts.prop_map(move |parts| Value::Object(parts.into_iter().flat_map(fields).collect())).boxed()
}
