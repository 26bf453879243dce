//! What the benchmark prints.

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
    /// The median time to merely read the logits, or write the masks, on the same threads and buffer.
    pub floor_us: f64,
    /// How many times the median is of.
    pub samples: usize,
    /// What the floor reads or writes.
    pub bytes: usize,
    /// The median of each step of the search, from the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps_us: Vec<f64>,
    /// What the search holds between steps, beyond the logits and the constraint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<usize>,
    /// From unsorted ids to a trie that the backend can search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_us: Option<f64>,
    /// The whole process's peak resident memory while the trie was built, ids included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_peak_bytes: Option<usize>,
    /// From the constraint and the tokens' bytes to a masker. For schemas, the part of the total that is compiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compile_us: Option<f64>,
    /// The first traversal, in which the `cpu` backend works out the mask of each state that it meets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_call_us: Option<f64>,
    /// For schemas: indexing the vocabulary, which is not part of the total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_us: Option<f64>,
    /// For schemas: the 99th percentile of a mask with its accept.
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
