//! Judges what a matcher does to the buffer that it fills.

use logitmus_protocol::reply::MatcherAnswer;
use logitmus_protocol::request::Fill;
use logitmus_protocol::{Rule, bitmask};

use super::{Finding, Hearing};
use crate::show;

impl Hearing<'_> {
    /// The row that is filled is judged by its masks, and all else here.
    pub(super) fn stray_writes(&mut self, fill: &Fill, vocab_size: usize, answer: &MatcherAnswer) {
        let lengths = |buffer: &[Vec<u32>]| Vec::from_iter(buffer.iter().map(Vec::len));
        let Some(buffer) = answer.buffer.as_ref().filter(|it| lengths(it) == lengths(&fill.buffer)) else {
            let shape = "the shape of the request's";
            return self.exam.find(Finding::new(
                Rule::ProtocolReplyShape,
                "buffer",
                shape,
                "another, or none",
            ));
        };
        self.exam.check(Rule::MaskFillsItsRow);
        for (row, (before, after)) in fill.buffer.iter().zip(buffer).enumerate() {
            let first = if row == fill.row { bitmask::words(vocab_size) } else { 0 };
            if let Some(word) = (first..before.len()).find(|&word| before[word] != after[word]) {
                let place = format!("buffer row {row}, word {word}");
                let finding = Finding::new(Rule::MaskFillsItsRow, place, before[word], after[word]);
                self.exam
                    .find(finding.because(format_args!("it writes outside the mask of row {}", fill.row)));
            }
        }
    }

    /// Names the first wrong mask, if what its row held before explains it.
    pub(super) fn stale_bits(
        &mut self,
        fill: &Fill,
        vocab_size: usize,
        due: &MatcherAnswer,
        seen: &MatcherAnswer,
    ) {
        let masks = |it: &MatcherAnswer| {
            let all = [Some(&it.mask)].into_iter().chain(it.steps.iter().map(|step| step.mask.as_ref()));
            Vec::from_iter(all.map(|mask| mask.map(|mask| without_padding(mask, vocab_size))))
        };
        let mut held = without_padding(&fill.buffer[fill.row], vocab_size);
        for (index, (due, seen)) in masks(due).into_iter().zip(masks(seen)).enumerate() {
            let (Some(due), Some(seen)) = (due, seen) else { continue };
            if due == seen {
                held = seen;
                continue;
            }
            let merges: [fn(u32, u32) -> u32; 3] = [|old, _| old, |old, new| old | new, |old, new| old & new];
            let explains = |merge: &fn(u32, u32) -> u32| {
                held.iter().zip(&due).map(|(&old, &new)| merge(old, new)).eq(seen.iter().copied())
            };
            if merges.iter().any(explains) {
                let place = format!("buffer row {}, mask {index}", fill.row);
                let finding = Finding::new(Rule::MaskFillsItsRow, place, show::list(&due), show::list(&seen));
                self.exam.find(finding.because("bits that the row held before are still there"));
            }
            return;
        }
    }
}

fn without_padding(words: &[u32], vocab_size: usize) -> Vec<u32> {
    bitmask::from_tokens(vocab_size, bitmask::tokens(words).filter(|&token| (token as usize) < vocab_size))
}
