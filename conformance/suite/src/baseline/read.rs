//! Reads a baseline's TOML, with the errors that our JSON files get.

use std::path::Path;

use logitmus_protocol::file::{self, Document, FileError, line_at};
use logitmus_protocol::json::{self, Field, Misfit, Step};
use logitmus_protocol::{Request, Rule, spelling};
use schemars::schema_for;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Baseline, FORMAT};
use crate::report::Bug;

const NEW_IN_FORMAT_2: [&str; 7] =
    ["notes", "not_upgraded", "engine", "conditions", "bugs", "erratic", "numbers"];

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
        let checks = baseline.check_fields(&document.value).and(baseline.check()).and(baseline.check_bugs());
        checks.map_err(|misfit| document.blame(misfit))?;
        Ok(baseline)
    }

    /// What the types let through: format 2's fields in format 1, and a bug's unknown ones, which a report may have.
    fn check_fields(&self, file: &Value) -> Result<(), Misfit> {
        if let Some(key) = NEW_IN_FORMAT_2.into_iter().find(|key| self.format == 1 && !file[key].is_null()) {
            return Err(Misfit::new(
                Field::named(key),
                "it needs format 2; upgrade the file with --write-baseline first",
            ));
        }
        let keys =
            |object: &Value| Vec::from_iter(object.as_object().into_iter().flat_map(|it| it.keys().cloned()));
        let known = keys(&schema_for!(Bug).as_value()["properties"]);
        for id in self.bugs.keys() {
            if let Some(key) = keys(&file["bugs"][id]).into_iter().find(|key| !known.contains(key)) {
                let hint = spelling::hint(&key, known.iter().map(String::as_str));
                return Err(Misfit::new(
                    Field::named("bugs").key(id).key(&key),
                    format!("unknown field `{key}`{hint}"),
                ));
            }
        }
        Ok(())
    }

    fn check_bugs(&self) -> Result<(), Misfit> {
        for (id, bug) in &self.bugs {
            let (key, cause) = if bug.title.trim().is_empty() {
                ("title", "the bug has an empty title")
            } else if bug.cause.is_some() && bug.certainty.is_none() {
                ("cause", "say how sure it is, with `certainty`: confirmed, modelled, read or guessed")
            } else {
                continue;
            };
            return Err(Misfit::new(Field::named("bugs").key(id).key(key), cause));
        }
        for (id, failure) in &self.failures {
            if let Some((index, bug)) =
                failure.bugs.iter().enumerate().find(|(_, bug)| !self.bugs.contains_key(*bug))
            {
                let hint = spelling::hint(bug, self.bugs.keys().map(String::as_str));
                let field = Field::named("failures").key(id).key("bugs").index(index);
                return Err(Misfit::new(field, format!("there is no [bugs.{bug}]{hint}")));
            }
        }
        match self.erratic.iter().find(|(_, why)| why.trim().is_empty()) {
            Some((id, _)) => {
                Err(Misfit::new(Field::named("erratic").key(id), "the case has an empty reason"))
            }
            None => Ok(()),
        }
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
            if self.format == 1 && failure.reason.is_none() {
                return Err(Misfit::new(field("reason"), "missing field"));
            }
            if failure.reason.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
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
