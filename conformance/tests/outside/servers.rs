//! `--url` against servers that are wrong, unwilling or broken.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use serde_json::json;
use tempfile::TempDir;

use crate::mock::{Asked, Mock, STREAM, response};
use crate::{LOGITMUS, assert_says, logitmus, read, read_json, write};

/// Three cases of four ways each: `cap-before-eos`, `cap-of-one` and `cap`.
const CAPS: &str = "--filter server/end/cap*";

/// Whether a request is of the second of them.
fn is_marked(asked: &Asked) -> bool {
    asked.prompt().contains("<:cde><:A><:eos>")
}

fn twisting_one_case(twist: impl Fn(&Asked, &mut TcpStream) -> String + Send + Sync + 'static) -> Mock {
    Mock::start(move |asked, connection| is_marked(asked).then(|| twist(asked, connection)))
}

/// What the run printed, and how many cases passed and ended in an error by its report.
#[track_caller]
fn run(mock: &Mock, flags: &str, status: i32) -> (String, [u64; 2]) {
    let folder = TempDir::new().unwrap();
    let text = logitmus(&folder, &format!("run --url {} {CAPS} --report r.json {flags}", mock.url), status);
    let summary = &read_json(&folder, "r.json")["summary"];
    (text, ["pass", "error"].map(|verdict| summary[verdict].as_u64().unwrap()))
}

#[track_caller]
fn refused(url: &str, phrases: &[&str]) -> String {
    let text = logitmus(&TempDir::new().unwrap(), &format!("run --url {url} {CAPS}"), 2);
    assert_says(&text, phrases);
    assert!(!text.contains("FAIL"), "{text}");
    text
}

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
fn a_profile_may_not_set_what_each_case_sets() {
    let (folder, mock) = (TempDir::new().unwrap(), Mock::start(|_, _| None));
    write(&folder, "p.json", r#"{"format": 1, "name": "m", "server": {"always": {"n": 2}}}"#);
    let text = logitmus(&folder, &format!("run --url {} --profile p.json", mock.url), 2);
    assert_says(&text, &["server.always may not hold `n`"]);
}

#[test]
fn an_interrupt_does_not_wait_for_the_list_of_models() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let child = Command::new(LOGITMUS).args(["run", "--url", &url]).stderr(Stdio::piped()).spawn().unwrap();
    let _unanswered = listener.accept().unwrap();
    assert!(Command::new("kill").args(["-TERM", &child.id().to_string()]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_says(&String::from_utf8(output.stderr).unwrap(), &["interrupted"]);
}

#[test]
fn a_failure_that_does_not_come_again_says_so_and_is_repeated_with_the_cases_before_it() {
    let has_failed = AtomicBool::new(false);
    let mock = Mock::start(move |asked, _| {
        (is_marked(asked) && !has_failed.swap(true, SeqCst)).then(|| asked.answer(("Q".into(), "length")))
    });
    let phrases = ["it passed when it was sent again", "--until server/end/cap-of-one/chat ", "1 failed"];
    assert_says(&run(&mock, "", 1).0, &phrases);
}

#[test]
fn the_printed_command_is_that_of_the_draw_that_failed() {
    let mock =
        Mock::start(|asked, _| (asked.body["seed"] == 3).then(|| asked.answer(("Q".into(), "length"))));
    let line = format!("run --url {} --filter server/top-p/cross*", mock.url);
    let text = logitmus(&TempDir::new().unwrap(), &line, 1);
    assert_says(&text, &[r#""seed":3"#, "# number 3 of"]);
}

#[test]
fn a_seed_that_is_ignored_fails_in_the_same_way_each_time() {
    let (folder, seen) = (TempDir::new().unwrap(), AtomicUsize::new(0));
    let mock = Mock::start(move |asked, _| {
        let turn = asked.body.get("seed").map(|_| seen.fetch_add(1, SeqCst))?;
        // Each run of the case goes another way, by a token that the script makes likely.
        let (steps, turn) = (std::cell::Cell::new(0), turn % 5);
        Some(asked.answer(asked.greedy(|row| {
            if steps.replace(steps.get() + 1) == turn {
                let best = row.iter_mut().max_by(|left, right| left.total_cmp(right));
                *best.unwrap() = f32::NEG_INFINITY;
            }
        })))
    });
    let line = format!("run --url {} --filter server/seed/zero/chat-stream --baseline b.toml", mock.url);
    assert_says(&logitmus(&folder, &format!("{line} --write-baseline"), 0), &["rule sample.seed-repeats"]);
    assert_says(&logitmus(&folder, &line, 0), &["All is as b.toml says"]);
}

#[test]
fn lists_of_log_probabilities_must_be_equally_long() {
    let mock = twisting_one_case(|asked, _| {
        let logprobs = json!({"tokens": [], "token_logprobs": [0]});
        let choice = json!({"index": 0, "text": asked.greedy(|_| {}).0, "finish_reason": "length", "logprobs": logprobs});
        response(200, &json!({"choices": [choice]}).to_string())
    });
    let request = json!({"op": "generate", "max_new_tokens": 1, "logprobs": 0, "prompts": [{"say": ["cde", "A", "<eos>"]}]});
    let case = json!({"id": "server/own", "purpose": "", "rules": ["logprobs.entries"], "http": {"ways": ["completions"]}, "generate": {"prompted": request}});
    let folder = TempDir::new().unwrap();
    write(&folder, "case.json", &json!({"format": 1, "cases": [case]}).to_string());
    let text = logitmus(&folder, &format!("run --url {} --fixtures case.json", mock.url), 1);
    assert_says(&text, &["0 in tokens, 1 in token_logprobs"]);
}

#[test]
fn a_quantised_model_is_not_judged() {
    let coarse = |row: &mut [f32]| row.iter_mut().for_each(|logit| *logit = (*logit / 2.0).round());
    let mock =
        Mock::start(move |asked, _| asked.body.is_object().then(|| asked.answer(asked.greedy(coarse))));
    refused(&mock.url, &["not precise enough", "quantise neither"]);
}

#[test]
fn a_url_that_leads_nowhere_is_told_from_a_fault() {
    let closed = format!("http://{}/v1", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    refused(&closed, &[&closed, "the connection was refused"]);
    let missing = Mock::start(|_, _| Some(response(404, "<html>Not found</html>")));
    refused(missing.url.trim_end_matches("/v1"), &["status 404", "usually ends in /v1"]);
    refused(&Mock::start(|_, _| Some(response(200, "<!doctype html>"))).url, &["a page of HTML"]);
    refused(
        &Mock::start(|_, _| Some(response(503, "Loading"))).url,
        &["status 503", "Loading", "--start-timeout"],
    );
    refused(&Mock::start(|_, _| Some("220 ready\r\n".into())).url, &["not HTTP"]);
    for url in ["127.0.0.1:1/v1", "ftp://127.0.0.1/v1", "http://127.0.0.1:port/v1", "http:///v1"] {
        refused(url, &["the form http://HOST:PORT/v1"]);
    }
    for url in [closed.replace("//", "//me:hunter2@"), format!("{closed}?key=hunter2")] {
        assert!(!refused(&url, &["--api-key-env"]).contains("hunter2"));
    }
}

#[test]
fn a_server_that_is_loading_is_waited_for_on_request() {
    let seen = AtomicUsize::new(0);
    let mock = Mock::start(move |_, _| (seen.fetch_add(1, SeqCst) < 2).then(|| response(503, "Loading")));
    assert_eq!(run(&mock, "--start-timeout 60", 0).1, [12, 0]);
}

#[test]
fn a_broken_reply_is_the_error_of_its_case_and_the_run_goes_on() {
    let cut_chunk = r#"data: {"choices": [{"index": 0, "text": "c"}]}"#;
    for (sent, phrase) in [
        (
            response(500, r#"{"error": {"message": "out of \u001b[2J memory"}}"#),
            r"it says: out of \u{1b}[2J memory",
        ),
        (response(502, "<html>Bad gateway</html>"), "status 502 and a page of HTML"),
        (response(200, "<html>Sign in</html>"), "a page of HTML, not JSON"),
        (response(200, r#"{"choices": [{"index": "0"}]}"#), "does not have the API's form"),
        (response(200, "[]"), "does not have the API's form"),
        (response(200, "{}"), "has no `choices`"),
        (format!("{STREAM}{cut_chunk}\n\n"), "cut its stream short"),
        (format!("{STREAM}data: {{\"error\": \"overheated\"}}\n\n"), "it says: overheated"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{".into(), "cut its reply short"),
        (String::new(), "the connection failed before any reply"),
        (response(200, &format!("{cut_chunk}\n\n")), "without the Content-Type text/event-stream"),
    ] {
        let (text, counts) = run(&twisting_one_case(move |_, _| sent.clone()), "", 1);
        assert_says(&text, &["ERROR server/end/cap-of-one/chat\n", phrase]);
        assert_eq!(counts, [8, 4], "{text}");
    }
}

#[test]
fn an_endless_reply_is_cut_off() {
    let endless = twisting_one_case(|_, connection| {
        let mut sent = STREAM.to_owned();
        while connection.write_all(sent.as_bytes()).is_ok() {
            sent = format!(": {}\n\n", "x".repeat(1 << 16));
        }
        String::new()
    });
    let (text, counts) = run(&endless, "", 1);
    assert_says(&text, &["does not end: it passed 16 MiB"]);
    assert_eq!(counts, [8, 4]);
}

#[test]
fn the_third_stall_ends_the_run() {
    let stalling = twisting_one_case(|asked, connection| {
        if asked.body["stream"] == true {
            connection.write_all(STREAM.as_bytes()).unwrap();
        }
        // Until the client hangs up.
        _ = connection.read(&mut [0]);
        String::new()
    });
    let (text, counts) = run(&stalling, "--timeout 2", 2);
    let phrases =
        ["gave no reply within the time limit of 2 s", "did not finish its reply", "stalled 3 times"];
    assert_says(&text, &phrases);
    assert_eq!(counts, [4, 3]);
}

#[test]
fn a_refusal_is_unsupported_and_a_baseline_can_hold_an_error() {
    let refusal = json!({"error": {"message": "too small", "param": "max_tokens"}}).to_string();
    let (text, counts) = run(&twisting_one_case(move |_, _| response(400, &refusal)), "", 0);
    assert_says(&text, &["max_tokens: the server refuses it with status 400: too small", "4 unsupported"]);
    assert_eq!(counts, [8, 0]);

    let (folder, seen) = (TempDir::new().unwrap(), AtomicUsize::new(0));
    let failing =
        twisting_one_case(move |_, _| response(500, &format!("task {}", seen.fetch_add(1, SeqCst))));
    let line = format!("run --url {} {CAPS} --baseline b.toml", failing.url);
    logitmus(&folder, &format!("{line} --write-baseline"), 0);
    assert_says(&logitmus(&folder, &line, 0), &["All is as b.toml says"]);
    for shard in 1..=2 {
        logitmus(&folder, &format!("{line} --shard {shard}/2 --report {shard}.json"), 0);
    }
    assert_says(&logitmus(&folder, "merge 1.json 2.json --baseline b.toml", 0), &["All is as b.toml says"]);
}

#[test]
fn a_server_that_breaks_down_ends_the_run_however_it_answers() {
    for (sent, phrase, errors) in [
        (String::new(), "no longer answers a plain request", 1),
        (response(404, r#"{"error": "thread died"}"#), "no longer answers a plain request", 1),
        (response(401, ""), "wants a key", 0),
        (response(429, ""), "lower --concurrency", 0),
    ] {
        let is_down = AtomicBool::new(false);
        let mock = Mock::start(move |asked, _| {
            (is_down.fetch_or(is_marked(asked), SeqCst) || is_marked(asked)).then(|| sent.clone())
        });
        let (text, counts) = run(&mock, "", 2);
        assert_says(&text, &[phrase, " of 12 cases"]);
        assert_eq!(counts, [4, errors], "{text}");
    }
}

#[test]
fn a_busy_server_is_asked_again() {
    let seen = AtomicUsize::new(0);
    let mock = Mock::start(move |_, _| (seen.fetch_add(1, SeqCst) % 3 != 2).then(|| response(429, "")));
    assert_eq!(run(&mock, "--concurrency 1", 0).1, [12, 0]);
}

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

#[test]
fn a_field_that_is_silently_ignored_fails() {
    let mock = Mock::start(|_, _| None);
    for case in [
        "prompt/echo/completions",
        "logprobs/top-one/chat",
        "usage/at-eos/chat-stream",
        "n/uneven-endings/chat",
    ] {
        let line = format!("run --url {} --filter server/{case}", mock.url);
        assert_says(
            &logitmus(&TempDir::new().unwrap(), &line, 1),
            &[&format!("FAIL server/{case}"), "  curl "],
        );
    }
    let never_streams = Mock::start(|asked, _| {
        let whole = Asked { body: json!({}), ..asked.clone() };
        (asked.body["stream"] == true).then(|| whole.answer(asked.greedy(|_| {})))
    });
    assert_says(&run(&never_streams, "", 1).0, &["expected a stream", "6 passed, 6 failed"]);
}

#[test]
fn an_answer_that_is_wrong_only_beside_others_is_blamed_on_the_batch() {
    let crowd = "--filter server/crowd/early-difference";
    let (seen, meeting) = (AtomicUsize::new(0), Arc::new(Barrier::new(3)));
    // After the first member, three must be under way at once, and then one of them goes wrong.
    let mock = Mock::start(move |asked, _| {
        let is_a_member = asked.prompt().contains("<:K><:K>");
        let meets = is_a_member && (1..=3).contains(&seen.fetch_add(1, SeqCst));
        (meets && meeting.wait().is_leader()).then(|| asked.answer(("KKKK".into(), "stop")))
    });
    let folder = TempDir::new().unwrap();
    let text = logitmus(&folder, &format!("run --url {} {crowd} --concurrency 3", mock.url), 1);
    assert_says(&text, &["rule batch.independent", "right when it is sent alone"]);
    assert_eq!(text.matches("  curl ").count(), 1);
    let alone = logitmus(&folder, &format!("run --url {} {crowd} --concurrency 1", mock.url), 2);
    assert_says(&alone, &["--concurrency is 1"]);
}

#[test]
fn frozen_cases_are_sent_as_a_frozen_profile_says() {
    let (folder, mock) = (TempDir::new().unwrap(), Mock::start(|_, _| None));
    write(&folder, "cases.json", include_str!("../frozen/server/cases.json"));
    write(&folder, "profile.json", include_str!("../frozen/server/profile.json"));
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
fn fuzzing_shrinks_a_failure_to_a_case_that_replays() {
    let (folder, mock) = (TempDir::new().unwrap(), Mock::start(|_, _| None));
    let text = logitmus(&folder, &format!("fuzz --url {} --seed 1 --cases 12", mock.url), 1);
    assert_says(&text, &["FAIL server/fuzz/generate-logprobs.entries-logprobs-", "  curl "]);
    let replayed = logitmus(&folder, &format!("run --url {} --fixtures fuzz-failures", mock.url), 1);
    assert_says(&replayed, &["\n0 passed"]);
    let files = std::fs::read_dir(folder.path().join("fuzz-failures")).unwrap().map(|it| it.unwrap().path());
    let cases = files.flat_map(|file| logitmus_fixtures::from_folder(&file).unwrap());
    let smallest =
        cases.filter(|case| case.id.contains("entries-logprobs-")).map(|case| json!(case.request)).next();
    assert_eq!(smallest.unwrap()["max_new_tokens"], 1);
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
