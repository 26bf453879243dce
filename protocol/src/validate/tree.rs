use std::fmt::Display;

use logitmus_text::Budget;

use crate::request::{DraftTree, children};
use crate::{Code, Constraint, Refusal, Token, limits};

/// Checks that three arrays form a tree rooted at node 0, perhaps beside parts that it does not reach.
/// `path` goes before the names of the fields.
pub fn shape(
    path: &str,
    next_token: &[i64],
    next_sibling: &[i64],
    draft_tokens: &[i64],
) -> Result<(), Refusal> {
    let refuse = |field: &dyn Display, cause: &dyn Display| {
        Err(Refusal::at(Code::InvalidTree, format_args!("{path}{field}"), cause))
    };
    let nodes = draft_tokens.len();
    limits::check(format_args!("{path}draft_tokens"), &[nodes], limits::NODES)?;
    let links = [("next_token", next_token), ("next_sibling", next_sibling)];
    if let Some((name, link)) = links.iter().find(|(_, link)| link.len() != nodes) {
        return refuse(name, &format_args!("has {} entries, but draft_tokens has {nodes}", link.len()));
    }
    if next_sibling.first().is_some_and(|&sibling| sibling != -1) {
        return refuse(&"next_sibling[0]", &"the root has a sibling");
    }

    let mut linked = vec![false; nodes];
    for (name, link) in links {
        for (node, &target) in link.iter().enumerate().filter(|(_, target)| **target != -1) {
            let field = format_args!("{name}[{node}]");
            match usize::try_from(target).ok().and_then(|target| linked.get_mut(target)) {
                None => {
                    return refuse(
                        &field,
                        &format_args!("{target} is neither -1 nor one of the {nodes} nodes"),
                    );
                }
                Some(_) if target == 0 => return refuse(&field, &"links to the root"),
                Some(true) => return refuse(&field, &format_args!("node {target} is linked to twice")),
                Some(seen) => *seen = true,
            }
        }
    }

    // Each node now has at most one link to it, so whatever no unlinked node leads to hangs from a cycle.
    let mut pending: Vec<usize> = (0..nodes).filter(|&node| !linked[node]).collect();
    while let Some(node) = pending.pop() {
        linked[node] = false;
        pending.extend(
            [next_token[node], next_sibling[node]].into_iter().filter_map(|next| usize::try_from(next).ok()),
        );
    }
    match linked.iter().position(|&unvisited| unvisited) {
        Some(node) => refuse(&"next_token", &format_args!("node {node} is in or below a cycle")),
        None => Ok(()),
    }
}

/// Refuses a request whose masks would take a grammar past its budget: those of the tree, or those after it.
pub(super) fn within_budget(tree: &DraftTree, constraint: &Constraint) -> Result<(), Refusal> {
    let (mut root, budget) =
        (constraint.accept(constraint.start(), "prefix", &tree.prefix)?, Budget::default());
    let mut pending = Vec::from_iter((!tree.draft_tokens.is_empty()).then(|| (0, root.clone())));
    while let Some((node, state)) = pending.pop() {
        for child in children(&tree.next_token, &tree.next_sibling, node) {
            let Ok(token) = Token::try_from(tree.draft_tokens[child]) else { continue };
            pending.extend(constraint.advance_within(&budget, &state, token)?.map(|next| (child, next)));
        }
        constraint.allowed_within(&budget, &state)?;
    }
    let budget = Budget::default();
    constraint.allowed_within(&budget, &root)?;
    for &token in &tree.then {
        root = constraint.accept(root, "then", &[token])?;
        constraint.allowed_within(&budget, &root)?;
    }
    Ok(())
}
