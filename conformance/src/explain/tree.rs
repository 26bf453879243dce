//! A draft tree, node by node.

use logitmus_oracle::tree::{self, Status};
use logitmus_oracle::verify::Verification;
use logitmus_protocol::request::{DraftTree, Verify};
use logitmus_protocol::{Profile, Refusal};
use logitmus_suite::show;

use super::{MOST_LINES, rows};

/// The first nodes in depth-first order, each with its branch and its `label`.
fn branches(
    next_token: &[i64],
    next_sibling: &[i64],
    tokens: &[i64],
    label: impl Fn(usize) -> String,
) -> Vec<String> {
    let (mut lines, mut hidden) = (Vec::new(), 0);
    let mut pending = Vec::from_iter((!tokens.is_empty()).then(|| (0, String::new())));
    while let Some((node, trunk)) = pending.pop() {
        let has_sibling = next_sibling[node] >= 0;
        let (branch, below) = match (node, has_sibling) {
            (0, _) => ("root".into(), ""),
            (_, true) => (format!("├─ {}", tokens[node]), "│  "),
            (_, false) => (format!("└─ {}", tokens[node]), "   "),
        };
        let is_shown = lines.len() < 2 * MOST_LINES;
        if is_shown {
            lines.push(format!("{trunk}{branch}   node {node} {}", label(node)));
        }
        hidden += usize::from(!is_shown);
        pending.extend(usize::try_from(next_sibling[node]).ok().map(|sibling| (sibling, trunk.clone())));
        pending.extend(
            usize::try_from(next_token[node])
                .ok()
                .map(|child| (child, if is_shown { trunk + below } else { trunk })),
        );
    }
    lines.extend((hidden > 0).then(|| format!("({hidden} more)")));
    lines
}

pub(crate) fn draw_traversal(request: &DraftTree, profile: &Profile) -> Result<Vec<String>, Refusal> {
    let (answer, nodes) = tree::run(request, profile.tree)?;
    let label = |node: usize| match (&nodes[node].mask, nodes[node].status) {
        (Some(mask), _) => format!("allows {}", show::mask(mask)),
        (_, Status::Rejected) => "is rejected".into(),
        (_, Status::Eos) => "has ended".into(),
        _ => "is cut off".into(),
    };
    let mut lines = branches(&request.next_token, &request.next_sibling, &request.draft_tokens, label);
    let unreachable: Vec<usize> =
        (0..nodes.len()).filter(|&node| nodes[node].status == Status::Unreachable).collect();
    lines.extend(
        (!unreachable.is_empty()).then(|| format!("unreachable: nodes {}", show::list(&unreachable))),
    );
    lines.push(format!(
        "afterwards the matcher {}",
        rows::matcher_state(answer.mask_after.flatten().as_ref())
    ));
    let later = request.then.iter().zip(answer.masks_then.iter().flatten());
    lines.extend(super::at_most(
        later.map(|(token, mask)| format!("then {token}: it {}", rows::matcher_state(mask.as_ref()))),
    ));
    Ok(lines)
}

pub(crate) fn draw_verification(request: &Verify, profile: &Profile) -> Result<Vec<String>, Refusal> {
    let answer = Verification::new(request, profile)?.answer()?;
    let mut lines = Vec::new();
    for (draft, outputs) in request.trees.iter().zip(&answer.outputs) {
        let label = |node: usize| match outputs
            .iter()
            .filter(|output| output.nodes.iter().flatten().any(|&it| it == node))
            .count()
        {
            0 => String::new(),
            times if times == outputs.len() => "is accepted".into(),
            times => format!("is accepted {times} times in {}", outputs.len()),
        };
        lines.push(format!("prompt {}, prefix {}", show::list(&draft.prompt), show::list(&draft.prefix)));
        lines.extend(branches(&draft.next_token, &draft.next_sibling, &draft.draft_tokens, label));
        lines.extend(rows::tally(
            outputs.iter().map(|output| format!("emits {}", show::list(&output.tokens))),
        ));
    }
    Ok(lines)
}
