//! Random grammars, patterns and markers.

use logitmus_pushdown::Room;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::samples::vocabulary;
use crate::witness::{CRAMPED, Witness};

/// `GRAMMAR_CASES` multiplies the number of cases.
fn seeds(count: u64) -> impl Iterator<Item = (Room, ChaCha8Rng)> {
    let factor = std::env::var("GRAMMAR_CASES").map_or(1, |factor| factor.parse().unwrap());
    let room = |seed| if seed % 3 == 0 { CRAMPED } else { Room::default() };
    (0..count * factor).map(move |seed| (room(seed), ChaCha8Rng::seed_from_u64(seed)))
}

/// Up to four rules that use each other freely, so that most are recursive, and many ambiguous or nullable.
fn grammar(terminals: &[&str], repeats: &[&str], random: &mut ChaCha8Rng) -> Value {
    let names = &["root", "x", "y", "z"][..random.random_range(1..=4)];
    let mut gbnf = String::new();
    for name in names {
        gbnf += &format!("\n{name} ::=");
        for alternative in 0..random.random_range(1..=3) {
            gbnf += if alternative == 0 { "" } else { " |" };
            for _ in 0..random.random_range(0..=3) {
                let symbols = if random.random_ratio(2, 5) { names } else { terminals };
                gbnf += &format!(" {}", symbols.choose(random).unwrap());
                gbnf += if random.random_ratio(1, 4) { repeats.choose(random).unwrap() } else { "" };
            }
        }
    }
    json!({"kind": "grammar", "gbnf": gbnf})
}

/// Two tokens of no bytes, every text of up to three letters, one of them twice, and EOS.
fn short_words() -> Vec<Vec<u8>> {
    let word =
        |length, number: usize| (0..length).map(|place| b"abc"[number / 3_usize.pow(place) % 3]).collect();
    let words = (1..=3).flat_map(|length| (0..3_usize.pow(length)).map(move |number| word(length, number)));
    [vec![], vec![]].into_iter().chain(words).chain([b"ab".into(), b"a".into()]).collect()
}

const LETTERS: &[&str] = &["\"a\"", "\"b\"", "\"c\"", "\"ab\"", "[ab]", "[b-c]"];
const REPEATS: &[&str] = &["*", "+", "?", "{2}", "{0,2}"];

#[test]
fn any_grammar() {
    let (mut places, mut stacked, mut overflows) = (0, 0, 0);
    for (room, mut random) in seeds(900) {
        let witness = Witness::new(grammar(LETTERS, REPEATS, &mut random), &short_words(), room);
        for place in witness.wander(10, &mut random) {
            places += 1;
            stacked += usize::from(place.flat.as_ref().is_ok_and(|it| it.peak.depth > 1));
            overflows += usize::from(place.flat.is_err());
        }
    }
    // The flat form is compared only within its bounds.
    assert!(
        stacked > places / 10 && (1..places / 4).contains(&overflows),
        "{stacked}, {overflows} of {places}"
    );
}

#[test]
fn grammars_that_name_tokens() {
    let terminals = [LETTERS, &["<[0]>", "<[2]>", "<[8]>", "!<[0]>", "!<[2]>", "!<[3]>"]].concat();
    for (room, mut random) in seeds(300) {
        Witness::new(grammar(&terminals, REPEATS, &mut random), &short_words(), room).wander(8, &mut random);
    }
}

#[test]
fn constraints_that_start_late() {
    let tokens = ["", "a", "b", "ab", "c"].map(Vec::from);
    for (room, mut random) in seeds(200) {
        let mut spec = grammar(&[LETTERS, &["<[0]>", "!<[1]>"]].concat(), REPEATS, &mut random);
        for _ in 0..random.random_range(1..=2) {
            let marker = Vec::from_iter((0..random.random_range(1..=4)).map(|_| random.random_range(0..2)));
            spec = json!({"kind": "after", "marker": marker, "constraint": spec});
        }
        let witness = Witness::new(spec, &tokens, room);
        let mut place = witness.start();
        for _ in 0..60 {
            witness.allowed(&place);
            let token =
                if random.random_ratio(1, 8) { random.random_range(2..4) } else { random.random_range(0..2) };
            place = witness.advance(&place, token).unwrap_or(place);
        }
    }
}

/// Classes that are wide enough for the shortcut through runs, with counts on both sides of the longest run.
#[test]
fn runs_of_wide_classes() {
    let terminals = [
        "[a-z]",
        "[a-z ]",
        "[a-z0-9A-Z]",
        r#"[^"\\]"#,
        ".",
        "[^é]",
        r"[a-z\u0080-\uFFFF]",
        r"[ -~]",
        r#""\"""#,
        "\"a\"",
        "\"é\"",
        "\",\"",
    ];
    let repeats = ["*", "+", "{3}", "{0,4}", "{2,7}", "{0,31}", "{32}", "{30,35}"];
    let tokens = vocabulary();
    for (room, mut random) in seeds(120) {
        let mut part =
            || [terminals.choose(&mut random), repeats.choose(&mut random)].map(|it| *it.unwrap()).concat();
        let (one, two) = (part(), part());
        let forms = [
            format!("root ::= {one} \"\\\"\" {two}"),
            format!("root ::= {one} | \"ab\" {two}"),
            format!("root ::= \"(\" root \")\" {one} | \",\" root [a-c] | {two}"),
            format!("root ::= {} {one}", terminals.choose(&mut random).unwrap()),
        ];
        let spec = json!({"kind": "grammar", "gbnf": forms.choose(&mut random)});
        Witness::new(spec, &tokens, room).wander(12, &mut random);
    }
}

#[test]
fn patterns() {
    let patterns = [
        "",
        "[a&&b]",
        r"\w{2,5}",
        "(?s).{0,40}x",
        r"[^,]*,\d+",
        "(?i)[a-zé]+( [a-z]+)*",
        "(?m)^[ -~]{3}$\n?",
        r"[a-z]+(?-u:\b).*",
        "[0-9a-fA-F]{8}-[a-z]?",
    ];
    for (pattern, (room, mut random)) in patterns.iter().cycle().zip(seeds(10)) {
        Witness::new(json!({"kind": "regex", "pattern": pattern}), &vocabulary(), room)
            .wander(30, &mut random);
    }
}
