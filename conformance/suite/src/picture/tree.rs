//! A draft tree: each node's mask, level by level, and the matcher's masks afterwards.

use logitmus_oracle::tree::{self, Status};
use logitmus_protocol::profile::DeadRow;
use logitmus_protocol::reply::{Mask, TreeAnswer};
use logitmus_protocol::request::DraftTree;
use logitmus_protocol::request::children;
use logitmus_protocol::{Profile, Rule, Token, bitmask};

use super::{Mark, Picture, Sketch, Stage, cited, excerpt, trim, window};
use crate::judge::Finding;

const AT_ONCE: &str = "afterwards";

/// A mask as the oracle has it and as the engine does. None is a row left unwritten, or an ended matcher.
#[derive(Clone, Copy)]
struct Masks<'a> {
    sides: [Option<&'a Mask>; 2],
    /// The bits from here on are not judged.
    bits: usize,
}

impl Masks<'_> {
    fn tokens(self, side: usize) -> Option<Vec<Token>> {
        Some(bitmask::tokens(self.sides[side]?).take_while(|&token| (token as usize) < self.bits).collect())
    }

    fn differ(self) -> bool {
        self.sides[0] != self.sides[1] && self.tokens(0) != self.tokens(1)
    }

    /// One side's tokens, around the first at which the sides part.
    fn spell(self, side: usize, absent: &str) -> String {
        let Some(own) = self.tokens(side) else { return absent.into() };
        let other = self.tokens(1 - side).filter(|other| *other != own).unwrap_or_default();
        format!(
            "{{{}}}",
            excerpt(&own, own.iter().zip(other).take_while(|(own, other)| *own == other).count())
        )
    }
}

pub(crate) fn draw(
    request: &DraftTree,
    profile: &Profile,
    answer: &TreeAnswer,
    findings: &[Finding],
) -> Option<Picture> {
    // Under a JSON Schema, the oracle's masks are only one of many right answers.
    if request.constraint.innermost().schema().is_some() {
        return None;
    }
    let is_drawn = |it: &&Finding| cited(it, "node").is_some() || it.place.contains("after the traversal");
    let finding = findings.iter().find(is_drawn)?;
    let (due, nodes) = tree::run(request, profile.tree).ok()?;
    if nodes.is_empty() || answer.masks.len() != nodes.len() {
        return None;
    }
    let bits = if finding.rule == Rule::TreePaddingBits.id() { usize::MAX } else { request.vocab_size };
    let row = |node: usize| Masks { sides: [due.masks[node].as_ref(), answer.masks[node].as_ref()], bits };
    let is_judged = |node: usize| {
        nodes[node].status == Status::Live || tree::dead_row(nodes[node].status, profile.tree) != DeadRow::Any
    };
    let first = cited(finding, "node");
    let mark = |node: usize| match nodes[node].status {
        _ if Some(node) == first => Mark::First,
        Status::Live if row(node).differ() => Mark::Differs,
        Status::Live => Mark::Plain,
        // A row that allows everything may have its padding set too.
        _ if is_judged(node) && (Masks { bits: request.vocab_size, ..row(node) }).differ() => Mark::Differs,
        _ => Mark::Idle,
    };
    let label = |node: usize| match (nodes[node].status, request.draft_tokens[node]) {
        _ if node == 0 => "#0 root".into(),
        (Status::Live, token) => format!("#{node} token {token}"),
        (Status::Rejected, token) => format!("#{node} rejects {token}"),
        (Status::Eos, token) => format!("#{node} EOS {token}"),
        (Status::CutOff, token) => format!("#{node} cut off {token}"),
        (Status::Unreachable, _) => format!("#{node} unreachable"),
    };

    let levels = levels(request, &nodes);
    let focus = levels.iter().position(|level| level.iter().any(|&(node, _)| Some(node) == first));
    let shown = window(focus.unwrap_or(0), levels.len());
    let afterwards = afterwards(request, &due, answer, bits);
    let is_later = finding.place.contains("after the traversal and");
    let is_named = |(label, masks): &(String, Masks)| masks.differ() && (label != AT_ONCE) == is_later;
    let first_after = afterwards.iter().position(is_named).filter(|_| first.is_none());
    let side = |side: usize| {
        let node = |&(node, parent): &(usize, Option<usize>)| {
            let words = move || match is_judged(node) || side == 1 {
                true => (label(node), row(node).spell(side, "unwritten")),
                false => (label(node), "anything".into()),
            };
            Sketch { parent, mark: mark(node), words: Box::new(words) }
        };
        let mut stages: Vec<Stage> = shown
            .clone()
            .map(|depth| (format!("depth {depth}"), levels[depth].iter().map(node).collect()))
            .collect();
        let later = afterwards.iter().enumerate().map(|(index, (label, masks))| Sketch {
            parent: None,
            mark: match masks.differ() {
                true if Some(index) == first_after => Mark::First,
                true => Mark::Differs,
                false => Mark::Plain,
            },
            words: Box::new(move || (label.clone(), masks.spell(side, "ended"))),
        });
        stages.extend((!afterwards.is_empty()).then(|| ("the matcher".into(), later.collect())));
        trim(&stages)
    };
    let part = match shown.len() < levels.len() {
        true => {
            format!(", at depths {} to {} (the deepest is {})", shown.start, shown.end - 1, levels.len() - 1)
        }
        false => String::new(),
    };
    let caption = format!("The draft tree{part}. Under each node are the tokens that its row allows.");
    Some(Picture { caption, rule: Some(finding.rule.clone()), expected: side(0), seen: side(1) })
}

/// The nodes at each depth, each with its parent's place in the level above. Unreachable ones stand by the root.
fn levels(request: &DraftTree, nodes: &[tree::Node]) -> Vec<Vec<(usize, Option<usize>)>> {
    let below = |level: &Vec<(usize, Option<usize>)>| {
        let children = level.iter().enumerate().flat_map(|(place, &(node, _))| {
            children(&request.next_token, &request.next_sibling, node).map(move |child| (child, Some(place)))
        });
        Some(Vec::from_iter(children)).filter(|level| !level.is_empty())
    };
    let mut levels = Vec::from_iter(std::iter::successors(Some(vec![(0, None)]), below));
    let unreachable = (0..nodes.len()).filter(|&node| nodes[node].status == Status::Unreachable);
    levels[0].extend(unreachable.map(|node| (node, None)));
    levels
}

/// The matcher's masks after the traversal, as far as the engine shows them.
fn afterwards<'a>(
    request: &DraftTree,
    due: &'a TreeAnswer,
    answer: &'a TreeAnswer,
    bits: usize,
) -> Vec<(String, Masks<'a>)> {
    let masks = |(due, seen): (&'a Option<Mask>, &'a Option<Mask>)| Masks {
        sides: [due.as_ref(), seen.as_ref()],
        bits,
    };
    let at_once =
        due.mask_after.as_ref().zip(answer.mask_after.as_ref()).map(|pair| (AT_ONCE.into(), masks(pair)));
    let later = due.masks_then.iter().flatten().zip(answer.masks_then.iter().flatten());
    let labels = request.then.iter().map(|token| format!("then token {token}"));
    at_once.into_iter().chain(labels.zip(later.map(masks))).collect()
}
