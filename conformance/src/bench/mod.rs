//! `logitmus bench`. A workload holds inputs and the oracle's results, a [`Subject`] runs it on one backend,
//! and `measure.rs` checks and times any pair of them.

mod beams;
mod cpu;
mod cuda;
mod host;
mod measure;
mod memory;
mod oracle;
mod report;
mod rows;
mod sampling;
mod schemas;
#[cfg(test)]
mod tests;
mod trees;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use logitmus_cuda::Device;
use logitmus_protocol::Constraint;
use logitmus_text::Vocabulary;

use crate::builtin::Builtin;
use beams::{BeamWorkload, LiveBeam};
use measure::WrongResult;
use report::{Report, Setting};
use rows::Work;
use sampling::{SampleRun, SampleWorkload};
use trees::{Tokens, TreeShape, TreeWorkload};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The backend to time
    #[arg(long, value_name = "NAME")]
    backend: Builtin,
    /// How many threads the cpu backend uses, and the data movement that it is compared with [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Take only rows whose name matches, such as 'beam-step/*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Add the catalogues of 10 million ids, which need 2 GB; so does a filter that starts with 'catalogue' or 'retrieval'
    #[arg(long)]
    scale: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// A tokenizer.json, which adds tree rows over its vocabulary
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,
    /// JSON Schemas and their instances, a group a line, which add the row schemas/tokenizer for the cpu backend
    #[arg(long, value_name = "FILE", requires = "tokenizer")]
    schemas: Option<PathBuf>,
    /// The instruction set of the cpu backend's beam step, such as AVX2 [default: the widest]
    #[arg(long, value_name = "NAME")]
    instruction_set: Option<String>,
    /// Write each row's inputs and expected result into this folder, for timing other programs on them
    #[arg(long, value_name = "DIR")]
    save_inputs: Option<PathBuf>,
}

/// A backend, as the benchmark drives it through its public interface.
trait Subject {
    /// A constraint in the form that its beam search takes.
    type Trie;

    fn setting(&self) -> Setting;
    fn prepare(&self, trie: Constraint) -> Result<Self::Trie>;
    fn beams<'a>(
        &self,
        workload: &'a BeamWorkload,
        trie: Option<Self::Trie>,
    ) -> Result<Box<dyn BeamRun + 'a>>;

    fn trees<'a>(&self, workload: &'a TreeWorkload) -> Result<Box<dyn TreeRun + 'a>>;

    fn sampling(&self, _: &SampleWorkload) -> Result<Box<dyn SampleRun>> {
        bail!("only the cuda backend has a sampler to time")
    }
}

/// A batch of searches. Each call times itself, since only a backend knows which clock sees its work.
trait BeamRun {
    fn reset(&mut self) -> Result<()>;
    /// Takes the next step, whose index counts from 0, on [`BeamWorkload::window`].
    fn step(&mut self, index: usize) -> Result<Duration>;
    /// Merely reads the logits of that step.
    fn floor(&mut self, index: usize) -> Result<Duration>;
    /// Those of each prompt in turn, best first.
    fn live(&self) -> Result<Vec<LiveBeam>>;
    /// What it holds beyond the logits and the constraint, if that is not on the heap.
    fn device_bytes(&self) -> Option<usize> {
        None
    }
}

/// One batch of trees.
trait TreeRun {
    /// How long it took from the pattern and the vocabulary to a masker.
    fn compile_time(&self) -> Duration;
    fn traverse(&mut self) -> Result<Duration>;
    /// Merely writes as many words. It may overwrite the masks.
    fn floor(&mut self) -> Result<Duration>;
    /// `[trees × nodes][words]`.
    fn masks(&self) -> Result<Vec<u32>>;
}

/// Times the chosen rows, and prints them.
pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let is_cpu = arguments.backend == Builtin::Cpu;
    ensure!(is_cpu || arguments.instruction_set.is_none(), "--instruction-set is only for --backend cpu");
    ensure!(is_cpu || arguments.schemas.is_none(), "--schemas is only for --backend cpu");
    let outcome = match arguments.backend {
        Builtin::Oracle => run_on(&oracle::PlainOracle, arguments),
        Builtin::Cpu => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let threads = arguments.threads.map_or(cores, usize::from);
            run_on(&cpu::Cpu::new(threads, arguments.instruction_set.as_deref())?, arguments)
        }
        Builtin::Cuda => {
            let device = Device::gpu(0).context("the cuda backend needs a GPU")?;
            run_on(&cuda::Cuda::new(device, cuda::SPARE_BYTES)?, arguments)
        }
        Builtin::CudaEmulator => {
            bail!("cuda-emulator cannot be timed: how long emulation takes says nothing of a GPU")
        }
    };
    match outcome {
        Err(error) if error.is::<WrongResult>() => {
            eprintln!("logitmus: {error:#}");
            Ok(ExitCode::FAILURE)
        }
        other => other.map(|()| ExitCode::SUCCESS),
    }
}

fn run_on(subject: &impl Subject, arguments: &Arguments) -> Result<()> {
    let can_run = |work: &Work| match work {
        Work::Sampling(_) => arguments.backend == Builtin::Cuda,
        Work::Trees(TreeShape { tokens: Tokens::OfTokenizer, .. }) if arguments.tokenizer.is_none() => false,
        Work::Beams(_) | Work::Trees(_) => true,
        Work::Schemas => arguments.schemas.is_some(),
    };
    let rows = rows::select(&arguments.filter, arguments.scale, can_run)?;
    let read = |file: &PathBuf| {
        Vocabulary::from_tokenizer_json(&logitmus_protocol::file::read(file)?)
            .with_context(|| file.display().to_string())
    };
    let tokenizer = arguments.tokenizer.as_ref().map(read).transpose()?;
    if let Some(folder) = &arguments.save_inputs {
        std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    }

    let mut report = Report::new(arguments.backend.name(), subject.setting());
    let mut table: Box<dyn Write> =
        if arguments.json { Box::new(io::sink()) } else { Box::new(io::stdout()) };
    writeln!(table, "{report}")?;
    for (name, work) in rows {
        let save_as = arguments.save_inputs.as_ref().map(|folder| folder.join(name.replace('/', "-")));
        let measured = match work {
            Work::Beams(shape) => measure::beams(subject, shape, save_as.as_deref()),
            Work::Trees(shape) => measure::trees(subject, shape, tokenizer.as_ref(), save_as.as_deref()),
            Work::Sampling(rows) => sampling::measure(subject, rows),
            Work::Schemas => {
                let (file, tokenizer) =
                    arguments.schemas.as_ref().zip(tokenizer.as_ref()).expect("the row can run");
                schemas::measure(file, tokenizer, save_as.as_deref())
            }
        };
        let measured = report::Row { name: name.clone(), ..measured.context(name)? };
        writeln!(table, "{measured}")?;
        report.results.push(measured);
    }
    if arguments.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    }
    Ok(())
}
