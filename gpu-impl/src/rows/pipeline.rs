//! Compiles chains of processors into the tables of chain.cuh, and allocates the rows that they work on.

use logitmus_protocol::known;
use logitmus_protocol::profile::{Conflict, Scope, TopKTies, TopPEdge, TopPTies};
use logitmus_protocol::request::Processor;
use logitmus_protocol::validate::validate_chain;
use logitmus_protocol::{Profile, Token};

use super::shortlist::within_a_block;
use crate::constraint::{ConstraintArgs, long_masks};
use crate::device::{Arena, DevicePtr, Grid, Plain, SequencesArgs};
use crate::error::{Error, Result, require, supported_up_to};

/// `ProcessorKind` in chain.cuh.
#[derive(Clone, Copy)]
enum Kind {
    Temperature,
    TopK,
    TopP,
    MinP,
    Repetition,
    Frequency,
    Presence,
    NoRepeatNgram,
    BadWords,
    Bias,
    Allowed,
    Forbidden,
}

/// `Processor` in chain.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct ProcessorArgs {
    amount: f64,
    kind: u32,
    size: u32,
    first: u32,
    end: u32,
    skips_prompt: u32,
    depth: u32,
}

// SAFETY: it holds only numbers.
unsafe impl Plain for ProcessorArgs {}

/// The lists that processors point into.
#[derive(Default)]
struct Lists<'a> {
    tokens: Vec<Token>,
    biases: Vec<(Token, f32)>,
    bad_words: Vec<&'a Vec<Token>>,
    has_penalty: bool,
}

impl<'a> Lists<'a> {
    fn encode(&mut self, processor: &'a Processor) -> Result<ProcessorArgs> {
        let scaled = |kind: Kind, amount: &f64| ProcessorArgs { amount: *amount, ..kind.into() };
        let sized = |kind: Kind, size: &usize| ProcessorArgs {
            size: u32::try_from(*size).unwrap_or(u32::MAX),
            ..kind.into()
        };
        let mut penalty = |kind, amount| {
            self.has_penalty = true;
            ProcessorArgs { size: u32::MAX, ..scaled(kind, amount) }
        };
        Ok(match processor.known() {
            known::Processor::Temperature { value } => scaled(Kind::Temperature, value),
            known::Processor::TopK { k } => sized(Kind::TopK, k),
            known::Processor::TopP { p } => scaled(Kind::TopP, p),
            known::Processor::MinP { p } => scaled(Kind::MinP, p),
            known::Processor::RepetitionPenalty { penalty: amount } => penalty(Kind::Repetition, amount),
            known::Processor::FrequencyPenalty { penalty: amount } => penalty(Kind::Frequency, amount),
            known::Processor::PresencePenalty { penalty: amount } => penalty(Kind::Presence, amount),
            known::Processor::NoRepeatNgram { size } => sized(Kind::NoRepeatNgram, size),
            known::Processor::BadWords { sequences } => {
                listed(Kind::BadWords, &mut self.bad_words, sequences)?
            }
            known::Processor::LogitBias { bias } => {
                listed(Kind::Bias, &mut self.biases, bias.iter().map(|&(token, amount)| (token, amount.0)))?
            }
            known::Processor::AllowedTokens { tokens } => {
                listed(Kind::Allowed, &mut self.tokens, tokens.clone())?
            }
            known::Processor::ForbiddenTokens { tokens } => {
                listed(Kind::Forbidden, &mut self.tokens, tokens.clone())?
            }
            known::Processor::MinKeep { count: size, processor }
            | known::Processor::PenaltyWindow { size, processor } => {
                ProcessorArgs { size: u32::try_from(*size).unwrap_or(u32::MAX), ..self.encode(processor)? }
            }
            known::Processor::TypicalP { .. } => {
                return Err(Error::unsupported("processors", "there is no CUDA kernel for typical_p"));
            }
        })
    }
}

impl From<Kind> for ProcessorArgs {
    fn from(kind: Kind) -> Self {
        Self { kind: kind as u32, ..Self::default() }
    }
}

fn listed<T>(kind: Kind, list: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Result<ProcessorArgs> {
    let first = list.len() as u32;
    list.extend(items);
    supported_up_to("processors", list.len(), i32::MAX as usize)?;
    Ok(ProcessorArgs { first, end: list.len() as u32, ..kind.into() })
}

/// The chains of a batch: one for every member, or one for each.
pub(crate) fn chains_of<'a>(
    shared: &'a [Processor],
    own: &'a [Vec<Processor>],
    batch: usize,
    vocab_size: usize,
) -> Result<Vec<&'a [Processor]>> {
    validate_chain("processors", shared, vocab_size)?;
    if own.is_empty() {
        return Ok(vec![shared]);
    }
    require(shared.is_empty(), || "row_processors cannot be given together with processors".into())?;
    require(own.len() == batch, || {
        format!("row_processors has {} chains for a batch of {batch}", own.len())
    })?;
    for (index, chain) in own.iter().enumerate() {
        validate_chain(format_args!("row_processors[{index}]"), chain, vocab_size)?;
    }
    Ok(own.iter().map(Vec::as_slice).collect())
}

/// `Pipeline` in chain.cuh, which gives the shapes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct PipelineArgs {
    pub constraint: ConstraintArgs,
    chain_starts: DevicePtr<u32>,
    processors: DevicePtr<ProcessorArgs>,
    tokens: DevicePtr<Token>,
    bias_tokens: DevicePtr<Token>,
    biases: DevicePtr<f32>,
    bad_words: SequencesArgs,
    pub values: DevicePtr<f32>,
    counts: DevicePtr<u32>,
    span_ends: DevicePtr<u64>,
    long_masks: DevicePtr<u32>,
    threads: u32,
    chains: u32,
    top_k_keeps_ties: u32,
    top_p_keeps_ties: u32,
    top_p_must_pass: u32,
    constraint_wins: u32,
}

impl PipelineArgs {
    /// Uploads valid chains, and allocates `rows` rows of the constraint's vocabulary.
    pub(crate) fn new(
        constraint: ConstraintArgs,
        chains: &[&[Processor]],
        rows: usize,
        profile: &Profile,
        arena: &mut Arena,
    ) -> Result<Self> {
        Self::upload(constraint, chains, rows, profile, arena, |_| false)
    }

    /// The same, for histories that keep their prompt apart, which the profile may hide from each processor.
    pub(crate) fn with_prompts(
        constraint: ConstraintArgs,
        chains: &[&[Processor]],
        rows: usize,
        profile: &Profile,
        arena: &mut Arena,
    ) -> Result<Self> {
        let skips_prompt =
            |processor: &Processor| profile.process.scope_of(processor) == Some(Scope::Generated);
        Self::upload(constraint, chains, rows, profile, arena, skips_prompt)
    }

    fn upload(
        constraint: ConstraintArgs,
        chains: &[&[Processor]],
        rows: usize,
        profile: &Profile,
        arena: &mut Arena,
        skips_prompt: impl Fn(&Processor) -> bool,
    ) -> Result<Self> {
        supported_up_to("rows", rows, i32::MAX as usize)?;
        let chains = Vec::from_iter(chains.iter().map(|chain| profile.process.in_order(chain)));
        let (mut lists, mut processors, mut chain_starts) = (Lists::default(), Vec::new(), vec![0]);
        for chain in &chains {
            let shortlist = within_a_block(chain, constraint.vocab as usize);
            for (index, processor) in chain.iter().enumerate() {
                processors.push(ProcessorArgs {
                    skips_prompt: skips_prompt(processor).into(),
                    depth: shortlist
                        .filter(|&(first, _)| first == index)
                        .map_or(0, |(_, depth)| depth as u32),
                    ..lists.encode(processor)?
                });
            }
            chain_starts.push(processors.len() as u32);
        }
        let (bias_tokens, biases): (Vec<Token>, Vec<f32>) = lists.biases.into_iter().unzip();
        let vocab = constraint.vocab as usize;
        // A small row gets one warp, whose reductions need no barrier.
        let threads = vocab.div_ceil(32).next_multiple_of(32).min(1024);
        Ok(Self {
            constraint,
            chain_starts: arena.upload(&chain_starts)?,
            processors: arena.upload(&processors)?,
            tokens: arena.upload(&lists.tokens)?,
            bias_tokens: arena.upload(&bias_tokens)?,
            biases: arena.upload(&biases)?,
            bad_words: arena.upload_sequences(lists.bad_words)?,
            values: arena.allocate(&[rows, vocab])?,
            counts: arena.zeroed(if lists.has_penalty { rows * vocab } else { 0 })?,
            span_ends: arena.allocate(&[rows, threads])?,
            long_masks: long_masks(arena, rows, constraint.words as usize)?,
            threads: threads as u32,
            chains: chains.len() as u32,
            top_k_keeps_ties: (profile.process.top_k_ties == TopKTies::Kept).into(),
            top_p_keeps_ties: (profile.process.top_p_ties == TopPTies::Kept).into(),
            top_p_must_pass: (profile.process.top_p_edge == TopPEdge::Passed).into(),
            constraint_wins: (profile.stop.conflict == Conflict::ConstraintWins).into(),
        })
    }

    /// The only shape in which a kernel may work on rows.
    pub(crate) fn grid(&self, rows: usize) -> Grid {
        Grid::blocks(rows, self.threads as usize)
    }

    pub(crate) fn vocab_size(&self) -> usize {
        self.constraint.vocab as usize
    }
}
