//! A server on the loopback that decodes the test model greedily, and misbehaves as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use logitmus_common::prompted::{self, EOS, Role, VOCAB_SIZE};
use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) struct Asked {
    /// The request's line and its headers.
    pub head: String,
    pub body: Value,
}

impl Asked {
    pub(crate) fn prompt(&self) -> &str {
        self.body["prompt"].as_str().or(self.body["messages"][0]["content"].as_str()).unwrap_or_default()
    }

    /// The right text and finish reason, if only the cap is set, once `distort` has changed each row.
    pub(crate) fn greedy(&self, distort: impl Fn(&mut [f32])) -> (String, &'static str) {
        let (mut history, mut text) = (prompted::encode(self.prompt()), Vec::new());
        for _ in 0..self.body["max_tokens"].as_u64().unwrap() {
            let mut row = prompted::logits(Role::Target, &history, VOCAB_SIZE);
            distort(&mut row);
            let best = (0..).zip(row).max_by(|left, right| left.1.total_cmp(&right.1)).unwrap().0;
            if EOS.contains(&best) {
                return (String::from_utf8_lossy(&text).into(), "stop");
            }
            history.push(best);
            text.extend(prompted::spelling(best));
        }
        (String::from_utf8_lossy(&text).into(), "length")
    }

    /// A whole response, or a stream of one chunk.
    pub(crate) fn answer(&self, (text, finish): (String, &str)) -> String {
        let part = json!({"content": text});
        let choice =
            json!({"index": 0, "text": text, "message": part, "delta": part, "finish_reason": finish});
        let document = json!({"choices": [choice]});
        match self.body["stream"] == true {
            true => format!("{STREAM}data: {document}\n\ndata: [DONE]\n\n"),
            false => response(200, &document.to_string()),
        }
    }
}

/// The head of a stream, which ends when its connection does.
pub(crate) const STREAM: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";

pub(crate) fn response(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nRetry-After: 0\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

pub(crate) struct Mock {
    pub url: String,
    pub asked: Arc<Mutex<Vec<Asked>>>,
}

impl Mock {
    /// `twist` gives what to send in place of the right response, and may write to the connection before that.
    pub(crate) fn start(
        twist: impl Fn(&Asked, &mut TcpStream) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock =
            Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), asked: Arc::default() };
        let (log, twist) = (mock.asked.clone(), Arc::new(twist));
        thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let (log, twist) = (log.clone(), twist.clone());
                thread::spawn(move || {
                    let asked = read(&connection);
                    log.lock().unwrap().push(asked.clone());
                    let sent = twist(&asked, &mut connection).unwrap_or_else(|| match asked.body {
                        Value::Null => response(200, r#"{"data": [{"id": "first"}, {"id": "second"}]}"#),
                        _ => asked.answer(asked.greedy(|_| {})),
                    });
                    // The client may have hung up.
                    _ = connection.write_all(sent.as_bytes());
                });
            }
        });
        mock
    }
}

fn read(connection: &TcpStream) -> Asked {
    let (mut reader, mut head) = (BufReader::new(connection), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap() > 0 {}
    let length = head.to_lowercase().lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    Asked { head, body: serde_json::from_slice(&body).unwrap_or_default() }
}
