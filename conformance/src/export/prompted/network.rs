//! The weights of a one-layer Llama that computes the closed form.
//!
//! A head whose query and key are constants attends to one fixed distance, since RoPE alone then decides its
//! scores. Seven heads copy the token at such a distance, and the eighth finds the key. The MLP is idle. Every
//! weight, and every value of the residual stream, is exact in f16 and bf16.

use candle_core::{DType, Device, Result, Tensor};
use logitmus_common::prompted::{
    CONTEXT, ECHO, ECHO_LAGS, FLOOR, KEY_GAIN, KEYS, NEVER, Role, SPEAKABLE, Track, cue, echoes, keyed, slot,
    speakable,
};

pub(super) const HEADS: usize = 8;
/// A head's value is a speakable token, one-hot.
pub(super) const HEAD: usize = SPEAKABLE;
pub(super) const HIDDEN: usize = HEADS * HEAD;
pub(super) const INTERMEDIATE: usize = 256;
pub(super) const ROPE_THETA: f64 = 10_000.0;
pub(super) const EPSILON: f64 = 1e-8;

const FIRST_ECHO_HEAD: usize = 4;
const KEY_HEAD: usize = FIRST_ECHO_HEAD + ECHO_LAGS.len();

// The residual stream has a bank of `HEAD` channels for what each track's head copied, and then these.
/// The sum of the echoes and the key's gain.
const EXTRAS: usize = FIRST_ECHO_HEAD * HEAD;
/// The token itself, if it is speakable.
const SPOKEN: usize = EXTRAS + HEAD;
/// The token that it stands for, if it is a cue.
const CUED: usize = SPOKEN + HEAD;
/// One channel, the same for every token. Those of the keys follow it.
const CONSTANT: usize = CUED + HEAD;

/// The constant channel's value. It alone makes the mean square 1, so RMSNorm changes nothing.
const LEVEL: f32 = HIDDEN.isqrt() as f32;
/// What stands for 1 in every other channel: too little to move that mean.
const SIGNAL: f32 = 1.0 / 1024.0;
/// The length of each rotating pair of a query and a key. A wrong distance scores over 40 less than the right one.
const SHARPNESS: f32 = 16.0;
/// The fastest pairs tell distances apart. The others would only enlarge the scores, and so their rounding.
const FAST_PAIRS: usize = 32;

/// Tensors as transformers lays them out: `[outputs, inputs]`, with channels i and i + `HEAD`/2 rotating together.
pub(super) struct Weights {
    pub embedding: Tensor,
    pub query: Tensor,
    pub key: Tensor,
    pub value: Tensor,
    pub output: Tensor,
    pub unembedding: Tensor,
    /// Ones, for each RMSNorm.
    pub norm: Tensor,
    /// Zeros, for the MLP's gate and up projections.
    pub up: Tensor,
    pub down: Tensor,
}

/// A matrix with a column for each of `HIDDEN` inputs.
struct Matrix(Vec<f32>);

impl Matrix {
    fn zeros(rows: usize) -> Self {
        Self(vec![0.0; rows * HIDDEN])
    }

    fn set(&mut self, row: usize, column: usize, value: f32) {
        self.0[row * HIDDEN + column] = value;
    }

    fn tensor(self, dtype: DType) -> Result<Tensor> {
        Tensor::from_vec(self.0, ((), HIDDEN), &Device::Cpu)?.to_dtype(dtype)
    }
}

pub(super) fn weights(role: Role, vocab_size: usize, dtype: DType) -> Result<Weights> {
    let tracks = Vec::from_iter(Track::ALL.into_iter().filter(|track| track.gain(role) != 0.0));
    let mut attention = Attention::new();
    for (head, track) in tracks.iter().enumerate() {
        attention.copy_track(head, *track);
    }
    for (head, lag) in (FIRST_ECHO_HEAD..).zip(ECHO_LAGS) {
        attention.echo(head, lag);
    }
    attention.find_key();
    let gains = Vec::from_iter(tracks.iter().map(|track| track.gain(role)));
    Ok(Weights {
        embedding: embedding(vocab_size).tensor(dtype)?,
        query: attention.query.tensor(dtype)?,
        key: attention.key.tensor(dtype)?,
        value: attention.value.tensor(dtype)?,
        output: attention.output.tensor(dtype)?,
        unembedding: unembedding(&gains, vocab_size).tensor(dtype)?,
        norm: Tensor::ones(HIDDEN, dtype, &Device::Cpu)?,
        up: Tensor::zeros((INTERMEDIATE, HIDDEN), dtype, &Device::Cpu)?,
        down: Tensor::zeros((HIDDEN, INTERMEDIATE), dtype, &Device::Cpu)?,
    })
}

fn embedding(vocab_size: usize) -> Matrix {
    let mut matrix = Matrix::zeros(vocab_size);
    (0..vocab_size).for_each(|token| matrix.set(token, CONSTANT, LEVEL));
    for (slot, &token) in speakable().iter().enumerate() {
        matrix.set(token as usize, SPOKEN + slot, SIGNAL);
        matrix.set(cue(token).expect("it is speakable") as usize, CUED + slot, SIGNAL);
    }
    for (rank, key) in KEYS.into_iter().enumerate() {
        matrix.set(key as usize, CONSTANT + 1 + rank, SIGNAL);
    }
    matrix
}

/// `gains` has an entry for each head that copies a track.
fn unembedding(gains: &[f32], vocab_size: usize) -> Matrix {
    let mut matrix = Matrix::zeros(vocab_size);
    (0..vocab_size).for_each(|token| matrix.set(token, CONSTANT, NEVER / LEVEL));
    for (slot, &token) in speakable().iter().enumerate() {
        let token = token as usize;
        matrix.set(token, CONSTANT, FLOOR / LEVEL);
        matrix.set(token, EXTRAS + slot, 1.0 / SIGNAL);
        for (head, gain) in gains.iter().enumerate() {
            matrix.set(token, head * HEAD + slot, gain / SIGNAL);
        }
    }
    matrix
}

struct Attention {
    query: Matrix,
    key: Matrix,
    value: Matrix,
    output: Matrix,
}

impl Attention {
    fn new() -> Self {
        let zeros = || Matrix::zeros(HIDDEN);
        Self { query: zeros(), key: zeros(), value: zeros(), output: zeros() }
    }

    /// Turns one pair of a head's query back by `lag` positions, so that it meets an unturned key at that distance.
    fn aim(&mut self, head: usize, pair: usize, lag: usize, length: f32) {
        let angle = -(lag as f64) * libm::pow(ROPE_THETA, -2.0 * pair as f64 / HEAD as f64);
        for (channel, part) in [(pair, libm::cos(angle)), (pair + HEAD / 2, libm::sin(angle))] {
            let exact_in_bf16 = (part * 256.0).round() as f32 / 256.0;
            self.query.set(head * HEAD + channel, CONSTANT, exact_in_bf16 * length / LEVEL);
        }
    }

    /// Makes a head's result the token `lag` before the newest, as these banks give it.
    fn copy(&mut self, head: usize, lag: usize, banks: &[usize]) {
        for pair in 0..FAST_PAIRS {
            self.aim(head, pair, lag, SHARPNESS);
            self.key.set(head * HEAD + pair, CONSTANT, SHARPNESS / LEVEL);
        }
        for bank in banks {
            (0..HEAD).for_each(|slot| self.value.set(head * HEAD + slot, bank + slot, 1.0 / SIGNAL));
        }
    }

    fn copy_track(&mut self, head: usize, track: Track) {
        self.copy(head, track.lag(), &[SPOKEN, CUED]);
        (head * HEAD..(head + 1) * HEAD).for_each(|channel| self.output.set(channel, channel, SIGNAL));
    }

    fn echo(&mut self, head: usize, lag: usize) {
        self.copy(head, lag, &[SPOKEN]);
        for (from, &earlier) in speakable().iter().enumerate() {
            for (to, _) in speakable().iter().enumerate().filter(|&(_, &token)| echoes(lag, earlier, token)) {
                self.output.set(EXTRAS + to, head * HEAD + from, ECHO * SIGNAL);
            }
        }
    }

    /// This head scores by the slowest pair, which turns less than half a radian either way within the context. Each
    /// key scores twice as much as the one before, the first at least 40, and every other token 0.
    fn find_key(&mut self) {
        let pair = HEAD / 2 - 1;
        self.aim(KEY_HEAD, pair, CONTEXT / 2, 512.0);
        for (rank, key) in KEYS.into_iter().enumerate() {
            let (own, found) = (CONSTANT + 1 + rank, KEY_HEAD * HEAD + rank);
            let digit = slot(keyed(key)).expect("digits are speakable");
            self.key.set(KEY_HEAD * HEAD + pair, own, (1 << rank) as f32 / SIGNAL);
            self.value.set(found, own, 1.0 / SIGNAL);
            self.output.set(EXTRAS + digit, found, KEY_GAIN * SIGNAL);
        }
    }
}
