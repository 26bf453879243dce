//! The first launch of a traversal or a verification.

use logitmus_protocol::limits;

use super::DraftTrees;
use crate::constraint::TREE;
use crate::device::{Arena, DevicePtr, Grid, Kernel, Stream};
use crate::error::{Result, supported_up_to};
use crate::grammar::LanguageArgs;

/// `Walk` in tree.cu.
#[repr(C)]
struct WalkArgs {
    language: LanguageArgs,
    next_token: DevicePtr<i64>,
    next_sibling: DevicePtr<i64>,
    draft_tokens: DevicePtr<i64>,
    root_states: DevicePtr<u32>,
    arrays: WalkArrays,
    nodes: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct WalkArrays {
    pub statuses: DevicePtr<u32>,
    pub states: DevicePtr<u32>,
    pub faults: DevicePtr<u32>,
    pub parents: DevicePtr<u32>,
    queue: DevicePtr<[u32; 2]>,
}

/// Checks each tree of a batch, and finds its nodes' states and parents.
#[derive(Debug)]
pub(crate) struct Walker {
    language: LanguageArgs,
    trees: usize,
    nodes: usize,
    pub arrays: WalkArrays,
    kernel: Kernel,
}

impl Walker {
    pub(crate) fn new(language: LanguageArgs, trees: usize, nodes: usize, arena: &mut Arena) -> Result<Self> {
        limits::check("nodes", &[nodes], limits::NODES)?;
        supported_up_to("trees × nodes", trees.saturating_mul(nodes.max(1)), i32::MAX as usize)?;
        let arrays = WalkArrays {
            statuses: arena.allocate(&[trees, nodes])?,
            states: arena.allocate(&[trees, nodes])?,
            faults: arena.zeroed(trees)?,
            parents: arena.allocate(&[trees, nodes])?,
            queue: arena.allocate(&[trees, nodes])?,
        };
        Ok(Self { language, trees, nodes, arrays, kernel: arena.device().kernel(&TREE, c"tree_walk")? })
    }

    /// # Safety
    /// Until it has run, `batch` must have this walker's shape, and the arena and the constraint be live.
    pub(crate) unsafe fn walk(&self, batch: &DraftTrees, stream: Stream) -> Result<()> {
        let DraftTrees { next_token, next_sibling, draft_tokens, root_states } = *batch;
        next_token.require("next_token", &[self.trees, self.nodes])?;
        next_sibling.require("next_sibling", &[self.trees, self.nodes])?;
        draft_tokens.require("draft_tokens", &[self.trees, self.nodes])?;
        root_states.require("root_states", &[self.trees])?;
        let (language, arrays, nodes) = (self.language, self.arrays, self.nodes as u64);
        let args = WalkArgs { language, next_token, next_sibling, draft_tokens, root_states, arrays, nodes };
        // SAFETY: the caller vouches for all of it.
        unsafe { self.kernel.launch(Grid::blocks(self.trees, self.nodes.min(128)), &args, stream) }
    }
}
