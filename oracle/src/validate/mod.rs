//! Refuses a request that has no meaning, naming the field at fault. Algorithms assume a valid one.

mod parts;
mod tree;

pub(crate) use parts::constraint;
pub use parts::validate_chain;

use crate::request::{BeamSearch, DraftTree};
use crate::{Constraint, Refusal, limits};

impl BeamSearch {
    /// Checks every field, and compiles the constraint if there is one.
    pub fn validate(&self) -> Result<Option<Constraint>, Refusal> {
        let vocab_size = self.model.vocab_size;
        parts::count("beam_width", self.beam_width, limits::BEAM_WIDTH)?;
        parts::within("num_return", self.returned(), 1..=self.beam_width)?;
        parts::within("length_penalty", self.length_penalty, -10.0..=10.0)?;
        parts::generation(&self.model, &self.prompts, self.beam_width, self.max_new_tokens)?;
        parts::within("min_new_tokens", self.min_new_tokens, 0..=limits::TOKENS)?;
        parts::special_ids(&self.eos, self.pad, vocab_size)?;
        validate_chain("processors", &self.processors, vocab_size)?;
        if let Some(index) = self.processors.iter().position(|processor| processor.truncates()) {
            let cause =
                format_args!("{} truncates, which beam search does not allow", self.processors[index].kind());
            return Err(Refusal::invalid(format_args!("processors[{index}]"), cause));
        }
        let vocabulary = self.vocabulary.as_deref();
        parts::stop_rules(&self.stop_sequences, &self.stop_strings, vocab_size, vocabulary)?;
        self.constraint
            .as_ref()
            .map(|spec| Constraint::compile(spec, vocab_size, &self.eos, vocabulary))
            .transpose()
    }
}

impl DraftTree {
    /// Checks every field, and compiles the constraint.
    pub fn validate(&self) -> Result<Constraint, Refusal> {
        parts::count("vocab_size", self.vocab_size, limits::VOCAB_SIZE)?;
        tree::shape("", &self.next_token, &self.next_sibling, &self.draft_tokens)?;
        let rows = self.draft_tokens.len() + self.then.len();
        limits::check(
            "draft_tokens × mask words",
            &[rows, self.vocab_size.div_ceil(32)],
            limits::MASK_WORDS,
        )?;
        parts::tokens("prefix", &self.prefix, self.vocab_size)?;
        parts::tokens("then", &self.then, self.vocab_size)?;
        let constraint =
            Constraint::compile(&self.constraint, self.vocab_size, &self.eos, self.vocabulary.as_deref())?;
        let state = constraint.accept(constraint.start(), "prefix", &self.prefix)?;
        constraint.accept(state, "then", &self.then)?;
        Ok(constraint)
    }
}
