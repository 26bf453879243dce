//! One trial for each case on each built-in backend that needs no GPU.

use libtest_mimic::Arguments;
use logitmus::internal::Builtin;

fn main() {
    let mut trials = Builtin::Oracle.trials();
    trials.extend(Builtin::Cpu.trials());
    let no_emulator = Builtin::CudaEmulator.open(Default::default(), Default::default()).err();
    // CI must not go green without the kernels; a platform that cannot build the emulator may.
    let may_skip = no_emulator.is_some() && std::env::var_os("CI").is_none();
    if let Some(why) = no_emulator {
        eprintln!("cuda-emulator is not available: {why:#}");
    }
    let emulated = Builtin::CudaEmulator.trials().into_iter();
    trials.extend(emulated.map(|trial| if may_skip { trial.with_ignored_flag(true) } else { trial }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
