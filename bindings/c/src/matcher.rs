//! Matchers.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use logitmus_bindings::{Array, Element, Exclusive, Matcher, Matchers, Memory, Stream};

use crate::arguments::{Matrix, create, free, give, list, object, open};
use crate::constraint::LogitmusConstraint;
use crate::status::{LogitmusStatus, guarded};

/// Follows one sequence through a constraint, on the CPU.
pub struct LogitmusMatcher(pub(crate) Exclusive<Matcher>);

/// A batch of matchers on either device.
pub struct LogitmusMatchers {
    pub(crate) batch: Exclusive<Matchers>,
    moved: *const u32,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_new(
    constraint: *const LogitmusConstraint,
    out: *mut *mut LogitmusMatcher,
) -> LogitmusStatus {
    create(out, || {
        Ok(LogitmusMatcher(Exclusive::new("matcher", Matcher::new(&object("constraint", constraint)?.0))))
    })
}

/// A matcher that goes on from here by itself, and can roll back as far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_fork(
    matcher: *const LogitmusMatcher,
    out: *mut *mut LogitmusMatcher,
) -> LogitmusStatus {
    create(out, || {
        Ok(LogitmusMatcher(Exclusive::new("matcher", object("matcher", matcher)?.0.enter()?.clone())))
    })
}

/// Accepts the tokens in order, up to the first that is not allowed, and says how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_accept(
    matcher: *mut LogitmusMatcher,
    tokens: *const u32,
    length: usize,
    out: *mut usize,
) -> LogitmusStatus {
    give(out, || Ok(object("matcher", matcher)?.0.enter()?.inner.accept(list("tokens", tokens, length)?)?))
}

/// Undoes this many accepted tokens, of which an EOS is one. More than there are is an error, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_rollback(
    matcher: *mut LogitmusMatcher,
    count: usize,
) -> LogitmusStatus {
    guarded(|| Ok(object("matcher", matcher)?.0.enter()?.inner.rollback(count)?))
}

/// Writes the tokens that may come next. After EOS there are none. `words` must be the constraint's mask_words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_write_mask(
    matcher: *const LogitmusMatcher,
    mask: *mut u32,
    words: usize,
) -> LogitmusStatus {
    let mask = Matrix::new(mask, Element::Uint(32), [1, words], words);
    guarded(|| object("matcher", matcher)?.0.enter()?.write_mask(&mask.on(Memory::Host, "mask")))
}

/// Whether EOS is allowed now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_may_end(
    matcher: *const LogitmusMatcher,
    out: *mut bool,
) -> LogitmusStatus {
    give(out, || Ok(object("matcher", matcher)?.0.enter()?.inner.may_end()))
}

/// Whether the sequence ended with EOS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_has_ended(
    matcher: *const LogitmusMatcher,
    out: *mut bool,
) -> LogitmusStatus {
    give(out, || Ok(object("matcher", matcher)?.0.enter()?.inner.has_ended()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matcher_free(matcher: *mut LogitmusMatcher) {
    free(matcher)
}

/// Starts `count` matchers, each of which can undo its last `max_rollback` tokens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_new(
    constraint: *const LogitmusConstraint,
    count: usize,
    max_rollback: usize,
    device: *const c_char,
    out: *mut *mut LogitmusMatchers,
) -> LogitmusStatus {
    create(out, || {
        let batch = Matchers::new(&object("constraint", constraint)?.0, count, max_rollback, open(device)?)?;
        Ok(LogitmusMatchers {
            moved: batch.moved().address as _,
            batch: Exclusive::new("batch of matchers", batch),
        })
    })
}

/// Each accepts its row of [count][length] tokens, up to the first that is not allowed. -1 never is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_accept(
    matchers: *mut LogitmusMatchers,
    tokens: *const i64,
    length: usize,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| {
        let mut batch = object("matchers", matchers)?.batch.enter()?;
        let (memory, tokens) =
            (batch.device().memory(), Matrix::new(tokens, Element::Int(64), [batch.count(), length], length));
        batch.accept(&tokens.on(memory, "tokens"), Stream::from_raw(stream))
    })
}

/// Each undoes its number of tokens, from [count] numbers. If it remembers fewer, it undoes none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_rollback(
    matchers: *mut LogitmusMatchers,
    counts: *const u32,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| {
        let mut batch = object("matchers", matchers)?.batch.enter()?;
        let column = Matrix::new(counts, Element::Uint(32), [batch.count(), 1], 1);
        let column = column.on(batch.device().memory(), "counts");
        batch
            .rollback(&Array { shape: &column.shape[..1], strides: &[1], ..column }, Stream::from_raw(stream))
    })
}

/// Puts one matcher back at the start, with nothing to undo, so that it can follow a new sequence.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_reset(
    matchers: *mut LogitmusMatchers,
    index: usize,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| object("matchers", matchers)?.batch.enter()?.reset(&[index], Stream::from_raw(stream)))
}

/// Writes [count] masks of `words` words, `row_stride` apart. `words` must be the constraint's mask_words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_write_masks(
    matchers: *mut LogitmusMatchers,
    masks: *mut u32,
    words: usize,
    row_stride: usize,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| {
        let mut batch = object("matchers", matchers)?.batch.enter()?;
        let (memory, masks) = (
            batch.device().memory(),
            Matrix::new(masks, Element::Uint(32), [batch.count(), words], row_stride),
        );
        batch.write_masks(&masks.on(memory, "masks"), Stream::from_raw(stream))
    })
}

/// [count], on their device: how many tokens the last accept or rollback took or undid. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_moved(matchers: *const LogitmusMatchers) -> *const u32 {
    matchers.as_ref().map_or(null(), |it| it.moved)
}

/// Waits for the stream, and fails if a matcher has passed a GPU's limits for a grammar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_check(
    matchers: *const LogitmusMatchers,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| object("matchers", matchers)?.batch.enter()?.check(Stream::from_raw(stream)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_matchers_free(matchers: *mut LogitmusMatchers) {
    free(matchers)
}
