//! Edits of a pattern or a grammar. They keep to the forms that are drawn, which every dialect shares.

use logitmus_protocol::request::Parameter;
use logitmus_protocol::{Profile, Request};

use super::Failure;
use super::edits::{Edit, edit};

/// Of a longer text, only the start is edited in one pass.
const MOST_LEXEMES: usize = 48;

fn text_of(request: &mut Request) -> Option<&mut String> {
    let mut parameters = request.constraints_mut().into_iter().flat_map(|it| it.parameters_mut());
    parameters.find_map(|parameter| match parameter {
        Parameter::Text(text) | Parameter::Gbnf(text) => Some(text),
        _ => None,
    })
}

/// Literals, classes, escapes, counts, names and single characters, each with the spaces after it.
fn lexemes(text: &str) -> Vec<&str> {
    let (mut lexemes, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let through = |last| rest[1..].find(last).map_or(rest.len(), |index| index + 2);
        let length = match first {
            '"' => through('"'),
            '[' => through(']'),
            '{' => through('}'),
            '\\' => 2,
            _ if ["root", "item", "::= "].iter().any(|word| rest.starts_with(word)) => 4,
            _ => first.len_utf8(),
        };
        let (lexeme, after) = rest.split_at(rest.len() - rest[length..].trim_start_matches(' ').len());
        lexemes.push(lexeme);
        rest = after;
    }
    lexemes
}

/// No alternative or group is empty, and a repetition repeats something that is not one.
fn is_portable(lexemes: &[&str]) -> bool {
    let firsts = Vec::from_iter(lexemes.iter().filter_map(|it| it.chars().next()));
    let (opens, closes, repeats) = (['(', '|', ':'], [')', '|', '\n'], ['*', '+', '?', '{']);
    let fits = |pair: &[char]| {
        let lacks_an_operand = opens.contains(&pair[0]) && closes.contains(&pair[1]);
        let repeats_nothing =
            repeats.contains(&pair[1]) && (opens.contains(&pair[0]) || repeats.contains(&pair[0]));
        !lacks_an_operand && !repeats_nothing
    };
    [&['('], &firsts[..], &[')']].concat().windows(2).all(fits)
}

/// Whether a rule has an alternative that does not name it. A pattern always has.
fn can_end(rule: &[&str]) -> bool {
    let [name, define, body @ ..] = rule else { return true };
    let mut depth = 0;
    let mut alternatives = body.split(|lexeme| {
        depth += i32::from(lexeme.starts_with('(')) - i32::from(lexeme.starts_with(')'));
        depth == 0 && lexeme.starts_with('|')
    });
    !define.starts_with("::=") || alternatives.any(|it| it.iter().all(|lexeme| lexeme.trim() != name.trim()))
}

/// Whether each line after the first starts a rule. llama.cpp ends a rule at a line end.
fn has_a_rule_a_line(lexemes: &[&str]) -> bool {
    let mut later_lines = lexemes.split(|lexeme| lexeme.starts_with('\n')).skip(1);
    later_lines.all(|line| line.is_empty() || line.get(1).is_some_and(|it| it.starts_with("::=")))
}

/// The text without a run of lexemes, or without the brackets at its ends. None if that is not portable.
fn without(text: &str, (first, last): (usize, usize), is_run: bool) -> Option<String> {
    let mut kept = lexemes(text);
    if last >= kept.len() || !(is_run || (kept[first].trim(), kept[last].trim()) == ("(", ")")) {
        return None;
    }
    kept.drain(if is_run { first + 1 } else { last }..last + 1);
    kept.remove(first);
    let rules_can_end = kept.split(|lexeme| lexeme.starts_with('\n')).all(can_end);
    (is_portable(&kept) && has_a_rule_a_line(&kept) && rules_can_end).then(|| kept.concat().trim_end().into())
}

/// Removes each run of lexemes, the longest first, and then each pair of brackets.
pub(crate) fn shorten(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let count =
        text_of(&mut failure.trial.request.clone()).map_or(0, |text| lexemes(text).len()).min(MOST_LEXEMES);
    let spans = || {
        (0..count).rev().flat_map(|reach| (0..count - reach).rev().map(move |first| (first, first + reach)))
    };
    let removing = |span: (usize, usize), is_run: bool| {
        edit(move |request| {
            if let Some(text) = text_of(request)
                && let Some(shorter) = without(text, span, is_run)
            {
                *text = shorter;
            }
        })
    };
    spans().map(|span| removing(span, true)).chain(spans().map(|span| removing(span, false))).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{lexemes, without};

    #[test]
    fn no_series_of_edits_leaves_a_line_end_inside_a_rule() {
        let mut pending = vec!["root ::= \"a\" item\nitem ::= ([ab] | item) | \"c\"".to_owned()];
        let mut reached = BTreeSet::new();
        while let Some(text) = pending.pop() {
            assert!(text.lines().skip(1).all(|line| line.contains("::=")), "{text:?}");
            let spans = (0..lexemes(&text).len()).flat_map(|last| (0..=last).map(move |first| (first, last)));
            let shorter = spans.flat_map(|span| [true, false].map(|is_run| without(&text, span, is_run)));
            pending.extend(shorter.flatten().filter(|it| reached.insert(it.clone())));
        }
        for wanted in ["root ::= [ab]", "root ::= item\nitem ::= \"c\""] {
            assert!(reached.contains(wanted), "{wanted:?} is out of reach");
        }
    }
}
