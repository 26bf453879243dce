use logitmus_text::{Budget, Grammar, GrammarState, Recogniser};

use crate::{Verdict, assert_examples, assert_is_any_character, read, verdict};

pub(crate) const JSON: &str = include_str!("json.gbnf");

fn grammar(gbnf: &str) -> Grammar {
    Grammar::parse(gbnf).unwrap()
}

#[test]
fn literals_and_classes() {
    assert_examples(
        grammar,
        &[
            (r##"root ::= "\x41B\xe9\u4e2d\U0001F600#""##, &["ABé中😀#"], &["AB"], &["B"]),
            (r#"root ::= "\0\a\b\t\n\v\f\r\e\"\\\/""#, &["\0\x07\x08\t\n\x0B\x0C\r\x1B\"\\/"], &[], &["0"]),
            (r#"root ::= [-a-c\]"^+-]"#, &["-", "b", "]", "\"", "^", "+"], &[""], &["d", ","]),
            (r"root ::= [a\-c]", &["a", "-", "c"], &[], &["b"]),
            (r"root ::= [^\nα-ω]", &["a", "ΰ", "ϊ"], &[], &["\n", "α", "ω"]),
            (
                r"root ::= [^\x00-\uD7FF\uE000-\U0010FFFF] | [] | [^] [a]",
                &["\na"],
                &["\u{D7FF}", "\u{E000}"],
                &[],
            ),
        ],
    );
}

#[test]
fn partial_characters_are_exact() {
    assert_is_any_character(&grammar("root ::= ."));
    // U+0080 to U+00BF are all that C2 can begin.
    let beyond = grammar(r"root ::= [^\x80-\xBF]");
    assert_eq!(verdict(&beyond, [0xC2]), Verdict::Refused);
    assert_eq!(verdict(&beyond, [0xC3]), Verdict::Prefix);
}

#[test]
fn repetition_takes_the_whole_element() {
    assert_examples(
        grammar,
        &[
            (r#"root ::= "ab"*"#, &["", "abab"], &["aba"], &["abb"]),
            (r#"root ::= "é"+ "b"?"#, &["éé", "éb"], &[""], &["b", "ébb"]),
            ("root ::= [a]{2} [b]{0}", &["aa"], &["a"], &["aaa", "aab"]),
            ("root ::= [a]{2,}", &["aa", "aaaaa"], &["a"], &[]),
            ("root ::= [a] { 1 , 3 }", &["a", "aaa"], &[""], &["aaaa"]),
            ("root ::= [a]{2}+", &["aa", "aaaa"], &["aaa"], &[]),
            (r#"root ::= ""* ()+ []*"#, &[""], &[], &["a"]),
        ],
    );
}

#[test]
fn layout_is_free_but_for_where_a_definition_starts() {
    let gbnf = "\u{FEFF}# a list\n\nroot ::=\n  ( # open\n  an-item_1\n  )\n  \",\" |\n \"b\"\n | \"c\"\n  an-item_1\n ::= | \"a\" # end";
    for line_end in ["\n", "\r\n", "\r"] {
        assert_examples(
            grammar,
            &[(&gbnf.replace('\n', line_end), &["a,", ",", "b", "c"], &["", "a"], &["ca"])],
        );
    }
}

#[test]
fn recursion_of_every_kind() {
    assert_examples(
        grammar,
        &[
            (r#"root ::= "(" root ")" root | """#, &["", "(())()"], &["(()"], &["())"]),
            (r#"root ::= root "+" root | "1""#, &["1+1+1"], &["1+"], &["11"]),
            ("root ::= no root [b] | [a]\nno ::= no no |", &["a", "abb"], &[""], &["b"]),
            ("root ::= other\nother ::= root | [a] root | [b]", &["b", "aab"], &["aa"], &["ba"]),
            ("root ::= [a] endless | [b]\nendless ::= [a] endless", &["b"], &[""], &["a"]),
            (JSON, &[r#"{"a": [1, -2.5e3, "\u00e9é"], "b": {}}"#], &[r#"[{"a"#], &["[1,]", "01", "[}"]),
        ],
    );
    for empty in ["root ::= root", "root ::= [a] root", "root ::= [a] []"] {
        assert!(grammar(empty).start().is_none(), "{empty}");
    }
}

#[test]
fn long_texts_need_no_deep_stack() {
    const LENGTH: usize = 100_000;
    let run = "a".repeat(LENGTH);
    for gbnf in
        ["root ::= [a] root |", "root ::= ([a] root)?", "root ::= root [a] |", "root ::= [a]{0,100000}"]
    {
        assert_eq!(verdict(&grammar(gbnf), &run), Verdict::Member, "{gbnf}");
    }
    let nested = grammar("root ::= [a] root [b] |");
    let deep = read(&nested, run.as_bytes()).unwrap();
    assert_eq!(format!("{deep:?}"), "GrammarState { is_match: false, .. }");
    drop(deep);
    assert_eq!(verdict(&nested, run + &"b".repeat(LENGTH)), Verdict::Member);
}

#[test]
fn long_chains_of_rules_need_no_deep_stack() {
    let chain: String = (0..50_000).map(|link| format!("r{link} ::= r{}\n", link + 1)).collect();
    assert_eq!(verdict(&grammar(&format!("root ::= r0\n{chain}r50000 ::= [a]")), "a"), Verdict::Member);
}

#[test]
fn states_cross_threads() {
    let json = grammar(JSON);
    let state: GrammarState = read(&json, b"[[").unwrap();
    let closed = std::thread::scope(|scope| scope.spawn(|| json.step(&state, b']')).join().unwrap());
    assert!(json.is_match(&json.step(&closed.unwrap(), b']').unwrap()));
}

#[test]
fn errors_give_line_column_and_cause() {
    for (gbnf, message) in [
        ("", "line 1, column 1: the grammar has no rule `root`"),
        ("root ::= [a]\r\nb ::= \"é\" c d", "line 2, column 11: the rule `c` is not defined"),
        ("root ::= [a]\nroot ::= [b]", "line 2, column 1: the rule `root` is defined twice"),
        ("root ::= [a] b ::= [b]", "line 1, column 14: the definition of `b` must start a line"),
        ("root = [a]", "line 1, column 6: expected `::=`, found '='"),
        ("::= [a]", "line 1, column 1: expected a rule name, found ':'"),
        ("root ::= \"a\nb\"", r"line 1, column 12: expected a closing quote, found '\n'"),
        ("root ::= [a-", "line 1, column 13: expected `]`, found the end of the grammar"),
        ("root ::= [b-a]", "line 1, column 11: the range from 'b' to 'a' runs backwards"),
        (r"root ::= [\d]", r"line 1, column 11: unknown escape `\d`"),
        (r"root ::= [\x+1]", "line 1, column 11: this escape needs 2 hexadecimal digits"),
        (r"root ::= [\uD800]", "line 1, column 11: U+D800 is not a Unicode scalar value"),
        ("root ::= ([a]\nb ::= [b]", "line 1, column 10: this `(` is never closed"),
        ("root ::= [a])", "line 1, column 13: this `)` closes no group"),
        ("root ::= [a]{,2}", "line 1, column 14: expected a repetition count, found ','"),
        ("root ::= [a]{3,2}", "line 1, column 13: the repetition's upper bound is below its lower bound"),
        ("root ::= <[1>", "line 1, column 13: expected `]>`, found '>'"),
        ("root ::= !<[]>", "line 1, column 13: expected a token id, found ']'"),
        ("root ::= <[4294967296]>", "line 1, column 12: a token id has at most 32 bits"),
        ("root ::= <think\n>", r"line 1, column 16: expected `>`, found '\n'"),
        (
            "root ::= w\nw[lazy] ::= [a]+",
            "line 2, column 1: xgrammar's rule options are not supported: `[lazy]`",
        ),
        (
            "root[max_tokens=3] ::= [a]",
            "line 1, column 1: xgrammar's rule options are not supported: `[max_tokens=3]`",
        ),
        ("root ::= [a] (=[b])", "line 1, column 14: xgrammar's lookahead `(= …)` is not supported"),
        (
            "root ::= *",
            "line 1, column 10: expected a literal, a class, `.`, a group or a rule name, found '*'",
        ),
    ] {
        let error = Grammar::parse(gbnf).unwrap_err();
        assert_eq!((error.to_string().as_str(), error.is_over_limit()), (message, false));
    }
}

#[test]
fn a_macro_of_xgrammar_is_refused_by_name_unless_it_is_a_rule() {
    for name in ["TagDispatch", "TokenTagDispatch", "Token", "ExcludeToken", "Regex", "Substring"] {
        for arguments in ["1, 2", r#""a""#, r#"("a", root), loop_after_dispatch=false"#] {
            let error = Grammar::parse(&format!("root ::= {name}({arguments})")).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("line 1, column 10: xgrammar's macro `{name}` is not supported")
            );
        }
        assert_eq!(
            verdict(&grammar(&format!("root ::= {name}([b])\n{name} ::= [a]")), "ab"),
            Verdict::Member
        );
    }
}

#[test]
fn limits_are_refused_by_name() {
    let nested = |depth| format!("root ::= {}[a]{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(verdict(&grammar(&nested(250)), "a"), Verdict::Member);
    for (gbnf, message) in [
        (nested(251), "line 1, column 260: nesting is over the limit of 250"),
        (" ".repeat((1 << 20) + 1), "length in bytes is over the limit of 1048576"),
        ("root ::= [a]{100001}".to_owned(), "repetition count is over the limit of 100000"),
        ("root ::= [a]{1,99999999999999999999999}".to_owned(), "repetition count is over the limit"),
        (format!("root ::= {}", "[a]{100000}".repeat(1000)), "expanded grammar is over the limit of 2097152"),
    ] {
        let error = Grammar::parse(&gbnf).unwrap_err();
        assert!(error.is_over_limit() && error.to_string().contains(message), "{error}");
    }
}

#[test]
fn readings_share_a_budget() {
    let (ambiguous, budget) = (grammar("root ::= root root | [a]"), Budget::of(Some(300_000)));
    let reading = || budget.spend(&ambiguous, |grammar| verdict(grammar, "a".repeat(100)));
    assert_eq!(reading(), Ok(Verdict::Member));
    let error = reading().unwrap_err();
    assert!(error.is_over_limit());
    assert_eq!(
        error.to_string(),
        "the number of items that the grammar takes for this request is over the limit of 300000"
    );
}

#[test]
fn states_count_against_a_limit_for_as_long_as_they_exist() {
    let wide =
        grammar("root ::= [a] root [b] | [c] |\n".replace("[c]", &["[c]"; 140_000].join("|")).as_str());
    let reading = |length| Budget::default().spend(&wide, |grammar| verdict(grammar, "a".repeat(length)));
    assert_eq!(
        reading(300).unwrap_err().to_string(),
        "the size in bytes of the grammar's states is over the limit of 1073741824"
    );
    assert_eq!(reading(2), Ok(Verdict::Prefix));
}
