//! A server's profile: how it is read, followed and probed.

use serde_json::json;
use tempfile::TempDir;

use crate::mock::Mock;
use crate::{assert_says, logitmus, read_json, write};

#[test]
fn a_profile_may_not_set_what_each_case_sets() {
    let (folder, mock) = (TempDir::new().unwrap(), Mock::start(|_, _| None));
    write(&folder, "p.json", r#"{"format": 1, "name": "m", "server": {"always": {"n": 2}}}"#);
    let text = logitmus(&folder, &format!("run --url {} --profile p.json", mock.url), 2);
    assert_says(&text, &["server.always may not hold `n`"]);
}

#[test]
fn frozen_cases_are_sent_as_a_frozen_profile_says() {
    let (folder, mock) = (TempDir::new().unwrap(), Mock::start(|_, _| None));
    write(&folder, "cases.json", include_str!("../../frozen/server/cases.json"));
    write(&folder, "profile.json", include_str!("../../frozen/server/profile.json"));
    let line = format!("run --url {} --fixtures cases.json --profile profile.json", mock.url);
    assert_says(&logitmus(&folder, &line, 0), &["5 passed", "the profile says that it takes no list"]);
    let mut sent = mock.asked.lock().unwrap().pop().unwrap().body;
    sent.as_object_mut().unwrap().remove("messages").unwrap();
    let due = json!({
        "model": "first", "temperature": 0, "max_tokens": 3, "stream": true, "user": "me", "window": -1,
        "k": 1, "p": 0.5, "repeat": 2.0, "least": 1, "skip": true, "guide": {"one_of": ["AB"]},
    });
    assert_eq!(sent, due);
}

#[test]
fn a_probe_settles_what_a_server_shows_and_leaves_the_rest_open() {
    let trimming = Mock::start(|asked, _| {
        let (text, finish) = asked.body.is_object().then(|| asked.greedy(|_| {}))?;
        Some(asked.answer((text.strip_prefix(' ').unwrap_or(&text).into(), finish)))
    });
    let folder = TempDir::new().unwrap();
    logitmus(&folder, &format!("probe --url {} --filter server/text/*", trimming.url), 0);
    let output = &read_json(&folder, "probed-profile.json")["output"];
    let choices = ["leading_space", "special_tokens", "logprobs"].map(|choice| output[choice].clone());
    assert_eq!(choices, ["dropped", "kept", "any"]);
}
