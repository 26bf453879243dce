//! The distributions that drafts were drawn from.

use std::fmt::Display;

use crate::Refusal;
use crate::checks::{self, Checked};
use crate::request::VerifyTree;

/// How far from 1 a row's sum may be. A softmax in f32 is nearer.
const SUM_ERROR: f64 = 1e-4;

/// Those of a tree that has a root.
pub(super) fn check(tree_path: &dyn Display, tree: &VerifyTree, vocab_size: usize) -> Checked {
    if tree.draft_probs.is_empty() {
        return Ok(());
    }
    let (path, tokens) = (format!("{tree_path}.draft_probs"), &tree.draft_tokens[1..]);
    checks::length(&path, tree.draft_probs.len(), tokens.len(), "the tree without its root")?;
    for (index, (row, &token)) in tree.draft_probs.iter().zip(tokens).enumerate() {
        let field = format_args!("{path}[{index}]");
        checks::length(field, row.len(), vocab_size, "the vocabulary")?;
        checks::each(field, row, |entry, &probability| checks::within(entry, probability, 0.0..=1.0))?;
        // Nothing reads the row of a padding node, which engines leave at zero.
        let Some(&own) = usize::try_from(token).ok().and_then(|token| row.get(token)) else { continue };
        let sum: f64 = row.iter().sum();
        if (sum - 1.0).abs() > SUM_ERROR {
            return Err(Refusal::invalid(field, format_args!("adds up to {sum}, not to 1")));
        }
        if own == 0.0 {
            let cause = format_args!("is 0 for token {token}, which node {} drew from it", index + 1);
            return Err(Refusal::invalid(field, cause));
        }
    }
    Ok(())
}
