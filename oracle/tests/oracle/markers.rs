//! Constraints that start late, and the parts of a chat's text.

use logitmus_oracle::output::message::{Call, Message, Parser};
use logitmus_oracle::{Constraint, Token};
use logitmus_protocol::request::ConstraintSpec;
use proptest::collection::vec;

use crate::strategies;

const EOS: Token = 3;

#[test]
fn a_late_constraint_is_free_up_to_its_marker_and_then_the_inner_one() {
    let tokens = |lengths| vec(0..EOS, lengths);
    let cases = (tokens(1..5), vec(tokens(0..4), 1..6), tokens(0..24));
    strategies::for_each(2000, cases, |(marker, sequences, offered)| {
        let inner = ConstraintSpec::Trie { sequences };
        let compile = |spec: &ConstraintSpec| Constraint::compile(spec, 4, &[EOS], None).unwrap();
        let (alone, late) = (compile(&inner), compile(&ConstraintSpec::after(marker.clone(), inner)));
        let (mut state, mut history) = (late.start(), Vec::new());
        for token in offered {
            let start = history.windows(marker.len()).position(|it| it == marker).map(|at| at + marker.len());
            let due = start.map_or(vec![0, 1, 2], |start| {
                alone.allowed(&alone.accept(alone.start(), "history", &history[start..]).unwrap())
            });
            assert_eq!(late.allowed(&state), due, "after {history:?}");
            let next = late.advance(&state, token);
            assert_eq!(next.is_some(), due.contains(&token));
            history.extend(next.as_ref().map(|_| token));
            state = next.unwrap_or(state);
        }
    });
}

#[test]
fn a_message_that_is_written_out_reads_the_same() {
    // These letters make beginnings of tags, and never a whole one.
    let text = || "[<>/thi{\" é]{0,8}";
    strategies::for_each(500, (text(), text(), vec(text(), 0..3)), |(reasoning, content, values)| {
        let call = |value| Call { name: "f".into(), arguments: serde_json::json!({"k": value}).to_string() };
        let calls = Vec::from_iter(values.iter().map(call));
        let written =
            |call: &Call| format!(r#"<tool_call>{{"name":"f","arguments":{}}}</tool_call>"#, call.arguments);
        let text =
            format!("<think>{reasoning}</think>{content}{}", String::from_iter(calls.iter().map(written)));
        let parser = Parser { has_reasoning: true, has_calls: true };
        assert_eq!(parser.message(&text), Message { reasoning, content, calls });
    });
}
