//! What the benchmark prints. `docs/speed.md` explains each field.

use std::env::consts::{ARCH, OS};
use std::fmt;

use serde::Serialize;

use super::memory::proc_field;

/// What a backend runs on.
#[derive(Serialize)]
pub(crate) struct Setting {
    /// The vectors of a CPU, or the name of a GPU.
    pub instruction_set: String,
    pub threads: usize,
}

#[derive(Serialize)]
pub(crate) struct Report {
    backend: String,
    version: &'static str,
    machine: String,
    #[serde(flatten)]
    setting: Setting,
    build_profile: &'static str,
    pub results: Vec<Row>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Row {
    pub name: String,
    pub median_us: f64,
    pub floor_us: f64,
    pub samples: usize,
    pub bytes: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps_us: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_peak_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compile_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_call_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask_p99_us: Option<f64>,
}

impl Report {
    pub(crate) fn new(backend: String, setting: Setting) -> Self {
        let processor = proc_field("/proc/cpuinfo", "model name").map(|name| name + ", ").unwrap_or_default();
        Self {
            backend,
            version: env!("CARGO_PKG_VERSION"),
            machine: format!("{processor}{ARCH} {OS}"),
            setting,
            build_profile: if cfg!(debug_assertions) { "dev" } else { "release" },
            results: Vec::new(),
        }
    }
}

/// The head of the table. Rows follow as they are measured.
impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { backend, machine, build_profile, setting: Setting { instruction_set, threads }, .. } =
            self;
        writeln!(
            formatter,
            "{backend} on {machine}; {instruction_set}; threads: {threads}; {build_profile} build\n"
        )?;
        write!(formatter, "{:30} {:>11} {:>10} {:>8}", "row", "median µs", "floor µs", "× floor")
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, median_us, floor_us, .. } = self;
        let time = |what: &str, micros: Option<f64>| Some(format!("{what} {:.2} ms", micros? / 1e3));
        let size = |what: &str, bytes: Option<usize>| Some(format!("{what} {:.2} MB", bytes? as f64 / 1e6));
        let notes = [
            size("memory", self.memory_bytes),
            time("build", self.build_us),
            size("process peak", self.build_peak_bytes),
            time("compile", self.compile_us),
            time("first call", self.first_call_us),
            time("vocabulary", self.index_us),
            self.mask_p99_us.map(|micros| format!("99th percentile of a mask {micros:.1} µs")),
        ];
        let notes = Vec::from_iter(notes.into_iter().flatten()).join(", ");
        write!(formatter, "{name:30} {median_us:11.1} {floor_us:10.1} {:8.2}  {notes}", median_us / floor_us)
    }
}
