//! The parts that several operations have, whichever a request is.

use std::borrow::Cow;

use super::{ConstraintSpec, Random, Request, ScriptedModel};
use crate::Profile;
use crate::profile::{EosBeforeMarker, TopPMass};

#[doc(hidden)]
impl Request {
    pub fn model(&self) -> Option<&ScriptedModel> {
        match self {
            Self::BeamSearch(it) => Some(&it.model),
            Self::Generate(it) => Some(&it.model),
            Self::Verify(it) => Some(&it.model),
            Self::Hello(_)
            | Self::DraftTree(_)
            | Self::Process(_)
            | Self::Sample(_)
            | Self::ApplyMask(_)
            | Self::Matcher(_) => None,
        }
    }

    pub fn constraint(&self) -> Option<&ConstraintSpec> {
        match self {
            Self::BeamSearch(it) => it.constraint.as_ref(),
            Self::Generate(it) => it.constraint.as_ref(),
            Self::Verify(it) => it.constraint.as_ref(),
            Self::DraftTree(it) => Some(&it.constraint),
            Self::Matcher(it) => Some(&it.constraint),
            Self::Hello(_) | Self::Process(_) | Self::Sample(_) | Self::ApplyMask(_) => None,
        }
    }

    pub fn row_constraints(&self) -> &[Option<ConstraintSpec>] {
        match self {
            Self::Generate(it) => &it.row_constraints,
            Self::Verify(it) => &it.row_constraints,
            Self::Hello(_)
            | Self::BeamSearch(_)
            | Self::DraftTree(_)
            | Self::Process(_)
            | Self::Sample(_)
            | Self::ApplyMask(_)
            | Self::Matcher(_) => &[],
        }
    }

    /// The constraint that all rows share, or each row's own.
    pub fn constraints(&self) -> impl Iterator<Item = &ConstraintSpec> {
        self.constraint().into_iter().chain(self.row_constraints().iter().flatten())
    }

    pub fn has_draft_probs(&self) -> bool {
        matches!(self, Self::Verify(it) if it.trees.iter().any(|tree| !tree.draft_probs.is_empty()))
    }

    /// The request with the choices written into it that come down to another request: whether its constraint, which is
    /// compiled without a profile, allows EOS early, and the order of its chains.
    pub fn under(&self, profile: &Profile) -> Cow<'_, Self> {
        let mut request = Cow::Borrowed(self);
        if profile.stop.eos_before_marker == EosBeforeMarker::Allowed
            && self.constraints().any(ConstraintSpec::starts_late)
        {
            for constraint in request.to_mut().constraints_mut() {
                if let ConstraintSpec::After { may_end, .. } = constraint {
                    *may_end = true;
                }
            }
        }
        if profile.process.top_p_mass != TopPMass::Renormalised {
            for chain in request.to_mut().chains_mut() {
                *chain = profile.process.in_order(chain).into_owned();
            }
        }
        request
    }

    /// Whether a choice about the free part of a constraint, which only the oracle follows, is in force.
    pub fn has_a_choice_before_marker(&self, profile: &Profile) -> bool {
        self.constraints().any(ConstraintSpec::starts_late) && profile.stop.departs_before_marker()
    }

    /// The request with any text allowed in place of a JSON Schema. It is valid even if the oracle lacks a keyword.
    pub fn without_schemas(&self) -> Cow<'_, Self> {
        let mut request = Cow::Borrowed(self);
        if self.constraints().any(|it| it.schema().is_some()) {
            for constraint in
                request.to_mut().constraints_mut().into_iter().filter(|it| it.schema().is_some())
            {
                *constraint.innermost_mut() = ConstraintSpec::Regex { pattern: "(?s).*".into() };
            }
        }
        request
    }

    pub fn stop_strings(&self) -> &[String] {
        match self {
            Self::BeamSearch(it) => &it.stop_strings,
            Self::Generate(it) => &it.stop_strings,
            Self::Hello(_)
            | Self::DraftTree(_)
            | Self::Process(_)
            | Self::Sample(_)
            | Self::Verify(_)
            | Self::ApplyMask(_)
            | Self::Matcher(_) => &[],
        }
    }

    /// The first field that asks for more than tokens: `text` or `logprobs`.
    pub fn output_field(&self) -> Option<&'static str> {
        let Self::Generate(it) = self else { return None };
        it.text.as_ref().map(|_| "text").or(it.logprobs.map(|_| "logprobs"))
    }

    /// None where tokens are chosen greedily, or not at all.
    pub fn random(&self) -> Option<&Random> {
        match self {
            Self::Sample(it) => it.random.as_ref(),
            Self::Generate(it) => it.random.as_ref(),
            Self::Verify(it) => it.random.as_ref(),
            Self::BeamSearch(it) => it.random.as_ref(),
            Self::Hello(_)
            | Self::DraftTree(_)
            | Self::Process(_)
            | Self::ApplyMask(_)
            | Self::Matcher(_) => None,
        }
    }
}
