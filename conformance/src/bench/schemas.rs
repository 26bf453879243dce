//! From cold: compiling each JSON Schema of a file, and masking every token of its valid instances.
//!
//! The total is the sum of each part's least time. It leaves out indexing the vocabulary, and the automata of unbounded
//! numbers, which a process builds once. An instance whose keys are not in the schema's order is left out.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use logitmus_cpu::internal::Floor;
use logitmus_cpu::{CpuVocabulary, Matcher};
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Constraint, Token, bitmask};
use logitmus_text::Vocabulary;
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value, json};

use super::measure::{WrongResult, micros};
use super::report::Row;
use super::trees::{first_special, spellings};

const ROUNDS: usize = 3;
/// The oracle takes thousands of times as long for a mask, so only one in this many is checked whole.
const CHECKED_ONE_IN: usize = 512;

/// A line of the file, as in JSONSchemaBench.
#[derive(Deserialize)]
struct Group {
    schema: Value,
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    data: Value,
    valid: bool,
}

#[derive(Serialize)]
struct Job {
    constraint: ConstraintSpec,
    /// The valid instances whose compact spelling the oracle accepts, longest token first.
    instances: Vec<Vec<Token>>,
    /// Which masks were checked whole, counted over its instances, and what they must be.
    #[serde(skip)]
    expected: HashMap<usize, Vec<u32>>,
    /// The least of all rounds, like the next.
    compile_us: f64,
    /// For each token, writing the mask before it and accepting it.
    masks_us: Vec<f64>,
}

pub(crate) fn measure(file: &Path, tokenizer: &Vocabulary, save_as: Option<&Path>) -> Result<Row> {
    let tokens = spellings(tokenizer);
    let eos = first_special(&tokens);
    let mut jobs = jobs(file, &tokens, &eos).with_context(|| file.display().to_string())?;
    let (vocabulary, index_us) = on_this_thread(|| CpuVocabulary::new(tokens.clone(), &eos));
    let (vocabulary, mut mask) = (vocabulary?, vec![u32::MAX; bitmask::words(tokens.len())]);
    for _ in 0..ROUNDS {
        jobs.iter_mut().try_for_each(|job| job.run(&vocabulary, &mut mask))?;
    }
    if let Some(stem) = save_as {
        let description = json!({"vocabulary": tokens, "eos": eos, "jobs": jobs});
        std::fs::write(stem.with_extension("json"), description.to_string())?;
    }

    let mut masks = Vec::from_iter(jobs.iter().flat_map(|job| job.masks_us.iter().copied()));
    masks.sort_unstable_by(f64::total_cmp);
    let (compile_us, words) = (jobs.iter().map(|job| job.compile_us).sum(), mask.len());
    let floor = Floor::new(1, 1, words)?;
    Ok(Row {
        median_us: compile_us + masks.iter().sum::<f64>(),
        floor_us: on_this_thread(|| masks.iter().for_each(|_| floor.write(&mut mask, words))).1,
        samples: ROUNDS,
        bytes: masks.len() * size_of_val(&mask[..]),
        compile_us: Some(compile_us),
        index_us: Some(index_us),
        mask_p99_us: Some(masks[masks.len() * 99 / 100]),
        ..Row::default()
    })
}

impl Job {
    fn run(&mut self, vocabulary: &CpuVocabulary, mask: &mut [u32]) -> Result<()> {
        let (constraint, time) = on_this_thread(|| vocabulary.compile(&self.constraint));
        let (constraint, mut index) = (constraint?, 0);
        self.compile_us = self.compile_us.min(time);
        for instance in &self.instances {
            let mut matcher = Matcher::new(&constraint);
            for &token in instance {
                let (accepted, time) =
                    on_this_thread(|| matcher.write_mask(mask).and_then(|()| matcher.accept(&[token])));
                let is_expected = self.expected.get(&index).is_none_or(|expected| expected == mask);
                if accepted? != 1 || !bitmask::contains(mask, token) || !is_expected {
                    bail!(WrongResult(format!(
                        "mask {index} differs under {:.200}",
                        json!(self.constraint).to_string()
                    )));
                }
                self.masks_us[index] = self.masks_us[index].min(time);
                index += 1;
            }
        }
        Ok(())
    }
}

/// A job for each schema that the oracle takes.
fn jobs(file: &Path, tokens: &[Hex], eos: &[Token]) -> Result<Vec<Job>> {
    let empty = ConstraintSpec::Regex { pattern: String::new() };
    let first = Constraint::compile(&empty, tokens.len(), eos, Some(tokens))?;
    let ids = HashMap::from_iter(tokens.iter().map(|token| &token.0[..]).zip(0..));
    let longest = tokens.iter().map(|token| token.0.len()).max().unwrap_or(0);
    let (mut jobs, mut seen) = (Vec::new(), 0);
    for group in Deserializer::from_str(&logitmus_protocol::file::read(file)?).into_iter() {
        let Group { schema, tests } = group?;
        let constraint = ConstraintSpec::JsonSchema { schema };
        let compiled =
            Constraint::compile_with(&constraint, tokens.len(), eos, Some(tokens), first.vocabulary());
        let Ok(oracle) = compiled else { continue };
        let (instances, expected, masks_us) = Default::default();
        let mut job = Job { constraint, instances, expected, compile_us: f64::INFINITY, masks_us };
        for test in tests.iter().filter(|test| test.valid) {
            let instance = split(test.data.to_string().as_bytes(), &ids, longest)?;
            let after = |count| oracle.accept(oracle.start(), "instance", &instance[..count]);
            if !after(instance.len()).is_ok_and(|state| oracle.is_member(&state)) {
                continue;
            }
            for count in 0..instance.len() {
                if seen % CHECKED_ONE_IN == 0 {
                    let expected = bitmask::from_tokens(tokens.len(), oracle.allowed(&after(count)?));
                    job.expected.insert(job.masks_us.len(), expected);
                }
                job.masks_us.push(f64::INFINITY);
                seen += 1;
            }
            job.instances.push(instance);
        }
        jobs.push(job);
    }
    ensure!(seen > 0, "there is no schema with a valid instance that the oracle accepts");
    Ok(jobs)
}

/// Longest token first.
pub(super) fn split(mut text: &[u8], ids: &HashMap<&[u8], Token>, longest: usize) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some(byte) = text.first() {
        let found = (1..=longest.min(text.len())).rev().find_map(|end| Some((ids.get(&text[..end])?, end)));
        let (&token, end) = found.with_context(|| format!("no token spells the byte {byte:#04x}"))?;
        tokens.push(token);
        text = &text[end..];
    }
    Ok(tokens)
}

/// In microseconds of this thread's processor time, since a sum has no median to hide another process behind.
fn on_this_thread<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = thread_time();
    (work(), micros(thread_time() - started))
}

#[cfg(unix)]
fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(not(unix))]
fn thread_time() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed()
}
