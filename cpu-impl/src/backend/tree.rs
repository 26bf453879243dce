//! Answers `draft_tree`.

use logitmus_protocol::bitmask;
use logitmus_protocol::profile::EmptyTree;
use logitmus_protocol::reply::{Mask, TreeAnswer};
use logitmus_protocol::request::DraftTree;

use super::CpuBackend;
use crate::constraint::ConstraintState;
use crate::error::Result;
use crate::tree::{DraftTrees, TreeMasker};

impl CpuBackend {
    /// None for a tree that the profile refuses, which the oracle has the words for.
    pub(super) fn draft_tree(&self, request: &DraftTree) -> Result<Option<TreeAnswer>> {
        if request.draft_tokens.is_empty() && self.profile.tree.empty_tree == EmptyTree::Refused {
            return Ok(None);
        }
        let mut masker = TreeMasker::new(request.validate()?, self.profile.tree)?;
        let (mut state, words) = (masker.start().after(&request.prefix)?, bitmask::words(request.vocab_size));
        let mut rows = |state: &ConstraintState, [next_token, next_sibling, draft_tokens]: [&[i64]; 3]| {
            let root_states = std::slice::from_ref(state);
            written_rows(
                &mut masker,
                &DraftTrees { next_token, next_sibling, draft_tokens, root_states },
                words,
            )
        };
        let mut answer = TreeAnswer::new(rows(
            &state,
            [&request.next_token, &request.next_sibling, &request.draft_tokens],
        )?);

        let mut own_mask = |state: &ConstraintState| -> Result<Option<Mask>> {
            Ok(rows(state, [&[-1], &[-1], &[0]])?.remove(0).filter(|_| !state.has_ended()))
        };
        answer.mask_after = Some(own_mask(&state)?);
        for &token in &request.then {
            state = state.after(&[token])?;
            answer.masks_then.get_or_insert_default().push(own_mask(&state)?);
        }
        Ok(Some(answer))
    }
}

/// A row that depends on what the buffer held was not written.
fn written_rows(masker: &mut TreeMasker, batch: &DraftTrees, words: usize) -> Result<Vec<Option<Mask>>> {
    let mut buffers = [0, u32::MAX].map(|fill| vec![fill; batch.draft_tokens.len() * words]);
    buffers.iter_mut().try_for_each(|buffer| masker.write_masks(batch, buffer, words))?;
    let pairs = buffers[0].chunks(words).zip(buffers[1].chunks(words));
    Ok(pairs.map(|(row, again)| (row == again).then(|| row.to_vec())).collect())
}
