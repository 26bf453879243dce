//! Draft-tree traversal, as in `docs/spec/trees.md`.

use logitmus_protocol::constraint::State;
use logitmus_protocol::profile::{DeadRow, EmptyTree, TreeChoices};
use logitmus_protocol::reply::{Mask, TreeAnswer};
use logitmus_protocol::request::{DraftTree, children};
use logitmus_protocol::{Code, Constraint, Refusal, Token, bitmask, known};
use logitmus_text::Budget;

/// What became of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Its path is allowed, and goes on.
    Live,
    /// Its parent is live, and does not allow its token.
    Rejected,
    /// Its token is an EOS that its live parent allows; for the root, the prefix ended with EOS.
    Eos,
    /// Its parent is not live.
    CutOff,
    /// No path from the root leads to it.
    Unreachable,
}

/// A node after the traversal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// What became of it.
    pub status: Status,
    /// None for the root, and for a node that no path reaches.
    pub parent: Option<usize>,
    /// Where the path to a live node stands in the constraint.
    pub state: Option<State>,
    /// The tokens allowed after the path to a live node.
    pub mask: Option<Mask>,
}

/// Visits every node of a valid tree, from the constraint's state after the prefix.
pub fn traverse(
    [next_token, next_sibling, draft_tokens]: [&[i64]; 3],
    constraint: &Constraint,
    root: State,
) -> Result<Vec<Node>, Refusal> {
    let unreachable = Node { status: Status::Unreachable, parent: None, state: None, mask: None };
    let (mut nodes, budget) = (vec![unreachable; draft_tokens.len()], Budget::default());
    let mut pending = Vec::from_iter((!nodes.is_empty()).then_some((0, Ok(root))));
    while let Some((node, reached)) = pending.pop() {
        let (status, live) = match reached {
            Ok(state) if state.has_ended() => (Status::Eos, None),
            Ok(state) => (Status::Live, Some(state)),
            Err(status) => (status, None),
        };
        for child in children(next_token, next_sibling, node) {
            nodes[child].parent = Some(node);
            let reached = match (&live, Token::try_from(draft_tokens[child])) {
                (None, _) => Err(Status::CutOff),
                (Some(_), Err(_)) => Err(Status::Rejected),
                (Some(state), Ok(token)) => {
                    constraint.advance_within(&budget, state, token)?.ok_or(Status::Rejected)
                }
            };
            pending.push((child, reached));
        }
        if let Some(state) = &live {
            nodes[node].mask = constraint.mask_within(&budget, state)?;
        }
        (nodes[node].status, nodes[node].state) = (status, live);
    }
    Ok(nodes)
}

/// The choice that governs the row of a node that is not live.
pub fn dead_row(status: Status, choices: TreeChoices) -> DeadRow {
    match status {
        Status::Rejected => choices.rejected_row,
        Status::Eos => choices.eos_row,
        Status::Live | Status::CutOff | Status::Unreachable => choices.cut_off_row,
    }
}

/// Validates and answers a request, giving each node's fate too.
pub fn run(tree: &DraftTree, choices: TreeChoices) -> Result<(TreeAnswer, Vec<Node>), Refusal> {
    let constraint = tree.validate_fields()?;
    if tree.draft_tokens.is_empty() && choices.empty_tree == EmptyTree::Refused {
        return Err(Refusal::at(Code::InvalidTree, "draft_tokens", "the profile refuses an empty tree"));
    }
    let mut state = constraint.accept(constraint.start(), "prefix", &tree.prefix)?;
    let nodes =
        traverse([&tree.next_token, &tree.next_sibling, &tree.draft_tokens], &constraint, state.clone())?;

    let dead = |node: &Node| match dead_row(node.status, choices).known() {
        known::DeadRow::Zeros | known::DeadRow::Any => Some(bitmask::from_tokens(tree.vocab_size, [])),
        known::DeadRow::Ones => Some(bitmask::from_tokens(tree.vocab_size, 0..tree.vocab_size as Token)),
        known::DeadRow::EosOnly => Some(bitmask::from_tokens(tree.vocab_size, tree.eos.iter().copied())),
        known::DeadRow::Unwritten => None,
    };
    let mut answer =
        TreeAnswer::new(nodes.iter().map(|node| node.mask.clone().or_else(|| dead(node))).collect());
    let budget = Budget::default();
    answer.mask_after = Some(constraint.mask_within(&budget, &state)?);
    for &token in &tree.then {
        state = constraint.accept(state, "then", &[token])?;
        answer.masks_then.get_or_insert_default().push(constraint.mask_within(&budget, &state)?);
    }
    Ok((answer, nodes))
}
