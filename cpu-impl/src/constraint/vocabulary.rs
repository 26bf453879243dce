//! A vocabulary that is indexed once, for any number of constraints.

use std::sync::Arc;

use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Constraint, Token};
use logitmus_pushdown::Lexicon;

use super::CpuConstraint;
use crate::error::Result;

/// A model's tokens, ready for constraints on text. Indexing a vocabulary takes far longer than compiling most
/// schemas, so a server makes one of these at its start. Clones share it.
///
/// It holds 41 bytes for each distinct prefix of a token, 162 masks, and three copies of the tokens.
#[derive(Clone, Debug)]
pub struct CpuVocabulary {
    tokens: Arc<[Hex]>,
    /// Any constraint on these tokens, whose copy of them the others share.
    first: Arc<Constraint>,
    lexicon: Arc<Lexicon>,
}

impl CpuVocabulary {
    /// Takes each token's bytes, and the ids that end a sequence.
    pub fn new(tokens: impl Into<Arc<[Hex]>>, eos: &[Token]) -> Result<Self> {
        let (tokens, empty) = (tokens.into(), ConstraintSpec::Regex { pattern: String::new() });
        let first = Constraint::compile(&empty, tokens.len(), eos, Some(&tokens))?;
        Ok(Self { lexicon: index(&first), first: first.into(), tokens })
    }

    /// Checks and compiles a constraint of any kind.
    pub fn compile(&self, spec: &ConstraintSpec) -> Result<CpuConstraint> {
        let Self { tokens, first, lexicon } = self;
        let source =
            Constraint::compile_with(spec, tokens.len(), first.eos(), Some(tokens), first.vocabulary())?;
        Ok(CpuConstraint::of(source.into(), Some(lexicon)))
    }
}

pub(super) fn index(source: &Constraint) -> Arc<Lexicon> {
    let tokens = source.vocabulary().expect("a constraint on text has a vocabulary");
    Arc::new(Lexicon::new((0..tokens.len() as Token).map(|token| tokens.bytes(token))))
}
