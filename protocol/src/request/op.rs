//! The operations, for code that has no request at hand.

use super::Request;

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Op {
    Hello,
    BeamSearch,
    DraftTree,
    Process,
    Sample,
    Generate,
    Verify,
    ApplyMask,
    Matcher,
}

#[doc(hidden)]
impl Op {
    /// The operation that has this name on the wire.
    pub fn named(name: &str) -> Option<Self> {
        use Op::*;
        let all = [Hello, BeamSearch, DraftTree, Process, Sample, Generate, Verify, ApplyMask, Matcher];
        all.into_iter().find(|op| op.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hello => "hello",
            Self::BeamSearch => "beam_search",
            Self::DraftTree => "draft_tree",
            Self::Process => "process",
            Self::Sample => "sample",
            Self::Generate => "generate",
            Self::Verify => "verify",
            Self::ApplyMask => "apply_mask",
            Self::Matcher => "matcher",
        }
    }
}

impl Request {
    /// Every operation but `hello`.
    pub const OPS: &[&str] =
        &["beam_search", "draft_tree", "process", "sample", "generate", "verify", "apply_mask", "matcher"];

    /// The name of the operation on the wire.
    pub fn op(&self) -> &'static str {
        self.operation().name()
    }

    #[doc(hidden)]
    pub fn operation(&self) -> Op {
        match self {
            Self::Hello(_) => Op::Hello,
            Self::BeamSearch(_) => Op::BeamSearch,
            Self::DraftTree(_) => Op::DraftTree,
            Self::Process(_) => Op::Process,
            Self::Sample(_) => Op::Sample,
            Self::Generate(_) => Op::Generate,
            Self::Verify(_) => Op::Verify,
            Self::ApplyMask(_) => Op::ApplyMask,
            Self::Matcher(_) => Op::Matcher,
        }
    }
}
