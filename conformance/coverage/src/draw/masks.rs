//! Bitmasks, and the views of a buffer that they are applied to.

use logitmus_fixtures::generate::words::Words;
use logitmus_protocol::request::ApplyMask;
use logitmus_protocol::{Real, Request};

use crate::Plan;

pub(super) fn apply_mask(plan: &Plan, words: &mut Words) -> Request {
    let wide = plan.size("wide-masks", words).map(|least| least + 33);
    let columns = wide.unwrap_or_else(|| words.pick(&[3, 5, 31, 32, 33, 64, 70]));
    let batch = plan.size("many-masks", words).map_or_else(|| words.within(2, 3), |least| least + 3);
    let width = columns + if plan.has("columns") { words.pick(&[1, 33]) } else { 0 };
    let seen = columns.div_ceil(32);
    let held = seen + usize::from(plan.has("mask_words"));
    // The last row is a guard, in which a stray write shows.
    let logits =
        (0..=batch).map(|_| (0..width).map(|_| Real(words.below(64) as f32 / 4.0 - 8.0)).collect()).collect();
    let mut word = || match words.below(6) {
        0 => words.pick(&[0, u32::MAX, 1, 1 << 31]),
        _ => (words.below(1 << 16) << 16 | words.below(1 << 16)) as u32,
    };
    let masks = (0..batch).map(|_| (0..held).map(|_| word()).collect()).collect();
    let mut request = ApplyMask::new(logits, masks);
    request.columns = plan.has("columns").then_some(columns);
    request.mask_words = plan.has("mask_words").then_some(seen);
    request.indices = plan.has("indices").then(|| words.distinct(&Vec::from_iter(0..batch), batch - 1));
    Request::ApplyMask(request)
}
