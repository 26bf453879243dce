//! Which constraint each row of a batch follows.

use logitmus_protocol::constraint::RowConstraints;
use logitmus_protocol::request::{ConstraintSpec, Hex};

use crate::Engine;
use crate::faults::*;
use crate::language::Language;

pub(crate) struct RowLanguages<'a> {
    shared: Option<Language<'a>>,
    own: Vec<Option<Language<'a>>>,
}

impl<'a> RowLanguages<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        (shared, own): (&Option<ConstraintSpec>, &[Option<ConstraintSpec>]),
        compiled: &RowConstraints,
        spellings: Option<&'a [Hex]>,
    ) -> Self {
        let language = |spec: &Option<ConstraintSpec>, row| {
            Some(Language::new(engine, spec.as_ref()?, compiled.of(row)?.clone(), spellings))
        };
        let of_row = |row| engine.constraint_followed(own, row).and_then(|it| language(&own[it], it));
        Self { shared: language(shared, 0), own: (0..own.len()).map(of_row).collect() }
    }

    pub(crate) fn of(&self, row: usize) -> Option<&Language<'a>> {
        self.own.get(row).unwrap_or(&self.shared).as_ref()
    }
}

impl Engine {
    /// The row whose entry `row` follows.
    fn constraint_followed(&self, own: &[Option<ConstraintSpec>], row: usize) -> Option<usize> {
        let mut constrained = (0..own.len()).filter(|&it| own[it].is_some());
        let kind = |row: usize| own[row].as_ref().map(ConstraintSpec::kind);
        match () {
            () if self.has(&ROWS_SHARE_THE_FIRST_CONSTRAINT) => Some(0),
            () if self.has(&CONSTRAINTS_GO_TO_THE_FIRST_ROWS) => constrained.nth(row),
            () if self.has(&FREE_ROW_KEEPS_AN_OLD_MASK) => constrained.rfind(|&it| it <= row),
            () if self.has(&CONSTRAINTS_ARE_CACHED_BY_KIND) => constrained.find(|&it| kind(it) == kind(row)),
            () => Some(row),
        }
    }
}
