//! A value as one of our types, or the innermost field that keeps it from being one.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Field, wording};
use crate::request::{ConstraintSpec, Op, Processor};
use crate::{Real, Request, spelling};

/// A value that does not fit its type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", field.heading())]
pub struct Misfit {
    pub field: Field,
    pub cause: String,
    /// An operation, a field or a kind that we do not know, as opposed to a bad value.
    pub is_unknown: bool,
}

impl Misfit {
    pub fn new(field: Field, cause: impl Into<String>) -> Self {
        Self { field, cause: cause.into(), is_unknown: false }
    }

    /// The same, seen from the document that has the value at `field`.
    pub fn within(self, field: Field) -> Self {
        Self { field: field.join(self.field), ..self }
    }
}

pub fn convert<T: DeserializeOwned>(value: &Value) -> Result<T, Misfit> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let field = error.path().iter().fold(Field::default(), |field, segment| match segment {
            Segment::Seq { index } => field.index(*index),
            Segment::Map { key } | Segment::Enum { variant: key } => field.key(key),
            Segment::Unknown => field,
        });
        let cause = error.into_inner().to_string();
        // Serde buffers the content of a tagged or untagged enum, and cannot say what in it is at fault.
        let inner = field.find(value).and_then(|found| match found {
            Value::Object(_) if field.0.is_empty() || field.ends_with("request") => in_request(found),
            Value::Array(_) if field.ends_with("logits") => in_logits(found),
            _ => None,
        });
        if let Some(inner) = inner {
            return inner.within(field);
        }
        let listing = cause.ends_with("expected string or map").then(|| with_quotes::<T>(value, &field));
        listing.flatten().unwrap_or_else(|| describe(value, field, &cause))
    })
}

/// Converts the fields of a request, without its `op`.
pub fn convert_request(op: &str, body: &Value) -> Result<Request, Misfit> {
    let unknown = || Misfit {
        field: Field::named("op"),
        cause: format!(
            "there is no operation `{op:.200}`{}",
            spelling::hint(op, Request::OPS.iter().copied())
        ),
        is_unknown: true,
    };
    match Op::named(op).ok_or_else(unknown)? {
        Op::Hello => convert(body).map(Request::Hello),
        Op::BeamSearch => convert(body).map(Request::BeamSearch),
        Op::DraftTree => convert(body).map(Request::DraftTree),
        Op::Process => convert(body).map(Request::Process),
        Op::Sample => convert(body).map(Request::Sample),
        Op::Generate => convert(body).map(Request::Generate),
        Op::Verify => convert(body).map(Request::Verify),
        Op::ApplyMask => convert(body).map(Request::ApplyMask),
        Op::Matcher => convert(body).map(Request::Matcher),
    }
}

/// Serde tells its kinds of error apart only in their wording.
fn describe(document: &Value, field: Field, cause: &str) -> Misfit {
    let (found, name) = (field.find(document), wording::quoted(cause).next().unwrap_or_default());
    if cause.starts_with("missing field") {
        return Misfit::new(field.key(name), wording::of_misfit(cause, found));
    }
    let field = match found.and_then(|found| in_tagged(found, cause)) {
        Some(key) => field.key(key),
        None if cause.starts_with("unknown field") && found.is_some_and(|it| it.get(name).is_some()) => {
            field.key(name)
        }
        None => field,
    };
    let is_a_kind = cause.starts_with("unknown variant") && field.ends_with("kind");
    let is_unknown = is_a_kind || cause.starts_with("unknown field");
    Misfit { cause: wording::of_misfit(cause, field.find(document)), field, is_unknown }
}

/// None for a value so large that a copy could exhaust memory. Its misfit is then only less precise.
fn copy(value: &Value) -> Option<Value> {
    const MOST_VALUES: usize = 1 << 20;
    fn count(value: &Value) -> usize {
        1 + match value {
            Value::Array(items) => items.iter().map(count).sum(),
            Value::Object(fields) => fields.values().map(count).sum(),
            _ => 0,
        }
    }
    (count(value) <= MOST_VALUES).then(|| value.clone())
}

/// The misfit if a Boolean or a number were a string. Only then does serde list the values that a field may have.
fn with_quotes<T: DeserializeOwned>(document: &Value, field: &Field) -> Option<Misfit> {
    let mut document = copy(document)?;
    let found = field.find_mut(&mut document).filter(|found| found.is_boolean() || found.is_number())?;
    *found = found.to_string().into();
    convert::<T>(&document).err()
}

fn in_request(request: &Value) -> Option<Misfit> {
    let op = request.get("op")?.as_str()?;
    let mut body = copy(request)?.as_object_mut().map(std::mem::take)?;
    body.shift_remove("op");
    convert_request(op, &body.into()).err()
}

/// The first value, however deep, that is no logit.
fn in_logits(value: &Value) -> Option<Misfit> {
    let Value::Array(items) = value else { return convert::<Real>(value).err() };
    items
        .iter()
        .enumerate()
        .find_map(|(index, item)| Some(in_logits(item)?.within(Field::default().index(index))))
}

/// The field of a constraint or a processor that fails in this way on its own.
fn in_tagged<'a>(tagged: &'a Value, cause: &str) -> Option<&'a str> {
    let kind = tagged.get("kind").filter(|kind| kind.is_string())?;
    let fails_alone = |key: &str| {
        let Some(field) = copy(&tagged[key]) else { return false };
        let alone = Value::from_iter([("kind", kind.clone()), (key, field)]);
        let errors = [ConstraintSpec::deserialize(&alone).err(), Processor::deserialize(&alone).err()];
        errors.iter().flatten().any(|error| error.to_string() == cause)
    };
    // A bad kind fails beside any field.
    ["kind"].into_iter().chain(tagged.as_object()?.keys().map(String::as_str)).find(|key| fails_alone(key))
}
