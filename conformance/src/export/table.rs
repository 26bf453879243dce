//! The finite table that stands for a request's scripted model.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_common::model::Script;
use logitmus_protocol::request::{BeamSearch, Draft, Generate, Hex, Row, ScriptedModel};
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

/// Which of a request's models is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Target,
    Draft,
}

pub(crate) struct Table {
    pub vocab_size: usize,
    /// The length of the longest sequence, with its prompt and a draft beyond its end.
    pub positions: usize,
    pub rows: BTreeMap<Vec<Token>, Vec<f32>>,
    /// The row of every other history.
    pub default: Vec<f32>,
    pub prompts: Vec<Vec<Token>>,
    pub eos: Vec<Token>,
    pub pad: Option<Token>,
    pub vocabulary: Option<Vec<Hex>>,
    /// A sentence on where the table equals the model.
    pub coverage: String,
}

impl Table {
    pub(crate) fn of(request: &Request, role: Role) -> Result<Self, String> {
        let (search, is_sampled, draft) = match request {
            // Which histories a diversity rate or groups can reach is not worked out, so it is taken to be all.
            Request::BeamSearch(search) => (search.clone(), !search.variety().is_empty(), None),
            Request::Generate(it) if !it.row_constraints.is_empty() => {
                return Err("row_constraints: export each prompt alone, with its `constraint`".into());
            }
            Request::Generate(it) => (as_search(it), it.random.is_some(), it.draft.as_ref()),
            other => return Err(format!("a {} request has no model to export", other.op())),
        };
        let ahead = draft.map_or(0, |draft| draft.length);
        match (role, draft) {
            (Role::Target, _) => Self::new(&search, is_sampled, ahead, None),
            (Role::Draft, None) => Err("the request has no draft model".into()),
            (Role::Draft, Some(draft)) if draft.model.vocab_size != search.model.vocab_size => {
                Err("draft.model.vocab_size: it is not the target's".into())
            }
            (Role::Draft, Some(_)) => {
                Self::new(&search, is_sampled, ahead, draft).map_err(|cause| format!("draft: {cause}"))
            }
        }
    }

    /// The table of the search's model, or of a `drafter` that follows it. Either may be given `ahead` tokens
    /// beyond the end of a sequence.
    fn new(
        search: &BeamSearch,
        is_sampled: bool,
        ahead: usize,
        drafter: Option<&Draft>,
    ) -> Result<Self, String> {
        let model = drafter.map_or(&search.model, |draft| &draft.model);
        let vocab_size = model.vocab_size;
        // Only what the checkpoint needs is validated: a bad width is for the engine to refuse.
        let plain = BeamSearch::new(model.clone(), search.prompts.clone(), 1, search.max_new_tokens.max(1));
        plain.validate().map_err(|refusal| refusal.message)?;
        if model.is_prompted() {
            return Err(
                "model.default: the test model is no table; `export-model --prompted` writes it".into()
            );
        }
        refuse_bans(model)?;
        if let Some(spellings) = search.vocabulary.as_ref().filter(|it| it.len() != vocab_size) {
            return Err(format!("vocabulary: {} spellings for {vocab_size} tokens", spellings.len()));
        }
        let longest = search.prompts.iter().map(Vec::len).max().unwrap_or(0) + plain.max_new_tokens;
        let positions = longest.saturating_add(ahead);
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
                    let field = search.variety().into_iter().find(|&field| field != "random");
                    let cause = field.unwrap_or("sampling");
                    return Err(format!("model.default: {cause} can reach more than {room} seeded rows"));
                }
                None => {
                    let lawful = reach::lawful(search, most_rows)?;
                    (
                        reach::with_children(lawful, &plain, room),
                        "every history that a conforming search reads",
                    )
                }
            };
            let extent =
                if drafter.is_some() { format!("{extent}, and of each draft") } else { extent.into() };
            histories.extend(match drafter {
                Some(draft) => reach::with_drafts(reached, draft, most_rows),
                None => reached,
            });
            let decoy = (0..vocab_size).rfind(|&token| !search.eos.contains(&(token as Token))).unwrap_or(0);
            default.fill(0.0);
            default[decoy] = DECOY_LEAD;
            coverage =
                format!("It holds the seeded row of {extent}. Beyond the table, token {decoy} is certain.");
        }
        if histories.len() > most_rows {
            return Err(format!("too large: more rows than the limit of {most_rows}"));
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
            vocabulary: search.vocabulary.clone(),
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
    // The minimum length may ban these.
    search.stop_sequences = generate.stop_sequences;
    search.stop_sequences.retain(|it| it.len() == 1 && generate.min_new_tokens > 0);
    search.processors = generate.processors;
    search.processors.retain(|it| !it.truncates());
    search
}
