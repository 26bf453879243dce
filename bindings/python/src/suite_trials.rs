//! The suite's cases, put to an adapter in this process. `logitmus/pytest_trials.py` is their interface.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use logitmus_fixtures::Case;
use logitmus_protocol::file::FileError;
use logitmus_protocol::{Reply, Request, wire};
use logitmus_suite::baseline::Baseline;
use logitmus_suite::expected::{self, Commands, Expected, TestResult};
use logitmus_suite::link::{Breakdown, ErrorKind, Link};
use logitmus_suite::runner::Runner;
use pyo3::prelude::*;
use serde_json::Value;

use crate::suite::{read_profile, value_error};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cases, module)?)?;
    module.add_class::<Expectation>()?;
    module.add_class::<CaseRunner>()
}

fn corpus() -> PyResult<&'static [Case]> {
    static CORPUS: LazyLock<Result<Vec<Case>, FileError>> = LazyLock::new(logitmus_fixtures::embedded);
    CORPUS.as_deref().map_err(value_error)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The id of each case, and whether it is one of the largest.
#[pyfunction]
fn cases(py: Python<'_>) -> PyResult<Vec<(&'static str, bool)>> {
    Ok(py.detach(corpus)?.iter().map(|case| (case.id.as_str(), case.scale)).collect())
}

/// No failure, or those of a baseline.
#[pyclass(frozen, module = "logitmus._native")]
struct Expectation {
    expected: Expected,
    /// Why the baseline is out of date, if it names cases that do not exist.
    #[pyo3(get)]
    stale: Option<String>,
}

#[pymethods]
impl Expectation {
    #[new]
    fn new(py: Python<'_>, baseline: Option<PathBuf>) -> PyResult<Self> {
        let Some(path) = baseline else { return Ok(Self { expected: Expected::NoFailure, stale: None }) };
        py.detach(|| {
            let baseline = Baseline::read(&path).map_err(value_error)?;
            let stale = expected::stale_entries(&baseline, &path, corpus()?);
            Ok(Self { expected: Expected::Baseline(Box::new(baseline)), stale })
        })
    }
}

/// An exception that an adapter does not turn into a reply, such as `KeyboardInterrupt`. It waits here while the
/// runner finishes its case, and the adapter is asked nothing more.
#[derive(Clone, Default)]
struct Escaped(Arc<Mutex<Option<PyErr>>>);

impl Escaped {
    fn has_happened(&self) -> bool {
        lock(&self.0).is_some()
    }

    fn raise(&self) -> PyResult<()> {
        lock(&self.0).take().map_or(Ok(()), Err)
    }

    fn attempt<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Option<T> {
        if self.has_happened() {
            return None;
        }
        Python::attach(work).map_err(|exception| *lock(&self.0) = Some(exception)).ok()
    }
}

struct InProcess {
    /// From a request's line to the reply's.
    answer: Py<PyAny>,
    escaped: Escaped,
}

impl Link for InProcess {
    fn ask(&mut self, request: &Request) -> Result<Reply, Breakdown> {
        let (id, lost) = (Value::from("0"), |message| Breakdown { kind: ErrorKind::Lost, message });
        let line = wire::line(&id, request);
        let reply = self.escaped.attempt(|py| self.answer.bind(py).call1((line,))?.extract::<String>());
        let reply = reply.ok_or_else(|| lost("the adapter was interrupted".into()))?;
        wire::parse_reply(reply.as_bytes(), &id, request)
            .map_err(|cause| lost(format!("the engine sent a line that is no reply: {cause}")))
    }
}

/// An adapter after its handshake. It is called on the caller's thread.
#[pyclass(frozen, module = "logitmus._native")]
struct CaseRunner {
    runner: Mutex<Runner>,
    escaped: Escaped,
}

#[pymethods]
impl CaseRunner {
    #[new]
    fn new(py: Python<'_>, answer: Py<PyAny>, profile: Option<&str>) -> PyResult<Self> {
        let (profile, escaped) = (profile.map(read_profile).transpose()?, Escaped::default());
        let runner = py.detach(|| Runner::greet(InProcess { answer, escaped: escaped.clone() }, profile));
        escaped.raise()?;
        Ok(Self { runner: Mutex::new(runner.map_err(value_error)?), escaped })
    }

    /// Gives pytest's word for the outcome, and the reason.
    fn run(
        &self,
        py: Python<'_>,
        id: &str,
        expectation: &Expectation,
        repeat: &str,
        write_baseline: &str,
    ) -> PyResult<(&'static str, String)> {
        let case = corpus()?.iter().find(|case| case.id == id);
        let case = case.ok_or_else(|| value_error(format_args!("there is no case {id}")))?;
        let commands = Commands { repeat, write_baseline };
        let result = py.detach(|| expectation.expected.weigh(case, &mut lock(&self.runner), &commands));
        self.escaped.raise()?;
        Ok(match result {
            TestResult::Passed => ("passed", String::new()),
            TestResult::Unsupported(why) => ("skipped", why),
            TestResult::KnownFailure(why) => ("xfailed", why),
            TestResult::Failed(why) => ("failed", why),
        })
    }

    /// Gives what the baseline's author should look at. After an interrupt, nothing is written.
    fn write_baseline(&self, py: Python<'_>, path: PathBuf, ids: Vec<String>) -> PyResult<Vec<String>> {
        let (corpus, ids) = (corpus()?, HashSet::<String>::from_iter(ids));
        let go_on =
            || self.escaped.attempt(|py| py.check_signals()).ok_or_else(|| anyhow::anyhow!("interrupted"));
        let is_selected = |case: &Case| ids.contains(&case.id);
        let news = py
            .detach(|| expected::write_baseline(&path, &mut lock(&self.runner), corpus, is_selected, go_on));
        self.escaped.raise()?;
        news.map_err(value_error)
    }
}
