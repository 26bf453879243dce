//! The follower and the flat form, each against the oracle's recogniser.

mod random;
mod samples;
mod witness;
