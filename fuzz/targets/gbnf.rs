#![no_main]

use logitmus_fuzz::broken_promise;
use logitmus_text::{Budget, Grammar};

libfuzzer_sys::fuzz_target!(|gbnf: &str| {
    let Ok(grammar) = Grammar::parse(gbnf) else { return };
    if let Ok(broken) = Budget::of(Some(100_000)).spend(&grammar, |grammar| broken_promise(grammar, gbnf)) {
        assert_eq!(broken, None);
    }
});
