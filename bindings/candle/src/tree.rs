//! Draft-tree traversal over tensors.

use std::fmt;

use candle_core::{DType, Device, Tensor};
use logitmus_cpu::{ConstraintState, CpuConstraint, DraftTrees, NodeStatus};
use logitmus_protocol::validate::validate_tree;
use logitmus_protocol::{bitmask, limits};

use crate::check::Named;
#[cfg(feature = "cuda")]
use crate::gpu;
use crate::{Constraint, Error, Token};

/// A draft tree, as three contiguous `[nodes]` tensors of i64. Node 0 is the root.
#[derive(Clone, Copy, Debug)]
pub struct DraftTree<'a> {
    /// Each node's first child, or -1.
    pub next_token: &'a Tensor,
    /// Each node's next sibling, or -1.
    pub next_sibling: &'a Tensor,
    /// Each node's token. The root's is not consumed; one outside the vocabulary is not allowed.
    pub draft_tokens: &'a Tensor,
}

impl<'a> DraftTree<'a> {
    pub(crate) fn arrays(self) -> [(&'static str, &'a Tensor); 3] {
        [
            ("next_token", self.next_token),
            ("next_sibling", self.next_sibling),
            ("draft_tokens", self.draft_tokens),
        ]
    }

    /// Copies the arrays to the host, or says why they are no tree.
    pub(crate) fn read(self) -> Result<[Vec<i64>; 3], Error> {
        let [next_token, next_sibling, draft_tokens] = self.arrays().map(|(_, array)| array.to_vec1());
        let arrays = [next_token?, next_sibling?, draft_tokens?];
        validate_tree("", &arrays[0], &arrays[1], &arrays[2])?;
        Ok(arrays)
    }
}

/// Where one sequence stands in a backend's form of a constraint.
pub(crate) trait Follower: Send + Sync {
    fn fork(&self) -> Box<dyn Follower>;
    fn accept(&mut self, tokens: &[Token]) -> Result<(), Error>;
    /// The tensors have the right device, shapes and dtypes, and there is a node.
    fn write_masks(&self, tree: DraftTree, bitmask: &Tensor) -> Result<Vec<NodeStatus>, Error>;
}

/// Follows one sequence through a constraint of any kind, and writes the masks of its draft trees.
///
/// Making one prepares the constraint, which can take long. So make one, and clone it for each sequence: clones share
/// the constraint and its masks, and go on by themselves.
pub struct TreeMasker<'a> {
    pub(crate) constraint: &'a Constraint,
    pub(crate) device: Device,
    pub(crate) follower: Box<dyn Follower>,
}

impl<'a> TreeMasker<'a> {
    /// A masker before any token, for tensors on the CPU.
    pub fn new(constraint: &'a Constraint) -> Self {
        Self::on(constraint, &Device::Cpu).expect("the CPU takes every constraint")
    }

    /// The same on the CPU or, with the `cuda` feature, on a CUDA device.
    pub fn on(constraint: &'a Constraint, device: &Device) -> Result<Self, Error> {
        let follower: Box<dyn Follower> = match device {
            Device::Cpu => Box::new(OnCpu::start(CpuConstraint::new(constraint.clone())?)),
            #[cfg(feature = "cuda")]
            Device::Cuda(gpu) => gpu::tree::start(gpu::candle::CandleGpu::open(gpu)?, constraint)?,
            _ => return Err(Error::NoBackend { device: device.location() }),
        };
        Ok(Self { constraint, device: device.clone(), follower })
    }

    /// The words of one row of a bitmask.
    pub fn mask_words(&self) -> usize {
        bitmask::words(self.constraint.vocab_size())
    }

    /// Moves past `tokens`. If the constraint forbids one, none is accepted.
    pub fn accept(&mut self, tokens: &[Token]) -> Result<(), Error> {
        self.follower.accept(tokens)
    }

    /// Writes the tokens allowed after each node into `bitmask`, and tells which nodes are live.
    ///
    /// `bitmask` is a contiguous `[nodes, mask_words]` tensor of u32 or i32, in which token t is bit t % 32 of
    /// word t / 32. The row of a node that is not live is zeros. After an error nothing has been written.
    pub fn write_masks(&self, tree: DraftTree, bitmask: &Tensor) -> Result<Vec<bool>, Error> {
        for (name, array) in tree.arrays() {
            Named::on(&self.device, name, array)?.rank(&[1])?.dtype(&[DType::I64])?.contiguous()?;
            limits::check(name, array.dims(), limits::NODES)?;
        }
        let shape @ [nodes, _] = [tree.draft_tokens.elem_count(), self.mask_words()];
        let named = Named::on(&self.device, "bitmask", bitmask)?.rank(&[2])?;
        named.dtype(&[DType::U32, DType::I32])?.shape(&shape)?.contiguous()?;
        limits::check("bitmask", &shape, limits::MASK_WORDS)?;
        if tree.arrays().iter().any(|(_, array)| array.elem_count() != nodes) {
            return Err(tree.read().expect_err("a tree's arrays have one length"));
        }
        let statuses = if nodes == 0 { Vec::new() } else { self.follower.write_masks(tree, bitmask)? };
        Ok(statuses.into_iter().map(|status| status == NodeStatus::Live).collect())
    }
}

impl Clone for TreeMasker<'_> {
    fn clone(&self) -> Self {
        Self { constraint: self.constraint, device: self.device.clone(), follower: self.follower.fork() }
    }
}

impl fmt::Debug for TreeMasker<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("TreeMasker").field("device", &self.device).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct OnCpu {
    constraint: CpuConstraint,
    state: ConstraintState,
}

impl OnCpu {
    fn start(constraint: CpuConstraint) -> Self {
        Self { state: constraint.start(), constraint }
    }
}

impl Follower for OnCpu {
    fn fork(&self) -> Box<dyn Follower> {
        Box::new(self.clone())
    }

    fn accept(&mut self, tokens: &[Token]) -> Result<(), Error> {
        self.state = self.state.after(tokens)?;
        Ok(())
    }

    fn write_masks(&self, tree: DraftTree, bitmask: &Tensor) -> Result<Vec<NodeStatus>, Error> {
        let [next_token, next_sibling, draft_tokens] = &tree.read()?;
        let root_states = std::slice::from_ref(&self.state);
        let batch = DraftTrees { next_token, next_sibling, draft_tokens, root_states };
        let mut masker = logitmus_cpu::TreeMasker::sharing(&self.constraint, Default::default())?;
        let mut words = vec![0; bitmask.elem_count()];
        masker.write_masks(&batch, &mut words, bitmask.dim(1)?)?;
        set_on_cpu(bitmask, words)?;
        Ok(masker.statuses().to_vec())
    }
}

pub(crate) fn set_on_cpu(bitmask: &Tensor, words: Vec<u32>) -> Result<(), Error> {
    let masks = match bitmask.dtype() {
        DType::I32 => Tensor::from_iter(words.into_iter().map(u32::cast_signed), &Device::Cpu),
        _ => Tensor::from_iter(words, &Device::Cpu),
    };
    Ok(bitmask.slice_set(&masks?.reshape(bitmask.shape())?, 0, 0)?)
}
