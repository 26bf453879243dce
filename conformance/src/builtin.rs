//! The backends that ship in the binary.

use std::sync::OnceLock;

use anyhow::Context;
use logitmus_analysis::features::{self, Feature};
use logitmus_cpu::CpuBackend;
use logitmus_cuda::{CudaBackend, Device, Dtype, Emulation, OVER_A_LIMIT};
use logitmus_oracle::Oracle;
use logitmus_protocol::request::ConstraintSpec;
use logitmus_protocol::{Backend, Profile, Reply, Request};
use logitmus_suite::expected::Declines;
use logitmus_suite::link::{self, Breakdown, Link};
use logitmus_suite::runner::Runner;
use logitmus_text::Grammar;

/// A backend, by its name on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Builtin {
    /// The specification as plain code
    Oracle,
    /// The vectorised CPU implementation
    Cpu,
    /// The CUDA implementation on a real GPU
    Cuda,
    /// The same kernels and host code, executed on the CPU
    CudaEmulator,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogitsDtype {
    #[default]
    F32,
    F16,
    Bf16,
}

impl From<LogitsDtype> for Dtype {
    fn from(dtype: LogitsDtype) -> Self {
        match dtype {
            LogitsDtype::F32 => Self::F32,
            LogitsDtype::F16 => Self::F16,
            LogitsDtype::Bf16 => Self::Bf16,
        }
    }
}

impl Builtin {
    /// `cuda` where there is a GPU. Otherwise `cuda-emulator`, and why.
    pub fn best_at_hand() -> (Self, Option<String>) {
        match Device::find_gpu(0) {
            Ok(()) => (Self::Cuda, None),
            Err(error) => (Self::CudaEmulator, Some(error.to_string())),
        }
    }

    /// Opens its device, if it has one.
    pub fn open(self, profile: Profile, dtype: LogitsDtype) -> anyhow::Result<Box<dyn Backend + Send>> {
        let dtype = dtype.into();
        let device = match self {
            Self::Oracle => return Ok(Box::new(Oracle::new(profile))),
            Self::Cpu => return Ok(Box::new(CpuBackend::new(profile, dtype))),
            Self::Cuda => Device::gpu(0).context("the cuda backend needs a GPU; cuda-emulator needs none")?,
            Self::CudaEmulator => Device::emulator(Emulation { seed: 0, checked: false })?,
        };
        Ok(Box::new(Watched(CudaBackend::new(device, profile, dtype))))
    }

    /// A runner that also holds the backend to the oracle's bits.
    pub(crate) fn runner(self, profile: Profile, dtype: LogitsDtype) -> anyhow::Result<Runner> {
        let mut runner = match self {
            Self::Cpu => Runner::greet(CpuLink::new(&profile, dtype.into()), Some(profile))?,
            _ => Runner::greet(self.open(profile.clone(), dtype)?, Some(profile))?,
        };
        // Half precision rounds the logits of some cases on their way in or out.
        runner.judge.is_bit_exact = self != Self::Oracle && dtype == LogitsDtype::F32;
        Ok(runner)
    }

    /// Its name on the command line.
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// One trial for each case.
    pub fn trials(self) -> Vec<libtest_mimic::Trial> {
        let declines = match self {
            Self::Oracle => Declines { requests: has_a_schema_beyond_the_oracle, cases: &[] },
            Self::Cpu => Declines { requests: is_beyond_the_cpu, cases: &[] },
            Self::Cuda | Self::CudaEmulator => {
                Declines { requests: is_beyond_the_kernels, cases: OVER_THE_KERNELS_LIMITS }
            }
        };
        let open = move || Ok(self.runner(Profile::default(), LogitsDtype::F32)?);
        logitmus_suite::built_in_trials(&self.name(), open, declines)
    }
}

/// The first thing that the machine lacked to answer a request, such as device memory.
static LACK: OnceLock<logitmus_cuda::Error> = OnceLock::new();

/// Fails if a request went unanswered through no fault of the kernels, so that the verdicts are not whole.
pub(crate) fn require_nothing_lacked() -> anyhow::Result<()> {
    LACK.get().map_or(Ok(()), |lack| Err(lack.clone()).context("not every request could be made"))
}

/// Notes what the machine lacks, and goes on.
struct Watched(CudaBackend);

impl Backend for Watched {
    fn call(&mut self, request: &Request) -> Reply {
        let reply = self.0.try_call(request).inspect_err(|lack| _ = LACK.set(lack.clone()));
        reply.unwrap_or_else(Reply::error)
    }
}

/// The `cpu` backend, which tells the runner when the oracle has answered for it.
struct CpuLink {
    backend: CpuBackend,
    oracle: Oracle,
    has_handed_on: bool,
}

impl CpuLink {
    fn new(profile: &Profile, dtype: Dtype) -> Self {
        let (backend, oracle) = (CpuBackend::new(profile.clone(), dtype), Oracle::new(profile.clone()));
        Self { backend, oracle, has_handed_on: false }
    }
}

impl Link for CpuLink {
    fn ask(&mut self, request: &Request) -> Result<Reply, Breakdown> {
        Ok(link::guarded(|| {
            let own = self.backend.own_reply(request);
            self.has_handed_on = own.is_none();
            own.unwrap_or_else(|| self.oracle.call(request))
        }))
    }

    fn handed_on(&self) -> Option<&'static str> {
        self.has_handed_on.then_some("cpu has no code of its own for this, and hands it to the oracle")
    }
}

fn has_a_schema_beyond_the_oracle(request: &Request) -> bool {
    let schema = request.constraint().and_then(ConstraintSpec::schema);
    schema.is_some_and(|it| Grammar::from_json_schema(it).is_err_and(|error| error.is_unsupported()))
}

/// The CPU implementation has plain beam search, draft trees and matchers.
fn is_beyond_the_cpu(request: &Request) -> bool {
    match request {
        Request::BeamSearch(search) => !search.variety().is_empty(),
        Request::DraftTree(_) | Request::Matcher(_) => has_a_schema_beyond_the_oracle(request),
        _ => true,
    }
}

const OVER_THE_KERNELS_LIMITS: &[(&str, &str)] = &[
    // A grammar of 2^70 states.
    ("mask/counts/many-parses-at-once", OVER_A_LIMIT),
    // More open brackets than a stack holds.
    ("mask/nesting/1100-levels", OVER_A_LIMIT),
    ("beam/limits/width-4095", TOO_WIDE),
    ("beam/limits/width-4096", TOO_WIDE),
];
const TOO_WIDE: &str = "beam_width is beyond the engine's limit of 1024";

/// The kernels give only tokens. A batch has one constraint, and a draft is certain.
fn is_beyond_the_kernels(request: &Request) -> bool {
    request.output_field().is_some()
        || !request.row_constraints().is_empty()
        || request.has_draft_probs()
        || matches!(request, Request::BeamSearch(search) if !search.variety().is_empty())
        || features::of(request).contains(&Feature::Processor("typical_p"))
        || has_a_schema_beyond_the_oracle(request)
}
