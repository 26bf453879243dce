//! Draws a picture. The page's style sheet colours it.

use logitmus_suite::judge::Finding;
use logitmus_suite::picture::{Column, MOST_ROWS, MOST_STAGES, Mark, Node, Picture, clip};
use logitmus_suite::show::printable;
use maud::{Markup, html};

/// Sizes in pixels. The text is monospaced.
const LETTER: f32 = 7.3;
const PADDING: f32 = 8.0;
const HEIGHT: f32 = 38.0;
const ROW: f32 = 47.0;
const GAP: f32 = 26.0;
const TOP: f32 = 26.0;
const NARROWEST: usize = 7;

/// A report may have been edited, so the bounds that it was written within are applied again.
fn columns(side: &[Column]) -> &[Column] {
    &side[..side.len().min(MOST_STAGES + 1)]
}

fn nodes(column: &Column) -> &[Node] {
    &column.nodes[..column.nodes.len().min(MOST_ROWS)]
}

fn line(text: &str) -> String {
    clip(&printable(text))
}

fn top_of(row: usize) -> f32 {
    TOP + ROW * row as f32
}

/// Both sides get the same grid, so that the eye can go from one to the other.
struct Grid {
    /// Each column's left edge and width.
    spans: Vec<(f32, f32)>,
    width: f32,
    height: f32,
}

impl Grid {
    fn of(picture: &Picture) -> Self {
        let sides = [columns(&picture.expected), columns(&picture.seen)];
        let (mut spans, mut left, mut height) = (Vec::new(), 2.0, top_of(1));
        for index in 0..sides[0].len().max(sides[1].len()) {
            let mut letters = NARROWEST;
            for column in sides.iter().filter_map(|side| side.get(index)) {
                let lines =
                    nodes(column).iter().flat_map(|node| [&node.label, &node.detail]).chain([&column.title]);
                letters = lines.map(|text| line(text).chars().count()).fold(letters, usize::max);
                height = height.max(top_of(nodes(column).len()) + if column.hidden > 0 { 14.0 } else { 0.0 });
            }
            let width = (letters as f32 * LETTER + 2.0 * PADDING).ceil();
            spans.push((left, width));
            left += width + GAP;
        }
        Self { spans, width: (left - GAP).max(0.0) + 2.0, height }
    }

    fn edge(&self, index: usize, row: usize, parent: usize) -> String {
        let (end, from, to) =
            (self.spans[index].0, top_of(parent) + HEIGHT / 2.0, top_of(row) + HEIGHT / 2.0);
        let (start, middle) = (end - GAP, end - GAP / 2.0);
        format!("M{start} {from}C{middle} {from} {middle} {to} {end} {to}")
    }

    fn draw(&self, name: &str, side: &[Column], place: &str) -> Markup {
        let side = columns(side);
        html! {
            svg role="img" aria-label=(name) viewBox={"0 0 " (self.width) " " (self.height)}
            width=(self.width) height=(self.height) {
                @for (index, (column, &(left, width))) in side.iter().zip(&self.spans).enumerate() {
                    @let is_named = place.split(", ").any(|part| part == column.title);
                    text.heading.named[is_named] x=(left + PADDING) y="14" { (line(&column.title)) }
                    @for (row, node) in nodes(column).iter().enumerate() {
                        g class=(class(node.mark)) {
                            @if let Some(parent)
                            = node.parent.filter(|&it| index > 0 && it < nodes(&side[index - 1]).len()) {
                                path d=(self.edge(index, row, parent)) {}
                            }
                            rect x=(left) y=(top_of(row)) width=(width) height=(HEIGHT) rx="6" {}
                            text x=(left + PADDING) y=(top_of(row) + 16.0) { (line(&node.label)) }
                            text.detail x=(left + PADDING) y=(top_of(row) + 31.0) { (line(&node.detail)) }
                        }
                    }
                    @if column.hidden > 0 {
                        text.heading x=(left + PADDING) y=(top_of(nodes(column).len()) + 8.0) {
                            (column.hidden) " more"
                        }
                    } @else if column.nodes.is_empty() {
                        text.heading x=(left + PADDING) y=(TOP + 23.0) { "(none)" }
                    }
                }
            }
        }
    }
}

fn class(mark: Mark) -> &'static str {
    match mark {
        Mark::First => "node first",
        Mark::Differs => "node differs",
        Mark::Plain => "node",
        Mark::Idle => "node idle",
    }
}

/// The finding that a picture marks. An older report does not say, and its pictures may agree with none.
pub(super) fn finding_of<'a>(picture: &Picture, findings: &'a [Finding]) -> Option<&'a Finding> {
    let agrees = |side: &[Column], finding: &Finding, text: &str| {
        let mut marked = side.iter().flat_map(|column| &column.nodes).filter(|node| node.mark == Mark::First);
        marked.all(|node| match node.label.strip_prefix('#').and_then(|label| label.split(' ').next()) {
            Some(number) => finding.place.split(", ").any(|part| part == format!("node {number}")),
            None if node.label.starts_with('[') => {
                let score = text.split_once("] at ").map_or("", |(_, score)| score);
                text.starts_with(&node.label.replace(' ', ", ")) && node.detail.contains(score)
            }
            None => finding.place.starts_with("after the traversal"),
        })
    };
    let has_a_mark = [&picture.expected, &picture.seen]
        .iter()
        .any(|side| side.iter().flat_map(|column| &column.nodes).any(|node| node.mark == Mark::First));
    findings.iter().find(|it| match &picture.rule {
        Some(rule) => it.rule == *rule,
        None => {
            has_a_mark && agrees(&picture.expected, it, &it.expected) && agrees(&picture.seen, it, &it.saw)
        }
    })
}

pub(super) fn figure(picture: &Picture, finding: &Finding) -> Markup {
    let grid = Grid::of(picture);
    html! {
        figure {
            div.sides {
                div.expected {
                    h4 { "Expected" }
                    div.scroll { (grid.draw("expected", &picture.expected, &finding.place)) }
                }
                div.seen { h4 { "Seen" } div.scroll { (grid.draw("seen", &picture.seen, &finding.place)) } }
            }
            figcaption {
                span.key.first { "this finding" } span.key.differs { "other differences" }
                span.key.idle { "placeholder or dead" } (printable(&picture.caption))
            }
        }
    }
}
