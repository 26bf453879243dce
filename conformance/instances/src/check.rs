//! The validator's errors as flaws, without those that may come from our own approximations.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};

use crate::Flaw;
use crate::document::Document;
use crate::read::{Reading, read};

const MESSAGE_CHARS: usize = 200;

/// Keywords whose subschemas apply only to some instances. An engine that ignores one also ignores all
/// that is in it, so it takes the blame.
const CONDITIONAL: [&str; 7] = [
    "then",
    "else",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedItems",
    "unevaluatedProperties",
];

pub(crate) struct Finding {
    pub(crate) flaw: Flaw,
    /// Where the schema has the keyword.
    pub(crate) source: String,
}

/// Empty if the text is valid, or may be.
pub(crate) fn findings(document: &Document, text: &[u8]) -> Vec<Finding> {
    match read(text) {
        Err(cause) => {
            let message = format!("The text is not JSON: {cause}.");
            vec![Finding { flaw: Flaw { keyword: None, at: String::new(), message }, source: String::new() }]
        }
        Ok(None) => Vec::new(),
        Ok(Some(reading)) => {
            let mut found = Vec::new();
            for error in document.validator().iter_errors(&reading.value) {
                if is_certain(&error, &reading) {
                    collect(&error, &reading, &mut found);
                }
            }
            found
        }
    }
}

fn collect(error: &ValidationError, reading: &Reading, found: &mut Vec<Finding>) {
    match intended_branch(error) {
        Some(causes) => {
            for cause in causes.iter().filter(|cause| is_certain(cause, reading)) {
                collect(cause, reading, found);
            }
        }
        None => {
            let flaw = Flaw {
                keyword: Some(blamed_keyword(error).to_owned()),
                at: error.instance_path().to_string(),
                message: sentence(error),
            };
            found.push(Finding { flaw, source: error.schema_path().to_string() });
        }
    }
}

fn failed_branches<'e>(error: &'e ValidationError) -> Option<&'e [Vec<ValidationError<'static>>]> {
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => Some(context),
        _ => None,
    }
}

/// The errors of the only branch that has the value's type, or else of the only one that has its tag.
fn intended_branch<'e>(error: &'e ValidationError) -> Option<&'e [ValidationError<'static>]> {
    let is_other_type = |cause: &ValidationError| {
        matches!(cause.kind(), Kind::Type { .. }) && cause.instance_path() == error.instance_path()
    };
    let is_other_tag =
        |cause: &ValidationError| matches!(cause.kind(), Kind::Constant { .. } | Kind::Enum { .. });
    let mut branches: Vec<_> =
        failed_branches(error)?.iter().filter(|causes| !causes.iter().any(is_other_type)).collect();
    if branches.len() > 1 {
        branches.retain(|causes| !causes.iter().any(is_other_tag));
    }
    (branches.len() == 1).then(|| branches[0].as_slice())
}

/// Whether the text itself has this error, and not only the value that we read from it.
fn is_certain(error: &ValidationError, reading: &Reading) -> bool {
    if matches!(error.kind(), Kind::BacktrackLimitExceeded { .. }) {
        return false;
    }
    if let Some(branches) = failed_branches(error) {
        let mut branches = branches.iter();
        return !branches.clone().any(Vec::is_empty)
            && branches.all(|causes| causes.iter().any(|cause| is_certain(cause, reading)))
            || reading.stand_ins.is_empty();
    }
    if reading.stand_ins.is_empty() {
        return true;
    }
    // A stand-in elsewhere may have decided that this subschema applies.
    if keywords_on_path(error).iter().any(|keyword| CONDITIONAL.contains(keyword)) {
        return false;
    }
    let number = error.instance().as_f64();
    match error.kind() {
        _ if reading.is_exact(error.instance()) => true,
        Kind::Type { kind } => {
            let takes_integers = match kind {
                TypeKind::Single(only) => *only == JsonType::Integer,
                TypeKind::Multiple(several) => several.contains(JsonType::Integer),
            };
            !(takes_integers && number.is_some_and(|number| number.fract() == 0.0))
        }
        // Rounding keeps the order of numbers, unless it makes them equal.
        Kind::Minimum { limit }
        | Kind::Maximum { limit }
        | Kind::ExclusiveMinimum { limit }
        | Kind::ExclusiveMaximum { limit } => limit.as_f64() != number,
        Kind::AdditionalItems { .. }
        | Kind::AdditionalProperties { .. }
        | Kind::FalseSchema
        | Kind::MaxItems { .. }
        | Kind::MaxLength { .. }
        | Kind::MaxProperties { .. }
        | Kind::MinItems { .. }
        | Kind::MinLength { .. }
        | Kind::MinProperties { .. }
        | Kind::Required { .. } => true,
        _ => false,
    }
}

fn blamed_keyword<'e>(error: &'e ValidationError) -> &'e str {
    let path = keywords_on_path(error);
    let conditional = path.iter().copied().find(|keyword| CONDITIONAL.contains(keyword));
    conditional.unwrap_or_else(|| match error.kind() {
        Kind::FalseSchema => path.last().copied().unwrap_or("false"),
        kind => kind.keyword(),
    })
}

/// The way from the root of the schema to the error, without names and indices.
fn keywords_on_path<'e>(error: &'e ValidationError) -> Vec<&'e str> {
    let mut segments = error.evaluation_path().as_str().split('/').skip(1);
    let mut keywords = Vec::new();
    while let Some(segment) = segments.next() {
        if matches!(segment, "properties" | "patternProperties") || segment.starts_with("dependen") {
            segments.next();
        }
        if segment.parse::<usize>().is_err() {
            keywords.push(segment);
        }
    }
    keywords
}

fn sentence(error: &ValidationError) -> String {
    let words = match error.kind() {
        Kind::FalseSchema => "The schema allows no value here".to_owned(),
        Kind::Not { .. } => "The value fits the schema under `not`".to_owned(),
        Kind::Constant { expected_value } => format!("The value is not {expected_value}"),
        _ => error.masked_with("the value").to_string(),
    };
    let mut letters = words.chars();
    let mut sentence: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    sentence.extend(letters.by_ref().take(MESSAGE_CHARS));
    sentence + if letters.next().is_some() { "..." } else { "." }
}
