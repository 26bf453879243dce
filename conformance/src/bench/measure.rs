//! Checks a backend's result against the oracle's, then times it and its floor in turns.
//!
//! A round is one search, one sampled batch, or eight traversals. A search's first step has one live beam, and does not
//! count. The floor of a retrieval reads the logits of its last three steps.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use logitmus_protocol::Constraint;
use logitmus_text::Vocabulary;

use super::beams::{BeamShape, BeamWorkload, EOS};
use super::report::Row;
use super::trees::{TreeShape, TreeWorkload};
use super::{BeamRun, Subject, memory};

/// How long a row is timed for, its floor included. Slow rows run over, to have enough rounds for a median.
const BUDGET: Duration = Duration::from_millis(600);
const LEAST_ROUNDS: usize = 5;
/// The traversals of a round. All but the first find the caches as a traversal left them, and not the floor.
const TRAVERSALS: usize = 8;

/// A backend disagrees with the oracle, so its time means nothing.
#[derive(Debug)]
pub(crate) struct WrongResult(pub String);

impl fmt::Display for WrongResult {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the result is wrong, so no time is given: {}", self.0)
    }
}

impl std::error::Error for WrongResult {}

pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let started = Instant::now();
    (work(), started.elapsed())
}

pub(crate) fn beams(subject: &impl Subject, shape: BeamShape, save_as: Option<&Path>) -> Result<Row> {
    let (mut row, mut ids, mut trie) = (Row::default(), Vec::new(), None);
    if let Some(catalogue) = shape.catalogue {
        let (built, peak) = memory::resident_peak(|| {
            ids = catalogue.draw(shape.vocab_size);
            timed(|| Constraint::trie_of_rows(&ids, catalogue.length, shape.vocab_size, &[EOS]))
        });
        (trie, row.build_us, row.build_peak_bytes) = (Some(built.0?), Some(micros(built.1)), peak);
    }
    let workload = BeamWorkload::new(shape, &mut trie)?;
    save_as.map(|stem| workload.save(stem, &ids)).transpose()?;
    let (trie, prepare_time) = timed(|| trie.map(|trie| subject.prepare(trie)).transpose());
    row.build_us = row.build_us.map(|build| build + micros(prepare_time));

    let (checked, heap_bytes) = memory::heap_growth(|| {
        let mut run = subject.beams(&workload, trie?)?;
        check_steps(run.as_mut(), &workload).map(|times| (run, times))
    });
    let (mut run, first_times) = checked?;
    (row.memory_bytes, row.bytes) = (run.device_bytes().or(heap_bytes), workload.bytes());

    let steps = workload.expected.len();
    let (mut times, mut floors) = (vec![Vec::new(); steps], Vec::new());
    rounds(
        first_times,
        &mut run,
        |run| {
            run.reset()?;
            (0..steps).map(|index| run.step(index)).collect()
        },
        |run, round| {
            times.iter_mut().zip(round).for_each(|(times, time)| times.push(time));
            (1..steps).try_for_each(|index| run.floor(index).map(|time| floors.push(time)))
        },
    )?;

    row.steps_us = times.iter().map(|times| median(times.clone())).collect();
    if shape.prompts > 1 {
        // A batch is a retrieval, which is judged by its whole search.
        let totals = Vec::from_iter(
            (0..times[0].len()).map(|round| times.iter().map(|it| it[round]).sum::<Duration>()),
        );
        let floor_us = median(floors.chunks(steps - 1).map(|round| round.iter().sum()).collect());
        let bytes = row.bytes * (steps - 1);
        return Ok(Row { samples: totals.len(), median_us: median(totals), floor_us, bytes, ..row });
    }
    // The first step has one live beam. Of the others, a trie is judged by its slowest depth.
    let slowest = (1..steps).max_by(|&left, &right| row.steps_us[left].total_cmp(&row.steps_us[right]));
    let samples = slowest
        .filter(|_| shape.catalogue.is_some())
        .map_or_else(|| times[1..].concat(), |depth| times[depth].clone());
    Ok(Row { samples: samples.len(), median_us: median(samples), floor_us: median(floors), ..row })
}

pub(crate) fn trees(
    subject: &impl Subject,
    shape: TreeShape,
    tokenizer: Option<&Vocabulary>,
    save_as: Option<&Path>,
) -> Result<Row> {
    let workload = TreeWorkload::new(shape, tokenizer)?;
    save_as.map(|stem| workload.save(stem)).transpose()?;
    let mut run = subject.trees(&workload)?;
    let check = |masks: Vec<u32>| match first_difference(&masks, &workload.expected) {
        Some(word) => Err(WrongResult(format!("the mask of node {} differs", word / workload.words()))),
        None => Ok(()),
    };
    let first_call = run.traverse()?;
    check(run.masks()?)?;
    if first_call < BUDGET {
        // A later call may take another path, since a masker may keep what it has worked out.
        run.floor()?;
        run.traverse()?;
        check(run.masks()?)?;
    }

    let (mut times, mut floors) = (Vec::new(), Vec::new());
    rounds(
        vec![first_call],
        &mut run,
        |run| (0..TRAVERSALS).map(|_| run.traverse()).collect(),
        |run, round| {
            times.extend(round);
            (0..TRAVERSALS).try_for_each(|_| run.floor().map(|time| floors.push(time)))
        },
    )?;
    Ok(Row {
        samples: times.len(),
        median_us: median(times),
        floor_us: median(floors),
        bytes: size_of_val(workload.expected.as_slice()),
        compile_us: Some(micros(run.compile_time())),
        first_call_us: Some(micros(first_call)),
        ..Row::default()
    })
}

/// Hands `record` the times of one `round` after another. Where the round that was `checked` took over
/// twice the budget, as the oracle's does, it is the only one.
pub(super) fn rounds<Run>(
    checked: Vec<Duration>,
    run: &mut Run,
    round: impl Fn(&mut Run) -> Result<Vec<Duration>>,
    mut record: impl FnMut(&mut Run, Vec<Duration>) -> Result<()>,
) -> Result<()> {
    if checked.iter().sum::<Duration>() > 2 * BUDGET {
        return record(run, checked);
    }
    let started = Instant::now();
    for _ in (0..).take_while(|&done| done < LEAST_ROUNDS || started.elapsed() < BUDGET) {
        let times = round(run)?;
        record(run, times)?;
    }
    Ok(())
}

fn check_steps(run: &mut dyn BeamRun, workload: &BeamWorkload) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    run.reset()?;
    for (index, expected) in workload.expected.iter().enumerate() {
        times.push(run.step(index)?);
        let seen = run.live()?;
        if let Some(rank) = first_difference(&seen, expected) {
            let (seen, expected) = (seen.get(rank), expected.get(rank));
            bail!(WrongResult(format!(
                "after step {}, beam {rank} is {seen:?}, and the oracle's {expected:?}",
                index + 1
            )));
        }
    }
    Ok(times)
}

pub(super) fn first_difference<T: PartialEq>(seen: &[T], expected: &[T]) -> Option<usize> {
    (seen != expected)
        .then(|| seen.iter().zip(expected).take_while(|(seen, expected)| seen == expected).count())
}

pub(super) fn median(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    micros((times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2)
}

pub(crate) fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
