//! Grammars that name tokens.

use logitmus_text::{Grammar, Recogniser, Vocabulary};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Verdict;
use crate::witness::{Expression, Language, Notation, RULE_NAMES, expression, terminal};

/// Each token's bytes, and its readings in a language where `X` is token 0 and `Y` is any other.
const TOKENS: [(&str, &[&str]); 4] = [("a", &["a", "X"]), ("aa", &["aa", "Y"]), ("b", &["Y"]), ("", &[])];

fn vocabulary() -> Vocabulary {
    Vocabulary::new(TOKENS.iter().map(|(bytes, _)| bytes.as_bytes().to_vec()).collect())
}

fn rules() -> impl Strategy<Value = Vec<Expression>> {
    let leaf = prop_oneof![
        3 => terminal(&["", "a", "aa", "X", "Y"], &["", "a"]),
        1 => (0..RULE_NAMES.len()).prop_map(Expression::Rule),
    ];
    vec(expression(leaf), RULE_NAMES.len())
}

#[test]
fn a_token_of_no_bytes_is_allowed_only_where_it_is_named() {
    let grammar = Grammar::parse("root ::= <[3]> !<[0]>").unwrap();
    let allowed = |state| Vec::from_iter(vocabulary().successors(&grammar, state).iter().map(|it| it.0));
    let start = grammar.start().unwrap();
    assert_eq!(allowed(&start), [3]);
    let after = vocabulary().advance(&grammar, &start, 3).unwrap();
    assert_eq!(allowed(&after), [1, 2]);
}

#[test]
fn several_negations_allow_what_any_of_them_does() {
    let grammar = Grammar::parse("root ::= !<[0]> | !<[1]> | !<[2]>").unwrap();
    assert_eq!(vocabulary().successors(&grammar, &grammar.start().unwrap()).len(), 3);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_sequence_stands_as_the_best_of_its_readings(rules in rules()) {
        let lines = RULE_NAMES.iter().zip(&rules).map(|(name, rule)| format!("{name} ::= {}\n", rule.write(Notation::Gbnf)));
        let gbnf = String::from_iter(lines).replace("\"X\"", "<[0]>").replace("\"Y\"", "!<[0]>");
        let (grammar, language, tokens) = (Grammar::parse(&gbnf).unwrap(), Language::of_rules(&rules), vocabulary());
        let mut pending = vec![(grammar.start(), vec![String::new()], 0)];
        while let Some((state, readings, length)) = pending.pop() {
            let verdicts = Vec::from_iter(readings.iter().map(|text| language.verdict(text)));
            let due = [Verdict::Member, Verdict::Prefix].into_iter().find(|it| verdicts.contains(it));
            let is_match = state.as_ref().map(|state| grammar.is_match(state));
            prop_assert_eq!(is_match, due.map(|it| it == Verdict::Member), "{} on {:?}", gbnf, readings);
            let Some(state) = state.filter(|_| length < 3) else { continue };
            let mut allowed = Vec::new();
            tokens.for_each_allowed(&grammar, &state, |token| allowed.push(token));
            for (token, (_, ways)) in (0..).zip(TOKENS) {
                let next = tokens.advance(&grammar, &state, token);
                prop_assert_eq!(allowed.contains(&token), next.is_some());
                let longer = readings.iter().flat_map(|text| ways.iter().map(move |way| format!("{text}{way}")));
                pending.push((next, longer.collect(), length + 1));
            }
        }
    }
}
