//! Tests of the suite that need no child process.

mod bench;
mod close_calls;
mod declared;
mod lawful_variants;
mod recorded;
mod released_api;
mod schemas;
mod traces;
mod wire;
mod wrong_answers;
