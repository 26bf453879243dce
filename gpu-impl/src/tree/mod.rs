//! Draft-tree traversal for a batch of trees.

mod walk;

use logitmus_protocol::profile::{DeadRow, TreeChoices};

use crate::constraint::{DeviceConstraint, TREE, long_masks, mask_threads};
use crate::device::{Arena, DevicePtr, Grid, Kernel, Stream};
use crate::error::{Error, Result};
use crate::grammar::LanguageArgs;
use crate::logits::{Logits, LogitsArgs};
use crate::mask::Bitmasks;
pub use logitmus_common::step::NodeStatus;

pub(crate) use walk::Walker;

/// A batch of draft trees on the device. Pad a smaller tree with nodes whose links are -1.
///
/// Indices count from each tree's own root, node 0. The arrays may hold anything: what is no tree is reported.
#[derive(Clone, Copy, Debug)]
pub struct DraftTrees {
    /// `[trees][nodes]`: each node's first child, or -1.
    pub next_token: DevicePtr<i64>,
    /// `[trees][nodes]`: each node's next sibling, or -1.
    pub next_sibling: DevicePtr<i64>,
    /// `[trees][nodes]`: each node's token. A root's is not consumed.
    pub draft_tokens: DevicePtr<i64>,
    /// `[trees]`: each root's state in the constraint. They are not changed.
    pub root_states: DevicePtr<u32>,
}

/// Why a tree lacks some masks. On the device it is a `u32`, numbered from 1 in this order; 0 is a sound tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TreeFault {
    /// Some nodes form a cycle.
    #[error("the links form a cycle")]
    Cycle,
    /// A node has two parents.
    #[error("a node is linked to twice")]
    LinkedTwice,
    /// The root is some node's child or sibling.
    #[error("a node links to the root")]
    LinkToRoot,
    /// A link is neither -1 nor a node.
    #[error("a link is neither -1 nor a node")]
    LinkOutOfRange,
    /// The root has a sibling.
    #[error("the root has a sibling")]
    RootHasSibling,
    /// The root's state is [`DeviceConstraint::REJECTED`], or no state at all.
    #[error("the root's state is not one of the constraint's")]
    BadRootState,
    /// The arrays are a tree, but some node is [`NodeStatus::OverLimit`]. The other nodes are right.
    #[error("a node passes the device's limits for a grammar")]
    OverLimit,
}

/// `Rows` in tree.cu.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct RowsArgs {
    language: LanguageArgs,
    statuses: DevicePtr<u32>,
    states: DevicePtr<u32>,
    faults: DevicePtr<u32>,
    masks: DevicePtr<u32>,
    mask_stride: u64,
    logits: LogitsArgs,
    dead_rows: [u32; 3],
    nodes: u32,
}

/// Finds the mask of every node of a batch of trees, in two launches, with no allocation and no wait.
#[derive(Debug)]
pub struct TreeMasker {
    trees: usize,
    nodes: usize,
    rows: RowsArgs,
    walker: Walker,
    write_masks: Kernel,
    mask_logits: Kernel,
    arena: Arena,
    _constraint: DeviceConstraint,
}

impl TreeMasker {
    /// Prepares for batches of `trees` trees of `nodes` nodes each. `choices` says what dead rows hold.
    pub fn new(
        constraint: &DeviceConstraint,
        trees: usize,
        nodes: usize,
        choices: TreeChoices,
    ) -> Result<Self> {
        let (device, words) = (constraint.device(), constraint.args().words as usize);
        let mut arena = Arena::new(device);
        let walker = Walker::new(constraint.language(), trees, nodes, &mut arena)?;
        let rows = RowsArgs {
            language: constraint.language(),
            statuses: walker.arrays.statuses,
            states: walker.arrays.states,
            faults: walker.arrays.faults,
            nodes: nodes as u32,
            masks: long_masks(&mut arena, trees * nodes, words)?,
            mask_stride: words as u64,
            logits: LogitsArgs::default(),
            dead_rows: [
                dead_row(choices.rejected_row)?,
                dead_row(choices.eos_row)?,
                dead_row(choices.cut_off_row)?,
            ],
        };
        Ok(Self {
            trees,
            nodes,
            rows,
            walker,
            write_masks: device.kernel(&TREE, c"tree_masks")?,
            mask_logits: device.kernel(&TREE, c"tree_mask_logits")?,
            arena,
            _constraint: constraint.clone(),
        })
    }

    /// Queues a traversal that writes one bitmask a node. What lies between them is left alone.
    ///
    /// # Safety
    /// Until it has run, `batch` must have this masker's shape and `masks` have `[trees × nodes]` rows.
    pub unsafe fn write_masks(&mut self, batch: &DraftTrees, masks: &Bitmasks, stream: Stream) -> Result<()> {
        let words = self.rows.language.table.words as usize;
        masks.require_room(self.trees * self.nodes, words)?;
        let args = RowsArgs { masks: masks.first, mask_stride: masks.row_stride as u64, ..self.rows };
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            self.walker.walk(batch, stream)?;
            self.write_masks.launch(Grid::blocks(self.trees * self.nodes, mask_threads(words)), &args, stream)
        }
    }

    /// Queues a traversal that sets each token a node does not allow to -inf, in `[trees × nodes][vocab]`
    /// logits. No bitmask is written.
    ///
    /// # Safety
    /// Until it has run, `batch` must have this masker's shape and `logits` be as they say.
    pub unsafe fn mask_logits(&mut self, batch: &DraftTrees, logits: &Logits, stream: Stream) -> Result<()> {
        let (rows, vocab) = (self.trees * self.nodes, self.rows.language.table.vocab as usize);
        let args = RowsArgs { logits: logits.shaped(rows, vocab)?, ..self.rows };
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            self.walker.walk(batch, stream)?;
            self.mask_logits.launch(Grid::blocks(rows, vocab.div_ceil(32).min(512)), &args, stream)
        }
    }

    /// `[trees][nodes]`: each node's [`NodeStatus`] in the last traversal.
    pub fn statuses(&self) -> DevicePtr<u32> {
        self.walker.arrays.statuses
    }

    /// `[trees][nodes]`: each node's state in the last traversal. An accepted node's is the next root's.
    pub fn states(&self) -> DevicePtr<u32> {
        self.walker.arrays.states
    }

    /// `[trees]`: each tree's [`TreeFault`] in the last traversal, or 0.
    pub fn faults(&self) -> DevicePtr<u32> {
        self.walker.arrays.faults
    }

    /// Waits for a traversal, and reads [`Self::statuses`].
    pub fn read_statuses(&self, stream: Stream) -> Result<Vec<NodeStatus>> {
        use NodeStatus::*;
        // SAFETY: the array is ours, and of this length.
        let codes =
            unsafe { self.arena.device().download(self.statuses(), self.trees * self.nodes, stream) }?;
        let statuses = [Live, Rejected, Eos, CutOff, Unreachable, Malformed, OverLimit];
        let status = |code: u32| statuses.get(code as usize).copied().unwrap_or(Malformed);
        Ok(codes.into_iter().map(status).collect())
    }

    /// Waits for a traversal, and reads [`Self::faults`].
    pub fn read_faults(&self, stream: Stream) -> Result<Vec<Option<TreeFault>>> {
        use TreeFault::*;
        // SAFETY: the array is ours, and of this length.
        let codes = unsafe { self.arena.device().download(self.faults(), self.trees, stream) }?;
        let faults =
            [Cycle, LinkedTwice, LinkToRoot, LinkOutOfRange, RootHasSibling, BadRootState, OverLimit];
        Ok(codes.into_iter().map(|code| faults.get((code as usize).checked_sub(1)?).copied()).collect())
    }
}

/// `DeadRow` in tree.cu.
fn dead_row(choice: DeadRow) -> Result<u32> {
    match choice {
        DeadRow::Zeros | DeadRow::Any => Ok(0),
        DeadRow::Ones => Ok(1),
        DeadRow::EosOnly => Ok(2),
        DeadRow::Unwritten => Ok(3),
        other => Err(Error::unsupported(
            "profile.tree",
            format!("the kernels cannot write {other:?} in a dead row"),
        )),
    }
}
