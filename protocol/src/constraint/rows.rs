//! The constraints of a batch: one that all rows share, or one or none for each.

use super::Constraint;
use crate::request::{ConstraintSpec, Hex};
use crate::{Refusal, Token, checks, limits};

/// A request's `constraint` or `row_constraints`, checked and compiled.
#[derive(Debug, Default)]
pub struct RowConstraints {
    pub shared: Option<Constraint>,
    compiled: Vec<Constraint>,
    /// For each row, its place in `compiled`.
    places: Vec<Option<usize>>,
}

impl RowConstraints {
    pub(crate) fn compile(
        (shared, own): (Option<&ConstraintSpec>, &[Option<ConstraintSpec>]),
        batch: usize,
        vocab_size: usize,
        eos: &[Token],
        vocabulary: Option<&[Hex]>,
    ) -> Result<Self, Refusal> {
        let compile = |spec| Constraint::compile(spec, vocab_size, eos, vocabulary);
        if own.is_empty() {
            return Ok(Self { shared: shared.map(compile).transpose()?, ..Self::default() });
        }
        if shared.is_some() {
            return Err(Refusal::invalid("row_constraints", "cannot be given together with constraint"));
        }
        checks::length("row_constraints", own.len(), batch, "the batch")?;
        let mut rows = Self::default();
        for (row, (spec, first)) in own.iter().zip(first_rows(own)?).enumerate() {
            let place = match spec {
                Some(spec) if first == row => {
                    rows.compiled.push(compile(spec).map_err(|refusal| in_row(refusal, row))?);
                    Some(rows.compiled.len() - 1)
                }
                Some(_) => rows.places[first],
                None => None,
            };
            rows.places.push(place);
        }
        Ok(rows)
    }

    pub fn of(&self, row: usize) -> Option<&Constraint> {
        self.places.get(row).map_or(self.shared.as_ref(), |place| place.map(|place| &self.compiled[place]))
    }
}

/// For each row, the first with the same constraint on text, or itself. A short text can be costly to compile.
fn first_rows(own: &[Option<ConstraintSpec>]) -> Result<Vec<usize>, Refusal> {
    let mut distinct = Vec::new();
    let first_row = |(row, spec): (usize, &Option<ConstraintSpec>)| {
        if let Some(&first) = distinct.iter().find(|&&first| own[first] == *spec) {
            return Ok(first);
        }
        distinct.extend(spec.iter().filter(|spec| spec.needs_vocabulary()).map(|_| row));
        let field = "row_constraints: different constraints on text";
        limits::check(field, &[distinct.len()], limits::TEXT_CONSTRAINTS).map(|()| row)
    };
    own.iter().enumerate().map(first_row).collect()
}

/// Moves a refusal of `constraint` to one row's entry.
fn in_row(mut refusal: Refusal, row: usize) -> Refusal {
    for text in refusal.field.iter_mut().chain([&mut refusal.message]) {
        if let Some(rest) = text.strip_prefix("constraint") {
            *text = format!("row_constraints[{row}]{rest}");
        }
    }
    refusal
}
