//! Programs written against a release still compile. `scripts/freeze-api` wrote them.
#![allow(warnings, clippy::all, reason = "they use everything, and do nothing")]

mod first_release {
    include!("../../../../conformance/tests/frozen/api/1/logitmus_candle.rs");
}

mod second_release {
    include!("../../../../conformance/tests/frozen/api/2/logitmus_candle.rs");
}
