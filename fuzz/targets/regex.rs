#![no_main]

use logitmus_fuzz::broken_promise;
use logitmus_text::Regex;

libfuzzer_sys::fuzz_target!(|pattern: &str| {
    if let Ok(regex) = Regex::new(pattern) {
        assert_eq!(broken_promise(&regex, pattern), None);
    }
});
