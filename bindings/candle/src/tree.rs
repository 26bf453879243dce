//! Draft-tree traversal over tensors.

use candle_core::{DType, Device, Tensor};
use logitmus_oracle::tree;
use logitmus_protocol::constraint::State;
use logitmus_protocol::validate::validate_tree;
use logitmus_protocol::{bitmask, limits};

use crate::check::Named;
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

/// Follows one sequence through a constraint, and writes the masks of its draft trees.
#[derive(Clone, Debug)]
pub struct TreeMasker<'a> {
    constraint: &'a Constraint,
    state: State,
}

impl<'a> TreeMasker<'a> {
    /// A masker before any token.
    pub fn new(constraint: &'a Constraint) -> Self {
        Self { constraint, state: constraint.start() }
    }

    /// The words of one row of a bitmask.
    pub fn mask_words(&self) -> usize {
        bitmask::words(self.constraint.vocab_size())
    }

    /// Moves past `tokens`. If the constraint forbids one, none is accepted.
    pub fn accept(&mut self, tokens: &[Token]) -> Result<(), Error> {
        self.state = self.constraint.accept(self.state.clone(), "tokens", tokens)?;
        Ok(())
    }

    /// Writes the tokens allowed after each node into `bitmask`, and tells which nodes are live.
    ///
    /// `bitmask` is a contiguous `[nodes, mask_words]` tensor of u32 or i32, in which token t is bit t % 32 of
    /// word t / 32. The row of a node that is not live is zeros. After an error nothing has been written.
    pub fn write_masks(&self, tree: DraftTree, bitmask: &Tensor) -> Result<Vec<bool>, Error> {
        let arrays = [
            ("next_token", tree.next_token),
            ("next_sibling", tree.next_sibling),
            ("draft_tokens", tree.draft_tokens),
        ];
        for (name, array) in arrays {
            Named::on_cpu(name, array)?.rank(&[1])?.dtype(&[DType::I64])?.contiguous()?;
            limits::check(name, array.dims(), limits::NODES)?;
        }
        let shape = [tree.draft_tokens.elem_count(), self.mask_words()];
        let named = Named::on_cpu("bitmask", bitmask)?.rank(&[2])?.dtype(&[DType::U32, DType::I32])?;
        named.shape(&shape)?.contiguous()?;
        limits::check("bitmask", &shape, limits::MASK_WORDS)?;

        let [next_token, next_sibling, draft_tokens] = arrays.map(|(_, array)| array.to_vec1::<i64>());
        let (next_token, next_sibling, draft_tokens) = (next_token?, next_sibling?, draft_tokens?);
        validate_tree("", &next_token, &next_sibling, &draft_tokens)?;
        let nodes =
            tree::traverse([&next_token, &next_sibling, &draft_tokens], self.constraint, self.state.clone())?;
        let zeros = vec![0; self.mask_words()];
        let words = nodes.iter().flat_map(|node| node.mask.as_ref().unwrap_or(&zeros)).copied();
        let masks = match bitmask.dtype() {
            DType::I32 => Tensor::from_iter(words.map(u32::cast_signed), &Device::Cpu),
            _ => Tensor::from_iter(words, &Device::Cpu),
        };
        bitmask.slice_set(&masks?.reshape(&shape)?, 0, 0)?;
        Ok(nodes.iter().map(|node| node.status == tree::Status::Live).collect())
    }
}
