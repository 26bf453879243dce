//! Answers `draft_tree`.

use logitmus_protocol::profile::{DeadRow, EmptyTree, TreeChoices};
use logitmus_protocol::reply::{Mask, TreeAnswer};
use logitmus_protocol::request::DraftTree;
use logitmus_protocol::{Code, Refusal};

use super::{CudaBackend, OVER_LIMIT, STREAM};
use crate::constraint::DeviceConstraint;
use crate::device::Buffer;
use crate::error::{Error, Result};
use crate::mask::Bitmasks;
use crate::tree::{DraftTrees, TreeFault, TreeMasker};

impl CudaBackend {
    pub(super) fn draft_tree(&self, request: &DraftTree) -> Result<TreeAnswer> {
        let constraint = request.validate()?;
        if request.draft_tokens.is_empty() && self.profile.tree.empty_tree == EmptyTree::Refused {
            return Err(
                Refusal::at(Code::InvalidTree, "draft_tokens", "the profile refuses an empty tree").into()
            );
        }
        let constraint = DeviceConstraint::new(&self.device, &constraint)?;
        let state = self.device.upload(&[DeviceConstraint::START])?;
        let prefix =
            self.device.upload(&request.prefix.iter().map(|&token| i64::from(token)).collect::<Vec<_>>())?;
        // SAFETY: both buffers outlive the waits below.
        unsafe { constraint.accept(state.ptr(), prefix.ptr(), 1, request.prefix.len(), STREAM) }?;

        let tree = [&request.next_token[..], &request.next_sibling, &request.draft_tokens];
        let mut answer = TreeAnswer::new(self.masks(&constraint, &state, tree, self.profile.tree)?);

        // From the state as the traversal left it, a chain of `then` gives the matcher's own masks.
        let tokens: Vec<i64> = [0].iter().chain(&request.then).map(|&token| token.into()).collect();
        let children: Vec<i64> = (1..tokens.len() as i64).chain([-1]).collect();
        let mut none_after_eos = TreeChoices::default();
        none_after_eos.eos_row = DeadRow::Unwritten;
        let chain = [&children[..], &vec![-1; tokens.len()], &tokens];
        let mut masks = self.masks(&constraint, &state, chain, none_after_eos)?.into_iter();
        answer.mask_after = masks.next();
        answer.masks_then = (!request.then.is_empty()).then(|| masks.collect());
        Ok(answer)
    }

    /// One tree's rows. An unwritten row shows by differing between a buffer of zeros and one of ones.
    fn masks(
        &self,
        constraint: &DeviceConstraint,
        state: &Buffer<u32>,
        [next_token, next_sibling, draft_tokens]: [&[i64]; 3],
        choices: TreeChoices,
    ) -> Result<Vec<Option<Mask>>> {
        let (nodes, words) = (draft_tokens.len(), constraint.args().words as usize);
        let arrays = self.device.upload(&[next_token, next_sibling, draft_tokens].concat())?;
        let [next_token, next_sibling, draft_tokens] =
            [0, 1, 2].map(|array| arrays.ptr().offset(array * nodes));
        let batch = DraftTrees { next_token, next_sibling, draft_tokens, root_states: state.ptr() };
        let mut masker = TreeMasker::new(constraint, 1, nodes, choices)?;
        let mut masks = self.device.allocate(nodes * words)?;
        let mut written_over = |byte| {
            masks.fill_bytes(byte, STREAM)?;
            // SAFETY: the buffers have the masker's shape, and outlive the read.
            unsafe { masker.write_masks(&batch, &Bitmasks::new(masks.ptr(), words, words)?, STREAM) }?;
            masks.read(STREAM)
        };
        let (over_zeros, over_ones) = (written_over(0)?, written_over(0xff)?);
        match masker.read_faults(STREAM)?[0] {
            None => {}
            Some(TreeFault::OverLimit) => return Err(OVER_LIMIT),
            Some(fault) => {
                return Err(Error::InvalidArgument(format!("the device refused a valid tree: {fault}")));
            }
        }
        let rows = over_zeros.chunks(words).zip(over_ones.chunks(words));
        Ok(rows.map(|(first, second)| (first == second).then(|| first.to_vec())).collect())
    }
}
