//! A place in a constraint, as a value that an engine holds.

use logitmus_protocol::{Refusal, Token, limits};

use super::{CpuConstraint, Place};
use crate::error::Result;

/// The items that a grammar may take for one list of tokens, or for one search. It is twice the oracle's budget,
/// since the two count a little differently.
const MOST_WORK: usize = 1 << 28;

/// Where a sequence stands in a constraint. It is a value: keep a clone to roll back.
#[derive(Clone, Debug)]
pub struct ConstraintState {
    pub(crate) constraint: CpuConstraint,
    pub(crate) place: Place,
}

impl ConstraintState {
    /// The state after `tokens`, or a refusal that names the first that is not allowed.
    pub fn after(&self, tokens: &[Token]) -> Result<Self> {
        let (mut place, mut work) = (self.place.clone(), 0);
        for (index, &token) in tokens.iter().enumerate() {
            place = self.constraint.advance(&place, token, &mut work).ok_or_else(|| {
                let cause = format_args!("the constraint forbids token {token} here");
                Refusal::invalid(format_args!("tokens[{index}]"), cause)
            })?;
            check_work(work)?;
        }
        Ok(Self { constraint: self.constraint.clone(), place })
    }

    /// Whether the sequence ended with EOS.
    pub fn has_ended(&self) -> bool {
        matches!(self.place, Place::Ended)
    }
}

pub(crate) fn check_work(work: usize) -> Result<(), Refusal> {
    limits::check("constraint: the items that the grammar takes", &[work], MOST_WORK)
}
