//! The finite table that stands for a request's scripted model.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_common::model::Script;
use logitmus_protocol::request::{BeamSearch, Generate, Processor, Row, ScriptedModel};
use logitmus_protocol::{Request, Token};

use super::reach;

pub(crate) const MAX_ROWS: usize = 8192;
/// The logits of all rows together.
pub(crate) const MAX_LOGITS: usize = 1 << 24;
/// No longer sequence fits the largest checkpoint.
const MAX_POSITIONS: usize = 1024;
/// Seeded rows that no lawful search reads are added while the table has at most this many.
const SPARE_ROWS: usize = 512;
/// By how much the decoy's one token leads: enough to cost its beam nothing.
const DECOY_LEAD: f32 = 16.0;

pub(crate) type Histories = BTreeSet<Vec<Token>>;

pub(crate) struct Table {
    pub vocab_size: usize,
    /// The length of the longest sequence, prompt included.
    pub positions: usize,
    pub rows: BTreeMap<Vec<Token>, Vec<f32>>,
    /// The row of every other history.
    pub default: Vec<f32>,
    pub prompts: Vec<Vec<Token>>,
    pub eos: Vec<Token>,
    pub pad: Option<Token>,
    /// A sentence on where the table equals the model.
    pub coverage: String,
}

impl Table {
    pub(crate) fn of(request: &Request) -> Result<Self, String> {
        match request {
            Request::BeamSearch(search) => Self::new(search, false),
            Request::Generate(generate) => Self::new(&as_search(generate), generate.random.is_some()),
            other => Err(format!("a {} request has no model to export", other.op())),
        }
    }

    fn new(search: &BeamSearch, is_sampled: bool) -> Result<Self, String> {
        let (model, vocab_size) = (&search.model, search.model.vocab_size);
        // Only what the weights need is validated: a bad width is for the engine to refuse.
        let plain = BeamSearch::new(model.clone(), search.prompts.clone(), 1, search.max_new_tokens.max(1));
        plain.validate().map_err(|refusal| refusal.message)?;
        refuse_bans(model)?;
        let positions = search.prompts.iter().map(Vec::len).max().unwrap_or(0) + plain.max_new_tokens;
        if positions > MAX_POSITIONS {
            return Err(format!(
                "too large: sequences of {positions} tokens, and the limit is {MAX_POSITIONS}"
            ));
        }

        let most_rows = MAX_ROWS.min(MAX_LOGITS / vocab_size);
        let listed = model.rows.iter().map(|row| row.history.clone());
        let mut histories: Histories = listed.filter(|it| (1..=positions).contains(&it.len())).collect();
        let unlisted = ScriptedModel::new(vocab_size, model.default.clone());
        let mut default = Script::new(&unlisted).logits(&[]);
        let mut coverage = "Every history has the row that the script gives it.".to_owned();
        if matches!(model.default, Row::Seeded { .. }) {
            let room = if is_sampled { most_rows } else { most_rows.min(SPARE_ROWS) };
            let (reached, extent) = match reach::every_history(&plain, room) {
                Some(all) => (all, "every continuation of a prompt"),
                None if is_sampled => {
                    return Err(format!("model.default: sampling can reach more than {room} seeded rows"));
                }
                None => {
                    let lawful = reach::lawful(search, most_rows)?;
                    (reach::with_children(lawful, &plain, room), "every history that a lawful search reads")
                }
            };
            histories.extend(reached);
            let decoy = (0..vocab_size).rfind(|&token| !search.eos.contains(&(token as Token))).unwrap_or(0);
            default.fill(0.0);
            default[decoy] = DECOY_LEAD;
            coverage =
                format!("It holds the seeded row of {extent}. Beyond the table, token {decoy} is certain.");
        }
        if histories.len() > most_rows {
            return Err(format!("too large: {} rows, and the limit is {most_rows}", histories.len()));
        }
        let script = Script::new(model);
        Ok(Self {
            vocab_size,
            positions,
            rows: histories.into_iter().map(|history| (history.clone(), script.logits(&history))).collect(),
            default,
            prompts: plain.prompts,
            eos: search.eos.iter().copied().filter(|&token| (token as usize) < vocab_size).collect(),
            pad: search.pad.filter(|&token| (token as usize) < vocab_size),
            coverage,
        })
    }

    pub(crate) fn logits(&self, history: &[Token]) -> &[f32] {
        self.rows.get(history).unwrap_or(&self.default)
    }
}

/// A finite stand-in would be returned where too few tokens are allowed, which accuses a correct engine,
/// and would spare a faulty one the value that it mishandles.
fn refuse_bans(model: &ScriptedModel) -> Result<(), String> {
    let has_ban = |row: &Row| match row {
        Row::List(values) => values.iter().any(|value| value.0.is_infinite()),
        Row::Sparse { fill, set } => {
            fill.0.is_infinite() || set.iter().any(|(_, value)| value.0.is_infinite())
        }
        _ => false,
    };
    let field = match model.rows.iter().position(|row| has_ban(&row.logits)) {
        Some(index) => format!("model.rows[{index}].logits"),
        None if has_ban(&model.default) => "model.default".into(),
        None => return Ok(()),
    };
    Err(format!("{field}: a checkpoint cannot give a logit of -inf"))
}

/// Greedy decoding reads the rows that a search of width 1 reads. Truncation never removes the best token.
fn as_search(generate: &Generate) -> BeamSearch {
    let generate = generate.clone();
    let mut search = BeamSearch::new(generate.model, generate.prompts, 1, generate.max_new_tokens);
    (search.eos, search.pad, search.min_new_tokens) = (generate.eos, generate.pad, generate.min_new_tokens);
    (search.constraint, search.vocabulary) = (generate.constraint, generate.vocabulary);
    search.processors = generate.processors;
    search
        .processors
        .retain(|it| !matches!(it, Processor::TopK { .. } | Processor::TopP { .. } | Processor::MinP { .. }));
    search
}
