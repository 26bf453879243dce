//! The sizes of a request, and its rows as requests of their own.

use std::ops::Range;

use logitmus_protocol::request::{Logits, Op, Parameter, Part};
use logitmus_protocol::{Request, Token, known};

use crate::list::List;

/// A larger batch is not asked again row by row.
const MOST_ROWS: usize = 16;

/// What a greeting's limits are held against.
#[derive(Default)]
pub struct Size {
    pub vocab_size: usize,
    pub beam_width: Option<usize>,
    pub batch: usize,
    pub tokens: usize,
    pub nodes: usize,
    /// `max_new_tokens`, or 0.
    pub steps: usize,
}

impl Size {
    pub fn of(request: &Request) -> Self {
        let longest = |lists: &[Vec<Token>]| lists.iter().map(Vec::len).max().unwrap_or(0);
        let size = |vocab_size, batch, tokens| Self { vocab_size, batch, tokens, ..Self::default() };
        match request.known() {
            known::Request::BeamSearch(it) => Self {
                beam_width: Some(it.beam_width),
                steps: it.max_new_tokens,
                ..size(
                    it.model.vocab_size,
                    it.prompts.len(),
                    longest(&it.prompts).saturating_add(it.max_new_tokens),
                )
            },
            known::Request::Generate(it) => Self {
                steps: it.max_new_tokens,
                ..size(
                    it.model.vocab_size,
                    it.prompts.len(),
                    longest(&it.prompts).saturating_add(it.max_new_tokens),
                )
            },
            known::Request::DraftTree(it) => {
                Self { nodes: it.draft_tokens.len(), ..size(it.vocab_size, 1, it.prefix.len()) }
            }
            known::Request::Verify(it) => Self {
                nodes: it.trees.iter().map(|tree| tree.draft_tokens.len()).max().unwrap_or(0),
                ..size(
                    it.model.vocab_size,
                    it.trees.len(),
                    it.trees.iter().map(|tree| tree.prompt.len() + tree.prefix.len()).max().unwrap_or(0),
                )
            },
            known::Request::Process(it) => {
                let batch = it.logits.batch();
                size(
                    batch.first().and_then(|row| row.first()).map_or(0, Vec::len),
                    batch.len(),
                    longest(&it.histories),
                )
            }
            known::Request::Sample(it) => {
                size(it.logits.first().map_or(0, Vec::len), it.logits.len(), longest(&it.histories))
            }
            known::Request::ApplyMask(it) => size(it.view_columns(), it.masks.len(), 0),
            known::Request::Matcher(it) => size(it.vocab_size, 1, 0),
            known::Request::Hello(_) => Self::default(),
        }
    }

    /// Whether a drafted token is in the vocabulary.
    pub fn has_token(&self, token: i64) -> bool {
        usize::try_from(token).is_ok_and(|token| token < self.vocab_size)
    }
}

/// The lists that must have an entry for each row.
fn by_row(request: &mut Request) -> Vec<&mut dyn List> {
    fn of(part: Part<'_>, needs_histories: bool) -> Option<&mut dyn List> {
        use Part::*;
        match part {
            Histories(histories) if histories.is_empty() && !needs_histories => None,
            RowProcessors(chains) if chains.is_empty() => None,
            RowConstraints(rows) if rows.is_empty() => None,
            RowConstraints(rows) => Some(rows),
            Prompts(rows) | Histories(rows) | Masks(rows) => Some(rows),
            RowProcessors(chains) => Some(chains),
            Logits(self::Logits::Rows(rows)) | LogitRows(rows) => Some(rows),
            Logits(self::Logits::Positions(rows)) => Some(rows),
            Trees(trees) => Some(trees),
            Random(random) => match random.as_mut()?.parameter_mut() {
                Parameter::Draws(rows) => Some(rows),
                _ => None,
            },
            Model(_) | VocabSize(_) | Eos(_) | Pad(_) | BeamWidth(_) | NumReturn(_) | MaxNewTokens(_)
            | MinNewTokens(_) | LengthPenalty(_) | EarlyStopping(_) | Processors(_) | Constraint(_)
            | NeededConstraint(_) | StopSequences(_) | StopStrings(_) | Vocabulary(_) | Count(_)
            | Draft(_) | Text(_) | Logprobs(_) | Prefix(_) | Tree(_) | Then(_) | Columns(_)
            | MaskWords(_) | Indices(_) | Script(_) | IgnoreEos(_) | Fill(_) | DiversityRate(_)
            | BeamGroups(_) | DiversityPenalty(_) => None,
        }
    }
    let needs_histories = request.operation() == Op::Process;
    request.parts_mut().into_iter().filter_map(|part| of(part, needs_histories)).collect()
}

pub fn remove_rows(request: &mut Request, rows: Range<usize>) {
    by_row(request).into_iter().for_each(|list| list.remove_piece(rows.clone()));
}

/// Repeats the rows in turn, until there are so many.
pub fn cycle_rows(request: &mut Request, rows: usize) {
    by_row(request).into_iter().for_each(|list| list.cycle_to(rows));
}

/// One row of a batch as a request of its own. The rows of `apply_mask` share a buffer, and have none.
pub fn alone(request: &Request, row: usize) -> Option<Request> {
    let mut part = request.clone();
    let shortest = by_row(&mut part).iter().map(|list| list.length()).min()?;
    (row < shortest && request.operation() != Op::ApplyMask).then(|| {
        remove_rows(&mut part, row + 1..usize::MAX);
        remove_rows(&mut part, 0..row);
        part
    })
}

/// One request for each row of a small batch; none for any other request.
pub fn split(request: &Request) -> Vec<Request> {
    let rows = Size::of(request).batch;
    if !(2..=MOST_ROWS).contains(&rows) {
        return Vec::new();
    }
    (0..rows).map(|row| alone(request, row)).collect::<Option<_>>().unwrap_or_default()
}
