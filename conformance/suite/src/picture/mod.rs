//! The part of a beam lattice or a draft tree around a failure, small enough for a report to carry.

mod claim;
mod lattice;
mod results;
mod tree;

use logitmus_protocol::{Answer, Profile, Reply, Request};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::judge::Finding;

/// Steps of a search or levels of a tree. One more column holds what came of them.
pub const MOST_STAGES: usize = 4;
pub const MOST_ROWS: usize = 6;
/// The characters that fit in a node's line.
const WIDEST: usize = 22;

/// Two drawings of one case: the oracle's and the engine's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Picture {
    /// What is drawn.
    pub caption: String,
    /// The rule of the finding whose nodes are marked as the first difference. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What the specification gives, from left to right.
    pub expected: Vec<Column>,
    /// What the engine gave.
    pub seen: Vec<Column>,
}

/// One step of a search, or one level of a tree.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    /// Its heading.
    pub title: String,
    /// From the top down.
    pub nodes: Vec<Node>,
    /// How many nodes were left out.
    pub hidden: usize,
}

/// A beam, an output or a node of a tree.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    /// Its first line.
    pub label: String,
    /// Its second line.
    pub detail: String,
    /// The index of its parent in the column before, if that is drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<usize>,
    /// How it compares with the other drawing.
    pub mark: Mark,
}

/// How a node compares with the other drawing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// What the finding names.
    First,
    /// Another difference.
    Differs,
    /// No difference is known.
    Plain,
    /// A placeholder hypothesis or a dead node, and no difference.
    Idle,
}

impl Picture {
    /// None for other operations, where either side has no answer to draw, and where no finding can be pointed at.
    pub fn of(request: &Request, profile: &Profile, reply: &Reply, findings: &[Finding]) -> Option<Self> {
        match (request, reply) {
            (Request::BeamSearch(request), Reply::Result(Answer::BeamSearch(answer))) => {
                lattice::draw(request, profile, answer, findings)
            }
            (Request::DraftTree(request), Reply::Result(Answer::DraftTree(answer))) => {
                tree::draw(request, profile, answer, findings)
            }
            _ => None,
        }
    }
}

/// The number that a finding's place gives to `noun`: 3 for `step` in `prompt 1, step 3`.
fn cited(finding: &Finding, noun: &str) -> Option<usize> {
    finding.place.split(", ").find_map(|part| part.strip_prefix(noun)?.trim().parse().ok())
}

/// The stages to draw, of `count`: the one in focus, those that lead to it, and one that follows.
fn window(focus: usize, count: usize) -> std::ops::Range<usize> {
    let end = (focus + 2).max(MOST_STAGES).min(count);
    end.saturating_sub(MOST_STAGES)..end
}

/// A node that may be left out, and so is put into words only if it is not.
struct Sketch<'a> {
    parent: Option<usize>,
    mark: Mark,
    words: Box<dyn Fn() -> (String, String) + 'a>,
}

type Stage<'a> = (String, Vec<Sketch<'a>>);

/// Keeps a few nodes of each column: the first difference and its ancestors before all others.
fn trim(stages: &[Stage]) -> Vec<Column> {
    let mut kept = vec![Vec::new(); stages.len()];
    // The parents of the nodes kept in the column to the right, the most important first.
    let mut wanted: Vec<usize> = Vec::new();
    for (rows, (_, sketches)) in kept.iter_mut().zip(stages).rev() {
        rows.extend(0..sketches.len());
        rows.sort_by_key(|row: &usize| {
            let (mark, place) = (sketches[*row].mark, wanted.iter().position(|parent| parent == row));
            (mark != Mark::First, place.unwrap_or(usize::MAX), mark)
        });
        rows.truncate(MOST_ROWS);
        wanted = rows.iter().filter_map(|&row| sketches[row].parent).collect();
        rows.sort_unstable();
    }
    let column = |(index, (title, sketches)): (usize, &Stage)| {
        let node = |&row: &usize| {
            let Sketch { parent, mark, words } = &sketches[row];
            let (label, detail) = words();
            let parent = parent.and_then(|parent| kept[index.checked_sub(1)?].binary_search(&parent).ok());
            Node { label: clip(&label), detail: clip(&detail), parent, mark: *mark }
        };
        let nodes = Vec::from_iter(kept[index].iter().map(node));
        Column { title: title.clone(), hidden: sketches.len() - nodes.len(), nodes }
    };
    stages.iter().enumerate().map(column).collect()
}

pub fn clip(text: &str) -> String {
    match text.chars().nth(WIDEST) {
        Some(_) => text.chars().take(WIDEST - 1).chain(['…']).collect(),
        None => text.into(),
    }
}

/// As much of a list as fits in a node between brackets, and always the item at `focus`.
fn excerpt(items: &[u32], focus: usize) -> String {
    let spell = |start: usize, end: usize| {
        let (before, after) = ((start > 0).then(|| "…".into()), (end < items.len()).then(|| "…".into()));
        let words = before.into_iter().chain(items[start..end].iter().map(u32::to_string)).chain(after);
        Vec::<String>::from_iter(words).join(" ")
    };
    let fits = |start, end| spell(start, end).chars().count() <= WIDEST - 2;
    let mut end = items.len().min(focus + 1);
    let mut start = end.saturating_sub(1);
    loop {
        let grows_left = start > 0 && fits(start - 1, end);
        start -= usize::from(grows_left);
        let grows_right = end < items.len() && fits(start, end + 1);
        end += usize::from(grows_right);
        if !grows_left && !grows_right {
            return spell(start, end);
        }
    }
}
