//! The choices on which correct engines differ. Every default is the `reference` profile's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The version of the profile format.
pub const FORMAT: u32 = 1;

/// A value for every choice. A choice that a file leaves out has its reference value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// The version of this format.
    #[serde(default = "first_format")]
    pub format: u32,
    /// What reports call it.
    pub name: String,
    /// Which engine and versions it describes, and how that is known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Beam search.
    #[serde(default)]
    pub beam: BeamChoices,
    /// Draft trees.
    #[serde(default)]
    pub tree: TreeChoices,
    /// Processors and sampling.
    #[serde(default)]
    pub process: ProcessChoices,
    /// The end of a sequence, in every kind of decoding.
    #[serde(default)]
    pub stop: StopChoices,
}

fn first_format() -> u32 {
    1
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            format: FORMAT,
            name: "reference".into(),
            description: String::new(),
            beam: BeamChoices::default(),
            tree: TreeChoices::default(),
            process: ProcessChoices::default(),
            stop: StopChoices::default(),
        }
    }
}

/// Declares a group of choices.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name { $($(#[$field_doc])* pub $field: $kind,)* }
    };
}

/// Declares one choice. Its first value is the reference's.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $value:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum $name { #[default] $($(#[$value_doc])* $value,)* }
    };
}

choices! {
    /// The choices of beam search.
    BeamChoices {
        /// When processors, the minimum length and the constraint apply.
        mask_stage: MaskStage,
        /// Which candidates a step looks at.
        candidates: Candidates,
        /// Which candidates that end enter the pool.
        finishing_ranks: FinishingRanks,
        /// Whether a beam that has finished still takes up one of the k slots.
        finished_beam: FinishedBeam,
        /// The length in the score.
        length: Length,
        /// The score that is returned.
        score: Score,
        /// What finishes at the last step.
        at_cap: AtCap,
        /// When the search stops early.
        stop_test: StopTest,
        /// What a width of 1 does.
        width_one: WidthOne,
        /// What a beam in a dead end of the constraint does.
        dead_end: DeadEnd,
        /// What is returned in place of sequences that do not exist.
        short_list: ShortList,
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
    Candidates {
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
    /// Which candidates that end enter the pool.
    FinishingRanks {
        /// Those among the first k.
        AmongFirstK,
        /// All that the step looks at.
        All,
    }
}

choice! {
    /// Whether a beam that has finished still takes up one of the k slots.
    FinishedBeam {
        /// It leaves for the pool, and the next candidate takes its slot.
        Leaves,
        /// It keeps its slot for as long as its frozen S is among the best k, and is lost after that.
        KeepsSlot,
    }
}

choice! {
    /// The length that a sum is divided by, to the power α.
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
        /// S / length^α.
        Normalised,
        /// S.
        Sum,
    }
}

choice! {
    /// What finishes at the last step.
    AtCap {
        /// Every candidate ends there, and is treated like any other that ends.
        Candidates,
        /// The step is taken as usual, and unless it stops the search, the live beams join the pool.
        LiveBeams,
    }
}

choice! {
    /// When a search stops before its last step.
    StopTest {
        /// With a full pool, by `early_stopping` and the best live beam.
        BestLive,
        /// With a full pool: at once under `immediate`, else when the step's best candidate, scored as if
        /// it were EOS, does not beat the pool's worst.
        BestCandidate,
        /// If α ≠ 0, with a full pool. If α = 0, once a first-ranked candidate has ended and `num_return`
        /// have finished.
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
        /// Fewer.
        Shorter,
        /// Filler, which its score marks and which ranks last. The judge strips it.
        Filler,
    }
}

choices! {
    /// The choices of draft-tree traversal.
    TreeChoices {
        /// What a tree of no nodes gives.
        empty_tree: EmptyTree,
        /// The row of a node whose token its live parent does not allow.
        rejected_row: DeadRow,
        /// The row of a node whose token is an EOS that its live parent allows.
        eos_row: DeadRow,
        /// The row of any other node that is not live.
        cut_off_row: DeadRow,
        /// The bits of a row's last word beyond the vocabulary.
        padding_bits: PaddingBits,
    }
}

choice! {
    /// What a tree of no nodes gives.
    EmptyTree {
        /// No rows.
        NoRows,
        /// A refusal, as `invalid_tree`.
        Refused,
    }
}

choice! {
    /// What the row of a node that is not live holds.
    DeadRow {
        /// No token.
        Zeros,
        /// Every token.
        Ones,
        /// The EOS ids.
        EosOnly,
        /// Whatever it held before.
        Unwritten,
        /// Nothing is promised, so it is not judged. Built-in backends write zeros.
        Any,
    }
}

choice! {
    /// The bits of a row's last word beyond the vocabulary.
    PaddingBits {
        /// They are 0.
        Zeros,
        /// Nothing is promised, so they are not judged. Built-in backends write 0.
        Any,
    }
}

choices! {
    /// The choices of processors and sampling.
    ProcessChoices {
        /// The history that processors see in a whole generation.
        history: Scope,
        /// Tokens that tie with the k-th of `top_k`.
        top_k_ties: TopKTies,
        /// Tokens that tie with the last of `top_p`'s prefix.
        top_p_ties: TopPTies,
        /// Which token a given draw selects.
        draw_order: DrawOrder,
    }
}

choice! {
    /// Which token a given draw selects.
    DrawOrder {
        /// Tokens share [0, 1) in the order of their ids, after any drafted ones.
        TokenId,
        /// Nothing is promised but the support. Built-in backends go by token id.
        Any,
    }
}

choice! {
    /// The history that processors see.
    Scope {
        /// The prompt and the generated tokens.
        WithPrompt,
        /// The generated tokens.
        Generated,
    }
}

choice! {
    /// Tokens that tie with the k-th of `top_k`.
    TopKTies {
        /// All are kept.
        Kept,
        /// Exactly k tokens are kept. Any of the tied will do; built-in backends take the lowest ids.
        Cut,
    }
}

choice! {
    /// Tokens that tie with the last of `top_p`'s prefix.
    TopPTies {
        /// Only as many as reach p are kept. Any will do; built-in backends take the lowest ids.
        Cut,
        /// All are kept.
        Kept,
    }
}

choices! {
    /// The choices about the end of a sequence.
    StopChoices {
        /// Whether an output holds its EOS.
        eos_in_output: EosInOutput,
        /// Where a stop sequence or string may begin.
        match_from: MatchFrom,
        /// What happens when all that the constraint allows is banned by something else.
        conflict: Conflict,
    }
}

choice! {
    /// Whether an output holds its EOS. Built-in backends keep it under every profile.
    EosInOutput {
        /// It does.
        Kept,
        /// It does not.
        Dropped,
        /// Only where the width is 1.
        DroppedAboveWidthOne,
    }
}

choice! {
    /// Where a stop sequence or string may begin. It always ends in the newest token.
    MatchFrom {
        /// In the generated tokens.
        Generated,
        /// In the prompt too.
        Prompt,
    }
}

choice! {
    /// What happens when all that the constraint allows is -inf already, for every live beam of a prompt.
    Conflict {
        /// No token is left: the beams die, and any other decoding is refused as `no_allowed_token`.
        NoToken,
        /// The constraint wins: every token that it allows gets the value 0.
        ConstraintWins,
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
