//! What is made of whole reports.

pub(crate) mod causes;
pub(crate) mod diff;
pub(crate) mod ending;
pub(crate) mod junit;
pub(crate) mod merge;
