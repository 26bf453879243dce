//! `serve --http`: it passes every case, and refuses what it would not do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{LOGITMUS, assert_says, logitmus, read_json};

struct Server {
    process: Child,
    url: String,
}

impl Server {
    fn start(flags: &str) -> Self {
        let mut command = Command::new(LOGITMUS);
        command.args(["serve", "--http", "127.0.0.1:0"]).args(flags.split(' ')).stdout(Stdio::piped());
        let mut server = Self { process: command.spawn().unwrap(), url: String::new() };
        server.url = BufReader::new(server.process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        server
    }

    fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches("/v1")
    }

    fn post(&self, path: &str, body: impl ToString) -> (u16, Value) {
        let (body, mut reply) = (body.to_string(), String::new());
        let mut connection = TcpStream::connect(self.address()).unwrap();
        write!(connection, "POST /v1/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        connection.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap())
    }

    /// The messages of the cases that were left unsupported. None may fail.
    #[track_caller]
    fn judged(&self, flags: &str) -> Vec<String> {
        let folder = TempDir::new().unwrap();
        logitmus(&folder, &format!("run --url {} --report r.json {flags}", self.url), 0);
        let report = read_json(&folder, "r.json");
        let declined = report["cases"].as_array().unwrap().iter().filter(|case| case["verdict"] != "pass");
        declined.map(|case| format!("{} {}", case["id"], case["message"])).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// The server gives an echoed prompt no log-probabilities, and says so.
const ECHO_WITH_LOGPROBS: &str = "a prompt gets no log-probabilities";

#[track_caller]
fn assert_declines_only(flags: &str, reasons: &[&str]) {
    let mut declined = Server::start("--backend oracle").judged(flags);
    declined.retain(|why| !reasons.iter().any(|reason| why.contains(reason)));
    assert_eq!(declined, [""; 0]);
}

#[test]
fn it_passes_with_no_profile_and_declines_only_what_needs_one() {
    assert_declines_only("", &["profile", "beam_search", ECHO_WITH_LOGPROBS, "uniqueItems"]);
}

#[test]
fn with_no_profile_it_passes_whatever_it_chooses_where_the_api_is_silent() {
    let folder = TempDir::new().unwrap();
    let process = json!({"history": "generated", "top_p_edge": "passed", "top_p_ties": "kept"});
    let stop = json!({"match_from": "prompt", "conflict": "constraint_wins", "eos_in_output": "dropped"});
    let (profile, path) = (
        json!({"format": 1, "name": "other", "process": process, "stop": stop}),
        folder.path().join("other.json"),
    );
    std::fs::write(&path, profile.to_string()).unwrap();
    let server = Server::start(&format!("--backend oracle --profile {}", path.display()));
    let declined = server.judged("");
    assert!(declined.iter().any(|why| why.contains("whether it counts the prompt")));

    logitmus(&folder, &format!("probe --url {} --filter server/penalty/frequency-lowest/*", server.url), 0);
    let probed = folder.path().join("probed-profile.json");
    let flags = format!("--filter server/penalty/frequency-lowest/* --profile {}", probed.display());
    assert_eq!(server.judged(&flags), [""; 0]);
}

#[test]
fn it_passes_with_its_extra_fields() {
    assert_declines_only("--profile reference-server", &["order", ECHO_WITH_LOGPROBS, "uniqueItems"]);
}

#[test]
fn other_choices_and_another_backend_pass_as_an_unknown_server() {
    let filters =
        ["text", "stop", "logprobs", "usage"].map(|area| format!("--filter server/{area}/*")).join(" ");
    Server::start("--backend oracle --profile mlx-lm").judged(&filters);
    assert_eq!(Server::start("--backend cuda-emulator").judged("--filter server/bias/ban/*"), [""; 0]);
}

#[test]
fn an_injected_bug_is_shown_with_a_curl_command() {
    let server = Server::start("--planted server-first-listed-stop-wins");
    let text = logitmus(
        &TempDir::new().unwrap(),
        &format!("run --url {} --filter server/stop/earliest-*", server.url),
        1,
    );
    assert_says(&text, &["rule text.stop-cut", "curl "]);
}

#[test]
fn the_reported_bugs_at_the_end_of_reasoning_are_caught_through_it() {
    let flags = "--profile reference-server --retries 0 --filter server/draft/marker-*";
    for fault in [
        "rows-after-the-marker-are-free",
        "bonus-row-after-the-marker-is-free",
        "marker-inside-a-block-is-missed",
        "tokens-after-the-marker-skip-the-matcher",
    ] {
        let server = Server::start(&format!("--planted {fault}"));
        let text = logitmus(&TempDir::new().unwrap(), &format!("run --url {} {flags}", server.url), 1);
        assert_says(
            &text,
            &["rule constraint.output-obeys", "without `response_format`, the message is right"],
        );
    }
    // Speculation alone fails none of them.
    assert_eq!(Server::start("--planted beam-callback-slot-history").judged(flags), [""; 0]);
}

#[test]
fn tools_that_it_cannot_honour_are_refused_by_name() {
    let server = Server::start("--backend oracle");
    let function = |name| json!({"type": "function", "function": {"name": name}});
    for (field, value, phrase) in [
        ("tool_choice", function("g"), "it must choose among `tools`"),
        ("tool_choice", json!("any"), "tool_choice"),
        ("response_format", json!({"type": "json_object"}), "they exclude a format"),
        ("reasoning_effort", json!(1), "reasoning_effort"),
    ] {
        let body =
            json!({"messages": [{"role": "user", "content": "Hi"}], "tools": [function("f")], field: value});
        let (status, reply) = server.post("chat/completions", body);
        assert_eq!(status, 400, "{field}: {reply}");
        assert_says(reply["error"]["message"].as_str().unwrap(), &[phrase]);
    }
}

#[test]
fn any_prompt_gets_an_answer_that_a_seed_repeats() {
    let server = Server::start("--backend oracle");
    let body = json!({"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], "seed": -1, "max_tokens": 9});
    let [(status, first), (_, second)] = [(); 2].map(|()| server.post("chat/completions", &body));
    assert_eq!((status, &first["usage"]["prompt_tokens"]), (200, &json!(2)));
    assert_eq!(first["choices"], second["choices"]);
}

#[test]
fn what_it_would_not_do_is_refused_by_name() {
    let server = Server::start("--backend oracle");
    let schema =
        json!({"type": "json_schema", "json_schema": {"schema": {"type": "array", "uniqueItems": true}}});
    for (field, value, phrase) in [
        ("suffix", json!("x"), "suffix"),
        ("temperature", json!(2.5), "from 0 to 2"),
        ("n", json!(0), "from 1 to 128"),
        ("max_tokens", json!(u64::MAX), "8192 tokens"),
        ("max_tokens", json!(0), "max_tokens: it must be at least 1"),
        ("logit_bias", json!({"x": 1}), "no token id"),
        ("logit_bias", json!({"99999": 1}), "99999"),
        ("prompt", json!([]), "missing or empty"),
        ("prompt", json!([99999]), "prompt: each id must be below 448"),
        ("top_logprobs", json!(1), "other endpoint"),
        ("response_format", schema, "uniqueItems"),
    ] {
        let (status, reply) = server.post("completions", json!({"prompt": "Hi", field: value}));
        assert_eq!(status, 400, "{field}: {reply}");
        assert_says(reply["error"]["message"].as_str().unwrap(), &[phrase]);
    }
    assert_eq!([server.post("completions", "{").0, server.post("embeddings", "{}").0], [400, 404]);

    let taken = format!("serve --backend oracle --http {}", server.address());
    assert_says(&logitmus(&TempDir::new().unwrap(), &taken, 2), &["cannot listen on"]);
}

#[test]
fn a_users_schemas_are_sent_as_they_are_and_those_out_of_reach_are_named() {
    let (server, folder) = (Server::start("--backend oracle"), TempDir::new().unwrap());
    let long = "k".repeat(40);
    for (name, schema) in [
        ("say", json!({"type": "object", "properties": {"say": {"type": "integer", "maximum": 7}}})),
        ("token", json!({"const": {"token": "A"}})),
        ("long", json!({"type": "object", "required": [long]})),
    ] {
        std::fs::write(folder.path().join(format!("{name}.json")), schema.to_string()).unwrap();
    }
    let text = logitmus(&folder, &format!("run --url {} --schemas .", server.url), 0);
    assert_says(&text, &["0 failed", "long.json is not tested: the test model can say no valid instance"]);
}
