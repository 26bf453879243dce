//! The weights of a one-layer GPT-2 that looks its history up in a table.
//!
//! Tokens and positions are embedded as bits of ±1. Head j fetches the token at position j from the cache.
//! Two units for each row tell whether every bit is that row's, and then write its logits. They stay so far
//! from zero that ReLU and every GELU give the same.
//!
//! The layer norms are made linear: activations are so small that epsilon swamps their variance, and
//! channel 0 balances the others so that their mean is zero.

use std::collections::HashMap;

use super::table::Table;

pub(crate) const EPSILON: f64 = 1e-5;
/// The size of a bit in the residual stream.
const UNIT: f32 = 1.0 / (1_u64 << 32) as f32;
/// Each wrong bit of a position costs twice this in an attention score.
const SHARPNESS: f32 = 12.0;
/// Scales the units away from zero, near which a GELU is no ReLU. A power of two adds no rounding.
const UNIT_GAIN: f32 = 1024.0;
/// The channel that nothing writes.
const EMPTY: usize = 1;
const MAX_BYTES: usize = 64 << 20;
/// Rows × weights: what the check costs.
const MAX_WORK: usize = 1 << 33;

/// A matrix, or with one row a vector. GPT-2 stores a projection as [input][output].
pub(crate) struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl Tensor {
    fn filled(shape: &[usize], value: f32) -> Self {
        Self { shape: shape.to_vec(), values: vec![value; shape.iter().product()] }
    }

    fn row(&mut self, index: usize) -> &mut [f32] {
        let length = self.shape[self.shape.len() - 1];
        &mut self.values[index * length..][..length]
    }

    /// For a tensor that adds to the residual stream: makes each row tiny, and of mean zero.
    fn into_residual(mut self) -> Self {
        for row in self.values.chunks_mut(self.shape[self.shape.len() - 1]) {
            row[0] = -row.iter().map(|&value| f64::from(value)).sum::<f64>() as f32;
            row.iter_mut().for_each(|value| *value *= UNIT);
        }
        self
    }
}

pub(crate) struct Shape {
    pub heads: usize,
    pub channels: usize,
    pub units: usize,
    token_bits: usize,
    position_bits: usize,
    /// The first channels of: this token, its position, all tokens so far, and the answer.
    token: usize,
    position: usize,
    history: usize,
    answer: usize,
    /// The answer names one of these rows, if there are fewer than tokens. Otherwise it is the logits.
    distinct_rows: Option<HashMap<Vec<u32>, usize>>,
}

impl Shape {
    /// Refuses a network that would be huge, before any of it is allocated.
    pub(crate) fn of(table: &Table) -> Result<Self, String> {
        let mut distinct = HashMap::new();
        for row in table.rows.values().chain([&table.default]) {
            let next = distinct.len();
            distinct.entry(encoding(row)).or_insert(next);
        }
        let bits = |count: usize| count.next_power_of_two().ilog2().max(1) as usize;
        let (heads, token_bits, position_bits) =
            (table.positions, bits(table.vocab_size), bits(table.positions));
        let (token, position) = (EMPTY + 1, EMPTY + 1 + token_bits);
        let history = position + position_bits;
        let answer = history + heads * token_bits;
        let channels = (answer + distinct.len().min(table.vocab_size)).next_multiple_of(heads);
        let units = 2 * table.rows.len().max(1);

        let weights = 2 * channels * (2 * channels + units + table.vocab_size) + heads * channels;
        if weights * size_of::<f32>() > MAX_BYTES {
            let (size, limit) = ((weights * size_of::<f32>()).div_ceil(1 << 20), MAX_BYTES >> 20);
            return Err(format!("too large: {size} MiB of weights, and the limit is {limit}"));
        }
        if table.rows.len() * weights > MAX_WORK {
            return Err(format!("too large to check: {} rows on {weights} weights", table.rows.len()));
        }
        let distinct_rows = (distinct.len() < table.vocab_size).then_some(distinct);
        Ok(Self {
            heads,
            channels,
            units,
            token_bits,
            position_bits,
            token,
            position,
            history,
            answer,
            distinct_rows,
        })
    }

    /// What the answer's channels hold for a row of logits.
    fn answer_for(&self, logits: &[f32]) -> Vec<f32> {
        let Some(distinct) = &self.distinct_rows else { return logits.to_vec() };
        let mut one_hot = vec![0.0; distinct.len()];
        one_hot[distinct[&encoding(logits)]] = 1.0;
        one_hot
    }
}

fn encoding(row: &[f32]) -> Vec<u32> {
    row.iter().map(|value| value.to_bits()).collect()
}

/// The channels from `first` on that spell `number`, each with its sign.
fn spell(number: usize, first: usize, bits: usize) -> impl Iterator<Item = (usize, f32)> {
    (0..bits).map(move |bit| (first + bit, if number >> bit & 1 == 1 { 1.0 } else { -1.0 }))
}

/// Every tensor, under the name that transformers gives it.
pub(crate) fn compile(table: &Table, shape: &Shape) -> Vec<(String, Tensor)> {
    let mut tensors = vec![
        ("transformer.wte.weight".into(), embedding(table.vocab_size, shape.token, shape.token_bits, shape)),
        (
            "transformer.wpe.weight".into(),
            embedding(table.positions, shape.position, shape.position_bits, shape),
        ),
        ("lm_head.weight".into(), head(table, shape)),
    ];
    let gain = (EPSILON.sqrt() / f64::from(UNIT)) as f32;
    let norm = || (Tensor::filled(&[shape.channels], gain), Tensor::filled(&[shape.channels], 0.0));
    let layers = [
        ("h.0.ln_1", norm()),
        ("h.0.attn.c_attn", fetch_tokens(shape)),
        ("h.0.attn.c_proj", gather_history(shape)),
        ("h.0.ln_2", norm()),
        ("h.0.mlp.c_fc", recognise_rows(table, shape)),
        ("h.0.mlp.c_proj", write_answer(table, shape)),
        ("ln_f", norm()),
    ];
    for (name, (weight, bias)) in layers {
        tensors.push((format!("transformer.{name}.weight"), weight));
        tensors.push((format!("transformer.{name}.bias"), bias));
    }
    tensors
}

fn embedding(count: usize, first: usize, bits: usize, shape: &Shape) -> Tensor {
    let mut weight = Tensor::filled(&[count, shape.channels], 0.0);
    for number in 0..count {
        spell(number, first, bits).for_each(|(channel, sign)| weight.row(number)[channel] = sign);
    }
    weight.into_residual()
}

/// Head j has a constant query, a key that peaks at position j, and the token's bits as its value.
fn fetch_tokens(shape: &Shape) -> (Tensor, Tensor) {
    let (channels, head_size) = (shape.channels, shape.channels / shape.heads);
    let mut weight = Tensor::filled(&[channels, 3 * channels], 0.0);
    let mut bias = Tensor::filled(&[3 * channels], 0.0);
    for head in 0..shape.heads {
        let [query, key, value] = [0, 1, 2].map(|part| part * channels + head * head_size);
        bias.values[query] = SHARPNESS * (head_size as f32).sqrt();
        spell(head, shape.position, shape.position_bits)
            .for_each(|(channel, sign)| weight.row(channel)[key] = sign);
        (0..shape.token_bits).for_each(|bit| weight.row(shape.token + bit)[value + bit] = 1.0);
    }
    (weight, bias)
}

fn gather_history(shape: &Shape) -> (Tensor, Tensor) {
    let mut weight = Tensor::filled(&[shape.channels, shape.channels], 0.0);
    for head in 0..shape.heads {
        for bit in 0..shape.token_bits {
            let fetched = head * (shape.channels / shape.heads) + bit;
            weight.row(fetched)[shape.history + head * shape.token_bits + bit] = 1.0;
        }
    }
    (weight.into_residual(), Tensor::filled(&[shape.channels], 0.0))
}

/// Before their gain, a row's units are 1.5 and 0.5 on its history. One wrong bit costs 2, and so silences both. Their
/// difference is 1 whatever rounding the bits have suffered.
fn recognise_rows(table: &Table, shape: &Shape) -> (Tensor, Tensor) {
    let mut weight = Tensor::filled(&[shape.channels, shape.units], 0.0);
    let mut bias = Tensor::filled(&[shape.units], 0.0);
    for (index, history) in table.rows.keys().enumerate() {
        let tokens = history.iter().enumerate().flat_map(|(position, &token)| {
            spell(token as usize, shape.history + position * shape.token_bits, shape.token_bits)
        });
        let bits: Vec<_> =
            spell(history.len() - 1, shape.position, shape.position_bits).chain(tokens).collect();
        for (unit, level) in [(2 * index, 1.5), (2 * index + 1, 0.5)] {
            bits.iter().for_each(|&(channel, sign)| weight.row(channel)[unit] = sign * UNIT_GAIN);
            bias.values[unit] = (level - bits.len() as f32) * UNIT_GAIN;
        }
    }
    (weight, bias)
}

/// The bias is the default's answer, and a row's units add the difference to their own.
fn write_answer(table: &Table, shape: &Shape) -> (Tensor, Tensor) {
    let mut weight = Tensor::filled(&[shape.units, shape.channels], 0.0);
    let mut bias = Tensor::filled(&[shape.channels], 0.0);
    let default = shape.answer_for(&table.default);
    bias.values[shape.answer..][..default.len()].copy_from_slice(&default);
    for (index, logits) in table.rows.values().enumerate() {
        for (channel, (own, default)) in (shape.answer..).zip(shape.answer_for(logits).iter().zip(&default)) {
            weight.row(2 * index)[channel] = (own - default) / UNIT_GAIN;
            weight.row(2 * index + 1)[channel] = (default - own) / UNIT_GAIN;
        }
    }
    (weight.into_residual(), bias.into_residual())
}

/// [token][channel].
fn head(table: &Table, shape: &Shape) -> Tensor {
    let mut weight = Tensor::filled(&[table.vocab_size, shape.channels], 0.0);
    for token in 0..table.vocab_size {
        let answer = &mut weight.row(token)[shape.answer..];
        match &shape.distinct_rows {
            Some(rows) => rows.iter().for_each(|(row, &index)| answer[index] = f32::from_bits(row[token])),
            None => answer[token] = 1.0,
        }
        // Rounding leaves a trace of the mean in every channel, which many rows would add up.
        weight.row(token)[EMPTY] = -answer.iter().sum::<f32>();
    }
    weight
}
