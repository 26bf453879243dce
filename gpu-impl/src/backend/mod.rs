//! The CUDA implementation as something that the suite can judge.

mod beam;
mod generate;
mod masks;
mod rows;
pub(crate) mod script;
mod tree;
mod upload;
mod verify;

use logitmus_common::step::CHOICE_BEFORE_MARKER;
use logitmus_protocol::request::ConstraintSpec;
use logitmus_protocol::{
    Answer, Backend, Dtype, Greeting, LogitsVia, Profile, ProfileSource, Reply, Request,
};

use crate::beam::MAX_WIDTH;
use crate::device::{Device, Stream};
use crate::error::{Error, Result, RowFault, over_a_limit};

const OPS: &[&str] =
    &["beam_search", "draft_tree", "process", "sample", "generate", "verify", "apply_mask", "matcher"];
const STREAM: Stream = Stream::DEFAULT;
/// For a request that has one sequence.
const OVER_LIMIT: Error = Error::Row { row: 0, fault: RowFault::OverLimit };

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

    /// The reply, or what the machine lacked to make one.
    #[doc(hidden)]
    pub fn try_call(&self, request: &Request) -> Result<Reply> {
        match self.answer(request) {
            Ok(answer) => Ok(Reply::Result(answer)),
            Err(lack @ (Error::OutOfMemory { .. } | Error::Unavailable(_))) => Err(lack),
            Err(Error::Row { fault: fault @ RowFault::OverLimit, .. }) => {
                Ok(over_a_limit(fault).into_reply(self.dtype))
            }
            Err(error) => Ok(error.into_reply(self.dtype)),
        }
    }

    fn greeting(&self) -> Greeting {
        let name = if self.device.is_emulated() { "cuda-emulator" } else { "cuda" };
        let version = format!("{} on {}", env!("CARGO_PKG_VERSION"), self.device.name());
        let mut greeting = Greeting::new(name, version, OPS);
        greeting.profile = Some(ProfileSource::of(&self.profile));
        greeting.dtype.logits = self.dtype;
        greeting.limits.beam_width = Some(MAX_WIDTH);
        greeting.logits_via = Some(LogitsVia::Model);
        greeting
    }

    fn answer(&self, request: &Request) -> Result<Answer> {
        match request {
            _ if request.has_a_choice_before_marker(&self.profile) => {
                Err(Error::unsupported("profile.stop", CHOICE_BEFORE_MARKER))
            }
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

fn refuse_row_constraints(rows: &[Option<ConstraintSpec>]) -> Result<()> {
    match rows {
        [] => Ok(()),
        _ => {
            Err(Error::unsupported("row_constraints", "the kernels follow one constraint for a whole batch"))
        }
    }
}

impl Backend for CudaBackend {
    fn call(&mut self, request: &Request) -> Reply {
        self.try_call(request).unwrap_or_else(Reply::error)
    }
}
