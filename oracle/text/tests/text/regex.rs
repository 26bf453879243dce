use logitmus_text::{Recogniser, Regex};

use crate::{assert_examples, assert_is_any_character};

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

#[test]
fn the_whole_text_matches_by_any_alternative() {
    assert_examples(
        regex,
        &[
            ("a|ab|abcd", &["a", "ab", "abcd"], &["", "abc"], &["b", "ba", "aa", "abcda"]),
            ("a*?b??", &["", "aa", "aab"], &[], &["abb"]),
            ("", &[""], &[], &["a"]),
            ("^a$", &["a"], &[""], &["a\n"]),
            ("(?i)é", &["é", "É"], &[""], &["e"]),
        ],
    );
}

#[test]
fn a_text_that_cannot_reach_a_match_is_no_prefix() {
    assert_examples(
        regex,
        &[
            (r"ab[^\s\S]|c", &["c"], &[""], &["a", "ab"]),
            ("ab$c|d", &["d"], &[""], &["a"]),
            (r"a(?-u:\b)[b ]", &["a "], &["a"], &["ab"]),
        ],
    );
    assert_eq!(regex("a^b").start(), None);
    assert_eq!(regex(r"a+[^\s\S]").state_count(), 0);
}

#[test]
fn classes_are_unicode_and_the_dot_is_no_line_feed() {
    assert_examples(
        regex,
        &[
            (r"\d\w", &["1a", "٣é"], &["1"], &["a"]),
            (r"(?-u:\d)", &["1"], &[], &["٣"]),
            (".", &["\r", "😀"], &[], &["\n"]),
        ],
    );
    assert_is_any_character(&regex("(?s)."));
}

#[test]
fn a_name_of_150_word_characters_is_within_the_limits() {
    assert_examples(regex, &[(r"\w{1,150}", &["a", &"é".repeat(150)], &[""], &[&"a".repeat(151)])]);
}

#[test]
fn a_number_that_is_no_state_leads_nowhere() {
    assert_eq!(regex("a*").step(&u32::MAX, b'a'), None);
    assert!(!regex("a*").is_match(&u32::MAX));
}

#[test]
fn refusals_name_their_cause() {
    for (pattern, over_limit, message) in [
        ("é(b", false, "line 1, column 2: unclosed group"),
        (r"(a)\1", false, "line 1, column 4: backreferences are not supported"),
        ("a(?=b)", false, "line 1, column 2: look-around"),
        (r"(?-u:\xFF)", false, "line 1, column 6: pattern can match invalid UTF-8"),
        (r"a\b", false, "Unicode word boundaries are not supported"),
        (&"a".repeat(65_537), true, "length in bytes is over the limit of 65536"),
        (&("(".repeat(20_000) + &")".repeat(20_000)), true, "nesting is over the limit of 250"),
        (&r"(?i:\p{Any})".repeat(101), true, "wide classes in a pattern with (?i) is over the limit of 100"),
        ("a{4294967296}", true, "line 1, column 3: the repetition count is over the limit of 4294967295"),
        ("a{1000}{1000}{1000}", true, "NFA is over the limit"),
        ("[ab]*a[ab]{40}", true, "DFA is over the limit"),
    ] {
        let error = Regex::new(pattern).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!(error.is_over_limit(), over_limit, "{error}");
    }
}
