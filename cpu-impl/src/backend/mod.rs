//! The CPU implementation as something that the suite can judge.

mod beam;
mod matcher;
mod tree;

use logitmus_protocol::{
    Answer, Backend, Dtype, Greeting, LogitsVia, Profile, ProfileSource, Reply, Request,
};

use crate::error::Result;
use crate::simd::InstructionSet;

/// Answers beam searches by driving a [`BeamStepper`](crate::BeamStepper) as an engine would, draft trees with a
/// [`TreeMasker`](crate::TreeMasker), and scripts with a [`Matcher`](crate::Matcher). What has no fast path is
/// answered by the oracle, under the default feature `oracle-fallback`: `docs/cpu.md` lists it.
#[derive(Clone, Debug)]
pub struct CpuBackend {
    profile: Profile,
    dtype: Dtype,
    instruction_set: InstructionSet,
}

impl CpuBackend {
    /// A backend whose model rounds the logits of a beam search to `dtype`.
    pub fn new(profile: Profile, dtype: Dtype) -> Self {
        Self { profile, dtype, instruction_set: InstructionSet::default() }
    }

    #[doc(hidden)]
    pub fn with_instruction_set(self, instruction_set: InstructionSet) -> Self {
        Self { instruction_set, ..self }
    }

    fn greeting(&self) -> Greeting {
        let mut greeting = Greeting::new("cpu", env!("CARGO_PKG_VERSION"), Request::OPS);
        greeting.dtype.logits = self.dtype;
        greeting.profile = Some(ProfileSource::of(&self.profile));
        greeting.logits_via = Some(LogitsVia::Model);
        greeting
    }

    /// The reply, if it is this crate's own work and not the oracle's.
    #[doc(hidden)]
    pub fn own_reply(&self, request: &Request) -> Option<Reply> {
        match self.answer(request) {
            Ok(answer) => answer.map(Reply::Result),
            Err(error) => Some(error.into_reply(self.dtype)),
        }
    }

    /// The answer, if the request has a fast path.
    fn answer(&self, request: &Request) -> Result<Option<Answer>> {
        Ok(match request {
            _ if request.has_a_choice_before_marker(&self.profile) => None,
            Request::Hello(_) => Some(Answer::Hello(self.greeting())),
            Request::BeamSearch(search) => self.beam_search(search)?.map(Answer::BeamSearch),
            Request::DraftTree(tree) => self.draft_tree(tree)?.map(Answer::DraftTree),
            Request::Matcher(script) => Some(Answer::Matcher(matcher::run_script(script)?)),
            _ => None,
        })
    }
}

impl Backend for CpuBackend {
    fn call(&mut self, request: &Request) -> Reply {
        match self.own_reply(request) {
            Some(reply) => reply,
            #[cfg(feature = "oracle-fallback")]
            None => logitmus_oracle::Oracle::new(self.profile.clone()).call(request),
            #[cfg(not(feature = "oracle-fallback"))]
            None => Reply::unsupported("op", "the request has no fast path"),
        }
    }
}
