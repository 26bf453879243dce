//! Masks for draft trees on either device.

use logitmus_cpu::ConstraintState;
use logitmus_cuda::{Bitmasks, Stream, TreeFault};
use logitmus_protocol::{Profile, limits};

use crate::array::{Array, Element, Output, Rows};
use crate::constraint::Constraint;
use crate::device::Device;
use crate::error::{Error, Kind, Result};
use crate::matchers::{Batch, Matcher, Matchers};

/// The nodes of all trees of a batch.
const MAX_NODES: usize = 1 << 24;

/// Where each tree's root stands in the constraint.
#[derive(Debug)]
pub enum Roots<'a> {
    Batch(&'a Matchers),
    Each(Vec<ConstraintState>),
}

impl Roots<'_> {
    pub fn state_of(matcher: &Matcher) -> ConstraintState {
        matcher.inner.state().clone()
    }
}

#[derive(Debug)]
enum Masker {
    /// The statuses are kept as the numbers that a GPU gives.
    Cpu(Box<logitmus_cpu::TreeMasker>, Vec<u32>),
    Cuda(Box<logitmus_cuda::TreeMasker>),
}

#[derive(Debug)]
pub struct TreeMasker {
    masker: Masker,
    constraint: Constraint,
    device: Device,
    trees: usize,
    nodes: usize,
}

impl TreeMasker {
    /// The profile says what the rows of dead nodes hold.
    pub fn new(
        constraint: &Constraint,
        trees: usize,
        nodes: usize,
        profile: &Profile,
        device: Device,
    ) -> Result<Self> {
        limits::check("nodes", &[nodes], limits::NODES)?;
        limits::check("trees × nodes", &[trees, nodes.max(1)], MAX_NODES)?;
        let masker = match &device {
            Device::Cpu => {
                let masker = logitmus_cpu::TreeMasker::sharing(&constraint.cpu, profile.tree)?;
                Masker::Cpu(masker.into(), vec![0; trees * nodes])
            }
            Device::Cuda(cuda, ordinal) => {
                let uploaded = constraint.on(cuda, *ordinal)?;
                Masker::Cuda(logitmus_cuda::TreeMasker::new(&uploaded, trees, nodes, profile.tree)?.into())
            }
        };
        Ok(Self { masker, constraint: constraint.clone(), device, trees, nodes })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Each node's `NodeStatus` in the last traversal.
    pub fn statuses(&self) -> Output {
        let address = match &self.masker {
            Masker::Cpu(_, statuses) => statuses.as_ptr() as usize,
            Masker::Cuda(masker) => masker.statuses().address() as usize,
        };
        Output::integers(&self.device, address, &[self.trees, self.nodes])
    }

    /// `arrays` are `next_token`, `next_sibling` and `draft_tokens`.
    ///
    /// # Safety
    /// See [`Array`].
    pub unsafe fn write_masks(
        &mut self,
        roots: Roots,
        arrays: [Array; 3],
        masks: &Array,
        stream: Stream,
    ) -> Result<()> {
        let [next_token, next_sibling, draft_tokens] = arrays.map(|array| self.by_node(&array));
        let arrays = [next_token?, next_sibling?, draft_tokens?];
        let mut masks =
            masks.masks(self.device.memory(), self.trees * self.nodes, self.constraint.mask_words())?;
        let (words, stride) = (masks.length, masks.stride);
        let written = masks.addresses::<u32>();
        let mut read = arrays.iter().map(|array| array.addresses::<i64>());
        if read.any(|it| it.start.max(written.start) < it.end.min(written.end)) {
            return Err(Error::invalid("masks", "they overlap one of the trees' arrays"));
        }
        self.require_fit(&roots)?;
        match (&mut self.masker, roots) {
            (Masker::Cpu(masker, statuses), roots) => {
                let root_states = &match roots {
                    Roots::Each(states) => states,
                    Roots::Batch(Matchers { batch: Batch::Cpu { matchers, .. }, .. }) => {
                        matchers.iter().map(Roots::state_of).collect()
                    }
                    Roots::Batch(_) => return Err(self.misplaced_roots()),
                };
                let ([next_token, next_sibling, draft_tokens], masks) =
                    // SAFETY: the types and the memory are the arrays', and the caller vouches for the rest.
                    unsafe { (arrays.each_ref().map(|array| array.values()), masks.values_mut()) };
                let batch = logitmus_cpu::DraftTrees { next_token, next_sibling, draft_tokens, root_states };
                masker.write_masks(&batch, masks, stride)?;
                statuses.iter_mut().zip(masker.statuses()).for_each(|(code, &status)| *code = status as u32);
                Ok(())
            }
            (Masker::Cuda(masker), Roots::Batch(roots @ Matchers { batch: Batch::Cuda(matchers), .. }))
                if roots.device().memory() == self.device.memory() =>
            {
                let [next_token, next_sibling, draft_tokens] = arrays.map(|array| array.on_device());
                let root_states = matchers.states();
                let batch = logitmus_cuda::DraftTrees { next_token, next_sibling, draft_tokens, root_states };
                // SAFETY: as above.
                Ok(unsafe {
                    masker.write_masks(&batch, &Bitmasks::new(masks.on_device(), words, stride)?, stream)
                }?)
            }
            _ => Err(self.misplaced_roots()),
        }
    }

    /// Waits for the stream, and fails with the first tree of the last traversal that lacks some masks.
    pub fn check(&self, stream: Stream) -> Result<()> {
        let first = match &self.masker {
            Masker::Cpu(masker, _) => {
                masker.faults().iter().enumerate().find_map(|(tree, it)| Some((tree, it.clone()?.into())))
            }
            Masker::Cuda(masker) => {
                masker.read_faults(stream)?.into_iter().enumerate().find_map(|(tree, it)| {
                    let is_over = matches!(it?, TreeFault::OverLimit | TreeFault::BadRootState);
                    Some((tree, Error::new(if is_over { Kind::OverLimit } else { Kind::InvalidTree }, it?)))
                })
            }
        };
        first.map_or(Ok(()), |(tree, error)| Err(Error::at(error.kind, format_args!("tree {tree}"), error)))
    }

    fn by_node(&self, array: &Array) -> Result<Rows> {
        array.require(self.device.memory(), Element::LONGS)?;
        let (trees, nodes) = (self.trees, self.nodes);
        if !array.has_shape(&[trees, nodes]) && !array.has_shape(&[trees * nodes]) {
            return Err(array.wrong_shape(format_args!("[{trees}, {nodes}]")));
        }
        array.contiguous()
    }

    fn require_fit(&self, roots: &Roots) -> Result<()> {
        let count = match roots {
            Roots::Batch(roots) if !roots.constraint.is_same(&self.constraint) => {
                return Err(Error::invalid("roots", "they follow another constraint"));
            }
            Roots::Batch(roots) => roots.count,
            Roots::Each(states) => states.len(),
        };
        if count != self.trees {
            return Err(Error::invalid("roots", format_args!("there are {count}, for {} trees", self.trees)));
        }
        Ok(())
    }

    fn misplaced_roots(&self) -> Error {
        Error::invalid("roots", format_args!("they must be matchers on {}", self.device.memory()))
    }
}
