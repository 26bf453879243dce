//! The choices of beam search.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

choices! {
    /// The choices of beam search.
    BeamChoices {
        /// When processors, the minimum length and the constraint apply.
        mask_stage: MaskStage,
        /// Which candidates a step looks at, where k is the beam width.
        candidates: Candidates,
        /// Which candidates that end become finished hypotheses.
        finishing_ranks: FinishingRanks,
        /// Whether a beam that has finished still takes up one of the k slots.
        finished_beam: FinishedBeam,
        /// The length by which the length penalty divides a score.
        length: Length,
        /// The score that is returned.
        score: Score,
        /// What finishes at `max_new_tokens`.
        at_cap: AtCap,
        /// When the search stops early.
        stop_test: StopTest,
        /// What a width of 1 does.
        width_one: WidthOne,
        /// What a beam in a dead end of the constraint does.
        dead_end: DeadEnd,
        /// What is returned in place of sequences that do not exist.
        short_list: ShortList,
        /// How the candidates that beam sampling has drawn are ranked.
        drawn_order: DrawnOrder,
    }
}

choice! {
    /// When processors, the minimum length and the constraint apply.
    MaskStage {
        /// To log-probabilities, which are not renormalised.
        AfterSoftmax,
        /// To logits, so that what remains is renormalised.
        BeforeSoftmax,
    }
}

choice! {
    /// Which candidates a step looks at.
    Candidates, known as KnownCandidates {
        /// Every one.
        All,
        /// The best 2k.
        TwiceWidth,
        /// The best max(2, 1 + the number of EOS ids) · k.
        WidthPerEos,
        /// The best 2k of each beam.
        TwiceWidthPerBeam,
    }
}

choice! {
    /// Which candidates that end become finished hypotheses.
    FinishingRanks, known as KnownFinishingRanks {
        /// Those among the first k.
        AmongFirstK,
        /// All that the step looks at.
        All,
        /// Those that are at least as good as the k-th that goes on.
        BeforeKLive,
    }
}

choice! {
    /// Whether a beam that has finished still takes up one of the k slots.
    FinishedBeam {
        /// It moves to the finished hypotheses, and the next candidate takes its slot.
        Leaves,
        /// It keeps its slot for as long as its sum of log-probabilities is among the best k, and is lost after that.
        KeepsSlot,
    }
}

choice! {
    /// The length that a sum of log-probabilities is divided by, to the power `length_penalty`.
    Length {
        /// The generated tokens, EOS included.
        Generated,
        /// The prompt and the generated tokens, without EOS.
        WithPromptWithoutEos,
    }
}

choice! {
    /// The score that is returned. Sequences rank by the normalised one either way.
    Score {
        /// The sum of log-probabilities, divided by the length to the power `length_penalty`.
        Normalised,
        /// The sum of log-probabilities, with no length penalty.
        Sum,
    }
}

choice! {
    /// What finishes at `max_new_tokens`.
    AtCap {
        /// Every candidate ends there, and is treated like any other that ends.
        Candidates,
        /// The step is taken as usual, and unless it stops the search, the live beams finish.
        LiveBeams,
    }
}

choice! {
    /// When a search stops before its last step.
    StopTest, known as KnownStopTest {
        /// Once there are k finished hypotheses, by `early_stopping` and the best live beam.
        BestLive,
        /// Once there are k finished hypotheses: at once under `immediate`, else when the step's best
        /// candidate, scored as if it were EOS, does not beat the worst of them.
        BestCandidate,
        /// Once there are k finished hypotheses. If `length_penalty` is 0, once a first-ranked candidate has
        /// ended and `num_return` have finished.
        EnoughFinished,
        /// Never.
        Never,
    }
}

choice! {
    /// What a width of 1 does.
    WidthOne {
        /// A beam search like any other.
        Beam,
        /// A greedy loop: masks apply to logits, and the first sequence to end is the result.
        Greedy,
    }
}

choice! {
    /// What happens when the constraint allows a live beam nothing at all.
    DeadEnd {
        /// That beam dies.
        Dies,
        /// The request is refused as `no_allowed_token`.
        Refused,
    }
}

choice! {
    /// What is returned when fewer than `num_return` sequences exist.
    ShortList {
        /// Nothing, so the list is shorter.
        Shorter,
        /// Placeholder hypotheses, which score -1e8 or less and come last. The judge ignores them.
        Filler,
    }
}

choice! {
    /// How the candidates that beam sampling has drawn are ranked.
    DrawnOrder {
        /// By their sums of log-probabilities.
        BySum,
        /// In the order of their draws.
        AsDrawn,
    }
}

impl BeamChoices {
    /// The choices in force at one width: a greedy loop overrides several, and so does the kept slot.
    #[doc(hidden)]
    pub fn at_width(self, width: usize) -> Self {
        let plain_top_k = Self {
            candidates: Candidates::All,
            finishing_ranks: FinishingRanks::AmongFirstK,
            at_cap: AtCap::Candidates,
            drawn_order: DrawnOrder::BySum,
            ..self
        };
        if self.is_greedy(width) {
            Self {
                mask_stage: MaskStage::BeforeSoftmax,
                finished_beam: FinishedBeam::Leaves,
                stop_test: StopTest::EnoughFinished,
                ..plain_top_k
            }
        } else if self.finished_beam == FinishedBeam::KeepsSlot {
            Self { stop_test: StopTest::Never, ..plain_top_k }
        } else {
            self
        }
    }

    /// Whether a search of this width is a greedy loop.
    #[doc(hidden)]
    pub fn is_greedy(self, width: usize) -> bool {
        width == 1 && self.width_one == WidthOne::Greedy
    }
}
