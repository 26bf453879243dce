//! Draft trees.

use std::sync::Arc;

use logitmus_bindings::{self as core, Exclusive, Memory, Output, Profile, Roots, limits};
use pyo3::prelude::*;

use super::constraint::Constraint;
use super::errors::{OrRaise, released};
use super::input::Input;
use super::matcher::{Matcher, Matchers};
use super::output::View;
use super::stream::{self, Queue};
use super::values;

/// Finds the mask of every node of `trees` draft trees of `nodes` nodes each. `profile` says what dead rows hold.
#[pyclass(frozen, module = "logitmus")]
pub(super) struct TreeMasker {
    masker: Arc<Exclusive<core::TreeMasker>>,
    statuses: Output,
    memory: Memory,
}

#[pymethods]
impl TreeMasker {
    #[new]
    #[pyo3(signature = (constraint, trees, nodes, *, profile = None, device = None))]
    fn new(
        py: Python<'_>,
        constraint: &Constraint,
        trees: i64,
        nodes: i64,
        profile: Option<&Bound<'_, PyAny>>,
        device: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (trees, nodes) = (values::natural(py, "trees", trees)?, values::natural(py, "nodes", nodes)?);
        let profile = match profile {
            Some(given) => core::profile(&values::json("profile", given)?).or_raise(py)?,
            None => Profile::default(),
        };
        let device = stream::device(py, device)?;
        let masker = released(py, || core::TreeMasker::new(&constraint.0, trees, nodes, &profile, device))?;
        let (statuses, memory) = (masker.statuses(), masker.device().memory());
        Ok(Self { masker: Exclusive::new("TreeMasker", masker).into(), statuses, memory })
    }

    /// Writes one mask a node into int32 or uint32 [trees * nodes, mask_words], or [trees, nodes, mask_words].
    ///
    /// `roots` says where each root stands, and is not changed: `Matchers`, or on the CPU a `Matcher` for each tree.
    /// The three arrays are int64 [trees, nodes], or flat: each node's first child or -1, its next sibling or -1, and
    /// its token. Arrays that are no tree give rows that allow nothing: see `check`. On CUDA it only queues kernels.
    #[pyo3(signature = (roots, next_token, next_sibling, draft_tokens, masks, *, stream = None))]
    fn write_masks(
        &self,
        roots: &Bound<'_, PyAny>,
        next_token: &Bound<'_, PyAny>,
        next_sibling: &Bound<'_, PyAny>,
        draft_tokens: &Bound<'_, PyAny>,
        masks: &Bound<'_, PyAny>,
        stream: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let py = roots.py();
        let queue = Queue::of(py, self.memory, stream)?;
        let inputs = [
            Input::borrow("next_token", next_token, queue)?,
            Input::borrow("next_sibling", next_sibling, queue)?,
            Input::borrow("draft_tokens", draft_tokens, queue)?,
            Input::borrow("masks", masks, queue)?,
        ];
        let [arrays @ .., masks] = inputs.each_ref().map(Input::array);
        let write = |roots: Roots| {
            // SAFETY: `inputs` hold the memory. On CUDA it is freed in the order of the stream, as after any kernel.
            unsafe { self.masker.enter()?.write_masks(roots, arrays, &masks, queue.stream()) }
        };
        if let Ok(matchers) = roots.cast::<Matchers>() {
            let batch = &matchers.get().batch;
            return released(py, || write(Roots::Batch(&*batch.enter()?)));
        }
        let roots = each_root(roots)?;
        released(py, || write(roots))
    }

    /// Waits for the stream, and raises if a tree of the last call was malformed, or passed a GPU's limits.
    #[pyo3(signature = (*, stream = None))]
    fn check(&self, py: Python<'_>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let queue = Queue::of(py, self.memory, stream)?;
        released(py, || self.masker.enter()?.check(queue.stream()))
    }

    /// int32 [trees, nodes], after a call: 0 live, 1 rejected, 2 EOS, 3 cut off, 4 unreachable, 5 malformed,
    /// 6 over a limit.
    #[getter]
    fn statuses(&self) -> View {
        View::of(&self.masker, &self.statuses)
    }

    #[getter]
    fn device(&self) -> String {
        self.memory.to_string()
    }
}

fn each_root(roots: &Bound<'_, PyAny>) -> PyResult<Roots<'static>> {
    let py = roots.py();
    let state = |root: &Bound<'_, PyAny>| {
        let matcher =
            root.cast::<Matcher>().map_err(|_| values::wrong_type("roots: each", root, "a Matcher"))?;
        Ok(Roots::state_of(&*matcher.get().0.enter().or_raise(py)?))
    };
    if roots.is_instance_of::<Matcher>() {
        return Ok(Roots::Each(vec![state(roots)?]));
    }
    let each = values::items("roots", roots, "Matchers, or a Matcher for each tree")?.enumerate().map(
        |(index, root)| {
            limits::check("roots", &[index + 1], limits::SEQUENCES).or_raise(py)?;
            state(&root?)
        },
    );
    each.collect::<PyResult<_>>().map(Roots::Each)
}
