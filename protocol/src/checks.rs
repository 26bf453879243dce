//! Checks of the parts that several operations share.

use std::collections::HashSet;
use std::fmt::{Debug, Display};
use std::ops::RangeInclusive;

use crate::request::{ConstraintSpec, Hex, Random, Row, ScriptedModel, prompted};
use crate::{Real, Refusal, Token, limits};

pub(crate) type Checked = Result<(), Refusal>;

pub(crate) fn within<T: PartialOrd + Debug>(
    field: impl Display,
    value: T,
    range: RangeInclusive<T>,
) -> Checked {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Refusal::invalid(
        field,
        format_args!("{value:?} is not from {:?} to {:?}", range.start(), range.end()),
    ))
}

/// A size: at least 1, and within its limit.
pub(crate) fn count(field: impl Display, size: usize, limit: usize) -> Checked {
    if size == 0 {
        return Err(Refusal::invalid(field, "must not be empty or zero"));
    }
    limits::check(field, &[size], limit)
}

/// Checks each item of a list, giving the check the item's path.
pub(crate) fn each<T>(
    field: impl Display,
    items: &[T],
    mut check: impl FnMut(&dyn Display, &T) -> Checked,
) -> Checked {
    items.iter().enumerate().try_for_each(|(index, item)| check(&format_args!("{field}[{index}]"), item))
}

fn token(field: impl Display, token: Token, vocab_size: usize) -> Checked {
    if (token as usize) < vocab_size {
        return Ok(());
    }
    Err(Refusal::invalid(field, format_args!("token {token} is outside the vocabulary of {vocab_size}")))
}

pub(crate) fn tokens(field: impl Display, list: &[Token], vocab_size: usize) -> Checked {
    each(field, list, |field, &id| token(field, id, vocab_size))
}

/// Sequences of which none is empty.
pub(crate) fn sequences(field: impl Display, list: &[Vec<Token>], vocab_size: usize) -> Checked {
    each(field, list, |field, sequence| {
        count(field, sequence.len(), limits::TOKENS)?;
        tokens(field, sequence, vocab_size)
    })
}

fn logit(field: impl Display, value: Real) -> Checked {
    if value.0 < f32::INFINITY {
        return Ok(());
    }
    Err(Refusal::invalid(field, format_args!("{value} is no logit; only finite values and -inf are")))
}

pub(crate) fn logits(field: impl Display, values: &[Real], vocab_size: usize) -> Checked {
    if values.len() != vocab_size {
        let cause = format_args!("has {} logits, but the vocabulary has {vocab_size}", values.len());
        return Err(Refusal::invalid(field, cause));
    }
    each(field, values, |field, &value| logit(field, value))
}

pub(crate) fn token_values(field: impl Display, pairs: &[(Token, Real)], vocab_size: usize) -> Checked {
    let mut seen = HashSet::new();
    each(field, pairs, |field, &(id, value)| {
        token(field, id, vocab_size)?;
        logit(field, value)?;
        if seen.insert(id) {
            Ok(())
        } else {
            Err(Refusal::invalid(field, format_args!("token {id} is given twice")))
        }
    })
}

fn row(field: impl Display, row: &Row, vocab_size: usize) -> Checked {
    match row {
        Row::List(values) => logits(field, values, vocab_size),
        Row::Sparse { fill, set } => {
            logit(format_args!("{field}.fill"), *fill)?;
            token_values(format_args!("{field}.set"), set, vocab_size)
        }
        Row::Seeded { .. } => Ok(()),
        Row::Prompted { prompted: version, .. } if *version != prompted::VERSION => Err(Refusal::invalid(
            format_args!("{field}.prompted"),
            format_args!("the test model has version {}, not {version}", prompted::VERSION),
        )),
        Row::Prompted { .. } if vocab_size < prompted::VOCAB_SIZE => Err(Refusal::invalid(
            field,
            format_args!(
                "the test model has {} tokens, but vocab_size is {vocab_size}",
                prompted::VOCAB_SIZE
            ),
        )),
        Row::Prompted { .. } => Ok(()),
    }
}

pub(crate) fn model(field: &str, model: &ScriptedModel) -> Checked {
    count(format_args!("{field}.vocab_size"), model.vocab_size, limits::VOCAB_SIZE)?;
    let mut seen = HashSet::new();
    for (index, scripted) in model.rows.iter().enumerate() {
        let history = format_args!("{field}.rows[{index}].history");
        tokens(history, &scripted.history, model.vocab_size)?;
        if !seen.insert(&scripted.history) {
            return Err(Refusal::invalid(history, "an earlier row has the same history"));
        }
        let logits = format_args!("{field}.rows[{index}].logits");
        if matches!(scripted.logits, Row::Prompted { .. }) {
            return Err(Refusal::invalid(logits, "the test model can only be a model's default"));
        }
        row(logits, &scripted.logits, model.vocab_size)?;
    }
    row(format_args!("{field}.default"), &model.default, model.vocab_size)
}

/// The test model's weights follow its closed form only after a whole script.
pub(crate) fn prompt_for(model: &ScriptedModel, field: impl Display, prompt: &[Token]) -> Checked {
    if model.is_prompted() && prompt.len() < prompted::WINDOW {
        let cause =
            format_args!("has {} tokens, but the test model needs {}", prompt.len(), prompted::WINDOW);
        return Err(Refusal::invalid(field, cause));
    }
    Ok(())
}

pub(crate) fn prompts_for(model: &ScriptedModel, prompts: &[Vec<Token>]) -> Checked {
    each("prompts", prompts, |field, prompt| prompt_for(model, field, prompt))
}

/// The prompts and the steps of a generation.
pub(crate) fn generation(vocab_size: usize, prompts: &[Vec<Token>], steps: usize) -> Checked {
    count("prompts", prompts.len(), limits::BATCH)?;
    each("prompts", prompts, |field, prompt| {
        count(field, prompt.len(), limits::CONTEXT)?;
        tokens(field, prompt, vocab_size)
    })?;
    count("max_new_tokens", steps, limits::NEW_TOKENS)
}

pub(crate) fn special_ids(eos: &[Token], pad: Option<Token>, vocab_size: usize) -> Checked {
    token_ids(vocab_size, eos)?;
    pad.map_or(Ok(()), |pad| token("pad", pad, vocab_size))
}

/// Checks the vocabulary if there is one, and that there is one if a field needs it.
pub(crate) fn spellings(vocabulary: Option<&[Hex]>, vocab_size: usize, needed_by: Option<&str>) -> Checked {
    match (vocabulary, needed_by) {
        (None, Some(user)) => Err(Refusal::invalid("vocabulary", format_args!("is needed by {user}"))),
        (Some(spelled), _) if spelled.len() != vocab_size => {
            let cause = format_args!("spells {} tokens, but vocab_size is {vocab_size}", spelled.len());
            Err(Refusal::invalid("vocabulary", cause))
        }
        _ => Ok(()),
    }
}

pub(crate) fn stop_rules(
    stops: &[Vec<Token>],
    strings: &[String],
    vocab_size: usize,
    vocabulary: Option<&[Hex]>,
) -> Checked {
    sequences("stop_sequences", stops, vocab_size)?;
    each("stop_strings", strings, |field, string| count(field, string.len(), limits::TOKENS))?;
    spellings(vocabulary, vocab_size, (!strings.is_empty()).then_some("stop_strings"))
}

pub(crate) fn constraint(
    spec: &ConstraintSpec,
    vocab_size: usize,
    eos: &[Token],
    vocabulary: Option<&[Hex]>,
) -> Checked {
    token_ids(vocab_size, eos)?;
    match spec {
        ConstraintSpec::Trie { sequences } => {
            trie(sequences.iter().map(Vec::as_slice), vocab_size, eos)?;
            spellings(vocabulary, vocab_size, None)
        }
        ConstraintSpec::Automaton { edges, .. } => {
            limits::check("constraint.edges", &[edges.len()], limits::EDGES)?;
            each("constraint.edges", edges, |field, &(_, id, _)| ordinary(field, id, vocab_size, eos))?;
            spellings(vocabulary, vocab_size, None)
        }
        ConstraintSpec::Regex { .. } | ConstraintSpec::Grammar { .. } | ConstraintSpec::JsonSchema { .. } => {
            spellings(vocabulary, vocab_size, Some("a text constraint"))
        }
        ConstraintSpec::After { constraint: inner, .. } => constraint(inner, vocab_size, eos, vocabulary),
    }
}

pub(crate) fn markers(spec: &ConstraintSpec, vocab_size: usize, eos: &[Token]) -> Checked {
    limits::check("constraint.marker", &[spec.markers().map(<[_]>::len).sum()], limits::MARKER_TOKENS)?;
    spec.markers().enumerate().try_for_each(|(level, marker)| {
        let field = format!("{}marker", "constraint.".repeat(level + 1));
        count(&field, marker.len(), limits::MARKER_TOKENS)?;
        each(&field, marker, |field, &id| ordinary(field, id, vocab_size, eos))
    })
}

pub(crate) fn trie<'a>(
    members: impl Iterator<Item = &'a [Token]> + Clone,
    vocab_size: usize,
    eos: &[Token],
) -> Checked {
    token_ids(vocab_size, eos)?;
    // An empty member takes memory too, so it counts as one token.
    let size = members.clone().map(|member| member.len().max(1)).fold(0, usize::saturating_add);
    limits::check("constraint.sequences", &[size], limits::EDGES)?;
    let is_ordinary = |&id: &Token| (id as usize) < vocab_size && eos.iter().all(|&end| end != id);
    members.enumerate().filter(|(_, member)| !member.iter().all(is_ordinary)).try_for_each(
        |(index, member)| {
            each(format_args!("constraint.sequences[{index}]"), member, |field, &id| {
                ordinary(field, id, vocab_size, eos)
            })
        },
    )
}

pub(crate) fn token_ids(vocab_size: usize, eos: &[Token]) -> Checked {
    count("vocab_size", vocab_size, limits::VOCAB_SIZE)?;
    limits::check("eos", &[eos.len()], limits::EOS_IDS)?;
    tokens("eos", eos, vocab_size)
}

fn ordinary(field: &dyn Display, id: Token, vocab_size: usize, eos: &[Token]) -> Checked {
    if eos.contains(&id) {
        return Err(Refusal::invalid(
            field,
            format_args!("token {id} is an EOS id, which no constraint names"),
        ));
    }
    token(field, id, vocab_size)
}

/// A list that must be as long as `other`.
pub(crate) fn length(field: impl Display, actual: usize, expected: usize, other: &str) -> Checked {
    if actual == expected {
        return Ok(());
    }
    Err(Refusal::invalid(field, format_args!("has {actual} entries, but {other} has {expected}")))
}

/// `count` repeats of a batch whose rows take `draws_each` draws a repeat.
pub(crate) fn repeats(
    random: Option<&Random>,
    repeats: usize,
    draws_each: &[usize],
    vocab_size: usize,
) -> Checked {
    count("count", repeats, limits::DRAWS)?;
    let draws = draws_each.iter().sum();
    limits::check("count × draws", &[repeats, draws], limits::DRAWS)?;
    limits::check("count × draws × vocab_size", &[repeats, draws, vocab_size], limits::REQUEST_LOGITS)?;
    let Some(Random::Draws(rows)) = random else { return Ok(()) };
    length("random.draws", rows.len(), draws_each.len(), "the batch")?;
    for (index, (row, each_repeat)) in rows.iter().zip(draws_each).enumerate() {
        let (field, needed) = (format_args!("random.draws[{index}]"), repeats * each_repeat);
        if row.len() < needed {
            return Err(Refusal::invalid(
                field,
                format_args!("has {} draws, but {needed} are needed", row.len()),
            ));
        }
        each(field, row, |field, &draw| within(field, draw, 0.0..=1.0_f64.next_down()))?;
    }
    Ok(())
}
