//! The check that a server has the test model.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tempfile::TempDir;

use super::{is_marked, refused, run};
use crate::mock::{Asked, Mock, response};
use crate::{assert_says, logitmus};

#[test]
fn the_first_listed_model_is_asked_unless_one_is_named() {
    for (flags, model) in [("", "first"), ("--model other", "other")] {
        let mock = Mock::start(|_, _| None);
        assert_eq!(run(&mock, flags, 0).1, [12, 0]);
        assert!(mock.asked.lock().unwrap()[1..].iter().all(|asked| asked.body["model"] == model));
    }
}

#[test]
fn min_p_is_turned_off_only_where_the_server_takes_the_field() {
    let lenient = Mock::start(|_, _| None);
    run(&lenient, "", 0);
    assert_eq!(lenient.asked.lock().unwrap().last().unwrap().body["min_p"], 0.0);
    let strict = Mock::start(|asked, _| asked.body.get("min_p").map(|_| response(400, "{}")));
    assert_eq!(run(&strict, "", 0).1, [12, 0]);
}

#[test]
fn a_server_without_the_test_model_is_not_judged() {
    let chatty = |asked: &Asked| asked.answer(("How can I help?".into(), "stop"));
    let other = Mock::start(move |asked, _| asked.body.is_object().then(|| chatty(asked)));
    refused(
        &other.url,
        &["does not have version 1 of the test model", "How can I help?", "export-model", "second"],
    );

    let templated = Mock::start(move |asked, _| asked.body.get("messages").map(|_| chatty(asked)));
    refused(&templated.url, &["its own chat template", "'*/completions*'"]);
    let line = format!("run --url {} --filter server/end/cap/completions*", templated.url);
    assert_says(&logitmus(&TempDir::new().unwrap(), &line, 0), &["2 passed"]);
}

#[test]
fn a_model_that_is_swapped_during_the_run_is_not_held_against_the_server() {
    let is_swapped = AtomicBool::new(false);
    let mock = Mock::start(move |asked, _| {
        (is_swapped.fetch_or(is_marked(asked), SeqCst)).then(|| asked.answer(("Hello".into(), "stop")))
    });
    assert_says(&run(&mock, "", 2).0, &["no longer has the test model", "Hello"]);
}

#[test]
fn an_endpoint_that_fails_the_first_check_is_named() {
    for (sent, phrase) in
        [(response(500, "no template"), "no template"), (response(200, r#"{"choices": []}"#), "empty list")]
    {
        let mock = Mock::start(move |asked, _| asked.body.get("messages").map(|_| sent.clone()));
        refused(&mock.url, &["/chat/completions does not", phrase, "'*/completions*'"]);
    }
}

#[test]
fn a_quantised_model_is_not_judged() {
    let coarse = |row: &mut [f32]| row.iter_mut().for_each(|logit| *logit = (*logit / 2.0).round());
    let mock =
        Mock::start(move |asked, _| asked.body.is_object().then(|| asked.answer(asked.greedy(coarse))));
    refused(&mock.url, &["not precise enough", "quantise neither"]);
}
