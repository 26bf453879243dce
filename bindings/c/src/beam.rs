//! Beam search.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use logitmus_bindings::{
    BeamOutputs, BeamStepper, Element, Error, Exclusive, Finish, Hypothesis, Result, Stream,
};

use crate::arguments::{Matrix, create, free, give, object, open, sequences};
use crate::config::LogitmusBeamConfig;
use crate::status::{LogitmusStatus, guarded};

/// The format of logits.
pub type LogitmusDtype = u32;
pub const LOGITMUS_DTYPE_F32: LogitmusDtype = 0;
pub const LOGITMUS_DTYPE_F16: LogitmusDtype = 1;
pub const LOGITMUS_DTYPE_BF16: LogitmusDtype = 2;

/// Why a sequence ended.
#[repr(C)]
pub enum LogitmusFinish {
    Eos = 0,
    Stop = 1,
    Length = 2,
}

/// A finished sequence. Only the library makes one, so later releases may add fields at its end.
#[repr(C)]
pub struct LogitmusHypothesis {
    /// The generated tokens, without the prompt.
    pub tokens: *const u32,
    pub length: usize,
    pub score: f32,
    pub finish: LogitmusFinish,
}

/// What each step writes, in the memory of the stepper's device. The addresses never change. Only the library makes
/// one, so later releases may add fields at its end.
#[repr(C)]
pub struct LogitmusBeamOutputs {
    /// The number of prompts times the width.
    pub rows: usize,
    /// [rows]: each beam's newest token, the model's next input. 0 in an empty slot.
    pub tokens: *const u32,
    /// [rows]: the row that each beam continues. The KV cache must follow. An empty slot is its own parent.
    pub parents: *const u32,
    /// [rows]: each beam's sum of log-probabilities, or -inf in an empty slot.
    pub sums: *const f32,
    /// [prompts]: the steps that each search has taken.
    pub steps: *const u32,
    /// [prompts]: how many beams are live; none once a search has ended.
    pub live_counts: *const u32,
    /// [rows][max_new_tokens]: the row that cached each of a beam's positions. NULL on the CPU.
    pub cache_indirection: *const u32,
}

/// A batch of beam searches. Row r is slot r % beam_width of prompt r / beam_width. A prompt's live beams are in its
/// first slots, best first.
pub struct LogitmusBeamStepper {
    search: Exclusive<BeamStepper>,
    outputs: LogitmusBeamOutputs,
}

/// Each prompt's finished sequences, on the host. Threads may share it.
pub struct LogitmusResults {
    prompts: Vec<Result<Vec<LogitmusHypothesis>>>,
    _tokens: Vec<Result<Vec<Hypothesis>>>,
}

/// Starts `count` searches. `prompts` holds each one's `lengths[i]` tokens, end to end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_stepper_new(
    config: *const LogitmusBeamConfig,
    prompts: *const u32,
    lengths: *const usize,
    count: usize,
    device: *const c_char,
    out: *mut *mut LogitmusBeamStepper,
) -> LogitmusStatus {
    create(out, || {
        let settings = object("config", config)?.0.enter()?.clone();
        let prompts = sequences("prompts", prompts, lengths, count)?.to_lists();
        let search = BeamStepper::new(&settings, &prompts, open(device)?)?;
        let BeamOutputs { tokens, parents, sums, steps, live_counts, cache_indirection } = search.outputs();
        let outputs = LogitmusBeamOutputs {
            rows: search.rows(),
            tokens: tokens.address as _,
            parents: parents.address as _,
            sums: sums.address as _,
            steps: steps.address as _,
            live_counts: live_counts.address as _,
            cache_indirection: cache_indirection.map_or(null(), |it| it.address as _),
        };
        Ok(LogitmusBeamStepper { search: Exclusive::new("stepper", search), outputs })
    })
}

/// It lives as long as the stepper. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_stepper_outputs(
    stepper: *const LogitmusBeamStepper,
) -> *const LogitmusBeamOutputs {
    stepper.as_ref().map_or(null(), |it| &it.outputs)
}

/// Takes one step of each search that has not ended. The logits are not changed, and only the rows of live beams are
/// read. NaN or +inf ends its prompt's search, and logitmus_results_count reports it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_stepper_step(
    stepper: *mut LogitmusBeamStepper,
    logits: *const c_void,
    dtype: LogitmusDtype,
    rows: usize,
    vocab_size: usize,
    row_stride: usize,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| {
        let element = match dtype {
            LOGITMUS_DTYPE_F32 => Element::Float(32),
            LOGITMUS_DTYPE_F16 => Element::Float(16),
            LOGITMUS_DTYPE_BF16 => Element::Bfloat16,
            _ => return Err(Error::invalid("dtype", format_args!("{dtype} is no LOGITMUS_DTYPE"))),
        };
        let mut search = object("stepper", stepper)?.search.enter()?;
        let (memory, logits) =
            (search.device().memory(), Matrix::new(logits, element, [rows, vocab_size], row_stride));
        search.step(&logits.on(memory, "logits"), Stream::from_raw(stream))
    })
}

/// Starts afresh with the same prompts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_stepper_reset(
    stepper: *mut LogitmusBeamStepper,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| object("stepper", stepper)?.search.enter()?.reset(Stream::from_raw(stream)))
}

/// Waits for the stream, and says whether every search has ended. `out` is on the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_stepper_is_done(
    stepper: *const LogitmusBeamStepper,
    stream: *mut c_void,
    out: *mut bool,
) -> LogitmusStatus {
    give(out, || object("stepper", stepper)?.search.enter()?.is_done(Stream::from_raw(stream)))
}

/// Waits for the stream, and copies each prompt's best finished sequences so far. Free them with logitmus_results_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_stepper_results(
    stepper: *const LogitmusBeamStepper,
    stream: *mut c_void,
    out: *mut *mut LogitmusResults,
) -> LogitmusStatus {
    let view = |it: &Hypothesis| LogitmusHypothesis {
        tokens: it.tokens.as_ptr(),
        length: it.tokens.len(),
        score: it.score,
        finish: match it.finish {
            Finish::Eos => LogitmusFinish::Eos,
            Finish::Length => LogitmusFinish::Length,
            _ => LogitmusFinish::Stop,
        },
    };
    create(out, || {
        let found = object("stepper", stepper)?.search.enter()?.results(Stream::from_raw(stream))?;
        let prompts =
            found.iter().map(|it| Ok(it.as_ref().map_err(Error::clone)?.iter().map(view).collect()));
        Ok(LogitmusResults { prompts: prompts.collect(), _tokens: found })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_stepper_free(stepper: *mut LogitmusBeamStepper) {
    free(stepper)
}

unsafe fn of_prompt<'a>(results: *const LogitmusResults, prompt: usize) -> Result<&'a [LogitmusHypothesis]> {
    let prompts = &object("results", results)?.prompts;
    let lacking = || Error::invalid("prompt", format_args!("is {prompt}, but there are {}", prompts.len()));
    prompts.get(prompt).ok_or_else(lacking)?.as_deref().map_err(Error::clone)
}

/// How many sequences a prompt has. It fails with the error that ended that prompt's search, if one did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_results_count(
    results: *const LogitmusResults,
    prompt: usize,
    out: *mut usize,
) -> LogitmusStatus {
    give(out, || Ok(of_prompt(results, prompt)?.len()))
}

/// One of them, which lives as long as the results. Rank 0 is the best.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_results_get(
    results: *const LogitmusResults,
    prompt: usize,
    rank: usize,
    out: *mut *const LogitmusHypothesis,
) -> LogitmusStatus {
    give(out, || {
        let found = of_prompt(results, prompt)?;
        let lacking = || Error::invalid("rank", format_args!("is {rank}, but there are {}", found.len()));
        found.get(rank).map(std::ptr::from_ref).ok_or_else(lacking)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_results_free(results: *mut LogitmusResults) {
    free(results)
}
