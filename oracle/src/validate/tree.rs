use std::fmt::Display;

use crate::{Code, Refusal, limits};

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
