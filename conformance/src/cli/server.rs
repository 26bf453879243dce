//! The flags of a server that is judged by its URL.

use std::time::Duration;

use anyhow::Context;
use logitmus_fixtures::Case;
use logitmus_fixtures::http::Endpoint;
use logitmus_http::{Key, ServerLink, Settings, Url};
use logitmus_protocol::Profile;
use logitmus_suite::judge::Finding;
use logitmus_suite::report::CaseReport;

use crate::interrupt;

const CONCURRENCY: u16 = 8;

#[derive(clap::Args)]
#[group(id = "server")]
pub(crate) struct Server {
    /// An OpenAI-compatible server of the test model, such as http://127.0.0.1:8000/v1
    #[arg(long, value_name = "URL", conflicts_with_all = ["backend", "planted", "dtype", "restarts", "command"])]
    #[allow(rustdoc::bare_urls, reason = "it is the text of --help")]
    url: Option<String>,
    /// The server's name for the test model [default: the first that it lists]
    #[arg(long, value_name = "NAME", requires = "url")]
    model: Option<String>,
    /// The most requests that the server is sent at once [default: 8]
    #[arg(long, value_name = "N", requires = "url", value_parser = clap::value_parser!(u16).range(1..=256))]
    concurrency: Option<u16>,
    /// The environment variable that holds the server's API key
    #[arg(long, value_name = "VARIABLE", requires = "url")]
    api_key_env: Option<String>,
}

impl Server {
    pub(crate) fn is_given(&self) -> bool {
        self.url.is_some()
    }

    /// The link, and what a person should know about the server.
    pub(crate) fn connect(
        &self,
        profile: &Profile,
        endpoints: Vec<Endpoint>,
        [timeout, start_timeout]: [Duration; 2],
        is_a_probe: bool,
    ) -> anyhow::Result<(ServerLink, Option<String>)> {
        // clap would quote a URL that it refuses, password and all.
        let url: Url = self.url.as_deref().unwrap_or_default().parse()?;
        let settings = Settings {
            url: url.clone(),
            key: self.api_key_env.as_deref().map(Key::from_variable).transpose()?,
            model: self.model.clone(),
            concurrency: self.concurrency.unwrap_or(CONCURRENCY).into(),
            timeout,
            start_timeout,
            endpoints,
            is_a_probe,
            is_interrupted: interrupt::happened,
        };
        logitmus_http::connect(settings, profile).context(url)
    }

    /// The flags again.
    pub(crate) fn words(&self) -> Vec<String> {
        let flags = [
            ("--url", self.url.clone()),
            ("--model", self.model.clone()),
            ("--concurrency", self.concurrency.map(|most| most.to_string())),
            ("--api-key-env", self.api_key_env.clone()),
        ];
        flags
            .into_iter()
            .flat_map(|(flag, value)| value.map(|value| [flag.into(), value]))
            .flatten()
            .collect()
    }
}

/// The lines that send a case's requests, if the engine is a server. Given the `member` that failed, they send just
/// that one of a crowd, and a sequence up to it.
pub(crate) fn curls(
    server: Option<&ServerLink>,
    case: &Case,
    member: Option<usize>,
    report: &CaseReport,
) -> String {
    let Some(server) = server else { return String::new() };
    let (output, sequence) =
        (report.findings.first().and_then(Finding::output).unwrap_or(0), case.sequence());
    let sent = match member {
        _ if !sequence.is_empty() => &sequence[..=member.unwrap_or(sequence.len() - 1)],
        Some(member) => std::slice::from_ref(&case.crowd[member].case),
        None => std::slice::from_ref(case),
    };
    sent.iter().flat_map(|case| server.curls(case, output)).map(|curl| format!("  {curl}\n")).collect()
}
