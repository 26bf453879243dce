use logitmus_text::{Grammar, Recogniser, Regex, Vocabulary};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::witness::{Expression, Language, MAX_LENGTH, Notation, RULE_NAMES, expression, terminal};
use crate::{grammar::JSON, read, verdict};

fn ascii_terminal() -> impl Strategy<Value = Expression> {
    terminal(&["", "a", "b", "ab", "aa"], &["", "a", "b", "ab"])
}

fn rules() -> impl Strategy<Value = Vec<Expression>> {
    let leaf = prop_oneof![3 => ascii_terminal(), 2 => (0..RULE_NAMES.len()).prop_map(Expression::Rule)];
    vec(expression(leaf), RULE_NAMES.len())
}

fn grammar_of(rules: &[Expression]) -> Grammar {
    let lines = RULE_NAMES
        .iter()
        .zip(rules)
        .map(|(name, rule)| format!("{name} ::= {}\n", rule.write(Notation::Gbnf)));
    Grammar::parse(&lines.collect::<String>()).unwrap()
}

fn assert_recognises(recogniser: &impl Recogniser, language: &Language) {
    for length in 0..=MAX_LENGTH {
        for bits in 0..1_usize << length {
            let text: String = (0..length).map(|place| ['a', 'b'][bits >> place & 1]).collect();
            assert_eq!(verdict(recogniser, &text), language.verdict(&text), "on {text:?}");
        }
    }
}

/// Replaces a few characters by ones that mean something to a parser, or by nothing.
fn mutated(source: &'static str) -> impl Strategy<Value = String> {
    let pieces = select(
        "\" \\ [ ] ( ) { } | * - ^ # , 9 \n \r é 😀 ::= \\x \\U root  ".split(' ').collect::<Vec<_>>(),
    );
    (vec((any::<Index>(), pieces), 1..4), prop::option::of(any::<Index>())).prop_map(move |(edits, cut)| {
        let mut parts: Vec<String> = source.chars().map(String::from).collect();
        for (place, piece) in edits {
            *place.get_mut(&mut parts) = piece.to_owned();
        }
        parts[..cut.map_or(parts.len(), |cut| cut.index(parts.len()))].concat()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_grammar_agrees_with_enumeration(rules in rules()) {
        assert_recognises(&grammar_of(&rules), &Language::of_rules(&rules));
    }

    #[test]
    fn a_regex_agrees_with_enumeration(pattern in expression(ascii_terminal())) {
        assert_recognises(&Regex::new(&pattern.write(Notation::Regex)).unwrap(), &Language::of_rules(&[pattern]));
    }

    #[test]
    fn a_regex_and_its_grammar_allow_the_same_bytes(
        pattern in expression(terminal(&["", "a", "é", "中😀"], &["", "^a", "a-é", "^é-中", "߿-𐀀"])),
        walk in vec(any::<Index>(), 24),
    ) {
        let regex = Regex::new(&pattern.write(Notation::Regex)).unwrap();
        let grammar = grammar_of(&[pattern]);
        prop_assert_eq!(regex.start().is_some(), grammar.start().is_some());
        let mut states = regex.start().zip(grammar.start());
        for choice in walk {
            let Some((in_regex, in_grammar)) = states else { break };
            prop_assert_eq!(regex.is_match(&in_regex), grammar.is_match(&in_grammar));
            let mut allowed = Vec::new();
            for byte in 0..=u8::MAX {
                let next = (regex.step(&in_regex, byte), grammar.step(&in_grammar, byte));
                prop_assert_eq!(next.0.is_some(), next.1.is_some(), "byte {}", byte);
                allowed.extend(next.0.zip(next.1));
            }
            states = (!allowed.is_empty()).then(|| choice.get(&allowed).clone());
        }
    }

    #[test]
    fn successors_are_the_tokens_that_advance(
        pattern in expression(ascii_terminal()),
        spellings in vec(vec(b'a'..=b'b', 0..5), 0..40),
        prefix in vec(b'a'..=b'b', 0..2),
    ) {
        let (regex, tokens) = (Regex::new(&pattern.write(Notation::Regex)).unwrap(), Vocabulary::new(spellings));
        for state in read(&regex, &prefix).into_iter().chain(regex.start()) {
            let one_by_one = (0..tokens.len() as u32).filter_map(|token| Some((token, tokens.advance(&regex, &state, token)?)));
            prop_assert_eq!(tokens.successors(&regex, &state), one_by_one.collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_mutated_grammar_runs_or_is_refused_with_a_place(gbnf in mutated(JSON)) {
        match Grammar::parse(&gbnf) {
            Ok(grammar) => drop(read(&grammar, br#"{"a":[1,"b"]}"#)),
            Err(error) => prop_assert!(error.to_string().starts_with("line "), "{}", error),
        }
    }

    #[test]
    fn a_mutated_pattern_runs_or_is_refused_with_a_place(pattern in mutated(r"-?(0|[1-9é]{1,3})(\.[0-7]+)?")) {
        match Regex::new(&pattern) {
            Ok(regex) => _ = read(&regex, b"-12.5"),
            Err(error) => prop_assert!(error.is_over_limit() || error.to_string().starts_with("line "), "{}", error),
        }
    }
}
