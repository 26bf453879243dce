//! Programs written against a release still compile. `scripts/freeze-api` wrote them.
#![allow(
    warnings,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    reason = "they use everything, and do nothing"
)]

mod first_release {
    include!("../frozen/api/1/logitmus.rs");
    include!("../frozen/api/1/logitmus_cpu.rs");
    include!("../frozen/api/1/logitmus_cuda.rs");
    include!("../frozen/api/1/logitmus_oracle.rs");
    include!("../frozen/api/1/logitmus_text.rs");
}

mod second_release {
    include!("../frozen/api/2/logitmus.rs");
    include!("../frozen/api/2/logitmus_cpu.rs");
    include!("../frozen/api/2/logitmus_cuda.rs");
    include!("../frozen/api/2/logitmus_oracle.rs");
    include!("../frozen/api/2/logitmus_protocol.rs");
    include!("../frozen/api/2/logitmus_suite.rs");
    include!("../frozen/api/2/logitmus_text.rs");
}
