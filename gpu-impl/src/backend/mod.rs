//! The CUDA implementation as something that the suite can judge.

mod beam;
mod generate;
mod masks;
mod rows;
pub(crate) mod script;
mod tree;
mod upload;
mod verify;

use logitmus_oracle::{
    Answer, Backend, Code, Dtype, Greeting, LogitsVia, Profile, ProfileSource, Refusal, Reply, Request,
};

use crate::beam::MAX_WIDTH;
use crate::device::{Device, Stream};
use crate::error::{Error, Result, RowFault};
use crate::logits::MAX_VOCAB;

const OPS: &[&str] =
    &["beam_search", "draft_tree", "process", "sample", "generate", "verify", "apply_mask", "matcher"];
const STREAM: Stream = Stream::DEFAULT;

/// Answers requests by driving the step interfaces, with the scripted model evaluated on the device.
#[derive(Clone, Debug)]
pub struct CudaBackend {
    device: Device,
    profile: Profile,
    dtype: Dtype,
}

impl CudaBackend {
    /// A backend on [`Device::gpu`] or the emulator, whose model rounds its logits to `dtype`.
    pub fn new(device: Device, profile: Profile, dtype: Dtype) -> Self {
        Self { device, profile, dtype }
    }

    fn greeting(&self) -> Greeting {
        let name = if self.device.is_emulated() { "cuda-emulator" } else { "cuda" };
        let version = format!("{} on {}", env!("CARGO_PKG_VERSION"), self.device.name());
        let mut greeting = Greeting::new(name, version, OPS);
        greeting.profile = Some(ProfileSource::of(&self.profile));
        greeting.dtype.logits = self.dtype;
        greeting.limits.vocab_size = Some(MAX_VOCAB);
        greeting.limits.beam_width = Some(MAX_WIDTH);
        greeting.logits_via = Some(LogitsVia::Model);
        greeting
    }

    fn answer(&self, request: &Request) -> Result<Answer> {
        match request {
            Request::Hello(_) => Ok(Answer::Hello(self.greeting())),
            Request::BeamSearch(search) => self.beam_search(search).map(Answer::BeamSearch),
            Request::DraftTree(tree) => self.draft_tree(tree).map(Answer::DraftTree),
            Request::Process(process) => self.process(process).map(Answer::Process),
            Request::Sample(sample) => self.sample(sample).map(Answer::Sample),
            Request::Generate(generate) => self.generate(generate).map(Answer::Generate),
            Request::Verify(verify) => self.verify(verify).map(Answer::Verify),
            Request::ApplyMask(masks) => self.apply_mask(masks).map(Answer::ApplyMask),
            Request::Matcher(matcher) => self.matcher(matcher).map(Answer::Matcher),
            other => Err(Error::unsupported("op", format!("there are no CUDA kernels for {}", other.op()))),
        }
    }
}

fn refuse_stop_strings(stop_strings: &[String]) -> Result<()> {
    if stop_strings.is_empty() {
        return Ok(());
    }
    Err(Error::unsupported("stop_strings", "the CUDA kernels see tokens, not text"))
}

impl Backend for CudaBackend {
    fn call(&mut self, request: &Request) -> Reply {
        match self.answer(request) {
            Ok(answer) => Reply::Result(answer),
            Err(Error::Refused(refusal)) => Reply::Rejected(refusal),
            Err(Error::Unsupported { field, message }) => Reply::unsupported(field, message),
            Err(Error::Row { fault: fault @ RowFault::NothingAllowed, .. }) => {
                Reply::Rejected(Refusal::new(Code::NoAllowedToken, fault.to_string()))
            }
            // A valid model holds neither NaN nor +inf, so rounding made it.
            Err(Error::BadLogit { .. } | Error::Row { fault: RowFault::BadLogit, .. })
                if self.dtype != Dtype::F32 =>
            {
                Reply::unsupported("model", format!("a logit is too large for {:?}", self.dtype))
            }
            Err(error) => Reply::error(error),
        }
    }
}
