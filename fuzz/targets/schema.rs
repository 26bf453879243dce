#![no_main]

use logitmus_fuzz::broken_promise;
use logitmus_text::{Budget, Grammar};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(schema) = serde_json::from_str(text) else { return };
    let Ok(grammar) = Grammar::from_json_schema(&schema) else { return };
    if let Ok(broken) = Budget::of(Some(100_000)).spend(&grammar, |grammar| broken_promise(grammar, text)) {
        assert_eq!(broken, None);
    }
});
