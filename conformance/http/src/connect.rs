//! Finds the model, checks it, and makes the handshake that a server cannot.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use logitmus_fixtures::http::Endpoint;
use logitmus_protocol::{Dtype, Greeting, LogitsVia, Profile};
use serde_json::Value;

use crate::address::{Key, Url};
use crate::asker::Asker;
use crate::client::{Client, Received};
use crate::link::ServerLink;
use crate::pool::Pool;
use crate::trouble::Trouble;
use crate::{precision, preflight};

const PAUSE: Duration = Duration::from_millis(250);
const MOST_MODELS_NAMED: usize = 5;
/// They say what a request asks for, and in which form the reply comes.
const OUR_FIELDS: [&str; 13] = [
    "model",
    "prompt",
    "messages",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "n",
    "best_of",
    "echo",
    "logprobs",
    "top_logprobs",
    "stream",
    "stream_options",
];

pub struct Settings {
    pub url: Url,
    pub key: Option<Key>,
    /// The first that the server lists, if absent.
    pub model: Option<String>,
    /// The most requests under way at once, at least 1.
    pub concurrency: usize,
    /// For one request and its reply.
    pub timeout: Duration,
    /// How long to wait for a server that is starting.
    pub start_timeout: Duration,
    /// Those that will be asked, at least one.
    pub endpoints: Vec<Endpoint>,
    /// A probe also asks what the profile leaves open.
    pub is_a_probe: bool,
    pub is_interrupted: fn() -> bool,
}

/// A link to a server that has the test model, and what a person should know about it. The error says what to do.
pub fn connect(settings: Settings, profile: &Profile) -> anyhow::Result<(ServerLink, Option<String>)> {
    let server = profile.server.as_deref().cloned().unwrap_or_default();
    for (name, fields) in [("always", Some(&server.always)), ("reasoning", server.reasoning.as_ref())] {
        if let Some(field) = OUR_FIELDS.iter().find(|field| fields.is_some_and(|it| it.contains_key(**field)))
        {
            bail!("the profile's server.{name} may not hold `{field}`, which each case sets for itself");
        }
    }
    let client = Arc::new(Client::new(settings.url.clone(), settings.key.clone(), settings.timeout));
    let Settings { concurrency, is_interrupted, .. } = settings;
    let pool = Pool { client: client.clone(), concurrency, is_interrupted };
    let models = match (listed_models(&pool, &settings), &settings.model) {
        (Ok(models), _) => models,
        (Err(Trouble::Refused { .. } | Trouble::Garbled(_)), Some(_)) => Vec::new(),
        (Err(trouble @ Trouble::Refused { .. }), None) => {
            bail!(
                "the models are not listed: {trouble}{}\nif there is no list, give --model",
                client.url.hint()
            )
        }
        (Err(trouble), _) => bail!("{trouble}"),
    };
    let ids = Vec::from_iter(models.iter().filter_map(|model| model["id"].as_str()));
    let Some(model) = settings.model.as_deref().or(ids.first().copied()) else {
        bail!("the server lists no model{}; give --model", client.url.hint());
    };
    let others = ids.iter().filter(|id| **id != model).take(MOST_MODELS_NAMED);
    let others = Vec::from_iter(others.map(|id| client.quote(id))).join(", ");
    let advice = if others.is_empty() { others } else { format!("\n--model can name another: {others}") };
    let owner = models.iter().find(|it| it["id"] == model).and_then(|it| it["owned_by"].as_str());
    let name = owner.map_or("server".into(), |owner| client.quote(owner));

    // A profile of no particular server has the reference's choices only because it is silent.
    let knows_what_counts =
        settings.is_a_probe || profile.server.is_some() || profile.process != Profile::default().process;
    let mut asker = Asker {
        pool,
        model: model.into(),
        server,
        knows_what_counts,
        eos_in_output: profile.stop.eos_in_output,
    };
    let endpoints = preflight::endpoints(&asker, &settings.endpoints, &advice)?;
    // It is the one default of a server that changes our rows, and that OpenAI's fields cannot turn off.
    if profile.server.is_none() && preflight::takes(&asker, &endpoints, "min_p", 0.0.into()) {
        asker.server.always.insert("min_p".into(), 0.0.into());
    }
    let dtype = precision::measure(&asker, &endpoints)?;

    let ops: &[&str] =
        if asker.server.fields.beam_width.is_some() { &["generate", "beam_search"] } else { &["generate"] };
    let mut greeting = Greeting::new(name, "over HTTP", ops);
    (greeting.dtype.sums, greeting.logits_via) = (dtype, Some(LogitsVia::Model));
    let note = (dtype != Dtype::F32)
        .then(|| format!("Its log-probabilities have the precision of {dtype}, and are judged to that."));
    Ok((ServerLink::new(asker, greeting, endpoints[0]), note))
}

fn listed_models(pool: &Pool, settings: &Settings) -> Result<Vec<Value>, Trouble> {
    let started = Instant::now();
    loop {
        match pool.get("models") {
            Ok(Received::Whole(mut list)) => {
                return Ok(list
                    .get_mut("data")
                    .and_then(Value::as_array_mut)
                    .map(std::mem::take)
                    .unwrap_or_default());
            }
            Ok(Received::Stream { .. }) => return Ok(Vec::new()),
            Err(Trouble::Cut(_) | Trouble::Failed(_)) if started.elapsed() < settings.start_timeout => {
                thread::sleep(PAUSE);
            }
            Err(Trouble::Failed(message)) => {
                return Err(Trouble::Failed(
                    message + "\nif it is still starting, --start-timeout waits for it",
                ));
            }
            Err(trouble) => return Err(trouble),
        }
    }
}
