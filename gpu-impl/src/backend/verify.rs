//! Answers `verify`: one forward pass over every node, then one verification of the whole batch.

use std::iter::repeat;

use logitmus_protocol::reply::VerifyAnswer;
use logitmus_protocol::request::{Random, Verify, VerifyTree};
use logitmus_protocol::{Token, limits};

use super::script::{DeviceModel, Generation};
use super::{CudaBackend, STREAM, refuse_row_constraints, upload};
use crate::choices::processors_see_prompt;
use crate::device::Arena;
use crate::error::{Error, Result, supported_up_to};
use crate::tree::DraftTrees;
use crate::verify::{Verifier, VerifyConfig};

impl CudaBackend {
    pub(super) fn verify(&self, request: &Verify) -> Result<VerifyAnswer> {
        let constraint = self.upload_constraint(request.validate()?)?;
        refuse_row_constraints(&request.row_constraints)?;
        if let Some(index) = request.trees.iter().position(|tree| !tree.draft_probs.is_empty()) {
            let field = format!("trees[{index}].draft_probs");
            return Err(Error::unsupported(&field, "the kernels take each draft to be certain"));
        }
        let (trees, vocab_size, count) = (&request.trees, request.model.vocab_size, request.count);
        let most = |size: fn(&VerifyTree) -> usize| trees.iter().map(size).max().unwrap_or(0);
        let (nodes, levels) = (most(|tree| tree.draft_tokens.len()), most(VerifyTree::levels));
        let longest = most(|tree| tree.prompt.len() + tree.prefix.len()) + levels;
        // Each node's history is copied several times on its way to the device.
        let padded_values = trees.len() * (nodes * (vocab_size + 4 * longest) + 4 * count * levels);
        supported_up_to("trees", padded_values, limits::STEP_LOGITS)?;
        let config = VerifyConfig {
            count,
            eos: request.eos.clone(),
            processors: request.processors.clone(),
            row_processors: request.row_processors.clone(),
            constraint,
            profile: self.profile.clone(),
            ..VerifyConfig::new(vocab_size, trees.len(), nodes, levels)
        };
        let mut verifier = Verifier::new(&self.device, &config)?;

        let mut arena = Arena::new(&self.device);
        let mut array = |array: fn(&VerifyTree) -> &Vec<i64>| {
            upload::padded(&mut arena, &Vec::from_iter(trees.iter().map(array)), -1_i64)
                .map(|(array, _)| array)
        };
        let batch = DraftTrees {
            next_token: array(|tree| &tree.next_token)?,
            next_sibling: array(|tree| &tree.next_sibling)?,
            draft_tokens: array(|tree| &tree.draft_tokens)?,
            root_states: arena.zeroed(trees.len())?,
        };
        if let Some(constraint) = &config.constraint {
            let prefixes = Vec::from_iter(trees.iter().map(|tree| &tree.prefix));
            let (prefixes, length) = upload::padded(&mut arena, &prefixes, -1_i64)?;
            // SAFETY: the arena holds both arrays.
            unsafe { constraint.accept(batch.root_states, prefixes, trees.len(), length, STREAM) }?;
        }
        let with_prompt =
            processors_see_prompt(&self.profile, (0..trees.len()).flat_map(|row| request.chain(row)))?;
        let seen =
            |tree: &VerifyTree| [if with_prompt { &tree.prompt[..] } else { &[] }, &tree.prefix].concat();
        let histories = upload::histories(&mut arena, &Vec::from_iter(trees.iter().map(seen)))?;
        let draws =
            request.random.as_ref().map(|random| arena.upload(&padded_draws(random, request, levels)));

        // The model takes each node's whole history as a prompt with nothing generated.
        let prompts: Vec<_> = trees.iter().flat_map(|tree| node_histories(tree, nodes)).collect();
        let generation = Generation {
            prompts: &prompts,
            width: 1,
            capacity: 0,
            lengths: arena.zeroed(prompts.len())?,
            live: arena
                .upload(&Vec::from_iter(prompts.iter().map(|prompt| u32::from(!prompt.is_empty()))))?,
            tokens: Default::default(),
            indirection: Default::default(),
        };
        let model = DeviceModel::new(&self.device, &request.model, self.dtype, generation)?;
        // SAFETY: the model and the arena have these shapes, and outlive the read.
        unsafe { verifier.verify(&batch, model.forward(STREAM)?, &histories, draws.transpose()?, STREAM) }?;
        let outcomes = verifier.results(STREAM)?.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(VerifyAnswer::new(outcomes.chunks(count).map(<[_]>::to_vec).collect()))
    }
}

/// `[trees][count][levels][2]`. A request sets aside fewer draws for a shallower tree.
fn padded_draws(random: &Random, request: &Verify, levels: usize) -> Vec<f64> {
    let mut padded = Vec::new();
    for (index, each) in request.trees.iter().map(VerifyTree::draws_each).enumerate() {
        for own in random.draws(index, request.count * each).chunks(each) {
            padded.extend(own.iter().copied().chain(repeat(0.0)).take(2 * levels));
        }
    }
    padded
}

/// The model's input at each node; empty for padding, and for a node that no path of ids reaches.
fn node_histories(tree: &VerifyTree, nodes: usize) -> Vec<Vec<Token>> {
    let mut histories = vec![Vec::new(); nodes];
    histories[0] = [&tree.prompt[..], &tree.prefix].concat();
    let mut pending = vec![(0, tree.next_token[0])];
    while let Some((parent, link)) = pending.pop() {
        let Ok(node) = usize::try_from(link) else { continue };
        pending.push((parent, tree.next_sibling[node]));
        if let Ok(token) = Token::try_from(tree.draft_tokens[node]) {
            histories[node] = [&histories[parent][..], &[token]].concat();
            pending.push((node, tree.next_token[node]));
        }
    }
    histories
}
