//! One exchange with the server, within limits of time and size.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use logitmus_suite::show;
use serde_json::Value;
use ureq::http::Response;
use ureq::tls::TlsConfig;
use ureq::{Agent, Body};

use crate::address::{Key, Url};
use crate::events::Events;
use crate::trouble::Trouble;

/// The longest right reply has under 1 MiB.
const MOST_MEBIBYTES: u64 = 16;
/// So many characters of a server's own words are shown.
const MOST_QUOTED: usize = 300;

/// A reply of status 200.
#[derive(Debug)]
pub(crate) enum Received {
    Whole(Value),
    /// `is_done` if the stream ended in `[DONE]`.
    Stream {
        events: Vec<Value>,
        is_done: bool,
    },
}

impl Received {
    /// Also whether they were streamed, and whether they ended as they should.
    pub(crate) fn into_documents(self) -> (Vec<Value>, bool, bool) {
        match self {
            Self::Whole(document) => (vec![document], false, true),
            Self::Stream { events, is_done } => (events, true, is_done),
        }
    }
}

pub(crate) struct Client {
    agent: Agent,
    pub url: Url,
    pub key: Option<Key>,
    pub timeout: Duration,
}

impl Client {
    pub(crate) fn new(url: Url, key: Option<Key>, timeout: Duration) -> Self {
        #[allow(deprecated, reason = "it lacks only post-quantum key exchange, and builds far sooner")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            // A server may close an idle connection just as it is used again, which would pass for a fault.
            .max_idle_connections(0)
            // Much longer overflows a deadline.
            .timeout_global(Some(timeout.min(Duration::from_secs(u32::MAX.into()))))
            .user_agent(concat!("logitmus/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build());
        Self { agent: config.build().new_agent(), url, key, timeout }
    }

    pub(crate) fn get(&self, path: &str) -> Result<Received, Trouble> {
        self.receive(self.authorised(self.agent.get(self.url.join(path))).call(), None)
    }

    /// Hangs up after `most_events` of a stream.
    pub(crate) fn post(
        &self,
        path: &str,
        body: &Value,
        most_events: Option<usize>,
    ) -> Result<Received, Trouble> {
        let request = self.authorised(self.agent.post(self.url.join(path)));
        self.receive(request.content_type("application/json").send(body.to_string()), most_events)
    }

    fn authorised<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        self.key.iter().fold(request, |request, key| request.header("Authorization", key.header()))
    }

    fn receive(
        &self,
        response: Result<Response<Body>, ureq::Error>,
        most_events: Option<usize>,
    ) -> Result<Received, Trouble> {
        let (head, body) = response.map_err(|error| self.broken(error, false))?.into_parts();
        let status = head.status.as_u16();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        match status {
            300..=399 => {
                let message =
                    format!("the server redirects with status {status}, and no redirect is followed");
                return Err(Trouble::Garbled(message + "; give its final address to --url"));
            }
            // Its words are left out, since they may hold a part of the key.
            401 | 403 => return Err(Trouble::Final(self.not_authorised(status))),
            429 => {
                let seconds = header("retry-after").and_then(|it| it.parse().ok());
                return Err(Trouble::Busy(seconds.map(Duration::from_secs)));
            }
            _ => {}
        }
        let is_stream = body.mime_type().is_some_and(|it| it.eq_ignore_ascii_case("text/event-stream"));
        let mut reader = BufReader::new(body.into_with_config().limit(MOST_MEBIBYTES << 20).reader());
        if is_stream && head.status.is_success() {
            return self.stream(&mut reader, most_events);
        }
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map_err(|error| self.broken(error.into(), true))?;
        if head.status.is_success() {
            return self.document(&bytes).map(Received::Whole);
        }
        Err(match serde_json::from_slice(&bytes) {
            Ok(document) => self.error(Some(status), &document),
            // Only the API's own refusal says that a request is unsupported, unless the whole path is missing.
            Err(_) if is_html(&bytes) && ![404, 405].contains(&status) => {
                Trouble::Failed(format!("the server answered with status {status} and a page of HTML"))
            }
            Err(_) if is_html(&bytes) => self.error(Some(status), &"a page of HTML".into()),
            Err(_) => self.error(Some(status), &String::from_utf8_lossy(&bytes).into()),
        })
    }

    fn stream(&self, reader: &mut impl io::BufRead, most_events: Option<usize>) -> Result<Received, Trouble> {
        let (mut stream, mut events) = (Events::new(reader), Vec::new());
        while Some(events.len()) != most_events {
            match stream.next().map_err(|error| self.broken(error.into(), true))? {
                Some(data) if data.trim_ascii() == b"[DONE]" => {
                    return Ok(Received::Stream { events, is_done: true });
                }
                Some(data) => events.push(self.document(&data)?),
                None => break,
            }
        }
        Ok(Received::Stream { events, is_done: false })
    }

    /// A whole reply, or one event.
    fn document(&self, bytes: &[u8]) -> Result<Value, Trouble> {
        let document: Value = serde_json::from_slice(bytes).map_err(|_| {
            Trouble::Garbled(match std::str::from_utf8(bytes) {
                _ if is_html(bytes) => {
                    "the server answered with a page of HTML, not JSON; a proxy or a web page may be at this URL"
                        .into()
                }
                Ok(text) if text.trim_start().starts_with("data:") => {
                    "the server sends a stream of events without the Content-Type text/event-stream".into()
                }
                Ok(text) => format!("the server's reply is not JSON\nit begins: {}", self.quote(text)),
                Err(_) => "the server's reply is not UTF-8".into(),
            })
        })?;
        if !document["error"].is_null() || document["object"] == "error" {
            return Err(self.error(None, &document));
        }
        Ok(document)
    }

    /// The key, unless a right answer could hold it by chance.
    pub(crate) fn secret(&self) -> Option<&Key> {
        self.key.as_ref().filter(|key| !key.is_short())
    }

    /// Once a stream has begun there is no status, but for the `code` that some servers put in the error.
    fn error(&self, status: Option<u16>, document: &Value) -> Trouble {
        let error = [&document["error"], &document["detail"]].into_iter().find(|it| !it.is_null());
        let error = error.unwrap_or(document);
        let words = error["message"].as_str().or(error.as_str()).map(String::from);
        let words = self.quote(&words.unwrap_or_else(|| error.to_string()));
        match status.map(u64::from).or(error["code"].as_u64()) {
            Some(code @ 400..500) if code != 408 => Trouble::Refused {
                field: error["param"].as_str().map(|field| self.quote(field)),
                message: format!("the server refuses it with status {code}: {words}"),
            },
            Some(code) => {
                Trouble::Failed(format!("the server answered with status {code}\nit says: {words}"))
            }
            None => Trouble::Failed(format!("the server answered with an error\nit says: {words}")),
        }
    }

    fn not_authorised(&self, status: u16) -> String {
        match &self.key {
            Some(key) => format!("the server refuses the key in ${}, with status {status}", key.variable),
            None => format!(
                "the server wants a key, by status {status}; put it in a variable, and name that by --api-key-env"
            ),
        }
    }

    fn broken(&self, error: ureq::Error, has_begun: bool) -> Trouble {
        use ureq::Error;
        let seconds = self.timeout.as_secs_f64();
        let cause = match &error {
            Error::Io(cause) => self.quote(&cause.to_string()),
            other => self.quote(&other.to_string()),
        };
        match error {
            Error::Timeout(_) => {
                let misdeed = if has_begun { "did not finish its reply" } else { "gave no reply" };
                let hint = "if it is only slow, raise --timeout";
                Trouble::Stalled(format!("the server {misdeed} within the time limit of {seconds} s\n{hint}"))
            }
            Error::BodyExceedsLimit(_) => {
                Trouble::Garbled(format!("the server's reply does not end: it passed {MOST_MEBIBYTES} MiB"))
            }
            _ if has_begun => Trouble::Cut(format!("the server cut its reply short\n{cause}")),
            Error::Io(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => Trouble::Cut(
                "the connection was refused\nno server listens there; start it, or correct --url".into(),
            ),
            Error::Protocol(_) => Trouble::Garbled(format!("the server's reply is not HTTP\n{cause}")),
            _ => Trouble::Cut(format!("the connection failed before any reply\n{cause}")),
        }
    }

    /// A server's words on one short line. The key goes first, so that no part of it is left at the cut.
    pub(crate) fn quote(&self, text: &str) -> String {
        let text = self.key.as_ref().map_or_else(|| text.into(), |key| key.hide(text));
        let mut letters = text.trim().chars();
        let start = String::from_iter(letters.by_ref().take(MOST_QUOTED));
        show::line(&start) + letters.next().map_or("", |_| "…")
    }
}

fn is_html(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(b"<")
}
