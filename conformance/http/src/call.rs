//! One HTTP request, and the command that repeats it.

use std::time::Duration;

use logitmus_fixtures::http::Endpoint;
use serde_json::Value;

use crate::client::Client;

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub endpoint: Endpoint,
    pub body: Value,
    /// How long to wait before it is sent.
    pub delay: Duration,
    /// Hang up after so many events.
    pub most_events: Option<usize>,
}

impl Call {
    pub(crate) fn new(endpoint: Endpoint, body: Value) -> Self {
        Self { endpoint, body, delay: Duration::ZERO, most_events: None }
    }

    pub(crate) fn path(&self) -> &'static str {
        match self.endpoint {
            Endpoint::Completions => "completions",
            Endpoint::Chat => "chat/completions",
        }
    }

    /// One line of ASCII for a POSIX shell, which reads the key from its variable.
    pub(crate) fn curl(&self, client: &Client) -> String {
        // Quoting fails only on a NUL, which neither a URL nor JSON holds.
        let url = client.url.join(self.path());
        let url = shlex::try_quote(&url).unwrap_or_default();
        let key = client.key.as_ref().map(|key| format!(r#" -H "Authorization: Bearer ${}""#, key.variable));
        let escaped = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if byte != b'\'' => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        // The name of the model is the server's own word.
        let body = client.secret().iter().fold(self.body.clone(), |body, key| key.hide_in(body));
        let body = String::from_iter(body.to_string().encode_utf16().map(escaped));
        let key = key.unwrap_or_default();
        format!("curl -sSN --noproxy '*' {url} -H 'Content-Type: application/json'{key} -d '{body}'")
    }
}
