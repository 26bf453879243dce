//! Tests of the suite that need no child process.

mod bench;
mod close_calls;
mod declared;
mod findings;
mod hidden_tokens;
mod json_schemas;
mod lawful_variants;
mod layout;
mod oracle_passes;
mod pictures;
mod recorded;
mod released_api;
mod schemas;
mod scores;
mod sequences;
mod server_cases;
mod tested_rules;
mod traces;
mod wire;
mod wrong_answers;
