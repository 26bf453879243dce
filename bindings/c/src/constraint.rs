//! Vocabularies and constraints.

use std::ffi::{c_char, c_void};

use logitmus_bindings::{
    Constraint, ConstraintSpec, Element, Memory, Result, Sequences, Stream, Vocabulary, limits, parse_json,
};

use crate::arguments::{self, Matrix, create, free, give, list, lists, object, open, sequences, text};
use crate::status::{LogitmusStatus, guarded};

/// A model's tokens, and the ids that end a sequence.
pub struct LogitmusVocabulary(pub(crate) Vocabulary);

/// The sequences that may be generated. Any number of searches, matchers and devices may share one.
pub struct LogitmusConstraint(pub(crate) Constraint);

/// A vocabulary of `size` ids. `bytes` holds each token's `lengths[id]` bytes, end to end. For a trie, both may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_vocabulary_new(
    size: usize,
    bytes: *const u8,
    lengths: *const usize,
    eos: *const u32,
    eos_count: usize,
    out: *mut *mut LogitmusVocabulary,
) -> LogitmusStatus {
    create(out, || {
        limits::check("size", &[size], limits::VOCAB_SIZE)?;
        let eos = list("eos", eos, eos_count)?;
        let vocabulary = if bytes.is_null() && lengths.is_null() {
            Vocabulary::of_size(size, eos)
        } else {
            Vocabulary::of_tokens(lists("bytes", bytes, lengths, size)?.map(Vec::from).collect(), None, eos)
        };
        vocabulary.map(LogitmusVocabulary)
    })
}

/// Reads a Hugging Face tokenizer.json. `size` is the length of the model's rows of logits, or 0 for the tokenizer's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_vocabulary_load(
    path: *const c_char,
    size: usize,
    eos: *const u32,
    eos_count: usize,
    out: *mut *mut LogitmusVocabulary,
) -> LogitmusStatus {
    create(out, || {
        let (size, eos) = (Some(size).filter(|&size| size > 0), list("eos", eos, eos_count)?);
        Vocabulary::of_file(arguments::path(path)?, size, eos).map(LogitmusVocabulary)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_vocabulary_free(vocabulary: *mut LogitmusVocabulary) {
    free(vocabulary)
}

unsafe fn compile(
    vocabulary: *const LogitmusVocabulary,
    out: *mut *mut LogitmusConstraint,
    spec: impl FnOnce() -> Result<ConstraintSpec>,
) -> LogitmusStatus {
    create(out, || {
        Constraint::compile(spec()?, &object("vocabulary", vocabulary)?.0, None).map(LogitmusConstraint)
    })
}

/// A catalogue of `count` members, end to end in `ids`. Each has `length` ids if `lengths` is NULL, and else its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_trie(
    ids: *const u32,
    count: usize,
    length: usize,
    lengths: *const usize,
    vocabulary: *const LogitmusVocabulary,
    out: *mut *mut LogitmusConstraint,
) -> LogitmusStatus {
    create(out, || {
        let members = if lengths.is_null() {
            Sequences::of_matrix(
                &Matrix::new(ids, Element::Uint(32), [count, length], length).on(Memory::Host, "ids"),
            )
        } else {
            sequences("ids", ids, lengths, count)
        };
        Constraint::trie(&members?, &object("vocabulary", vocabulary)?.0, None).map(LogitmusConstraint)
    })
}

/// The texts that match a regular expression as a whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_regex(
    pattern: *const c_char,
    vocabulary: *const LogitmusVocabulary,
    out: *mut *mut LogitmusConstraint,
) -> LogitmusStatus {
    compile(vocabulary, out, || Ok(ConstraintSpec::Regex { pattern: text("pattern", pattern)?.into() }))
}

/// The texts of a grammar in GBNF.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_grammar(
    gbnf: *const c_char,
    vocabulary: *const LogitmusVocabulary,
    out: *mut *mut LogitmusConstraint,
) -> LogitmusStatus {
    compile(vocabulary, out, || Ok(ConstraintSpec::Grammar { gbnf: text("gbnf", gbnf)?.into() }))
}

/// The JSON texts that are valid under a schema.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_json_schema(
    schema: *const c_char,
    vocabulary: *const LogitmusVocabulary,
    out: *mut *mut LogitmusConstraint,
) -> LogitmusStatus {
    compile(vocabulary, out, || {
        Ok(ConstraintSpec::JsonSchema { schema: parse_json("schema", text("schema", schema)?)? })
    })
}

/// A constraint of any kind, in the JSON of a request: {"kind": "after", "marker": [7], "constraint": {...}}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_compile(
    json: *const c_char,
    vocabulary: *const LogitmusVocabulary,
    out: *mut *mut LogitmusConstraint,
) -> LogitmusStatus {
    create(out, || {
        let spec = parse_json("json", text("json", json)?)?;
        Constraint::of_json(&spec, &object("vocabulary", vocabulary)?.0).map(LogitmusConstraint)
    })
}

/// Writes a trie, with its vocabulary size and EOS ids, as a catalogue. An old file is replaced as a whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_save(
    constraint: *const LogitmusConstraint,
    path: *const c_char,
) -> LogitmusStatus {
    guarded(|| object("constraint", constraint)?.0.save(arguments::path(path)?))
}

/// Reads a catalogue, and checks its version and all of its content.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_load(
    path: *const c_char,
    out: *mut *mut LogitmusConstraint,
) -> LogitmusStatus {
    create(out, || Constraint::load(arguments::path(path)?).map(LogitmusConstraint))
}

/// The same with no copy. Nothing but logitmus_constraint_save may change the file while the constraint is in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_map(
    path: *const c_char,
    out: *mut *mut LogitmusConstraint,
) -> LogitmusStatus {
    create(out, || Constraint::map(arguments::path(path)?).map(LogitmusConstraint))
}

/// Frees the stacks of a grammar on a GPU that no stepper or batch of matchers needs, waits for the stream, and says
/// how many are left. No other thread or stream may be using the constraint on that device meanwhile. `out` is on
/// the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_collect_states(
    constraint: *const LogitmusConstraint,
    device: *const c_char,
    stream: *mut c_void,
    out: *mut usize,
) -> LogitmusStatus {
    give(out, || object("constraint", constraint)?.0.collect_states(&open(device)?, Stream::from_raw(stream)))
}

/// The size of the vocabulary that it was compiled for, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_vocab_size(constraint: *const LogitmusConstraint) -> usize {
    constraint.as_ref().map_or(0, |it| it.0.vocab_size())
}

/// The words of one mask, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_mask_words(constraint: *const LogitmusConstraint) -> usize {
    constraint.as_ref().map_or(0, |it| it.0.mask_words())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_constraint_free(constraint: *mut LogitmusConstraint) {
    free(constraint)
}
