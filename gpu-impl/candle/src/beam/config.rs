//! What a beam search is asked to do.

use std::collections::BTreeSet;

use crate::error::invalid;
use crate::{Constraint, EarlyStopping, Error, Processor, Profile, Token};

/// The settings of beam searches, on any device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeamConfig {
    /// The logits in a row.
    pub vocab_size: usize,
    /// The width, k.
    pub beam_width: usize,
    /// The last step.
    pub max_new_tokens: usize,
    /// How many sequences to return for each prompt. The width if absent.
    pub num_return: Option<usize>,
    /// EOS is banned while fewer generated tokens than this precede it.
    pub min_new_tokens: usize,
    /// The exponent α.
    pub length_penalty: f64,
    /// When a search with a full pool stops.
    pub early_stopping: EarlyStopping,
    /// The ids that end a sequence.
    pub eos: Vec<Token>,
    /// A beam ends when its generated tokens end with one of these.
    pub stop_sequences: Vec<Vec<Token>>,
    /// Built-in processors, which cost no copy of the logits. Those that truncate are refused.
    pub processors: Vec<Processor>,
    /// The sequences that may be generated. It must be compiled for the same vocabulary and EOS ids.
    pub constraint: Option<Constraint>,
    /// The choices on which engines differ.
    pub profile: Profile,
}

impl BeamConfig {
    /// A search under the reference profile with α = 1, `heuristic` stopping and nothing else set.
    pub fn new(vocab_size: usize, beam_width: usize, max_new_tokens: usize) -> Self {
        Self {
            vocab_size,
            beam_width,
            max_new_tokens,
            num_return: None,
            min_new_tokens: 0,
            length_penalty: 1.0,
            early_stopping: EarlyStopping::default(),
            eos: Vec::new(),
            stop_sequences: Vec::new(),
            processors: Vec::new(),
            constraint: None,
            profile: Profile::default(),
        }
    }

    pub(super) fn check_constraint(&self) -> Result<(), Error> {
        let eos = Vec::from_iter(BTreeSet::from_iter(self.eos.iter().copied()));
        match &self.constraint {
            Some(constraint) if (constraint.vocab_size(), constraint.eos()) != (self.vocab_size, &eos) => {
                let cause = format!(
                    "was compiled for {} tokens and the EOS ids {:?}, but the search has {} and {eos:?}",
                    constraint.vocab_size(),
                    constraint.eos(),
                    self.vocab_size
                );
                Err(invalid("constraint", cause))
            }
            _ => Ok(()),
        }
    }
}

/// Copies the optional settings that the oracle's request and both backends have under the same names.
macro_rules! copy_options {
    ($from:ident => $to:ident) => {
        ($to.num_return, $to.min_new_tokens) = ($from.num_return, $from.min_new_tokens);
        ($to.length_penalty, $to.early_stopping) = ($from.length_penalty, $from.early_stopping);
        $to.eos.clone_from(&$from.eos);
        $to.stop_sequences.clone_from(&$from.stop_sequences);
        $to.processors.clone_from(&$from.processors);
    };
}
pub(crate) use copy_options;
