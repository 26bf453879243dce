//! A matcher's calls, and what constraints share.

use logitmus_cpu::{CpuBackend, CpuVocabulary, DraftTrees, Matcher, TreeMasker};
use logitmus_oracle::request::{ConstraintSpec, Hex};
use logitmus_oracle::{Backend, Code, Constraint, Dtype, Oracle, Reply, Request};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

const SPELLINGS: [&str; 7] = ["[", "]", "1", ",", "],[", "", "1"];
const EOS: u32 = 6;

fn vocabulary() -> CpuVocabulary {
    CpuVocabulary::new(SPELLINGS.map(|text| Hex(text.into())), &[EOS]).unwrap()
}

fn lists() -> ConstraintSpec {
    ConstraintSpec::Grammar { gbnf: r#"root ::= "1" | "[" (root ("," root)*)? "]""#.into() }
}

fn mask(matcher: &Matcher) -> u32 {
    let mut mask = [u32::MAX, 7];
    matcher.write_mask(&mut mask).unwrap();
    assert_eq!(mask[1], 7);
    mask[0]
}

fn constraints() -> Vec<Value> {
    let early = [
        json!(lists()),
        json!({"kind": "grammar", "gbnf": "root ::= root"}),
        json!({"kind": "grammar", "gbnf": r#"root ::= (<[5]> | !<[0]> "1")*"#}),
        json!({"kind": "json_schema", "schema": {"type": "array", "maxItems": 2}}),
        json!({"kind": "regex", "pattern": r"(\[1*\],?)+"}),
        json!({"kind": "trie", "sequences": [[0, 1], [0, 2, 2], [5]]}),
    ];
    let late = |inner: &Value| json!({"kind": "after", "marker": [0, 0], "constraint": inner});
    early.iter().map(late).chain(early.clone()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_script_gets_the_oracles_reply(
        constraint in select(constraints()),
        script in vec(prop_oneof![
            12 => vec(prop_oneof![0..3_u32, 0..7_u32], 0..4).prop_map(|tokens| json!({"accept": tokens})),
            1 => (0..3).prop_map(|count| json!({"rollback": count})),
        ], 0..20),
    ) {
        let request: Request = from_value(json!({"op": "matcher", "vocab_size": 7, "eos": [EOS], "script": script,
            "vocabulary": SPELLINGS.map(|text| Hex(text.into())), "constraint": constraint})).unwrap();
        let reply = CpuBackend::new(Default::default(), Dtype::F32).own_reply(&request);
        assert_eq!(reply, Some(Oracle::new(Default::default()).call(&request)));
    }
}

#[test]
fn a_fork_goes_its_own_way_and_a_refused_call_changes_nothing() {
    let mut matcher = Matcher::new(&vocabulary().compile(&lists()).unwrap());
    assert_eq!(matcher.accept(&[0, 2, u32::MAX, 1]).unwrap(), 2);
    let mut fork = matcher.fork();
    assert!(fork.accept(&[1]).unwrap() == 1 && fork.may_end() && !matcher.may_end());
    assert_eq!([mask(&matcher), mask(&fork)], [0b1010, 1 << EOS]);
    assert!(fork.accept(&[EOS, EOS]).unwrap() == 1 && fork.has_ended() && mask(&fork) == 0);

    assert_eq!(fork.rollback(5).unwrap_err().to_string(), "cannot roll back 5 tokens of 4");
    assert_eq!(fork.write_mask(&mut []).unwrap_err().to_string(), "a mask needs 1 words, not 0");
    fork.rollback(4).unwrap();
    assert_eq!((fork.accepted(), mask(&fork), matcher.accepted()), (0, 0b101, 2));
}

#[test]
fn a_masker_takes_the_state_of_a_matcher_or_of_another_masker() {
    let shared = vocabulary().compile(&lists()).unwrap();
    let mut matcher = Matcher::new(&shared);
    matcher.accept(&[0, 0]).unwrap();
    let source = Constraint::compile(&lists(), 7, &[EOS], Some(&SPELLINGS.map(|text| Hex(text.into()))));
    let source = std::sync::Arc::new(source.unwrap());
    let [one, other] = [(); 2].map(|()| TreeMasker::new(source.clone(), Default::default()).unwrap());
    for (mut masker, root) in [
        (TreeMasker::sharing(&shared, Default::default()).unwrap(), matcher.state().clone()),
        (one, other.start().after(&[0, 0]).unwrap()),
    ] {
        let (root_states, mut masks) = (&[root], [0; 2]);
        let batch =
            DraftTrees { next_token: &[1, -1], next_sibling: &[-1; 2], draft_tokens: &[0, 1], root_states };
        masker.write_masks(&batch, &mut masks, 1).unwrap();
        assert_eq!(masks, [0b10111, 0b1010]);
        assert!(masker.state(1).unwrap().after(&[1, EOS]).unwrap().has_ended());
    }
}

#[test]
fn a_vocabulary_refuses_what_a_request_would() {
    assert!(CpuVocabulary::new([Hex(vec![1])], &[1]).unwrap_err().to_string().contains("eos[0]"));
    let request = json!({"op": "matcher", "vocab_size": 7, "eos": [EOS], "script": [],
        "vocabulary": SPELLINGS.map(|text| Hex(text.into())), "constraint": {"kind": "grammar", "gbnf": "root ::= <[6]>"}});
    let Reply::Rejected(refusal) =
        Oracle::new(Default::default()).call(&from_value(request.clone()).unwrap())
    else {
        panic!("a grammar may not name EOS")
    };
    assert_eq!(refusal.code, Code::InvalidRequest);
    assert_eq!(
        vocabulary().compile(&from_value(request["constraint"].clone()).unwrap()).unwrap_err(),
        refusal.into()
    );
}
