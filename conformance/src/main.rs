//! The `logitmus` command.
fn main() {}
