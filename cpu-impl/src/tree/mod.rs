//! Masks for batches of draft trees. `walk.rs` finds each node's state, and `rows.rs` writes its row.

mod rows;
mod walk;

use std::sync::Arc;

use logitmus_common::step::checks;
use logitmus_protocol::profile::TreeChoices;
use logitmus_protocol::{Constraint, Refusal, bitmask, limits};

use crate::constraint::{ConstraintState, CpuConstraint};
use crate::error::{Result, require};
use crate::threads::Threads;
use rows::Rows;
use walk::Walker;

pub use logitmus_common::step::NodeStatus;

/// A batch of draft trees of one size. Pad a smaller tree with nodes whose links are -1.
///
/// Indices count from each tree's own root, node 0. The arrays may hold anything: what is no tree is reported.
#[derive(Clone, Copy, Debug)]
pub struct DraftTrees<'a> {
    /// `[trees][nodes]`: each node's first child, or -1.
    pub next_token: &'a [i64],
    /// `[trees][nodes]`: each node's next sibling, or -1.
    pub next_sibling: &'a [i64],
    /// `[trees][nodes]`: each node's token. A root's is not consumed.
    pub draft_tokens: &'a [i64],
    /// `[trees]`: where each root stands in the constraint.
    pub root_states: &'a [ConstraintState],
}

/// Finds the mask of every node of a batch of trees.
///
/// It keeps the mask of each state that it meets, so later calls only copy. A call allocates only for a new
/// state, for a batch larger than any before, or for a fault.
#[derive(Debug)]
pub struct TreeMasker {
    constraint: CpuConstraint,
    walker: Walker,
    rows: Rows,
    threads: Threads,
}

impl TreeMasker {
    /// A masker that works on the calling thread. `choices` says what dead rows hold. Maskers that are given
    /// one `Arc` share the constraint, and take each other's states.
    pub fn new(constraint: impl Into<Arc<Constraint>>, choices: TreeChoices) -> Result<Self> {
        Self::sharing(&CpuConstraint::of(constraint.into(), None), choices)
    }

    /// A masker that shares a constraint and its masks with other maskers, matchers and searches.
    pub fn sharing(constraint: &CpuConstraint, choices: TreeChoices) -> Result<Self> {
        let rows = Rows::new(constraint.source(), choices)?;
        Ok(Self {
            constraint: constraint.clone(),
            walker: Walker::default(),
            rows,
            threads: Threads::Calling,
        })
    }

    /// Shares the rows of large batches among threads, as [`crate::BeamStepper::with_threads`] does.
    pub fn with_threads(self, threads: Option<usize>) -> Result<Self> {
        Ok(Self { threads: Threads::new(threads, usize::MAX)?, ..self })
    }

    /// The state of an empty sequence.
    pub fn start(&self) -> ConstraintState {
        self.constraint.start()
    }

    /// Writes one bitmask a node, `row_stride` words apart. Token t is bit t % 32 of word t / 32; words past
    /// the vocabulary's last are left alone. A malformed tree costs only its own rows.
    pub fn write_masks(&mut self, batch: &DraftTrees, masks: &mut [u32], row_stride: usize) -> Result<()> {
        let nodes = self.nodes_of_each(batch)?;
        let (rows, words) = (batch.draft_tokens.len(), bitmask::words(self.constraint.source().vocab_size()));
        checks::require_stride(words, "words", row_stride)?;
        let needed =
            rows.checked_sub(1).map_or(0, |last| last.saturating_mul(row_stride).saturating_add(words));
        require(masks.len() >= needed, || {
            format!("{rows} masks, {row_stride} words apart, need {needed} words, not {}", masks.len())
        })?;

        self.walker.walk(batch, nodes);
        let Walker { statuses, places, constraints, .. } = &self.walker;
        places.iter().flatten().for_each(|place| self.rows.remember(&self.constraint, place));
        self.threads.for_each_row(&mut masks[..needed], row_stride, |node, row| {
            self.rows.write(
                &constraints[node / nodes],
                statuses[node],
                places[node].as_ref(),
                &mut row[..words],
            );
        });
        Ok(())
    }

    /// `[trees][nodes]`: what became of each node in the last traversal.
    pub fn statuses(&self) -> &[NodeStatus] {
        &self.walker.statuses
    }

    /// The state of a node of the last traversal, counted over the whole batch, if its token was allowed. An
    /// accepted node's is the next root's.
    pub fn state(&self, node: usize) -> Option<ConstraintState> {
        let Walker { places, constraints, .. } = &self.walker;
        let place = places.get(node)?.clone()?;
        Some(ConstraintState {
            constraint: constraints[node / (places.len() / constraints.len())].clone(),
            place,
        })
    }

    /// `[trees]`: why each tree of the last traversal was malformed, if it was.
    pub fn faults(&self) -> &[Option<Refusal>] {
        &self.walker.faults
    }

    fn nodes_of_each(&self, batch: &DraftTrees) -> Result<usize> {
        let (trees, all) = (batch.root_states.len(), batch.draft_tokens.len());
        let links = [batch.next_token.len(), batch.next_sibling.len()];
        require(links == [all; 2], || {
            format!("next_token has {} entries, next_sibling {} and draft_tokens {all}", links[0], links[1])
        })?;
        require(all.is_multiple_of(trees), || format!("{all} nodes are not {trees} trees of one size"))?;
        require(
            batch
                .root_states
                .iter()
                .all(|root| Arc::ptr_eq(root.constraint.source(), self.constraint.source())),
            || "a root's state is of another constraint".into(),
        )?;
        let nodes = all / trees.max(1);
        limits::check("nodes", &[nodes], limits::NODES)?;
        Ok(nodes)
    }
}
