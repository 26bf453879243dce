//! The vectorised step against the plain oracle.

mod agreement;
mod matcher;
mod requests;
mod stepper;

use std::io::Write;
use std::sync::LazyLock;

use logitmus_cpu::internal::InstructionSet;
use logitmus_oracle::Profile;
use serde_json::Value;

/// The instruction sets that this machine has. Those that it lacks are named once.
static INSTRUCTION_SETS: LazyLock<Vec<(&str, InstructionSet)>> = LazyLock::new(|| {
    let all = InstructionSet::all();
    for (name, _) in all.iter().filter(|(_, set)| set.is_none()) {
        // Not `eprintln!`, whose output the harness hides when a test passes.
        writeln!(std::io::stderr(), "skipped {name}: this machine does not have it").ok();
    }
    all.into_iter().filter_map(|(name, set)| Some((name, set?))).collect()
});

fn profile(mut choices: Value) -> Profile {
    choices["name"] = "test".into();
    serde_json::from_value(choices).expect("a profile")
}
