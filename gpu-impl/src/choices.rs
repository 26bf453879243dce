//! The choices of processors and stop rules that the kernels of beam search and verification cannot follow.

use logitmus_protocol::profile::Scope;
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Profile, Token};

use crate::error::{Error, Result};

/// Whether the prompt is part of the one history that they keep for all processors.
pub(crate) fn processors_see_prompt<'a>(
    profile: &Profile,
    processors: impl IntoIterator<Item = &'a Processor>,
) -> Result<bool> {
    let scope = profile.process.shared_scope(processors).ok_or_else(|| {
        Error::unsupported("profile.process", "these kernels show all processors the same history")
    })?;
    Ok(scope == Scope::WithPrompt)
}

pub(crate) fn require_plain_minimum(
    profile: &Profile,
    min_new_tokens: usize,
    stops: &[Vec<Token>],
) -> Result<()> {
    if profile.stop.minimum_touches_stops(min_new_tokens, stops) {
        return Err(Error::unsupported(
            "profile.stop.minimum",
            "in a CUDA beam search, the minimum length bans EOS alone",
        ));
    }
    Ok(())
}
