//! Vocabularies, and the constraints that are compiled for them.

use std::path::PathBuf;

use logitmus_bindings::{self as core, ConstraintSpec, Token, limits, parse_json};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::errors::{OrRaise, released};
use super::stream::{self, Queue};
use super::values::{self, wrong_type};

/// A model's tokens, and the ids that end a sequence.
///
/// `tokens` is a `tokenizers.Tokenizer`, a fast tokenizer of transformers, the path of a `tokenizer.json` or of its
/// folder, or each token's bytes. For a trie, the number of ids is enough. `size` is the length of the model's rows
/// of logits, if that is not the tokenizer's size.
#[pyclass(frozen, module = "logitmus")]
pub(super) struct Vocabulary(pub core::Vocabulary);

#[pymethods]
impl Vocabulary {
    #[new]
    #[pyo3(signature = (tokens, eos, *, size = None))]
    fn new(
        py: Python<'_>,
        tokens: &Bound<'_, PyAny>,
        eos: &Bound<'_, PyAny>,
        size: Option<i64>,
    ) -> PyResult<Self> {
        let eos = &values::tokens("eos", eos)?;
        let size = size.map(|size| values::natural(py, "size", size)).transpose()?;
        let tokenizer = tokens.getattr_opt("backend_tokenizer")?.unwrap_or(tokens.clone());
        let vocabulary = if values::is_integer(tokens)? {
            let size = size.unwrap_or(values::natural(py, "tokens", tokens.extract()?)?);
            released(py, || core::Vocabulary::of_size(size, eos))
        } else if tokens.is_instance_of::<PyString>() || tokens.hasattr("__fspath__")? {
            let path: PathBuf = tokens.extract()?;
            released(py, || core::Vocabulary::of_file(&path, size, eos))
        } else if tokenizer.hasattr("to_str")? {
            let json: String = tokenizer.call_method0("to_str")?.extract()?;
            released(py, || core::Vocabulary::of_tokenizer(&json, size, eos))
        } else {
            let tokens = bytes_of_each(tokens)?;
            released(py, || core::Vocabulary::of_tokens(tokens, size, eos))
        };
        vocabulary.map(Self)
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    #[getter]
    fn eos(&self) -> &[Token] {
        self.0.eos()
    }
}

fn bytes_of_each(tokens: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
    let needed = "a fast tokenizer, a path, a list of bytes or a number of ids";
    if tokens.hasattr("convert_ids_to_tokens")? {
        return Err(wrong_type("tokens", tokens, needed));
    }
    let each = values::items("tokens", tokens, needed)?.enumerate().map(|(index, token)| {
        limits::check("tokens", &[index + 1], limits::VOCAB_SIZE).or_raise(tokens.py())?;
        let token = token?;
        let bytes = token
            .cast::<PyBytes>()
            .map_err(|_| wrong_type(format_args!("tokens[{index}]"), &token, "bytes"))?;
        Ok(bytes.as_bytes().into())
    });
    each.collect()
}

/// The sequences that may be generated. Any number of searches, matchers, threads and devices may share one.
///
/// With `after`, any tokens may come up to the first occurrence of those ids, and the constraint holds from there.
#[pyclass(frozen, module = "logitmus")]
pub(super) struct Constraint(pub core::Constraint);

fn marker(after: Option<&Bound<'_, PyAny>>) -> PyResult<Option<Vec<Token>>> {
    after.map(|after| values::tokens("after", after)).transpose()
}

impl Constraint {
    fn of(
        spec: ConstraintSpec,
        vocabulary: &Bound<'_, Vocabulary>,
        after: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (py, vocabulary, marker) = (vocabulary.py(), &vocabulary.get().0, marker(after)?);
        released(py, || core::Constraint::compile(spec, vocabulary, marker)).map(Self)
    }
}

#[pymethods]
impl Constraint {
    /// A catalogue: the rows of a matrix of integers, or lists of ids. None holds an EOS id.
    #[staticmethod]
    #[pyo3(signature = (ids, vocabulary, *, after = None))]
    fn trie(
        ids: &Bound<'_, PyAny>,
        vocabulary: &Vocabulary,
        after: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (members, marker) = (values::sequences("ids", ids)?, marker(after)?);
        released(ids.py(), || core::Constraint::trie(&members, &vocabulary.0, marker)).map(Self)
    }

    /// The texts that match a regular expression as a whole.
    #[staticmethod]
    #[pyo3(signature = (pattern, vocabulary, *, after = None))]
    fn regex(
        pattern: String,
        vocabulary: &Bound<'_, Vocabulary>,
        after: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        Self::of(ConstraintSpec::Regex { pattern }, vocabulary, after)
    }

    /// The texts of a grammar in GBNF.
    #[staticmethod]
    #[pyo3(signature = (gbnf, vocabulary, *, after = None))]
    fn grammar(
        gbnf: String,
        vocabulary: &Bound<'_, Vocabulary>,
        after: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        Self::of(ConstraintSpec::Grammar { gbnf }, vocabulary, after)
    }

    /// The JSON texts that are valid under a schema, which is a dict or its text.
    #[staticmethod]
    #[pyo3(signature = (schema, vocabulary, *, after = None))]
    fn json_schema(
        schema: &Bound<'_, PyAny>,
        vocabulary: &Bound<'_, Vocabulary>,
        after: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let is_text = schema.is_instance_of::<PyString>();
        let text = if is_text { schema.extract()? } else { values::json_text("schema", schema)? };
        let schema = parse_json("schema", &text).or_raise(schema.py())?;
        Self::of(ConstraintSpec::JsonSchema { schema }, vocabulary, after)
    }

    /// A constraint of any kind, written as in a request: `{"kind": "automaton", ...}`.
    #[staticmethod]
    fn compile(spec: &Bound<'_, PyAny>, vocabulary: &Vocabulary) -> PyResult<Self> {
        let value = values::json("constraint", spec)?;
        released(spec.py(), || core::Constraint::of_json(&value, &vocabulary.0)).map(Self)
    }

    /// Writes a trie, with its vocabulary size and EOS ids, as a catalogue. An old file is replaced as a whole.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        released(py, || self.0.save(&path))
    }

    /// Reads a catalogue, and checks its version and all of its content.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        released(py, || core::Constraint::load(&path)).map(Self)
    }

    /// As `load`, but processes that map one file share its memory. Nothing but `save` may change the file meanwhile.
    #[staticmethod]
    fn map(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        // SAFETY: the caller keeps the file as it is, as with Python's own `mmap`.
        released(py, || unsafe { core::Constraint::map(&path) }).map(Self)
    }

    /// Frees the stacks of a grammar on a GPU that no `BeamStepper` or `Matchers` needs, waits for the stream, and
    /// says how many are left. No other thread or stream may be using the constraint on that device meanwhile.
    #[pyo3(signature = (device, *, stream = None))]
    fn collect_states(
        &self,
        device: &Bound<'_, PyAny>,
        stream: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<usize> {
        let py = device.py();
        let device = stream::device(py, Some(device))?;
        let queue = Queue::of(py, device.memory(), stream)?;
        // SAFETY: the caller orders its streams, as with any CUDA library. A kernel stays in bounds on any state.
        released(py, || unsafe { self.0.collect_states(&device, queue.stream()) })
    }

    #[getter]
    fn vocab_size(&self) -> usize {
        self.0.vocab_size()
    }

    #[getter]
    fn eos(&self) -> &[Token] {
        self.0.eos()
    }

    /// The 32-bit words of one mask. Token t is bit t % 32 of word t // 32.
    #[getter]
    fn mask_words(&self) -> usize {
        self.0.mask_words()
    }

    /// For `pickle` and `copy`.
    fn __reduce__(&self) -> PyResult<()> {
        Err(PyTypeError::new_err(
            "a Constraint cannot be pickled or copied. Threads can share one. In another process, compile it again, \
             or `map` a trie that `save` wrote",
        ))
    }
}
