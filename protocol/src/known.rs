//! The variants of each open enum as of this release.
//!
//! A match on a `#[non_exhaustive]` enum of another crate needs a wildcard arm, which would swallow a new kind
//! unnoticed. Our crates match on `value.known()` instead, so the compiler lists every place that a new kind
//! must touch. They depend on this crate at its exact version.

pub use crate::greeting::KnownExclusion as Exclusion;
pub use crate::profile::beam::{
    KnownCandidates as Candidates, KnownFinishingRanks as FinishingRanks, KnownStopTest as StopTest,
};
pub use crate::profile::stop::KnownEosInOutput as EosInOutput;
pub use crate::profile::tree::KnownDeadRow as DeadRow;
pub use crate::reply::{KnownAnswer as Answer, KnownReply as Reply};
pub use crate::request::KnownRequest as Request;
pub use crate::request::constraint::KnownConstraintSpec as ConstraintSpec;
pub use crate::request::matcher::KnownAction as Action;
pub use crate::request::model::KnownRow as Row;
pub use crate::request::processor::KnownProcessor as Processor;
pub use crate::request::random::KnownRandom as Random;
