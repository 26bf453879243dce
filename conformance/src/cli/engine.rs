//! Which engine a command works on.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use logitmus_fixtures::http::Endpoint;
use logitmus_fixtures::{Case, profiles};
use logitmus_http::ServerLink;
use logitmus_protocol::Profile;
use logitmus_suite::runner::Runner;

use super::server::Server;
use crate::builtin::{Builtin, LogitsDtype};
use crate::child::{ChildBackend, Patience};

#[derive(clap::Args)]
pub(crate) struct Engine {
    #[command(flatten)]
    server: Server,
    /// A built-in backend [default: cuda where there is a GPU, else cuda-emulator]
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    backend: Option<Builtin>,
    /// A test engine with this injected bug, or this conforming variant; `selftest --list` has the names
    #[arg(long, value_name = "NAME", conflicts_with_all = ["backend", "dtype", "command"])]
    planted: Option<String>,
    /// The engine's profile: what it does where conforming engines may differ [default: the one that its handshake names, or openai with --url]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// The format of a cpu or CUDA backend's logits [default: f32]
    #[arg(long, conflicts_with = "command")]
    dtype: Option<LogitsDtype>,
    /// How long COMMAND may take over one case, or a server over one request [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// How long COMMAND may take to answer the handshake, or a server to start [default: 300, or no wait with --url]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    start_timeout: Option<Duration>,
    /// How many times in a row to restart COMMAND before giving up on an operation; a hang counts as five
    #[arg(long, value_name = "N", default_value_t = 50)]
    restarts: usize,
    /// An adapter: a program that reads requests as lines of JSON, runs them on the engine, and prints the replies
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

const CASE_TIME_LIMIT: Duration = Duration::from_secs(60);
const START_TIME_LIMIT: Duration = Duration::from_secs(300);

pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "expected a positive number of seconds".into())
}

/// An engine that has answered the handshake.
pub(crate) struct Opened {
    pub runner: Runner,
    /// What a person should know about which engine this is.
    pub note: Option<String>,
    /// The subcommand, and the words after it, that open it again.
    pub verb: &'static str,
    pub words: Vec<String>,
    /// The runner's backend, if that is an adapter.
    pub child: Option<ChildBackend>,
    /// The runner's link, if that is to a server.
    pub server: Option<ServerLink>,
    /// It is the oracle, which keeps nothing between cases, so that each core can take some.
    pub is_the_oracle: bool,
}

impl Opened {
    /// Why a server can be asked no more.
    pub(crate) fn ended(&self) -> Option<String> {
        self.server.as_ref()?.ended()
    }
}

impl Engine {
    /// The files that opening it may read.
    pub(crate) fn sources(&self) -> Vec<&Path> {
        self.profile.iter().map(Path::new).collect()
    }

    pub(crate) fn is_a_server(&self) -> bool {
        self.server.is_given()
    }

    /// A server is checked on the endpoints that `cases` use, or if there are none, on both.
    pub(crate) fn open_for(&self, cases: &[&Case]) -> anyhow::Result<Opened> {
        if self.is_a_server() { self.open_server(cases, false) } else { self.open_under(None) }
    }

    /// Whatever profile the greeting names, even one that does not exist, is not looked at.
    pub(crate) fn open_ignoring_its_profile(&self, cases: &[&Case]) -> anyhow::Result<Opened> {
        if self.is_a_server() {
            self.open_server(cases, true)
        } else {
            self.open_under(Some(Profile::default()))
        }
    }

    fn open_server(&self, cases: &[&Case], is_a_probe: bool) -> anyhow::Result<Opened> {
        let profile = profiles::find_for_server(self.profile.as_deref().unwrap_or("openai"))?;
        let asked = cases.iter().flat_map(|&case| case.crowd.iter().map(|member| &member.case).chain([case]));
        let used = Vec::from_iter(
            asked.map(|case| case.http.as_ref().and_then(|it| it.endpoint).unwrap_or_default()),
        );
        let mut endpoints = vec![Endpoint::Completions, Endpoint::Chat];
        endpoints.retain(|endpoint| used.is_empty() || used.contains(endpoint));
        let limits = [self.timeout.unwrap_or(CASE_TIME_LIMIT), self.start_timeout.unwrap_or_default()];
        let (link, note) = self.server.connect(&profile, endpoints, limits, is_a_probe)?;
        let words = [self.server.words(), self.profile_words(), self.time_limit_words()].concat();
        let runner = Runner::greet(link.clone(), Some(profile))?;
        Ok(Opened { runner, note, verb: "run", words, child: None, server: Some(link), is_the_oracle: false })
    }

    fn profile_words(&self) -> Vec<String> {
        self.profile.iter().flat_map(|name| ["--profile".into(), name.clone()]).collect()
    }

    fn time_limit_words(&self) -> Vec<String> {
        let limits = [("--timeout", self.timeout), ("--start-timeout", self.start_timeout)];
        let words =
            limits.map(|(flag, limit)| limit.map(|limit| [flag.into(), limit.as_secs_f64().to_string()]));
        words.into_iter().flatten().flatten().collect()
    }

    fn open_under(&self, fallback: Option<Profile>) -> anyhow::Result<Opened> {
        let profile = self.profile.as_deref().map(profiles::find).transpose()?.or(fallback);
        let mut words = self.profile_words();
        if let Some(name) = &self.planted {
            words.extend(["--planted".into(), name.clone()]);
            let runner = Runner::greet(crate::selftest::engine(name)?, profile)?;
            return Ok(Opened {
                runner,
                note: None,
                verb: "run",
                words,
                child: None,
                server: None,
                is_the_oracle: false,
            });
        }
        if !self.command.is_empty() {
            let patience = Patience {
                start: self.start_timeout.unwrap_or(START_TIME_LIMIT),
                case: self.timeout.unwrap_or(CASE_TIME_LIMIT),
                restarts: self.restarts,
            };
            words.extend(self.time_limit_words());
            words.push("--".into());
            words.extend(self.command.iter().map(|word| word.to_string_lossy().into_owned()));
            let child = ChildBackend::new(self.command.clone(), patience);
            let runner = Runner::greet(child.clone(), profile)?;
            return Ok(Opened {
                runner,
                note: None,
                verb: "run",
                words,
                child: Some(child),
                server: None,
                is_the_oracle: false,
            });
        }

        let (backend, no_gpu) = self.backend.map_or_else(Builtin::best_at_hand, |backend| (backend, None));
        words.extend(["--backend".into(), backend.name()]);
        words.extend(
            self.dtype.iter().flat_map(|dtype| ["--dtype".into(), format!("{dtype:?}").to_lowercase()]),
        );
        let note = (backend == Builtin::CudaEmulator).then(|| {
            let why = no_gpu.map(|why| format!(" ({why})")).unwrap_or_default();
            format!("The kernels are emulated on the CPU; this is not a GPU run{why}.")
        });
        Ok(Opened {
            runner: backend.runner(profile.unwrap_or_default(), self.dtype.unwrap_or_default())?,
            note,
            verb: "run",
            words,
            child: None,
            server: None,
            is_the_oracle: backend == Builtin::Oracle,
        })
    }
}
