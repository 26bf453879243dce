//! A model's token ids, and their bytes if they are known.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use logitmus_cpu::{CpuConstraint, CpuVocabulary};
use logitmus_protocol::file::FileError;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Constraint, Token, limits};

use crate::error::{Error, Result};

/// Clones share it.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    size: usize,
    eos: Arc<[Token]>,
    tokens: Option<Arc<[Hex]>>,
    /// Made for the first constraint on text, since no other needs it.
    indexed: Arc<OnceLock<Result<CpuVocabulary>>>,
}

impl Vocabulary {
    /// Ids with no bytes, which is enough for a trie.
    pub fn of_size(size: usize, eos: &[Token]) -> Result<Self> {
        let checked = Constraint::trie([&[][..]], size, eos)?;
        Ok(Self { size, eos: checked.eos().into(), tokens: None, indexed: Arc::default() })
    }

    /// A model's `size` may be larger than its tokenizer's. No text constraint allows the ids beyond.
    pub fn of_tokens(mut tokens: Vec<Vec<u8>>, size: Option<usize>, eos: &[Token]) -> Result<Self> {
        let size = size.unwrap_or(tokens.len());
        limits::check("size", &[size], limits::VOCAB_SIZE)?;
        // Some tokenizers have special tokens that their model lacks.
        if let Some(last) = tokens.iter().rposition(|bytes| !bytes.is_empty()).filter(|&last| last >= size) {
            return Err(Error::invalid("size", format_args!("is {size}, but token {last} has bytes")));
        }
        tokens.resize(size, Vec::new());
        Ok(Self { tokens: Some(tokens.into_iter().map(Hex).collect()), ..Self::of_size(size, eos)? })
    }

    /// From the text of a Hugging Face `tokenizer.json`.
    pub fn of_tokenizer(json: &str, size: Option<usize>, eos: &[Token]) -> Result<Self> {
        let read = logitmus_text::Vocabulary::from_tokenizer_json(json);
        let read = read.map_err(|error| Error::invalid("tokenizer", error))?;
        Self::of_tokens((0..read.len() as Token).map(|token| read.bytes(token).into()).collect(), size, eos)
    }

    /// From that file, or the folder that holds it.
    pub fn of_file(path: &Path, size: Option<usize>, eos: &[Token]) -> Result<Self> {
        let file = if path.is_dir() { path.join("tokenizer.json") } else { path.into() };
        let json = std::fs::read_to_string(&file).map_err(|error| FileError::new(&file, error))?;
        Self::of_tokenizer(&json, size, eos)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Ascending.
    pub fn eos(&self) -> &[Token] {
        &self.eos
    }

    pub(crate) fn tokens(&self) -> Option<&[Hex]> {
        self.tokens.as_deref()
    }

    pub(crate) fn compile(&self, spec: &ConstraintSpec) -> Result<CpuConstraint> {
        let Some(tokens) = self.tokens.as_ref().filter(|_| spec.needs_vocabulary()) else {
            return Ok(CpuConstraint::new(Constraint::compile(spec, self.size, &self.eos, None)?)?);
        };
        let indexed = self.indexed.get_or_init(|| Ok(CpuVocabulary::new(tokens.clone(), &self.eos)?));
        Ok(indexed.as_ref().map_err(Error::clone)?.compile(spec)?)
    }
}
