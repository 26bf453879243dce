//! The sizes of a request, and its rows as requests of their own.

use std::ops::Range;

use logitmus_protocol::{Request, Token};
use serde_json::{Value, json};

/// A larger batch is not asked again row by row.
const MOST_ROWS: usize = 16;
/// The fields that have an entry for each row.
const PER_ROW: [&str; 7] =
    ["/prompts", "/logits", "/histories", "/trees", "/row_processors", "/random/draws", "/masks"];

/// What a greeting's limits are held against.
#[derive(Default)]
pub struct Size {
    pub vocab_size: usize,
    pub beam_width: Option<usize>,
    pub batch: usize,
    pub tokens: usize,
    pub nodes: usize,
}

impl Size {
    pub fn of(request: &Request) -> Self {
        let longest = |lists: &[Vec<Token>]| lists.iter().map(Vec::len).max().unwrap_or(0);
        let size = |vocab_size, batch, tokens| Self { vocab_size, batch, tokens, ..Self::default() };
        match request {
            Request::BeamSearch(it) => Self {
                beam_width: Some(it.beam_width),
                ..size(
                    it.model.vocab_size,
                    it.prompts.len(),
                    longest(&it.prompts).saturating_add(it.max_new_tokens),
                )
            },
            Request::Generate(it) => size(
                it.model.vocab_size,
                it.prompts.len(),
                longest(&it.prompts).saturating_add(it.max_new_tokens),
            ),
            Request::DraftTree(it) => {
                Self { nodes: it.draft_tokens.len(), ..size(it.vocab_size, 1, it.prefix.len()) }
            }
            Request::Verify(it) => Self {
                nodes: it.trees.iter().map(|tree| tree.draft_tokens.len()).max().unwrap_or(0),
                ..size(
                    it.model.vocab_size,
                    it.trees.len(),
                    it.trees.iter().map(|tree| tree.prompt.len() + tree.prefix.len()).max().unwrap_or(0),
                )
            },
            Request::Process(it) => {
                let batch = it.logits.batch();
                size(
                    batch.first().and_then(|row| row.first()).map_or(0, Vec::len),
                    batch.len(),
                    longest(&it.histories),
                )
            }
            Request::Sample(it) => {
                size(it.logits.first().map_or(0, Vec::len), it.logits.len(), longest(&it.histories))
            }
            Request::ApplyMask(it) => size(it.view_columns(), it.masks.len(), 0),
            Request::Matcher(it) => size(it.vocab_size, 1, 0),
            _ => Self::default(),
        }
    }
}

/// Takes some rows out of the JSON of a request.
pub fn remove_rows(request: &mut Value, rows: Range<usize>) {
    for field in PER_ROW {
        if let Some(Value::Array(items)) = request.pointer_mut(field) {
            let end = rows.end.min(items.len());
            items.drain(rows.start.min(end)..end);
        }
    }
}

/// One request for each row of a small batch; none for any other request.
pub fn split(request: &Request) -> Vec<Request> {
    let rows = Size::of(request).batch;
    if matches!(request, Request::ApplyMask(_)) || !(2..=MOST_ROWS).contains(&rows) {
        return Vec::new();
    }
    let whole = json!(request);
    let alone = |row: usize| {
        let mut part = whole.clone();
        for field in PER_ROW {
            if let Some(Value::Array(items)) = part.pointer_mut(field) {
                *items = vec![items.get(row)?.clone()];
            }
        }
        serde_json::from_value(part).ok()
    };
    (0..rows).map(alone).collect::<Option<_>>().unwrap_or_default()
}
