//! The `logitmus` command.

fn main() -> std::process::ExitCode {
    logitmus::internal::main()
}
