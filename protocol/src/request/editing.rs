//! The fields of a request as one type, so that an edit is written once for all operations.

use super::{
    Action, ApplyMask, BeamSearch, ConstraintSpec, Draft, DraftTree, EarlyStopping, Fill, Generate, Hex,
    Logits, Matcher, Process, Processor, Random, Request, Sample, ScriptedModel, Text, Verify, VerifyTree,
};
use crate::{Real, Token};

/// One field of a request.
#[doc(hidden)]
pub enum Part<'a> {
    Model(&'a mut ScriptedModel),
    VocabSize(&'a mut usize),
    Prompts(&'a mut Vec<Vec<Token>>),
    Histories(&'a mut Vec<Vec<Token>>),
    Eos(&'a mut Vec<Token>),
    Pad(&'a mut Option<Token>),
    BeamWidth(&'a mut usize),
    NumReturn(&'a mut Option<usize>),
    MaxNewTokens(&'a mut usize),
    MinNewTokens(&'a mut usize),
    IgnoreEos(&'a mut bool),
    LengthPenalty(&'a mut f64),
    EarlyStopping(&'a mut EarlyStopping),
    DiversityRate(&'a mut f64),
    BeamGroups(&'a mut usize),
    DiversityPenalty(&'a mut f64),
    Processors(&'a mut Vec<Processor>),
    RowProcessors(&'a mut Vec<Vec<Processor>>),
    Constraint(&'a mut Option<ConstraintSpec>),
    RowConstraints(&'a mut Vec<Option<ConstraintSpec>>),
    /// The `constraint` of an operation that cannot do without one.
    NeededConstraint(&'a mut ConstraintSpec),
    StopSequences(&'a mut Vec<Vec<Token>>),
    StopStrings(&'a mut Vec<String>),
    Vocabulary(&'a mut Option<Vec<Hex>>),
    Random(&'a mut Option<Random>),
    Count(&'a mut usize),
    Draft(&'a mut Option<Draft>),
    Text(&'a mut Option<Text>),
    Logprobs(&'a mut Option<usize>),
    Prefix(&'a mut Vec<Token>),
    Tree(TreeArrays<'a>),
    Then(&'a mut Vec<Token>),
    Trees(&'a mut Vec<VerifyTree>),
    Logits(&'a mut Logits),
    /// `logits` that always have rank 2.
    LogitRows(&'a mut Vec<Vec<Real>>),
    Columns(&'a mut Option<usize>),
    Masks(&'a mut Vec<Vec<u32>>),
    MaskWords(&'a mut Option<usize>),
    Indices(&'a mut Option<Vec<usize>>),
    Script(&'a mut Vec<Action>),
    Fill(&'a mut Option<Fill>),
}

/// The three arrays of a draft tree.
#[doc(hidden)]
pub struct TreeArrays<'a> {
    pub next_token: &'a mut Vec<i64>,
    pub next_sibling: &'a mut Vec<i64>,
    pub draft_tokens: &'a mut Vec<i64>,
}

/// Gives each field its part. The pattern has no `..`, so a new field does not compile until it has one.
macro_rules! parts {
    ($request:ident as $op:ident { $($field:ident: $part:ident),* $(,)? }) => {{
        let $op { $($field),* } = $request;
        vec![$(Part::$part($field)),*]
    }};
}

#[doc(hidden)]
impl Request {
    /// Every field, at its default or not, in the order of the wire.
    pub fn parts_mut(&mut self) -> Vec<Part<'_>> {
        match self {
            Self::Hello(_) => Vec::new(),
            Self::BeamSearch(it) => parts!(it as BeamSearch {
                model: Model, prompts: Prompts, eos: Eos, pad: Pad, beam_width: BeamWidth,
                num_return: NumReturn, max_new_tokens: MaxNewTokens, min_new_tokens: MinNewTokens,
                length_penalty: LengthPenalty, early_stopping: EarlyStopping, processors: Processors,
                constraint: Constraint, stop_sequences: StopSequences, stop_strings: StopStrings,
                vocabulary: Vocabulary, random: Random, diversity_rate: DiversityRate,
                beam_groups: BeamGroups, diversity_penalty: DiversityPenalty,
            }),
            Self::DraftTree(it) => it.parts_mut(),
            Self::Process(it) => parts!(it as Process {
                logits: Logits, histories: Histories, processors: Processors, row_processors: RowProcessors,
            }),
            Self::Sample(it) => parts!(it as Sample {
                logits: LogitRows, histories: Histories, processors: Processors,
                row_processors: RowProcessors, random: Random, count: Count,
            }),
            Self::Generate(it) => parts!(it as Generate {
                model: Model, prompts: Prompts, eos: Eos, pad: Pad, max_new_tokens: MaxNewTokens,
                min_new_tokens: MinNewTokens, ignore_eos: IgnoreEos, processors: Processors,
                constraint: Constraint, row_constraints: RowConstraints,
                stop_sequences: StopSequences, stop_strings: StopStrings, vocabulary: Vocabulary,
                random: Random, count: Count, draft: Draft, text: Text, logprobs: Logprobs,
            }),
            Self::Verify(it) => parts!(it as Verify {
                model: Model, trees: Trees, eos: Eos, processors: Processors, row_processors: RowProcessors,
                constraint: Constraint, row_constraints: RowConstraints, vocabulary: Vocabulary,
                random: Random, count: Count,
            }),
            Self::ApplyMask(it) => parts!(it as ApplyMask {
                logits: LogitRows, columns: Columns, masks: Masks, mask_words: MaskWords, indices: Indices,
            }),
            Self::Matcher(it) => parts!(it as Matcher {
                vocab_size: VocabSize, eos: Eos, constraint: NeededConstraint, vocabulary: Vocabulary,
                script: Script, fill: Fill,
            }),
        }
    }

    /// The target model, and not a drafter's.
    pub fn model_mut(&mut self) -> Option<&mut ScriptedModel> {
        self.parts_mut().into_iter().find_map(|part| if let Part::Model(it) = part { Some(it) } else { None })
    }

    /// The constraint that all rows share.
    pub fn constraint_mut(&mut self) -> Option<&mut ConstraintSpec> {
        let is_shared = self.constraint().is_some();
        self.constraints_mut().into_iter().next().filter(|_| is_shared)
    }

    /// That constraint, or each row's own.
    pub fn constraints_mut(&mut self) -> Vec<&mut ConstraintSpec> {
        let constraints = self.parts_mut().into_iter().flat_map(|part| match part {
            Part::Constraint(it) => it.iter_mut().collect(),
            Part::RowConstraints(rows) => rows.iter_mut().flatten().collect(),
            Part::NeededConstraint(it) => vec![it],
            _ => Vec::new(),
        });
        constraints.collect()
    }

    /// The chain that all rows share, and then each row's own.
    pub fn chains_mut(&mut self) -> Vec<&mut Vec<Processor>> {
        let chains = self.parts_mut().into_iter().flat_map(|part| match part {
            Part::Processors(chain) => vec![chain],
            Part::RowProcessors(chains) => chains.iter_mut().collect(),
            _ => Vec::new(),
        });
        chains.collect()
    }

    pub fn trees_mut(&mut self) -> Vec<TreeArrays<'_>> {
        let trees = self.parts_mut().into_iter().flat_map(|part| match part {
            Part::Tree(arrays) => vec![arrays],
            Part::Trees(trees) => trees.iter_mut().map(VerifyTree::arrays_mut).collect(),
            _ => Vec::new(),
        });
        trees.collect()
    }
}

impl DraftTree {
    fn parts_mut(&mut self) -> Vec<Part<'_>> {
        let Self {
            vocab_size,
            eos,
            constraint,
            vocabulary,
            prefix,
            next_token,
            next_sibling,
            draft_tokens,
            then,
        } = self;
        vec![
            Part::VocabSize(vocab_size),
            Part::Eos(eos),
            Part::NeededConstraint(constraint),
            Part::Vocabulary(vocabulary),
            Part::Prefix(prefix),
            Part::Tree(TreeArrays { next_token, next_sibling, draft_tokens }),
            Part::Then(then),
        ]
    }
}

impl VerifyTree {
    fn arrays_mut(&mut self) -> TreeArrays<'_> {
        let Self { prompt: _, prefix: _, next_token, next_sibling, draft_tokens, draft_probs: _ } = self;
        TreeArrays { next_token, next_sibling, draft_tokens }
    }
}
