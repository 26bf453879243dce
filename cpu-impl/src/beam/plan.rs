//! All that the searches of a batch share, and never change.

use logitmus_common::arithmetic::{length_divisor, normalise};
use logitmus_protocol::profile::{BeamChoices, Candidates, FinishingRanks, Length, MaskStage, StopTest};
use logitmus_protocol::reply::Finish;

use super::BeamConfig;
use super::rules::Rules;
use crate::error::{Result, no_fast_path};
use crate::simd::InstructionSet;
use crate::threads::Threads;

#[derive(Debug)]
pub(super) struct Plan {
    pub config: BeamConfig,
    /// The profile's choices at this width.
    pub choices: BeamChoices,
    /// How many of all candidates a step looks at, if not every one.
    pub considered: Option<usize>,
    /// Likewise, of each beam's.
    pub considered_per_beam: Option<usize>,
    pub rules: Rules,
    pub threads: Threads,
    pub instruction_set: InstructionSet,
}

impl Plan {
    pub(crate) fn new(config: &BeamConfig) -> Result<Self> {
        let width = config.beam_width;
        let choices = config.profile.beam.at_width(width);
        let (considered, considered_per_beam) = match choices.candidates {
            Candidates::All => (None, None),
            Candidates::TwiceWidth => (Some(2 * width), None),
            Candidates::WidthPerEos => {
                (Some((1 + config.eos.len()).max(2).min(config.vocab_size) * width), None)
            }
            Candidates::TwiceWidthPerBeam => (None, Some(2 * width)),
            other => return Err(no_fast_path("profile.beam.candidates", format_args!("{other:?}"))),
        };
        match choices.stop_test {
            StopTest::BestLive | StopTest::BestCandidate | StopTest::EnoughFinished | StopTest::Never => {}
            other => return Err(no_fast_path("profile.beam.stop_test", format_args!("{other:?}"))),
        }
        // The rules hold these in their own form.
        let mut kept = config.clone();
        (kept.vocabulary, kept.processors) = (None, Vec::new());
        Ok(Self {
            choices,
            considered,
            considered_per_beam,
            rules: Rules::new(config)?,
            threads: Threads::Calling,
            instruction_set: InstructionSet::default(),
            config: kept,
        })
    }

    pub(crate) fn masks_before_softmax(&self) -> bool {
        self.choices.mask_stage == MaskStage::BeforeSoftmax
    }

    /// Whether a candidate that ends may finish from below rank k.
    pub(crate) fn finishes_at_any_rank(&self) -> bool {
        self.choices.finishing_ranks == FinishingRanks::All
    }

    /// Whether no rank is too low for a candidate that ends to matter.
    pub(crate) fn needs_every_ending(&self) -> bool {
        self.finishes_at_any_rank() && self.considered.or(self.considered_per_beam).is_none()
    }

    /// S / length^α for a sequence of `generated` tokens.
    pub(crate) fn score(&self, sum: f32, prompt_length: usize, generated: usize, finish: Finish) -> f32 {
        let length = if self.choices.length == Length::WithPromptWithoutEos {
            prompt_length + generated - usize::from(finish == Finish::Eos)
        } else {
            generated
        };
        normalise(sum, length_divisor(length, self.config.length_penalty))
    }
}
