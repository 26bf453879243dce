// Written by scripts/freeze-api. It must compile against every later release, so never edit it.
const _: () = { fn used<'a>(a0: &'a logitmus_oracle::Constraint, a1: &candle_core::Device) -> std::result::Result<logitmus_candle::TreeMasker<'a>, logitmus_candle::Error> { <logitmus_candle::TreeMasker<'a>>::on(a0, a1) } };
const _: () = { fn used(it: logitmus_candle::TreeMasker<'_>) -> impl std::clone::Clone { it } };
const _: () = { fn used(it: logitmus_candle::TreeMasker<'_>) -> impl std::fmt::Debug { it } };
