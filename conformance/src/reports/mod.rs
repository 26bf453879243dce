//! What is made of whole reports.

pub(crate) mod diff;
pub(crate) mod junit;
pub(crate) mod merge;
