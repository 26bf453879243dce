//! Where requests go, and the key that goes with them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::Uri;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The base of an API, such as `http://127.0.0.1:8000/v1`.
#[derive(Clone, Debug)]
pub struct Url(String);

impl FromStr for Url {
    type Err = anyhow::Error;

    /// No error quotes the text, which may hold a password.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        const FORM: &str = "--url needs the form http://HOST:PORT/v1, or the same with https";
        ensure!(
            !text.contains(['@', '?', '#']),
            "--url may hold no user, password, query or fragment; --api-key-env names the variable of a key"
        );
        let uri = Uri::from_str(text).ok().context(FORM)?;
        let has_host = uri.host().is_some_and(|host| !host.is_empty());
        ensure!(has_host && matches!(uri.scheme_str(), Some("http" | "https")), FORM);
        // A port that is no number would otherwise be taken for the default one.
        ensure!(uri.port_u16().is_some() || uri.authority().map(|it| it.as_str()) == uri.host(), FORM);
        Ok(Self(text.trim_end_matches('/').into()))
    }
}

impl Url {
    pub(crate) fn join(&self, path: &str) -> String {
        format!("{}/{path}", self.0)
    }

    /// What to try if nothing is found there.
    pub(crate) fn hint(&self) -> &'static str {
        if self.0.ends_with("/v1") { "" } else { "; the URL usually ends in /v1" }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// An API key, and the variable that it came from.
#[derive(Clone)]
pub struct Key {
    pub(crate) variable: String,
    secret: String,
}

impl Key {
    /// No error quotes `variable`, which is the key itself if the user let the shell expand it.
    pub fn from_variable(variable: &str) -> anyhow::Result<Self> {
        let is_a_name = variable.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            && variable.starts_with(|it: char| !it.is_ascii_digit());
        let secret = is_a_name.then(|| std::env::var(variable).ok()).flatten().unwrap_or_default();
        let secret = secret.trim().to_owned();
        ensure!(!secret.is_empty(), "--api-key-env needs the name of a variable that is set, without the $");
        ensure!(
            secret.bytes().all(|byte| byte.is_ascii_graphic()),
            "the variable that --api-key-env names holds a space or a character that no header can"
        );
        Ok(Self { variable: variable.into(), secret })
    }

    pub(crate) fn header(&self) -> String {
        format!("Bearer {}", self.secret)
    }

    /// Whether a right answer could hold it by chance, as it could a placeholder such as `x` or `EMPTY`.
    pub(crate) fn is_short(&self) -> bool {
        self.secret.len() < 8
    }

    /// The text without the key, be it plain, or escaped as in JSON or in a URL.
    pub(crate) fn hide(&self, text: &str) -> String {
        let quoted = Value::from(&*self.secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let encoded = utf8_percent_encode(&self.secret, RESERVED).to_string();
        let in_a_path = encoded.replace("%2F", "/");
        let spellings = [&escaped.replace('/', "\\/"), escaped, &self.secret, &encoded, &in_a_path];
        let parts = spellings.iter().fold(vec![text], |parts, spelling| {
            parts.into_iter().flat_map(|part| part.split(spelling)).collect()
        });
        parts.join("[key]")
    }

    /// The same for each string of a parsed reply, whatever escapes spelled it.
    pub(crate) fn hide_in(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.hide(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.hide_in(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(name, field)| (self.hide(&name), self.hide_in(field))).collect()
            }
            plain => plain,
        }
    }
}
