//! The `logitmus` command.

use logitmus::internal::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> std::process::ExitCode {
    logitmus::internal::main()
}
