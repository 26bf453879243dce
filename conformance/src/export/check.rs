//! Runs the bytes of an export as any GPT-2 of one layer is run, in f32, and compares it with its table.

use std::collections::HashMap;

use logitmus_protocol::Token;
use logitmus_suite::show;
use safetensors::SafeTensors;

use super::network::EPSILON;
use super::table::{Histories, Table};

/// A log-probability then errs by at most 4e-5. That leaves the engine most of the judge's floor of 1e-4.
const TOLERANCE: f32 = 2e-5;
/// Between zero and this size, ReLU and the GELUs (erf, tanh and sigmoid) differ by enough to show.
const BEND: f32 = 32.0;
/// How many rows also have the histories around them tried.
const ROWS_WITH_NEIGHBOURS: usize = 16;

/// Gives the number of histories that were tried, and the largest error.
pub(crate) fn run(weights: &[u8], heads: usize, table: &Table) -> Result<(usize, f32), String> {
    let mut model = Gpt2::load(weights, heads)?;
    let (histories, mut largest) = (probes(table), 0.0_f32);
    for history in &histories {
        for (token, (seen, due)) in model.logits(history)?.iter().zip(table.logits(history)).enumerate() {
            let error = (seen - due).abs();
            if error > TOLERANCE || error.is_nan() {
                return Err(format!(
                    "too imprecise: after {}, token {token} gets {seen} for {due}",
                    show::list(history)
                ));
            }
            largest = largest.max(error);
        }
    }
    Ok((histories.len(), largest))
}

/// Every row and prompt, and histories that are one token longer, shorter or different.
fn probes(table: &Table) -> Histories {
    let mut probes: Histories = table.rows.keys().chain(&table.prompts).cloned().collect();
    let stride = probes.len().div_ceil(ROWS_WITH_NEIGHBOURS);
    for history in probes.clone().into_iter().step_by(stride) {
        for position in [0, history.len() / 2, history.len() - 1] {
            let mut other = history.clone();
            other[position] = (other[position] + 1) % table.vocab_size as Token;
            probes.insert(other);
        }
        probes.extend([history[..history.len() - 1].to_vec(), [&history[..], &[0]].concat()]);
    }
    probes.retain(|history| (1..=table.positions).contains(&history.len()));
    probes
}

struct Gpt2 {
    tensors: HashMap<String, Vec<f32>>,
    heads: usize,
    /// Query, key and value. In a single layer they depend only on the position and the token.
    cache: HashMap<(usize, Token), Vec<f32>>,
}

impl Gpt2 {
    fn load(weights: &[u8], heads: usize) -> Result<Self, String> {
        let file = SafeTensors::deserialize(weights).map_err(|error| error.to_string())?;
        let tensors = file.iter().map(|(name, view)| {
            let values = view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
            (name.trim_start_matches("transformer.").to_owned(), values.collect())
        });
        Ok(Self { tensors: tensors.collect(), heads, cache: HashMap::new() })
    }

    fn logits(&mut self, history: &[Token]) -> Result<Vec<f32>, String> {
        let mut stream = self.embed(history.len() - 1, history[history.len() - 1]);
        let attended = self.attend(history);
        add(&mut stream, 1.0, &self.project("h.0.attn.c_proj", &attended));
        let mut units = self.project("h.0.mlp.c_fc", &self.normalise("h.0.ln_2", &stream));
        if let Some(unit) = units.iter().find(|&&unit| unit != 0.0 && unit.abs() < BEND) {
            let history = show::list(history);
            return Err(format!(
                "too imprecise: after {history}, a unit of {unit} depends on the activation"
            ));
        }
        units.iter_mut().for_each(|unit| *unit = unit.max(0.0));
        add(&mut stream, 1.0, &self.project("h.0.mlp.c_proj", &units));
        let stream = self.normalise("ln_f", &stream);
        Ok(self.tensors["lm_head.weight"].chunks(stream.len()).map(|row| dot(row, &stream)).collect())
    }

    fn embed(&self, position: usize, token: Token) -> Vec<f32> {
        let channels = self.tensors["ln_f.bias"].len();
        let mut stream = self.tensors["wte.weight"][token as usize * channels..][..channels].to_vec();
        add(&mut stream, 1.0, &self.tensors["wpe.weight"][position * channels..][..channels]);
        stream
    }

    /// What the last position's heads read.
    fn attend(&mut self, history: &[Token]) -> Vec<f32> {
        for (position, &token) in history.iter().enumerate() {
            if !self.cache.contains_key(&(position, token)) {
                let input = self.normalise("h.0.ln_1", &self.embed(position, token));
                self.cache.insert((position, token), self.project("h.0.attn.c_attn", &input));
            }
        }
        let past: Vec<&Vec<f32>> = history.iter().copied().enumerate().map(|key| &self.cache[&key]).collect();
        let channels = past[0].len() / 3;
        let size = channels / self.heads;
        let mut attended = vec![0.0; channels];
        for (head, output) in attended.chunks_mut(size).enumerate() {
            let [query, key, value] = [0, 1, 2].map(|part| part * channels + head * size);
            let asked = &past[past.len() - 1][query..][..size];
            let scores: Vec<f32> =
                past.iter().map(|it| dot(asked, &it[key..]) / (size as f32).sqrt()).collect();
            let best = scores.iter().copied().fold(f32::MIN, f32::max);
            let shares: Vec<f32> = scores.iter().map(|score| (score - best).exp()).collect();
            let total: f32 = shares.iter().sum();
            past.iter().zip(shares).for_each(|(it, share)| add(output, share / total, &it[value..]));
        }
        attended
    }

    fn layer(&self, name: &str) -> [&Vec<f32>; 2] {
        ["weight", "bias"].map(|part| &self.tensors[&format!("{name}.{part}")])
    }

    fn normalise(&self, name: &str, input: &[f32]) -> Vec<f32> {
        let [weight, bias] = self.layer(name);
        let mean = input.iter().sum::<f32>() / input.len() as f32;
        let variance = input.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / input.len() as f32;
        let scale = (variance + EPSILON as f32).sqrt().recip();
        (0..input.len())
            .map(|channel| (input[channel] - mean) * scale * weight[channel] + bias[channel])
            .collect()
    }

    fn project(&self, name: &str, input: &[f32]) -> Vec<f32> {
        let [weight, bias] = self.layer(name);
        let mut output = vec![0.0; bias.len()];
        for (&factor, row) in
            input.iter().zip(weight.chunks(bias.len())).filter(|&(&factor, _)| factor != 0.0)
        {
            add(&mut output, factor, row);
        }
        add(&mut output, 1.0, bias);
        output
    }
}

fn add(sum: &mut [f32], factor: f32, terms: &[f32]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
