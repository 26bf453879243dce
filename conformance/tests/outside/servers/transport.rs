//! Servers that are absent, busy or broken.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::{is_marked, refused, run, twisting_one_case};
use crate::mock::{Mock, STREAM, response};
use crate::{LOGITMUS, assert_says};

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
