//! What an engine does on purpose, and says so: the limits that it excludes, and forced text.

use logitmus::profile::ForcedText;
use logitmus::{Exclusion, Greeting, Profile, Reply, Request};
use logitmus_protocol::wire::parse_answer;
use logitmus_suite::judge::Judgement;
use logitmus_suite::reach::beyond_reach;
use serde_json::{Value, json};

use crate::bench;

fn is_excluded(name: &str, request: Value) -> bool {
    let request: Request = serde_json::from_value(request).unwrap();
    let mut greeting = Greeting::new("engine", "1", Request::OPS);
    assert_eq!(beyond_reach(&greeting, &request), None);
    greeting.limits.excludes = vec![serde_json::from_value::<Exclusion>(name.into()).unwrap()];
    beyond_reach(&greeting, &request).inspect(|why| assert!(why.ends_with(name), "{why}")).is_some()
}

/// A matcher over the tokens `a`, `ab`, `b`, `c` and the EOS `$`.
fn matcher(constraint: Value, script: Value) -> Value {
    json!({
        "op": "matcher", "vocab_size": 5, "eos": [4], "vocabulary": ["61", "6162", "62", "63", "24"],
        "constraint": constraint, "script": script,
    })
}

fn regex(pattern: &str) -> Value {
    json!({"kind": "regex", "pattern": pattern})
}

#[test]
fn a_limit_on_a_number_excludes_only_what_is_above_it() {
    for (excess, due) in [(0, false), (1, true)] {
        let top_k = json!([{"kind": "top_k", "k": 2 + excess}]);
        let model = json!({"vocab_size": 2});
        for request in [
            json!({"op": "sample", "logits": [[0, 1]], "processors": top_k}),
            json!({"op": "sample", "logits": [[0, 1]], "row_processors": [top_k]}),
            json!({"op": "generate", "model": model, "prompts": [[0]], "max_new_tokens": 1, "processors": top_k}),
        ] {
            assert_eq!(is_excluded("top_k_above_vocabulary", request), due);
        }
        let mut lengths = json!({
            "op": "generate", "model": model, "prompts": [[0]], "max_new_tokens": 3, "min_new_tokens": 3 + excess,
        });
        assert_eq!(is_excluded("minimum_above_maximum", lengths.clone()), due);
        (lengths["op"], lengths["beam_width"]) = (json!("beam_search"), json!(2));
        assert_eq!(is_excluded("minimum_above_maximum", lengths), due);
        let masks =
            json!({"op": "apply_mask", "logits": [vec![0; 32 + excess]], "masks": [[1, 1]], "mask_words": 1});
        assert_eq!(is_excluded("logits_wider_than_mask", masks), due);
    }
}

#[test]
fn a_token_reference_is_excluded_and_text_that_looks_like_one_is_not() {
    for (gbnf, due) in [("root ::= !<[1]>", true), ("root ::= \"<[1]>\" [<>] # <[1]>", false)] {
        let request = matcher(json!({"kind": "grammar", "gbnf": gbnf}), json!([]));
        assert_eq!(is_excluded("token_references", request), due, "{gbnf}");
    }
}

#[test]
fn left_recursion_is_found_however_it_is_hidden_and_a_repetition_is_none() {
    let is_left_recursive = |gbnf: &str| {
        is_excluded("left_recursion", matcher(json!({"kind": "grammar", "gbnf": gbnf}), json!([])))
    };
    for gbnf in [
        r#"root ::= root "a" | "b""#,
        r#"root ::= "a"* (root "b")+ | "c""#,
        "root ::= x root \"b\" | \"c\"\nx ::= y\ny ::= \"a\" | \"\"",
        "root ::= \"a\"\nunused ::= other\nother ::= unused \"b\"",
    ] {
        assert!(is_left_recursive(gbnf), "{gbnf}");
    }
    for gbnf in [
        r#"root ::= "a"+ root | "b"*"#,
        r#"root ::= ("a"?)* [bc]{2,}"#,
        "root ::= x x root | x\nx ::= \"a\"",
        "root",
    ] {
        assert!(!is_left_recursive(gbnf), "{gbnf}");
    }
}

#[test]
fn eos_as_text_is_excluded_only_where_a_mask_would_show_it() {
    let excluded = |pattern, script| is_excluded("eos_as_text", matcher(regex(pattern), script));
    assert!(excluded("[^a]+", json!([])));
    assert!(excluded("a.", json!([{"accept": [0]}])));
    assert!(!excluded("a.", json!([{"accept": [1]}])));
    assert!(!excluded(".*", json!([{"accept": [0]}])));
    assert!(!excluded(".c", json!([])));
}

#[test]
fn one_split_is_right_only_of_forced_text_and_only_under_that_choice() {
    let passes = |choice, request: &Value, result: Value| {
        let request: Request = serde_json::from_value(request.clone()).unwrap();
        let mut profile = Profile::default();
        profile.tree.forced_text = choice;
        let reply = Reply::Result(parse_answer(&result, &request).unwrap());
        let Judgement::Examined(exam) = bench::judge(&profile).judge(&request, false, &reply) else {
            panic!()
        };
        exam.findings.is_empty()
    };
    let first_mask = |choice, pattern, mask: u32| {
        passes(choice, &matcher(regex(pattern), json!([])), json!({"mask": [mask], "steps": []}))
    };
    let (a, ab, b, c) = (1, 2, 4, 8);
    assert!(!first_mask(ForcedText::EverySplit, "abc", ab));
    for (pattern, mask, due) in [
        ("abc", a | ab, true),
        ("abc", ab, true),
        ("abc", a, true),
        ("abc", 0, false),
        ("abc", b, false),
        ("abc", ab | c, false),
        ("abc", ab | 1 << 31, false),
        ("a[bc]", ab, false),
        ("ab?", ab, false),
        ("(ab)?", ab, false),
        ("ab|c", a, false),
    ] {
        assert_eq!(first_mask(ForcedText::OneSplit, pattern, mask), due, "{pattern}, {mask}");
    }

    let script = matcher(regex("[bc]ab"), json!([{"accept": [3, 0]}, {"rollback": 1}, {"rollback": 1}]));
    let steps = |last| json!({"mask": [b | c], "steps": [{"accepted": 2, "mask": [b]}, {"mask": [ab]}, {"mask": [last]}]});
    assert!(passes(ForcedText::OneSplit, &script, steps(b | c)));
    assert!(!passes(ForcedText::OneSplit, &script, steps(c)));

    let mut tree =
        json!({"next_token": [1, -1], "next_sibling": [-1, -1], "draft_tokens": [0, 3], "then": [2]});
    for field in ["vocab_size", "eos", "vocabulary", "constraint"] {
        tree[field] = script[field].clone();
    }
    tree["op"] = "draft_tree".into();
    let rows = |root| json!({"masks": [[root], [ab]], "mask_after": [b | c], "masks_then": [[ab]]});
    assert!(passes(ForcedText::OneSplit, &tree, rows(b | c)));
    assert!(!passes(ForcedText::OneSplit, &tree, rows(c)));
}
