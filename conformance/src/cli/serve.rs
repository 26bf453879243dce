//! `logitmus serve`.

use std::io::{self, Write};

use anyhow::Context;
use logitmus_fixtures::profiles;
use logitmus_server::{Listening, Service};

use crate::builtin::{Builtin, LogitsDtype};
use crate::selftest;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The backend
    #[arg(long, value_name = "NAME", required_unless_present = "planted")]
    backend: Option<Builtin>,
    /// Instead, a test engine with this injected bug, or this conforming variant
    #[arg(long, value_name = "NAME", conflicts_with_all = ["backend", "profile", "dtype"])]
    planted: Option<String>,
    /// The profile that it follows
    #[arg(long, value_name = "NAME|FILE", default_value = "reference")]
    profile: String,
    /// The format of a cpu or CUDA backend's logits
    #[arg(long, default_value = "f32")]
    dtype: LogitsDtype,
    /// Serve the test model by OpenAI's API at this address, such as 127.0.0.1:8000
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
}

impl Arguments {
    pub(crate) fn run(&self) -> anyhow::Result<()> {
        let planted = self.planted.as_deref().unwrap_or_default();
        let Some(address) = &self.http else {
            let mut backend = match self.backend {
                Some(backend) => backend.open(profiles::find(&self.profile)?, self.dtype)?,
                None => Box::new(selftest::engine(planted)?),
            };
            return Ok(logitmus_suite::serve(
                &mut backend,
                io::stdin().lock(),
                io::BufWriter::new(io::stdout()),
            )?);
        };
        let service = match self.backend {
            Some(backend) => {
                let profile = profiles::find_for_server(&self.profile)?;
                Service::new(backend.open(profile.clone(), self.dtype)?, profile)
            }
            None => selftest::servers::service(planted)?,
        };
        let server =
            Listening::start(service, address).with_context(|| format!("cannot listen on {address:?}"))?;
        writeln!(io::stdout(), "{}", server.url())?;
        server.wait();
        Ok(())
    }
}
