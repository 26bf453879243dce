//! Grammars and schemas of the kinds that people write, and the limits of both forms.

use std::sync::Arc;

use logitmus_protocol::Constraint;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_pushdown::flat::{MOST_STATES, Overflow, Pushdown};
use logitmus_pushdown::{Lexicon, Markers, Room};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::witness::{CRAMPED, Witness};

const JSON: &str = include_str!("samples/json.gbnf");

/// Every byte, words with marks in them, pieces of characters, and long runs.
pub(crate) fn vocabulary() -> Vec<Vec<u8>> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let pieces =
        Vec::from_iter("a|b|e|th|name|Z|0|12| |  |\n|\"|\\|,|:|{|}|[|]|(|)|;|=|-|.|é|語|😀|\0".split('|'));
    let mut tokens = Vec::from_iter((0..=u8::MAX).map(|byte| vec![byte]));
    for _ in 0..450 {
        let pieces = if random.random_bool(0.3) { &pieces[..5] } else { &pieces };
        let count = random.random_range(2..6);
        let mut token =
            String::from_iter((0..count).map(|_| *pieces.choose(&mut random).unwrap())).into_bytes();
        match random.random_range(0..8) {
            0 => _ = token.pop(),
            1 => _ = token.remove(0),
            _ => {}
        }
        tokens.push(token);
    }
    tokens.extend((29..37).flat_map(|length| ["a", "é"].map(|letter| letter.repeat(length).into())));
    tokens.extend([&b"\xED\xA0"[..], b"a\xF4\x90", b"\"}]", b"]]]]", b"\":[", b"\",\"", b""].map(Vec::from));
    tokens
}

fn grammar(gbnf: &str, room: Room) -> Witness {
    Witness::new(json!({"kind": "grammar", "gbnf": gbnf}), &vocabulary(), room)
}

#[test]
fn sample_grammars_fit_the_flat_form() {
    let samples = [
        (JSON, r#"{"name": [12, -0.5e3, "é\u00e9\n"], "b": {"a": null}}"#),
        (include_str!("samples/spaced-json.gbnf"), "{\"a\": [1, {\n  \"b\": \"e\" } ] } "),
        (
            include_str!("samples/program.gbnf"),
            "int f(int a){if(a<(b+1)*-g(a,2)){return a;}else{/* a */b = 0;}}",
        ),
        (include_str!("samples/sums.gbnf"), "a+(b*(12 -a))= e\n0=(a)\n"),
    ];
    for (seed, (gbnf, text)) in (0..).zip(samples) {
        for room in [Room::default(), CRAMPED] {
            let witness = grammar(gbnf, room);
            let mut places = witness.wander(60, &mut ChaCha8Rng::seed_from_u64(seed));
            places.push(witness.read(text.as_bytes()));
            assert!(
                places.iter().all(|place| place.flat.as_ref().is_ok_and(|it| it.peak.stacks <= 8)),
                "{gbnf}"
            );
        }
    }
}

#[test]
fn json_takes_one_state_a_level_until_the_stack_is_full() {
    let nested = |pairs| format!("{}12{}", r#"{"a":["#.repeat(pairs), "]}".repeat(pairs));
    let witness = grammar(JSON, Room::default());
    let peak = witness.read(nested(32).as_bytes()).flat.unwrap().peak;
    assert_eq!((peak.stacks, peak.depth), (2, 65));
    assert_eq!(witness.read(nested(80).as_bytes()).flat, Err(Overflow::Depth));
}

/// A kernel has 20 bits for any state.
#[test]
fn the_states_of_markers_count_towards_the_limit() {
    let spec = ConstraintSpec::Grammar { gbnf: r#"root ::= "a""#.into() };
    let source = Constraint::compile(&spec, 1, &[], Some(&[Hex("a".into())])).unwrap();
    let markers = Markers::new(vec![&[0][..]; MOST_STATES - 1], false);
    let flat = Pushdown::new(&source.bnf().unwrap(), &Arc::new(Lexicon::new([&b"a"[..]])), &markers, &[]);
    assert_eq!(
        flat.err().unwrap().to_string(),
        "the number of the grammar's states is over the limit of 1048576"
    );
}

#[test]
fn ambiguity_overflows_only_the_flat_form() {
    let witness = grammar(r#"root ::= "(" root ")" | "(" root "]" | root root | "b""#, Room::default());
    assert_eq!(witness.read(format!("(({}])", "b".repeat(40)).as_bytes()).flat, Err(Overflow::Ambiguity));
}

#[test]
fn schemas() {
    let tree = json!({"type": "object", "additionalProperties": false, "required": ["name"],
        "properties": {"name": {"type": "string", "maxLength": 5}, "b": {"type": "array", "items": {"$ref": "#"}}}});
    let samples: [(Value, Value); 6] = [
        (json!({}), json!({"a": [1.5, {"é": "\n"}]})),
        (tree, json!({"name": "é語abe", "b": [{"name": ""}, {"name": "a", "b": []}]})),
        (
            json!({"properties": {"name": {"enum": ["a", "ab", 12]}, "nave": {"type": "integer", "maximum": 120}}}),
            json!({"name": "ab", "nave": 12, "namea": [null]}),
        ),
        (json!({"type": "string", "minLength": 3, "maxLength": 70_000}), json!("abé".repeat(180))),
        (json!({"type": "string", "pattern": "^[a-z]+-[0-9]", "maxLength": 40}), json!("name-12 😀")),
        (
            json!({"type": "array", "maxItems": 3, "items": {"anyOf": [{"format": "date"}, {"format": "uuid"}]}}),
            json!(["2020-02-29", "01234567-89ab-cdef-0123-456789abcdef"]),
        ),
    ];
    for (seed, (schema, instance)) in (0..).zip(samples) {
        let witness =
            Witness::new(json!({"kind": "json_schema", "schema": schema}), &vocabulary(), Room::default());
        let mut places = witness.wander(60, &mut ChaCha8Rng::seed_from_u64(seed));
        places.push(witness.read(instance.to_string().as_bytes()));
        assert!(places.iter().all(|place| place.flat.is_ok()), "{schema}");
    }
}

#[test]
fn what_a_follower_keeps_stays_within_its_room() {
    let room = Room { masks: 2000, states: 100_000 };
    let Witness { follower, .. } = grammar(r#"root ::= [^"]{0,3000}"#, room);
    let (start, mut most) = (follower.start(), Room { masks: 0, states: 0 });
    let (first_mask, mut position) = (follower.mask(&start, &mut 0), start.clone());
    for _ in 0..3000 {
        follower.mask(&position, &mut 0);
        position = follower.advance(&position, b'a'.into(), &mut 0).unwrap();
        most = Room {
            masks: most.masks.max(follower.used().masks),
            states: most.states.max(follower.used().states),
        };
    }
    assert!(follower.advance(&position, b'a'.into(), &mut 0).is_none());
    assert!((1000..=room.masks).contains(&most.masks), "{most:?}");
    assert!((room.states / 2..room.states * 3 / 2).contains(&most.states), "{most:?}");
    assert_eq!(follower.mask(&start, &mut 0), first_mask);
}

/// Each rule can begin with the next in two ways, so there are 2^n stacks.
#[test]
fn a_follower_shares_stacks_and_never_recurses() {
    let rules = (0..15_000).map(|rule| format!("r{rule} ::= r{0} \"a\" | r{0} \"b\" | r{0}\n", rule + 1));
    let gbnf = format!("root ::= r0\n{}r15000 ::= \"c\"", String::from_iter(rules));
    let spec = serde_json::from_value(json!({"kind": "grammar", "gbnf": gbnf})).unwrap();
    let tokens = ["a", "c"].map(|text| logitmus_protocol::request::Hex(text.into()));
    let bnf = logitmus_protocol::Constraint::compile(&spec, 2, &[], Some(&tokens)).unwrap().bnf().unwrap();
    let lexicon = logitmus_pushdown::Lexicon::new(tokens.iter().map(|token| &token.0[..]));
    let (follower, mut work) = (logitmus_pushdown::Follower::new(&bnf, lexicon.into(), Room::default()), 0);
    let end =
        [1, 0, 0].iter().try_fold(follower.start(), |from, &token| follower.advance(&from, token, &mut work));
    assert!(end.unwrap().is_match() && work < 30_000_000, "{work}");
}
