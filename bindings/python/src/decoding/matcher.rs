//! Matchers.

use std::sync::Arc;

use logitmus_bindings::{self as core, Exclusive, Memory, Output};
use pyo3::prelude::*;

use super::constraint::Constraint;
use super::errors::{OrRaise, released};
use super::input::Input;
use super::output::View;
use super::stream::{self, Queue};
use super::values;

/// Follows one sequence through a constraint, on the CPU.
#[pyclass(frozen, module = "logitmus")]
pub(super) struct Matcher(pub Exclusive<core::Matcher>);

impl Matcher {
    fn of(matcher: core::Matcher) -> Self {
        Self(Exclusive::new("Matcher", matcher))
    }
}

#[pymethods]
impl Matcher {
    #[new]
    fn new(constraint: &Constraint) -> Self {
        Self::of(core::Matcher::new(&constraint.0))
    }

    /// Accepts a token, or tokens in order up to the first that is not allowed, and says how many.
    fn accept(&self, tokens: &Bound<'_, PyAny>) -> PyResult<usize> {
        let ids = values::integers("tokens", tokens)?;
        released(tokens.py(), || self.0.enter()?.accept(&ids))
    }

    /// Undoes this many accepted tokens, of which an EOS is one. More than there are is an error.
    fn rollback(&self, py: Python<'_>, count: i64) -> PyResult<()> {
        let count = values::natural(py, "count", count)?;
        self.0.enter().or_raise(py)?.inner.rollback(count).or_raise(py)
    }

    /// Writes the tokens that may come next into `mask_words` words of int32 or uint32. After EOS there are none.
    fn write_mask(&self, mask: &Bound<'_, PyAny>) -> PyResult<()> {
        let input = Input::borrow("mask", mask, Queue::HOST)?;
        let array = input.array();
        // SAFETY: `input` holds the memory.
        released(mask.py(), || unsafe { self.0.enter()?.write_mask(&array) })
    }

    /// A matcher that goes on from here by itself, and can roll back as far.
    fn fork(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self::of(self.0.enter().or_raise(py)?.clone()))
    }

    /// How many tokens it has accepted and not rolled back.
    #[getter]
    fn accepted(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.0.enter().or_raise(py)?.inner.accepted())
    }

    /// Whether EOS is allowed now.
    fn may_end(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.enter().or_raise(py)?.inner.may_end())
    }

    /// Whether the sequence ended with EOS.
    fn has_ended(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.enter().or_raise(py)?.inner.has_ended())
    }
}

/// A batch of matchers on either device, each of which can undo its last `max_rollback` tokens.
///
/// On CUDA, `accept`, `rollback`, `reset` and `write_masks` only queue their work, so a graph can capture them.
#[pyclass(frozen, module = "logitmus")]
pub(super) struct Matchers {
    pub batch: Arc<Exclusive<core::Matchers>>,
    moved: Output,
    memory: Memory,
}

impl Matchers {
    fn call(
        &self,
        name: &'static str,
        array: &Bound<'_, PyAny>,
        stream: Option<&Bound<'_, PyAny>>,
        call: unsafe fn(&mut core::Matchers, &core::Array, core::Stream) -> core::Result<()>,
    ) -> PyResult<()> {
        let py = array.py();
        let queue = Queue::of(py, self.memory, stream)?;
        let input = Input::borrow(name, array, queue)?;
        let array = input.array();
        // SAFETY: `input` holds the memory. On CUDA it is freed in the order of the stream, as after any kernel.
        released(py, || unsafe { call(&mut *self.batch.enter()?, &array, queue.stream()) })
    }
}

#[pymethods]
impl Matchers {
    #[new]
    #[pyo3(signature = (constraint, count, *, max_rollback = 0, device = None))]
    fn new(
        py: Python<'_>,
        constraint: &Constraint,
        count: i64,
        max_rollback: i64,
        device: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (count, max_rollback) =
            (values::natural(py, "count", count)?, values::natural(py, "max_rollback", max_rollback)?);
        let device = stream::device(py, device)?;
        let batch = released(py, || core::Matchers::new(&constraint.0, count, max_rollback, device))?;
        let (moved, memory) = (batch.moved(), batch.device().memory());
        Ok(Self { batch: Exclusive::new("Matchers", batch).into(), moved, memory })
    }

    /// Each accepts its row of int64 [count, length], or [count], up to the first token that is not allowed, such as -1.
    #[pyo3(signature = (tokens, *, stream = None))]
    fn accept(&self, tokens: &Bound<'_, PyAny>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        self.call("tokens", tokens, stream, core::Matchers::accept)
    }

    /// Each undoes its number of tokens, from int32 [count], or on the CPU int64. If it remembers fewer, it undoes none.
    #[pyo3(signature = (counts, *, stream = None))]
    fn rollback(&self, counts: &Bound<'_, PyAny>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        self.call("counts", counts, stream, core::Matchers::rollback)
    }

    /// Puts one matcher, or several, back at the start with nothing to undo. The indices are on the CPU.
    #[pyo3(signature = (indices, *, stream = None))]
    fn reset(&self, indices: &Bound<'_, PyAny>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let py = indices.py();
        let (indices, queue) = (values::indices("indices", indices)?, Queue::of(py, self.memory, stream)?);
        released(py, || self.batch.enter()?.reset(&indices, queue.stream()))
    }

    /// Writes each matcher's mask into int32 or uint32 [count, mask_words].
    #[pyo3(signature = (masks, *, stream = None))]
    fn write_masks(&self, masks: &Bound<'_, PyAny>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        self.call("masks", masks, stream, core::Matchers::write_masks)
    }

    /// Waits for the stream, and raises if a matcher has passed a GPU's limits for a grammar.
    #[pyo3(signature = (*, stream = None))]
    fn check(&self, py: Python<'_>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let queue = Queue::of(py, self.memory, stream)?;
        released(py, || self.batch.enter()?.check(queue.stream()))
    }

    /// int32 [count]: how many tokens the last `accept` or `rollback` took or undid.
    #[getter]
    fn moved(&self) -> View {
        View::of(&self.batch, &self.moved)
    }

    #[getter]
    fn device(&self) -> String {
        self.memory.to_string()
    }
}
