//! One trial for each case on a real GPU. Without one they are all ignored.

use libtest_mimic::Arguments;
use logitmus::internal::Builtin;

fn main() {
    let has_gpu = Builtin::Cuda.open(Default::default(), Default::default()).is_ok();
    let trials = Builtin::Cuda.trials().into_iter();
    let trials = trials.map(|trial| if has_gpu { trial } else { trial.with_ignored_flag(true) });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
