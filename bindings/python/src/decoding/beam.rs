//! Beam search.

use std::sync::Arc;

use logitmus_bindings::{self as core, BeamOutputs, BeamSettings, Error, Exclusive, Kind, Memory, Token};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::constraint::{Constraint, Vocabulary};
use super::errors::{OrRaise, exception, released};
use super::input::Input;
use super::output::View;
use super::stream::{self, Queue};
use super::values;

/// A finished sequence.
#[pyclass(frozen, eq, get_all, module = "logitmus")]
#[derive(PartialEq)]
pub(super) struct Hypothesis {
    /// The generated tokens, without the prompt.
    tokens: Vec<Token>,
    score: f32,
    /// Why it ended: "eos", "stop" or "length".
    finish: String,
}

#[pymethods]
impl Hypothesis {
    #[new]
    fn new(tokens: Vec<Token>, score: f32, finish: String) -> Self {
        Self { tokens, score, finish }
    }

    /// For `pickle` and `copy`.
    fn __getnewargs__(&self) -> (Vec<Token>, f32, String) {
        (self.tokens.clone(), self.score, self.finish.clone())
    }

    fn __repr__(&self) -> String {
        format!("Hypothesis(tokens={:?}, score={:?}, finish='{}')", self.tokens, self.score, self.finish)
    }
}

/// A batch of beam searches over the caller's logits. Row r is slot r % beam_width of prompt r // beam_width.
///
/// A prompt's live beams are in its first slots, best first. An empty slot has token 0 and is its own parent.
///
/// The other settings are those of a `beam_search` request: `num_return`, `min_new_tokens`, `length_penalty`,
/// `early_stopping`, `eos`, `stop_sequences`, `stop_strings` and `processors`; and `profile` and `threads`.
/// Stop strings need `vocabulary`. `eos` defaults to the constraint's ids, or else the vocabulary's.
#[pyclass(frozen, module = "logitmus")]
pub(super) struct BeamStepper {
    search: Arc<Exclusive<core::BeamStepper>>,
    outputs: BeamOutputs,
    memory: Memory,
    /// The number of prompts times the width.
    #[pyo3(get)]
    rows: usize,
}

#[pymethods]
impl BeamStepper {
    #[new]
    #[pyo3(signature = (
        prompts, *, vocab_size, beam_width, max_new_tokens, constraint = None, vocabulary = None, device = None,
        **settings
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        prompts: &Bound<'_, PyAny>,
        vocab_size: i64,
        beam_width: i64,
        max_new_tokens: i64,
        constraint: Option<&Constraint>,
        vocabulary: Option<&Vocabulary>,
        device: Option<&Bound<'_, PyAny>>,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let py = prompts.py();
        let mut all = BeamSettings::new(
            values::natural(py, "vocab_size", vocab_size)?,
            values::natural(py, "beam_width", beam_width)?,
            values::natural(py, "max_new_tokens", max_new_tokens)?,
        );
        (all.constraint, all.vocabulary) =
            (constraint.map(|it| it.0.clone()), vocabulary.map(|it| it.0.clone()));
        for (name, value) in settings.iter().flat_map(|settings| settings.iter()) {
            let name = name.to_string();
            if !value.is_none() || !BeamSettings::NAMES.contains(&&*name) {
                all.set(&name, &values::json(&name, &value)?).or_raise(py)?;
            }
        }
        let (prompts, device) = (values::sequences("prompts", prompts)?, stream::device(py, device)?);
        let search = released(py, || core::BeamStepper::new(&all, &prompts.to_lists(), device))?;
        let (outputs, memory, rows) = (search.outputs(), search.device().memory(), search.rows());
        Ok(Self { search: Exclusive::new("BeamStepper", search).into(), outputs, memory, rows })
    }

    /// Takes one step of each search that has not ended. On CUDA it only queues kernels, so a graph can capture it.
    ///
    /// `logits` is [rows, vocab_size], or [rows, positions, vocab_size], of which the last position is read. They are
    /// not changed, and only the rows of live beams are read. NaN or +inf ends its prompt's search: see `results`.
    #[pyo3(signature = (logits, *, stream = None))]
    fn step(&self, logits: &Bound<'_, PyAny>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let py = logits.py();
        let queue = Queue::of(py, self.memory, stream)?;
        let input = Input::borrow("logits", logits, queue)?;
        let logits = input.array();
        // SAFETY: `input` holds the memory. On CUDA it is freed in the order of the stream, as after any kernel.
        released(py, || unsafe { self.search.enter()?.step(&logits, queue.stream()) })
    }

    /// Starts afresh with the same prompts.
    #[pyo3(signature = (*, stream = None))]
    fn reset(&self, py: Python<'_>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let queue = Queue::of(py, self.memory, stream)?;
        released(py, || self.search.enter()?.reset(queue.stream()))
    }

    /// Whether every search has ended. On CUDA it waits for the stream.
    #[pyo3(signature = (*, stream = None))]
    fn is_done(&self, py: Python<'_>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<bool> {
        let queue = Queue::of(py, self.memory, stream)?;
        released(py, || self.search.enter()?.is_done(queue.stream()))
    }

    /// The tokens that the beam in `row` has generated, or None if it is not live. On CUDA it waits for the stream.
    #[pyo3(signature = (row, *, stream = None))]
    fn history(
        &self,
        py: Python<'_>,
        row: i64,
        stream: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Option<Vec<Token>>> {
        let (row, queue) = (values::natural(py, "row", row)?, Queue::of(py, self.memory, stream)?);
        released(py, || self.search.enter()?.history(row, queue.stream()))
    }

    /// For each prompt, its best finished sequences so far. On CUDA it waits for the stream.
    ///
    /// If an error ended a prompt's search, this raises it; with `return_exceptions`, it takes that prompt's place.
    #[pyo3(signature = (*, return_exceptions = false, stream = None))]
    fn results<'py>(
        &self,
        py: Python<'py>,
        return_exceptions: bool,
        stream: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (queue, results) = (Queue::of(py, self.memory, stream)?, PyList::empty(py));
        let hypothesis = |it: core::Hypothesis| Hypothesis {
            tokens: it.tokens,
            score: it.score,
            finish: it.finish.to_string(),
        };
        for result in released(py, || self.search.enter()?.results(queue.stream()))? {
            match result {
                Ok(found) => results.append(Vec::from_iter(found.into_iter().map(hypothesis)))?,
                Err(error) if return_exceptions => results.append(exception(py, error).into_value(py))?,
                Err(error) => return Err(exception(py, error)),
            }
        }
        Ok(results)
    }

    /// int32 [rows]: each beam's newest token, the model's next input.
    #[getter]
    fn tokens(&self) -> View {
        View::of(&self.search, &self.outputs.tokens)
    }

    /// int32 [rows]: the row that each beam continues. The KV cache must follow.
    #[getter]
    fn parents(&self) -> View {
        View::of(&self.search, &self.outputs.parents)
    }

    /// float32 [rows]: each beam's sum of log-probabilities, or -inf in an empty slot.
    #[getter]
    fn sums(&self) -> View {
        View::of(&self.search, &self.outputs.sums)
    }

    /// int32 [prompts]: the steps that each search has taken.
    #[getter]
    fn steps(&self) -> View {
        View::of(&self.search, &self.outputs.steps)
    }

    /// int32 [prompts]: how many beams are live; none once a search has ended.
    #[getter]
    fn live_counts(&self) -> View {
        View::of(&self.search, &self.outputs.live_counts)
    }

    /// int32 [rows, max_new_tokens]: the row that cached each of a beam's positions. Only CUDA keeps it.
    #[getter]
    fn cache_indirection(&self, py: Python<'_>) -> PyResult<View> {
        let lacking = || Error::at(Kind::Unsupported, "cache_indirection", "only a search on CUDA keeps it");
        Ok(View::of(&self.search, self.outputs.cache_indirection.as_ref().ok_or_else(lacking).or_raise(py)?))
    }

    #[getter]
    fn device(&self) -> String {
        self.memory.to_string()
    }
}
