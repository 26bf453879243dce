//! Seeded properties of the oracle, and what it refuses.

mod arithmetic;
mod batches;
mod beam;
mod catalogues;
mod large;
mod markers;
mod mutations;
mod processors;
mod refusals;
mod requests;
mod speculation;
mod strategies;
mod trees;
mod tries;
mod witness;

use std::cell::RefCell;

use logitmus_oracle::{Answer, Oracle, Refusal, Request};
use proptest::strategy::Strategy;

/// Checks a property, and compares what it gives for each case with a snapshot: a sample, and a digest of all.
fn check<S: Strategy>(name: &str, cases: u32, strategy: S, property: impl Fn(S::Value) -> String) {
    let outputs = RefCell::new(Vec::new());
    strategies::for_each(cases, strategy, |case| {
        let output = property(case);
        outputs.borrow_mut().push(output);
    });
    let outputs = outputs.into_inner();
    let fnv_1a = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
    let digest = outputs.join("\n").bytes().fold(0xCBF2_9CE4_8422_2325, fnv_1a);
    let sample =
        Vec::from_iter(outputs.iter().map(String::as_str).filter(|output| output.len() <= 200).take(8));
    let summary = format!("{}\n\ndigest of all {} cases: {digest:016x}", sample.join("\n"), outputs.len());
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, summary);
    });
}

fn answer(request: Request) -> Result<Answer, Refusal> {
    Oracle::default().answer(&request)
}

/// The answer of the reference profile to a request of one operation.
macro_rules! ask {
    ($op:ident, $request:expr) => {
        $crate::answer(logitmus_oracle::Request::$op($request.clone())).map(|answer| match answer {
            logitmus_oracle::Answer::$op(answer) => answer,
            other => panic!("the answer to another operation: {other:?}"),
        })
    };
}
use ask;
