use std::cmp::Ordering;

/// A size above these is a feature of its own, since a fault may lie in the code for large requests.
pub(super) const NARROW: usize = 8;
pub(super) const SHORT: usize = 16;
pub(super) const ONE_WORD: usize = 32;

/// An optional field, a kind of processor or constraint, or a property of a request's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Processor(&'static str),
    Constraint(&'static str),
    Eos,
    SeveralEos,
    Pad,
    NumReturn,
    MinNewTokens,
    IgnoreEos,
    LengthPenalty,
    Immediate,
    /// The default test for stopping early. No request is said to use it, but an answer may turn on it.
    Heuristic,
    Never,
    DiversityRate,
    /// Several groups, and the penalty between them.
    DiversityPenalty,
    RowProcessors,
    RowConstraints,
    StopSequences,
    StopStrings,
    /// Either source of draws, without `count`. A request is said to use `Seed` or `Draws`.
    Random,
    Seed,
    Draws,
    Count,
    Draft,
    DraftProbs,
    Text,
    Special,
    Stream,
    Logprobs,
    Prefix,
    /// The prefix of a tree of `verify`.
    TreePrefix,
    Then,
    Columns,
    MaskWords,
    Indices,
    Fill,
    Batch,
    UnequalPrompts,
    Rank3,
    BannedLogits,
    Branching,
    /// A drafted token that is outside the vocabulary.
    NoToken,
    Rollback,
    Wide,
    LargeBatch,
    Long,
    LargeTree,
    LargeVocabulary,
}

impl Feature {
    pub fn name(self) -> &'static str {
        self.name_and_field().0
    }

    /// The field that an engine without the feature is likely to name.
    pub fn field(self) -> &'static str {
        self.name_and_field().1
    }

    /// Whether it lies in the model, the prompts or the width, which set how much work a request is.
    pub fn is_a_size(self) -> bool {
        use Feature::*;
        matches!(self, Batch | UnequalPrompts | Wide | LargeBatch | Long | LargeVocabulary)
    }

    fn name_and_field(self) -> (&'static str, &'static str) {
        let field = |name| (name, name);
        match self {
            Self::Processor(kind) => (kind, "processors"),
            Self::Constraint(kind) => (kind, "constraint"),
            Self::Eos => field("eos"),
            Self::SeveralEos => ("several_eos", "eos"),
            Self::Pad => field("pad"),
            Self::NumReturn => field("num_return"),
            Self::MinNewTokens => field("min_new_tokens"),
            Self::IgnoreEos => field("ignore_eos"),
            Self::LengthPenalty => field("length_penalty"),
            Self::Immediate => ("immediate", "early_stopping"),
            Self::Heuristic => ("heuristic", "early_stopping"),
            Self::Never => ("never", "early_stopping"),
            Self::DiversityRate => field("diversity_rate"),
            Self::DiversityPenalty => ("diversity_penalty", "beam_groups"),
            Self::RowProcessors => field("row_processors"),
            Self::RowConstraints => field("row_constraints"),
            Self::StopSequences => field("stop_sequences"),
            Self::StopStrings => field("stop_strings"),
            Self::Random => field("random"),
            Self::Seed => ("seed", "random"),
            Self::Draws => ("draws", "random"),
            Self::Count => field("count"),
            Self::Draft => field("draft"),
            Self::DraftProbs => ("draft_probs", "trees"),
            Self::Text => field("text"),
            Self::Special => ("special", "text"),
            Self::Stream => ("stream", "text"),
            Self::Logprobs => field("logprobs"),
            Self::Prefix => field("prefix"),
            Self::TreePrefix => ("prefix", "trees"),
            Self::Then => field("then"),
            Self::Columns => field("columns"),
            Self::MaskWords => field("mask_words"),
            Self::Indices => field("indices"),
            Self::Fill => field("fill"),
            Self::Batch => ("batch", "prompts"),
            Self::UnequalPrompts => ("unequal_prompts", "prompts"),
            Self::Rank3 => ("rank_3", "logits"),
            Self::BannedLogits => ("banned_logits", "logits"),
            Self::Branching => ("branching", "next_token"),
            Self::NoToken => ("no_token", "draft_tokens"),
            Self::Rollback => ("rollback", "script"),
            Self::Wide => ("wide", "beam_width"),
            Self::LargeBatch => ("large_batch", "prompts"),
            Self::Long => ("long", "model"),
            Self::LargeTree => ("large_tree", "draft_tokens"),
            Self::LargeVocabulary => ("large_vocabulary", "model"),
        }
    }
}

/// By name, which is how lists of features are shown.
impl Ord for Feature {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name_and_field().cmp(&other.name_and_field())
    }
}

impl PartialOrd for Feature {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
