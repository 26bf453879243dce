//! Where requests go, and that a key is never shown.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::{CAPS, is_marked, twisting_one_case};
use crate::mock::{Mock, STREAM, response};
use crate::{LOGITMUS, assert_says, read};

#[test]
fn requests_go_to_the_given_url_alone() {
    let elsewhere = Mock::start(|_, _| None);
    let redirect =
        format!("HTTP/1.1 307 X\r\nLocation: {}/completions\r\nContent-Length: 0\r\n\r\n", elsewhere.url);
    let mock = twisting_one_case(move |_, _| redirect.clone());
    let proxies =
        ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, elsewhere.url.trim_end_matches("/v1")));
    let mut command = Command::new(LOGITMUS);
    command.args(["run", "--url", &mock.url]).args(CAPS.split(' ')).envs(proxies);
    let output =
        command.env_remove("no_proxy").env_remove("NO_PROXY").env("OPENAI_API_KEY", "unnamed").output();
    assert_says(
        &String::from_utf8(output.unwrap().stdout).unwrap(),
        &["no redirect is followed", "8 passed"],
    );
    assert!(elsewhere.asked.lock().unwrap().is_empty());
    assert!(
        mock.asked.lock().unwrap().iter().all(|asked| !asked.head.to_lowercase().contains("authorization"))
    );
}

#[test]
fn a_key_is_sent_and_never_shown_and_the_printed_command_works() {
    const KEY: &str = "sk-top/\"secret-123";
    let mock = Mock::start(|asked, _| match (asked.body["stream"] == true, asked.body.get("prompt")) {
        _ if !asked.head.contains(&format!("Bearer {KEY}\r\n")) => Some(response(401, &asked.head)),
        _ if !is_marked(asked) => None,
        (false, None) => {
            Some(response(500, &json!({"error": asked.head}).to_string().replace('-', "\\u002d")))
        }
        (false, Some(_)) => Some(response(400, &format!("{}{KEY}", " .".repeat(145)))),
        (true, None) => Some(response(200, &format!("{}{{", json!(KEY)))),
        (true, Some(_)) => Some(asked.answer((KEY.into(), "length"))),
    });
    let folder = TempDir::new().unwrap();
    let shell = |line: &str, key: &str| {
        let output =
            Command::new("sh").args(["-c", line]).env("MY_KEY", key).current_dir(&folder).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let line = format!("'{LOGITMUS}' run --url {} --filter 'server/end/cap*'", mock.url);
    let files = "--report r.json --report r.html --report r.xml --baseline b.toml --write-baseline";
    let judged = shell(&format!("{line} --api-key-env MY_KEY {files}"), KEY);
    assert_says(&judged, &["8 passed, 1 failed, 1 unsupported, 2 errors", "Bearer [key]"]);
    let wrong = shell(&format!("{line} --api-key-env MY_KEY"), "sk-top-other");
    assert_says(&wrong, &["refuses the key in $MY_KEY"]);
    let expanded = shell(&format!("{line} --api-key-env \"$MY_KEY\""), KEY);
    assert_says(&expanded, &["the name of a variable"]);
    let written = ["r.json", "r.html", "r.xml", "b.toml"].map(|name| read(&folder, name));
    for text in written.iter().chain([&judged, &wrong, &expanded]) {
        assert!(!text.contains("sk-top") && !text.contains("secret-123"), "{text}");
    }

    let last =
        |mock: &Mock| mock.asked.lock().unwrap().iter().rfind(|asked| is_marked(asked)).unwrap().body.clone();
    let sent = last(&mock);
    let curl = judged.lines().rfind(|line| line.starts_with("  curl ")).unwrap();
    mock.asked.lock().unwrap().clear();
    assert_says(&shell(curl, KEY), &["\"choices\""]);
    assert_eq!(last(&mock)["prompt"], sent["prompt"]);
}

#[test]
fn a_key_is_hidden_across_chunks_and_in_a_url_but_not_from_the_server() {
    const KEY: &str = "sk-top/secret+123";
    let mock = Mock::start(|asked, _| {
        let chunk = |text, finish| json!({"choices": [{"index": 0, "text": text, "finish_reason": finish}]});
        match asked.body["stream"] == true {
            _ if asked.body.is_null() => Some(response(200, &json!({"data": [{"id": KEY}]}).to_string())),
            _ if asked.body["model"] != KEY => Some(response(404, "{}")),
            _ if !is_marked(asked) => None,
            false => Some(response(500, "at /?key=sk-top%2Fsecret%2B123")),
            true => {
                let (start, end) = (chunk(&KEY[..9], None), chunk(&KEY[9..], Some("length")));
                Some(format!("{STREAM}data: {start}\n\ndata: {end}\n\ndata: [DONE]\n\n"))
            }
        }
    });
    let words =
        ["run", "--url", &mock.url, "--api-key-env", "K", "--filter", "server/end/cap-of-one/completions*"];
    let text =
        String::from_utf8(Command::new(LOGITMUS).args(words).env("K", KEY).output().unwrap().stdout).unwrap();
    assert_says(&text, &["1 failed", "1 errors", "?key=[key]", r#""[key]""#]);
    assert!(!text.contains("secret"), "{text}");
}
