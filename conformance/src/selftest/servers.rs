//! The reference server, with a bug or without, as `run --url` reaches it.

use std::time::Duration;

use anyhow::Context;
use logitmus_fixtures::http::Endpoint;
use logitmus_fixtures::{Case, profiles};
use logitmus_http::Settings;
use logitmus_oracle::Oracle;
use logitmus_planted::{Engine, Fault};
use logitmus_protocol::Profile;
use logitmus_server::{BUGS, Bug, Listening, Service};
use logitmus_suite::runner::Runner;

use super::{Hunt, Quarry};
use crate::interrupt;

const CONCURRENCY: usize = 8;
const DRAFT_LENGTH: usize = 4;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The server with the bug of this name, or in front of the engine with that fault, which then speculates.
pub(crate) fn service(name: &str) -> anyhow::Result<Service> {
    if let Some(fault) = Fault::named(name) {
        return Ok(
            Service::new(Box::new(Engine::with_fault(fault)), Profile::default()).with_drafts(DRAFT_LENGTH)
        );
    }
    let bug = BUGS.iter().find(|bug| bug.name == name).with_context(|| {
        format!(
            "there is no server bug {name:?}; `logitmus selftest --list --filter 'server-*'` shows the names"
        )
    })?;
    Ok(correct().with_bug(bug))
}

fn correct() -> Service {
    Service::new(Box::new(Oracle::default()), Profile::default())
}

/// As an unknown server is judged, of which it is only known that it parses reasoning and calls.
fn runner(server: &Listening) -> anyhow::Result<Runner> {
    let mut profile = profiles::find_for_server("openai")?;
    let (api, own) = (profile.server.insert(Box::default()), profiles::find_for_server("reference-server")?);
    (api.tools, api.reasoning) = (true, own.server.and_then(|own| own.reasoning));
    let settings = Settings {
        url: server.url().parse()?,
        key: None,
        model: None,
        concurrency: CONCURRENCY,
        timeout: TIME_LIMIT,
        start_timeout: Duration::ZERO,
        endpoints: vec![Endpoint::Completions, Endpoint::Chat],
        is_a_probe: false,
        is_interrupted: interrupt::happened,
    };
    Runner::greet(logitmus_http::connect(settings, &profile)?.0, Some(profile))
}

pub(super) fn hunt(cases: &[Case], bug: &'static Bug, enough: usize) -> anyhow::Result<Hunt> {
    let start = |service| Listening::start(service, "127.0.0.1:0").context("cannot listen on the loopback");
    let (faulty, mended) = (start(correct().with_bug(bug))?, start(correct())?);
    let quarry = Quarry {
        name: bug.name.into(),
        kind: bug.kind,
        source: "in the reference server",
        rule: bug.rule.id(),
        description: bug.description,
        link: None,
    };
    let runners = [runner(&faulty).context(bug.name)?, runner(&mended)?];
    Ok(Hunt::of(quarry, runners, cases.iter().collect(), enough))
}
