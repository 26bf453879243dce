//! The scripted model, evaluated on the device.

use logitmus_common::prompted::{self, Role, Track};
use logitmus_protocol::request::{Row, ScriptedModel};
use logitmus_protocol::{Dtype, Token, known};

use crate::device::{Arena, Device, DevicePtr, Grid, Kernel, Module, SequencesArgs, Stream, module};
use crate::error::{Result, supported_up_to};
use crate::logits::{Logits, LogitsArgs, Storage};

const SCRIPT: Module = module!("script");

/// The state of a generation, on the device. Row r belongs to prompt `r / width`.
#[derive(Clone, Copy)]
pub(crate) struct Generation<'a> {
    pub prompts: &'a [Vec<Token>],
    pub width: usize,
    /// The most tokens that a row can generate.
    pub capacity: usize,
    /// `[prompts]`: the tokens generated so far.
    pub lengths: DevicePtr<u32>,
    /// `[prompts]`: how many of a prompt's rows, from its first, are in use.
    pub live: DevicePtr<u32>,
    /// `[rows]`: each row's newest token.
    pub tokens: DevicePtr<Token>,
    /// `[rows][capacity]`: the row of the cache that holds each position.
    pub indirection: DevicePtr<u32>,
}

/// `Batch` in script.cu.
#[repr(C)]
#[derive(Clone, Copy)]
struct BatchArgs {
    prompts: SequencesArgs,
    lengths: DevicePtr<u32>,
    live: DevicePtr<u32>,
    width: u32,
    capacity: u32,
}

/// `Attend` in script.cu.
#[repr(C)]
struct AttendArgs {
    batch: BatchArgs,
    tokens: DevicePtr<Token>,
    indirection: DevicePtr<u32>,
    cache: DevicePtr<Token>,
    seen: DevicePtr<Token>,
}

/// `Script` in script.cu.
#[repr(C)]
struct ScriptArgs {
    batch: BatchArgs,
    generated: DevicePtr<Token>,
    model: ModelArgs,
}

/// `Model` in script.cuh.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct ModelArgs {
    histories: SequencesArgs,
    /// `ScriptedRow`: its kind, its seed, its fill's bits, and its range of exceptions.
    rows: DevicePtr<[u32; 5]>,
    exception_tokens: DevicePtr<Token>,
    exception_values: DevicePtr<f32>,
    /// `Prompted`, word by word.
    prompted: DevicePtr<u32>,
    named: DevicePtr<Token>,
    logits: LogitsArgs,
}

impl ModelArgs {
    /// Uploads a valid model, and allocates the logits that it writes.
    pub(crate) fn upload(
        model: &ScriptedModel,
        dtype: Dtype,
        rows: usize,
        arena: &mut Arena,
    ) -> Result<(Self, Logits)> {
        let mut listed: Vec<_> = model.rows.iter().collect();
        listed.sort_unstable_by_key(|row| &row.history);
        let (mut scripted_rows, mut exceptions) = (Vec::new(), Vec::new());
        for row in listed.iter().map(|row| &row.logits).chain([&model.default]) {
            scripted_rows.push(encode(row, &mut exceptions)?);
        }
        let (exception_tokens, exception_values): (Vec<Token>, Vec<f32>) = exceptions.into_iter().unzip();
        let (form, named) = match model.default {
            Row::Prompted { role, .. } => (closed_form(role), named_tokens()),
            _ => Default::default(),
        };

        // As engines do, pad rows so that each starts on a 16-byte boundary.
        let stride = model.vocab_size.next_multiple_of(8);
        let address = arena.allocate::<u8>(&[rows, stride, Storage::of(dtype)?.size()])?.address();
        let logits = Logits::new(address, dtype, rows, model.vocab_size, stride)?;
        let args = Self {
            histories: arena.upload_sequences(listed.iter().map(|row| &row.history))?,
            rows: arena.upload(&scripted_rows)?,
            exception_tokens: arena.upload(&exception_tokens)?,
            exception_values: arena.upload(&exception_values)?,
            prompted: arena.upload(&form)?,
            named: arena.upload(&named)?,
            logits: logits.args,
        };
        Ok((args, logits))
    }

    /// A block for each of `rows` rows.
    pub(crate) fn grid(&self, rows: usize) -> Grid {
        Grid::blocks(rows, (self.logits.vocab as usize).div_ceil(256).min(1024))
    }
}

/// Like a real model, it is given only each row's newest token, and learns the rest from its cache.
pub(crate) struct DeviceModel {
    logits: Logits,
    attend: (Kernel, AttendArgs),
    script: (Kernel, ScriptArgs),
    _arena: Arena,
}

impl DeviceModel {
    /// Uploads a valid model, and binds it to a generation.
    pub(crate) fn new(
        device: &Device,
        model: &ScriptedModel,
        dtype: Dtype,
        generation: Generation,
    ) -> Result<Self> {
        let Generation { prompts, width, capacity, lengths, live, tokens, indirection } = generation;
        let mut arena = Arena::new(device);
        let rows = prompts.len() * width;
        let (model, logits) = ModelArgs::upload(model, dtype, rows, &mut arena)?;
        let prompts = arena.upload_sequences(prompts)?;
        let batch = BatchArgs { prompts, lengths, live, width: width as u32, capacity: capacity as u32 };
        let (cache, seen) = (arena.allocate(&[rows, capacity])?, arena.allocate(&[rows, capacity])?);
        let script = ScriptArgs { batch, generated: seen, model };
        Ok(Self {
            logits,
            attend: (
                device.kernel(&SCRIPT, c"script_attend")?,
                AttendArgs { batch, tokens, indirection, cache, seen },
            ),
            script: (device.kernel(&SCRIPT, c"script_logits")?, script),
            _arena: arena,
        })
    }

    /// Queues the logits of every row in use.
    ///
    /// # Safety
    /// The generation's arrays must still be live.
    pub(crate) unsafe fn forward(&self, stream: Stream) -> Result<&Logits> {
        let rows = self.logits.rows;
        let ((attend, attend_args), (script, script_args)) = (&self.attend, &self.script);
        // SAFETY: the caller vouches for the generation, and the arena holds the rest.
        unsafe {
            attend.launch(
                Grid::blocks(rows, attend_args.batch.capacity.min(256) as usize),
                attend_args,
                stream,
            )?;
            script.launch(script_args.model.grid(rows), script_args, stream)?;
        }
        Ok(&self.logits)
    }

    /// `[rows][capacity]`: the histories that the last forward pass read from the cache.
    pub(crate) fn seen(&self) -> DevicePtr<Token> {
        self.attend.1.seen
    }
}

/// The kinds of `ScriptedRow` in script.cuh.
const FILLED: u32 = 0;
const SEEDED: u32 = 1;
const PROMPTED: u32 = 2;

fn encode(row: &Row, exceptions: &mut Vec<(Token, f32)>) -> Result<[u32; 5]> {
    let first = exceptions.len();
    let (kind, seed, fill) = match row.known() {
        known::Row::List(values) => {
            exceptions.extend((0..).zip(values.iter().map(|value| value.0)));
            (FILLED, 0, 0.0)
        }
        known::Row::Sparse { fill, set } => {
            exceptions.extend(set.iter().map(|&(token, value)| (token, value.0)));
            (FILLED, 0, fill.0)
        }
        known::Row::Seeded { seed } => (SEEDED, *seed, 0.0),
        known::Row::Prompted { .. } => (PROMPTED, 0, 0.0),
    };
    supported_up_to("model.rows", exceptions.len(), i32::MAX as usize)?;
    Ok([kind, seed, fill.to_bits(), first as u32, exceptions.len() as u32])
}

/// `Prompted` in script.cuh.
fn closed_form(role: Role) -> Vec<u32> {
    use prompted::{ECHO, ECHO_LAGS, FLOOR, KEY_GAIN, KEYS, NEVER, VOCAB_SIZE};
    let lags = Track::ALL.map(Track::lag).into_iter().chain(ECHO_LAGS);
    let amounts = Track::ALL.map(|track| track.gain(role)).into_iter().chain([FLOOR, NEVER, KEY_GAIN, ECHO]);
    let ids = [KEYS[0], KEYS.len() as u32, prompted::keyed(KEYS[0]), VOCAB_SIZE as u32];
    lags.map(|lag| lag as u32).chain(amounts.map(f32::to_bits)).chain(ids).collect()
}

/// `Model::named` in script.cuh.
fn named_tokens() -> Vec<Token> {
    (0..prompted::VOCAB_SIZE as Token).map(|token| prompted::named(token).unwrap_or(Token::MAX)).collect()
}
