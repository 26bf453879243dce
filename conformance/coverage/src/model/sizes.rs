//! The sizes beyond which engines change their code path. A bug at a lower threshold shows at these too.

use logitmus_protocol::request::Op::{self, *};
use logitmus_protocol::request::{Action, Part, Row};
use logitmus_protocol::{Request, Token};

use super::Test::{self, Beside, Is};
use super::edges::{depth, without_bad_words, without_long_stops};
use super::features::{WITH_CHAINS, WITH_CONSTRAINTS, WITH_STOPS};
use super::{Class, Point};
use crate::view::View;

/// How far back the tokens of `distant-history` lie.
pub(crate) const DISTANT: usize = 16_384;

/// Where a feature must act, to count beside a size.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Anywhere,
    /// In the rows after so many.
    LateRows,
    /// In the tokens after so many.
    LateTokens,
}

/// A size, the number that it exceeds, and where a feature must act.
pub(crate) const SIZES: &[(&str, usize, Reach)] = &[
    ("last-ids", 32_768, Reach::Anywhere),
    ("scattered-ids", 65_536, Reach::Anywhere),
    ("buried-ids", 4_096, Reach::Anywhere),
    ("long-lists", 256, Reach::Anywhere),
    ("long-prompt", 32_768, Reach::Anywhere),
    ("distant-history", DISTANT, Reach::Anywhere),
    ("large-batch", 256, Reach::LateRows),
    ("long-output", 1_024, Reach::LateTokens),
    ("long-search", 128, Reach::LateTokens),
    ("long-phrase", 128, Reach::Anywhere),
    ("wide-beam", 64, Reach::Anywhere),
    ("long-draft", 32, Reach::LateTokens),
    ("large-tree", 256, Reach::Anywhere),
    ("deep-tree", 64, Reach::Anywhere),
    ("long-prefix", 1_024, Reach::Anywhere),
    ("long-rollback", 256, Reach::Anywhere),
    ("wide-masks", 65_536, Reach::Anywhere),
    ("many-masks", 256, Reach::Anywhere),
];

fn threshold(name: &str) -> usize {
    SIZES.iter().find(|(size, ..)| *size == name).expect("every size is in the table").1
}

const WITH_LISTS: &[&str] = &[
    "bad_words",
    "logit_bias",
    "allowed_tokens",
    "forbidden_tokens",
    "several_eos",
    "stop_sequences",
    "stop_strings",
    "special",
    "trie",
    "automaton",
];
/// What picks the best few of a row, which tokens that share a tile can crowd out.
const SELECTING: &[&str] = &[
    "top_k",
    "top_p",
    "min_p",
    "typical_p",
    "min_keep",
    "draws",
    "logprobs",
    "eos",
    "several_eos",
    "stop_sequences",
    "min_new_tokens",
    "finished-beam",
    "parent-switch",
    "draft-rejected",
    "repetition_penalty",
    "automaton",
    "regex",
    "width-of-1",
];
const MASKS: &[&str] = &["trie", "automaton", "regex", "grammar", "json_schema", "allowed_tokens"];
const READERS_OF_HISTORY: &[&str] = &[
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "no_repeat_ngram",
    "penalty_window",
    "draft-rejected",
    "parent-switch",
];
const PHRASES: &[&str] = &["bad_words", "stop_sequences", "stop_strings", "stream", "draft-accepted"];
const WITH_ROWS: &[Op] = &[BeamSearch, Generate, Verify, Process, Sample, DraftTree, Matcher];

pub(super) fn all() -> Vec<Point> {
    let size = |name, ops: &'static [Op], test: Test| Point::new(name, Class::Size, ops, test);
    vec![
        size(
            "last-ids",
            WITH_ROWS,
            Is(|view| spread(view, "last-ids").is_some_and(|(first, _)| first > threshold("last-ids"))),
        )
        .meets_only(SELECTING),
        size(
            "scattered-ids",
            WITH_ROWS,
            Is(|view| {
                spread(view, "scattered-ids")
                    .is_some_and(|(first, last)| last >= threshold("scattered-ids") && last - first >= 16_384)
            }),
        ),
        size("buried-ids", &[BeamSearch, Generate, Verify, Sample], Is(is_buried)).meets_only(MASKS),
        size("long-lists", WITH_ROWS, Is(|view| view.fields.longest_list > threshold("long-lists")))
            .meets_only(WITH_LISTS),
        size(
            "long-prompt",
            WITH_CHAINS,
            Is(|view| view.fields.prompts.iter().any(|it| it.len() > threshold("long-prompt"))),
        ),
        size("distant-history", WITH_CHAINS, Beside(with_recent_history)).meets_only(READERS_OF_HISTORY),
        size("large-batch", WITH_CHAINS, Is(|view| view.fields.size.batch > threshold("large-batch"))),
        size("long-output", &[Generate], Is(|view| view.longest_output() > threshold("long-output"))),
        size("long-search", &[BeamSearch], Is(|view| view.longest_output() > threshold("long-search"))),
        size("long-phrase", &WITH_STOPS[1..], Beside(without_long_phrases)).meets_only(PHRASES),
        size(
            "wide-beam",
            &[BeamSearch],
            Is(|view| view.fields.size.beam_width > Some(threshold("wide-beam"))),
        ),
        size("long-draft", &[Generate, Verify], Is(has_a_long_draft)).needs("draft-accepted"),
        size("large-tree", &[DraftTree, Verify], Is(|view| view.fields.size.nodes > threshold("large-tree"))),
        size(
            "deep-tree",
            &[DraftTree],
            Is(|view| view.fields.trees.iter().any(|it| depth(it) > threshold("deep-tree"))),
        ),
        size(
            "long-prefix",
            &WITH_CONSTRAINTS[2..4],
            Is(|view| view.fields.prefix > threshold("long-prefix")),
        )
        .needs("prefix"),
        size("long-rollback", &[Matcher], Is(has_a_long_rollback)).needs("rollback"),
        size("wide-masks", &[ApplyMask], Is(|view| view.fields.size.vocab_size > threshold("wide-masks"))),
        size("many-masks", &[ApplyMask], Is(|view| view.fields.size.batch > threshold("many-masks"))),
    ]
}

/// The lowest and the highest of the tokens that the answer is about, if the vocabulary is as large as that size.
fn spread(view: &View, size: &str) -> Option<(usize, usize)> {
    let tokens = (view.fields.size.vocab_size > threshold(size)).then(|| view.tokens())?;
    Some((*tokens.iter().min()? as usize, *tokens.iter().max()? as usize))
}

/// Thousands of tokens that are banned have higher logits than all that are not.
fn is_buried(view: &View) -> bool {
    let is_filled_high = |row: &Row| matches!(row, Row::Sparse { fill, set } if set.iter().all(|it| it.1.0 < fill.0) && !set.is_empty());
    let starts_high =
        |row: &Vec<_>| row.len() > 64 && row[..64].iter().all(|it: &logitmus_protocol::Real| it.0 >= 16.0);
    view.fields.size.vocab_size > threshold("buried-ids")
        && view.request.model().map_or_else(
            || view.fields.logits.iter().all(starts_high),
            |model| is_filled_high(&model.default),
        )
}

/// The request with only the ends of its long prompts, and the same rows.
fn with_recent_history(view: &View) -> Option<Request> {
    let prompt = view.fields.prompts.iter().find(|prompt| prompt.len() > DISTANT)?;
    // A seeded row would change with the history, whatever the processors saw.
    if view.request.model().is_some_and(|model| matches!(model.default, Row::Seeded { .. })) {
        return None;
    }
    let forget = |history: &mut Vec<Token>| {
        if history.starts_with(prompt) {
            history.drain(..prompt.len() - DISTANT);
        }
    };
    let mut other = view.request.clone();
    for part in other.parts_mut() {
        match part {
            Part::Model(model) => model.rows.iter_mut().for_each(|row| forget(&mut row.history)),
            Part::Prompts(all) | Part::Histories(all) => all.iter_mut().for_each(forget),
            Part::Trees(trees) => trees.iter_mut().for_each(|tree| forget(&mut tree.prompt)),
            _ => {}
        }
    }
    Some(other)
}

fn without_long_phrases(view: &View) -> Option<Request> {
    without_long_stops(view, threshold("long-phrase"))
        .or_else(|| without_bad_words(view, |word| word.len() > threshold("long-phrase")))
}

fn has_a_long_draft(view: &View) -> bool {
    let least = threshold("long-draft");
    view.longest_output() > least && view.fields.draft_length.is_none_or(|length| length > least)
}

fn has_a_long_rollback(view: &View) -> bool {
    view.fields
        .script
        .iter()
        .any(|call| matches!(call, Action::Rollback(count) if *count > threshold("long-rollback")))
}
