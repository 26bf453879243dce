//! Whatever is done to a request, the oracle answers it or refuses it.

use logitmus_oracle::{Oracle, Profile, Request};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{check, requests};

const PROFILES: [&str; 5] = [
    include_str!("../../../fixtures/profiles/reference.json"),
    include_str!("../../../fixtures/profiles/transformers.json"),
    include_str!("../../../fixtures/profiles/ctranslate2.json"),
    include_str!("../../../fixtures/profiles/vllm.json"),
    include_str!("../../../fixtures/profiles/onnxruntime-genai.json"),
];

/// The JSON pointer of everything inside a value.
fn pointers(value: &Value) -> Vec<String> {
    let members: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), field)).collect(),
        _ => Vec::new(),
    };
    let within = |(key, member)| {
        [String::new()].into_iter().chain(pointers(member)).map(move |rest| format!("/{key}{rest}"))
    };
    members.into_iter().flat_map(within).collect()
}

/// Keeps a value's type where it can, so that most mutants get past the parser.
fn mutate(value: &mut Value, pick: Index) {
    // Sizes are tiny or far beyond their limits, since a large valid request is slow.
    let numbers = json!([
        0,
        0,
        1,
        2,
        3,
        4,
        5,
        33,
        -1,
        -2,
        0.5,
        1e-6,
        3e38,
        -3e38,
        1e300,
        u32::MAX,
        i64::MAX,
        u64::MAX,
        "nan",
        "-inf"
    ]);
    let strings = ["", "ff", "(", "a*", "[^a]", "root ::= root", "inf", "top_k", "trie", "immediate"];
    match value {
        Value::Array(items) if !items.is_empty() => match pick.index(4) {
            0 => items.clear(),
            1 => drop(items.pop()),
            2 => items.push(items[0].clone()),
            _ => items.reverse(),
        },
        Value::Object(fields) if !fields.is_empty() => {
            let name = fields.keys().nth(pick.index(fields.len())).unwrap().clone();
            fields.remove(&name);
        }
        Value::String(text) => *text = (*pick.get(&strings)).into(),
        _ => *value = pick.get(numbers.as_array().unwrap()).clone(),
    }
}

#[test]
fn no_mutant_panics_or_gives_nan() {
    let cases = (select(Request::OPS), select(&PROFILES[..]), vec(any::<(Index, Index)>(), 1..6));
    check("mutants", 10_000, cases, |(op, profile, mutations)| {
        let mut request = requests::valid(op);
        for (place, pick) in mutations {
            let mut mutant = request.clone();
            mutate(mutant.pointer_mut(place.get::<String>(&pointers(&request))).unwrap(), pick);
            // One that the parser stops would never reach the oracle.
            if Request::deserialize(&mutant).is_ok() {
                request = mutant;
            }
        }
        let request = Request::deserialize(request).unwrap();
        let profile: Profile = serde_json::from_str(profile).unwrap();
        match Oracle::new(profile).answer(&request) {
            Ok(answer) => {
                let answer = json!(answer).to_string();
                assert!(!answer.contains("\"nan\"") && !answer.contains("\"inf\""), "{answer}");
                format!("{op}: {answer}")
            }
            Err(refusal) => {
                format!("{op}: {} at {}", refusal.code, refusal.field.as_deref().unwrap_or("no field"))
            }
        }
    });
}
