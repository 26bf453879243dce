// Written by scripts/freeze-api. It must compile against every later release, so never edit it.
const _: () = { fn used<'own>(a0: &'own logitmus_text::TextError) -> bool { <logitmus_text::TextError>::is_unsupported(a0) } };
const _: () = { fn used(a0: &serde_json::Value) -> std::result::Result<logitmus_text::Grammar, logitmus_text::TextError> { <logitmus_text::Grammar>::from_json_schema(a0) } };
