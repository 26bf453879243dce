//! Reads a baseline's TOML, with the errors that our JSON files get.

use std::path::Path;

use logitmus_protocol::file::{self, Document, FileError, line_at};
use logitmus_protocol::json::{self, Field, Misfit, Step};
use logitmus_protocol::{Request, Rule, spelling};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Baseline, FORMAT};

impl Baseline {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        // TOML would keep the carriage returns inside a reason of several lines.
        let text = &file::read(path)?.replace("\r\n", "\n");
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let line = error.span().map(|span| line_at(text.as_bytes(), span.start));
            let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default().trim();
            FileError::on_line(path, line, format_args!("{}, in the TOML `{source:.200}`", error.message()))
        })?;
        let value =
            json::parse(&serde_json::to_string(&table)?).map_err(|fault| FileError::new(path, fault))?;
        let document = Document { file: path, text, value, line_of };
        let baseline: Self = document.convert(FORMAT)?;
        baseline.check().map_err(|misfit| document.blame(misfit))?;
        Ok(baseline)
    }

    fn check(&self) -> Result<(), Misfit> {
        if let Some(op) = self.missing_ops.iter().find(|op| !Request::OPS.contains(&op.as_str())) {
            let hint = spelling::hint(op, Request::OPS.iter().copied());
            return Err(Misfit::new(
                Field::named("missing_ops"),
                format!("there is no operation `{op}`{hint}"),
            ));
        }
        let check_rule = |id: &str, field: Field| {
            Rule::from_id(id).map(drop).ok_or_else(|| Misfit::new(field, Rule::unknown(id)))
        };
        self.untested.keys().try_for_each(|rule| check_rule(rule, Field::named("untested").key(rule)))?;
        for (id, failure) in &self.failures {
            let field = |key| Field::named("failures").key(id).key(key);
            if failure.reason.trim().is_empty() {
                return Err(Misfit::new(field("reason"), "the failure has an empty reason"));
            }
            for (index, rule) in failure.rules.iter().enumerate() {
                check_rule(rule, field("rules").index(index))?;
            }
        }
        Ok(())
    }
}

fn line_of(text: &str, steps: &[Step]) -> Option<usize> {
    let root = DeTable::parse(text).ok()?;
    let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
    let found = steps.iter().try_fold(&root, |value, step| match step {
        Step::Key(key) => value.get_ref().get(key.as_str()),
        Step::Index(index) => value.get_ref().get(*index),
    })?;
    Some(line_at(text.as_bytes(), found.span().start))
}
