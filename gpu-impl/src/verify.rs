//! The acceptance of a batch of draft trees.

use logitmus_protocol::reply::Accepted;
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Profile, Token, limits};

use crate::constraint::{ConstraintArgs, DeviceConstraint};
use crate::device::{Arena, Device, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::{Error, Result, require, row_fault, supported_up_to};
use crate::grammar::{RowMasks, RowTable};
use crate::logits::{Logits, LogitsArgs};
use crate::rows::{Histories, PipelineArgs, chains_of};
use crate::tree::{DraftTrees, Walker};

const VERIFY: Module = module!("verify");

/// The settings of a [`Verifier`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyConfig {
    /// The length of a row of logits.
    pub vocab_size: usize,
    /// The trees of a batch.
    pub trees: usize,
    /// The nodes of each tree, padding included.
    pub nodes: usize,
    /// The most nodes on a path from a root, and so the most tokens that a verification emits.
    pub levels: usize,
    /// How many times to verify each tree, with draws of its own each time.
    pub count: usize,
    /// The ids that end a sequence.
    pub eos: Vec<Token>,
    /// Applied in order to each node's row, after the constraint.
    pub processors: Vec<Processor>,
    /// One chain a tree, in place of `processors`.
    pub row_processors: Vec<Vec<Processor>>,
    /// The sequences that may be generated. It must have been compiled for this vocabulary and EOS ids.
    pub constraint: Option<DeviceConstraint>,
    /// The choices on which engines differ.
    pub profile: Profile,
}

impl VerifyConfig {
    /// One verification a tree, with no processors and no constraint, under the reference profile.
    pub fn new(vocab_size: usize, trees: usize, nodes: usize, levels: usize) -> Self {
        let (eos, processors, row_processors, constraint, profile) = Default::default();
        Self {
            vocab_size,
            trees,
            nodes,
            levels,
            count: 1,
            eos,
            processors,
            row_processors,
            constraint,
            profile,
        }
    }
}

/// `Verification` in verify.cu, which gives the shapes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct VerificationArgs {
    pipeline: PipelineArgs,
    logits: LogitsArgs,
    histories: Histories,
    tree_arrays: [DevicePtr<i64>; 3],
    draws: DevicePtr<f64>,
    states: DevicePtr<u32>,
    parents: DevicePtr<u32>,
    paths: DevicePtr<Token>,
    summaries: DevicePtr<[u64; 4]>,
    tokens: DevicePtr<i64>,
    accepted: DevicePtr<i64>,
    faults: DevicePtr<u32>,
    trees: u32,
    nodes: u32,
    levels: u32,
    count: u32,
}

/// Accepts a path of each tree of a batch, and a bonus token, in three launches, or four under a grammar, with no
/// allocation and no wait. Use it on one stream at a time.
#[derive(Debug)]
pub struct Verifier {
    args: VerificationArgs,
    walker: Walker,
    grammar: Option<RowMasks>,
    rows: Kernel,
    accept: Kernel,
    arena: Arena,
    _constraint: Option<DeviceConstraint>,
}

impl Verifier {
    /// Checks the settings, and allocates all that a batch will need.
    pub fn new(device: &Device, config: &VerifyConfig) -> Result<Self> {
        config.constraint.iter().try_for_each(|it| it.require_choices(&config.profile))?;
        let VerifyConfig { vocab_size, trees, nodes, levels, count, .. } = *config;
        require((1..=nodes).contains(&levels), || {
            format!("levels is {levels} and nodes {nodes}: it must be 1 ≤ levels ≤ nodes")
        })?;
        limits::check("count", &[count], limits::DRAWS)?;
        supported_up_to("trees × count", trees.saturating_mul(count), i32::MAX as usize)?;
        let mut arena = Arena::new(device);
        let constraint = ConstraintArgs::of(config.constraint.as_ref(), vocab_size, &config.eos, &mut arena)?;
        let chains = chains_of(&config.processors, &config.row_processors, trees, vocab_size)?;
        let language = config.constraint.as_ref().map_or(constraint.into(), DeviceConstraint::language);
        let walker = Walker::new(language, trees, nodes, &mut arena)?;
        let by_row = RowTable::of(config.constraint.as_ref(), trees * nodes, &mut arena)?;
        let constraint = by_row.map_or(constraint, |rows| rows.table);
        let grammar = by_row.map(|rows| RowMasks::new(rows, &arena)).transpose()?;
        let args = VerificationArgs {
            pipeline: PipelineArgs::new(constraint, &chains, trees * nodes, &config.profile, &mut arena)?,
            logits: LogitsArgs::default(),
            histories: Histories::EMPTY,
            tree_arrays: Default::default(),
            draws: DevicePtr::default(),
            states: walker.arrays.states,
            parents: walker.arrays.parents,
            paths: arena.allocate(&[trees, nodes, levels])?,
            summaries: arena.allocate(&[trees, nodes])?,
            tokens: arena.zeroed(trees * count * levels)?,
            accepted: arena.zeroed(trees * count * levels)?,
            faults: arena.zeroed(trees * count)?,
            trees: trees as u32,
            nodes: nodes as u32,
            levels: levels as u32,
            count: count as u32,
        };
        let (rows, accept) =
            (device.kernel(&VERIFY, c"verify_rows")?, device.kernel(&VERIFY, c"verify_accept")?);
        Ok(Self { args, walker, grammar, rows, accept, arena, _constraint: config.constraint.clone() })
    }

    /// Queues the verification of a batch.
    ///
    /// - `batch`: with no constraint, every root's state is [`DeviceConstraint::START`].
    /// - `logits`, `[trees × nodes]` rows: the target's, after the path to each node. They are not changed.
    /// - `histories`, one a tree: what processors see at its root.
    /// - `draws`, `[trees][count][levels][2]`. Without them acceptance is greedy.
    ///
    /// # Safety
    /// All four must be memory of this device, of those shapes, until it has run.
    pub unsafe fn verify(
        &mut self,
        batch: &DraftTrees,
        logits: &Logits,
        histories: &Histories,
        draws: Option<DevicePtr<f64>>,
        stream: Stream,
    ) -> Result<()> {
        let rows = (self.args.trees * self.args.nodes) as usize;
        let draws_shape = [self.verifications(), self.args.levels as usize, 2];
        draws.map_or(Ok(()), |draws| draws.require("draws", &draws_shape))?;
        let args = VerificationArgs {
            logits: logits.shaped(rows, self.args.pipeline.vocab_size())?,
            histories: histories.checked(self.args.trees as usize)?,
            tree_arrays: [batch.next_token, batch.next_sibling, batch.draft_tokens],
            draws: draws.unwrap_or_default(),
            ..self.args
        };
        // SAFETY: the caller vouches for the pointers, and the arena holds the rest.
        unsafe {
            self.walker.walk(batch, stream)?;
            self.grammar.iter().try_for_each(|masks| masks.write(args.states, stream))?;
            self.rows.launch(args.pipeline.grid(rows), &args, stream)?;
            self.accept.launch(Grid::warps(self.verifications().div_ceil(32), 128), &args, stream)
        }
    }

    /// `[trees][count][levels]`: the accepted tokens, then the bonus token unless one of them was EOS, then -1.
    /// [`DeviceConstraint::accept`] takes them as they are.
    pub fn tokens(&self) -> DevicePtr<i64> {
        self.args.tokens
    }

    /// `[trees][count][levels]`: the accepted nodes, without the root, then -1.
    pub fn accepted_nodes(&self) -> DevicePtr<i64> {
        self.args.accepted
    }

    /// `[trees][count]`: the [`RowFault`](crate::RowFault) that cut a verification short, or 0. A fault of a row counts only if
    /// the verification reaches its node.
    pub fn faults(&self) -> DevicePtr<u32> {
        self.args.faults
    }

    /// Waits for the stream, and gives the `[trees × count]` outcomes of the last verification. A fault is an
    /// [`Error::Row`] that names the tree.
    pub fn results(&self, stream: Stream) -> Result<Vec<Result<Accepted>>> {
        let (device, outcomes, levels) =
            (self.arena.device(), self.verifications(), self.args.levels as usize);
        // SAFETY: the arrays are ours, and of these lengths.
        let (tokens, nodes, faults) = unsafe {
            (
                device.download(self.tokens(), outcomes * levels, stream)?,
                device.download(self.accepted_nodes(), outcomes * levels, stream)?,
                device.download(self.faults(), outcomes, stream)?,
            )
        };
        let outcome = |index: usize| match row_fault(faults[index]) {
            Some(fault) => Err(Error::Row { row: index / self.args.count as usize, fault }),
            None => Ok(Accepted::new(
                unpadded(&tokens[index * levels..][..levels]),
                Some(unpadded(&nodes[index * levels..][..levels])),
            )),
        };
        Ok((0..outcomes).map(outcome).collect())
    }

    fn verifications(&self) -> usize {
        (self.args.trees * self.args.count) as usize
    }
}

/// The values before the first -1.
pub(crate) fn unpadded<T: TryFrom<i64>>(values: &[i64]) -> Vec<T> {
    values.iter().map_while(|&value| T::try_from(value).ok()).collect()
}
