//! The plain spelling: the valid texts that no engine has a reason to forbid. In doubt, a text is not plain.

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use crate::document::Document;
use crate::formats::format;
use crate::read::EXACT_DIGITS;
use crate::shape::{Shape, is_assertion, item_schemas, members, type_of};

/// The most shapes that are tried for all the values of one text.
const ATTEMPTS: usize = 20_000;

pub(crate) fn is_plain(document: &Document, text: &[u8]) -> bool {
    serde_json::from_slice::<Value>(text).is_ok_and(|value| {
        serde_json::to_vec(&value).is_ok_and(|compact| compact == text)
            && is_plain_under(document, &[document.root()], &value)
    })
}

/// Whether the value is valid under all of `nodes`, and its compact spelling is plain.
pub(crate) fn is_plain_under<'d>(document: &'d Document, nodes: &[&'d Value], value: &Value) -> bool {
    has_plain_scalars(value) && Walk { document, attempts: 0 }.value(nodes, value)
}

pub(crate) fn has_plain_scalars(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => true,
        Value::Number(number) => {
            let text = number.to_string();
            !text.contains('e')
                && !text.ends_with(".0")
                && text.matches(char::is_numeric).count() <= EXACT_DIGITS
        }
        Value::String(text) => is_printable(text),
        Value::Array(items) => items.iter().all(has_plain_scalars),
        Value::Object(object) => {
            object.iter().all(|(key, member)| is_printable(key) && has_plain_scalars(member))
        }
    }
}

fn is_printable(text: &str) -> bool {
    // `escape_debug` leaves alone exactly the characters that are visible by themselves.
    text.chars().all(|c| matches!(c, ' '..='~' | '\n' | '\t') || c.escape_debug().len() == 1)
}

struct Walk<'d> {
    document: &'d Document,
    attempts: usize,
}

impl<'d> Walk<'d> {
    fn value(&mut self, nodes: &[&'d Value], value: &Value) -> bool {
        self.attempts < ATTEMPTS
            && Shape::all(self.document, nodes, Some(value)).iter().any(|shape| self.shaped(shape, value))
    }

    fn shaped(&mut self, shape: &Shape<'d>, value: &Value) -> bool {
        self.attempts += 1;
        if shape.is_partial || !shape.parts.iter().all(|part| self.fits_ignored_keywords(part, value)) {
            return false;
        }
        // Engines copy a constant as the schema spells it.
        let choices = shape.choices();
        let is_spelled_alike = |choice: &Value| choice == value && key_order(choice) == key_order(value);
        if !choices.iter().all(|choices| choices.iter().any(is_spelled_alike)) {
            return false;
        }
        // Without `type`, engines infer one from the other keywords.
        let types = shape.types();
        let has_expected_type = types.is_empty() || types.contains(&type_of(value));
        let is_constant = !choices.is_empty();
        match value {
            _ if !has_expected_type => false,
            Value::Object(_) if is_constant && shape.named_keys().is_empty() => true,
            Value::Array(_) if is_constant => true,
            Value::Object(object) => self.object(shape, object),
            Value::Array(items) => self.array(shape, items),
            Value::String(text) => self.string(shape, text),
            _ => true,
        }
    }

    /// Engines read every schema as 2020-12, and so enforce what an older draft does not know, or ignores
    /// beside `$ref`.
    fn fits_ignored_keywords(&self, part: &Value, value: &Value) -> bool {
        let draft = self.document.draft();
        let is_hidden = draft <= Draft::Draft7 && part.get("$ref").is_some();
        let ignored: Map<_, _> = members(part)
            .filter(|(keyword, _)| is_assertion(keyword) && (is_hidden || !draft.is_known_keyword(keyword)))
            .map(|(keyword, argument)| (keyword.to_owned(), argument.clone()))
            .collect();
        ignored.is_empty() || self.document.fits_alone(&ignored.into(), value)
    }

    fn object(&mut self, shape: &Shape<'d>, object: &Map<String, Value>) -> bool {
        let names = shape.named_keys();
        let keys: Vec<&str> = object.keys().map(String::as_str).collect();
        let (named, extra) = keys.split_at(keys.iter().take_while(|key| names.contains(key)).count());
        let required: Vec<_> = shape.required_keys().into_iter().filter(|key| !names.contains(key)).collect();
        // Some engines put the required keys before the optional ones.
        let is_optional = |key: &&str| !shape.required_keys().contains(key);
        is_the_only_order(shape, named)
            && named.iter().is_sorted_by_key(is_optional)
            && !extra.iter().any(|key| names.contains(key))
            && extra.starts_with(&required)
            && (required.len() < 2 || shape.each("required").count() == 1)
            && self.are_invited(shape, extra)
            && object.iter().all(|(key, member)| {
                let name = Value::from(key.as_str());
                shape.each("propertyNames").all(|names| self.value(&[names], &name))
                    && self.value(&shape.member_schemas(self.document, key), member)
            })
    }

    /// Whether the schema explicitly allows these keys that it does not name. They must all match the same
    /// patterns, because an engine may put the keys of one pattern before those of another.
    fn are_invited(&self, shape: &Shape, extra: &[&str]) -> bool {
        let matching = |part: &'_ Value, key: &str| -> Vec<String> {
            let patterns = members(&part["patternProperties"]).map(|(pattern, _)| pattern);
            patterns.filter(|pattern| self.document.matches(pattern, key)).map(str::to_owned).collect()
        };
        let invites = |part: &Value, key: &str| {
            let patterns = matching(part, key);
            patterns == matching(part, extra[0])
                && patterns.iter().all(|pattern| self.matches_plainly(pattern, key))
                && (!patterns.is_empty() || part.get("additionalProperties").is_some())
        };
        let keywords = ["properties", "patternProperties", "additionalProperties"];
        let describes_keys = |part: &&&Value| keywords.iter().any(|keyword| part.get(keyword).is_some());
        let hosts: Vec<_> = shape.parts.iter().filter(describes_keys).collect();
        extra.iter().all(|key| !hosts.is_empty() && hosts.iter().all(|part| invites(part, key)))
    }

    fn array(&mut self, shape: &Shape<'d>, items: &[Value]) -> bool {
        let described: Vec<_> = shape.parts.iter().map(|part| item_schemas(part)).collect();
        let prefix = shape.prefix_length();
        let has_rest = described.iter().any(|(_, rest)| rest.is_some())
            && described.iter().all(|(first, rest)| first.is_empty() || rest.is_some());
        // Engines read a prefix as a tuple, all of which must be there.
        (items.len() == prefix || items.len() > prefix && has_rest)
            && items.iter().enumerate().all(|(index, item)| self.value(&shape.item_schemas(index), item))
    }

    fn string(&self, shape: &Shape, text: &str) -> bool {
        let is_everyday = |name: &str| {
            format(name).is_none_or(|format| {
                self.matches_plainly(&format.everyday, text)
                    && self.document.fits_alone(&json!({"format": name}), &text.into())
            })
        };
        shape.strings("pattern").all(|pattern| self.matches_plainly(pattern, text))
            && shape.strings("format").all(is_everyday)
    }

    /// Some engines anchor every pattern, and dialects differ on `\w` and its like beyond ASCII.
    fn matches_plainly(&self, pattern: &str, text: &str) -> bool {
        let has_shorthand =
            [r"\w", r"\d", r"\s", r"\b"].iter().any(|class| pattern.to_lowercase().contains(class));
        (text.is_ascii() || !has_shorthand) && self.document.matches(&format!("^(?:{pattern})$"), text)
    }
}

/// Whether the keys come in this order however the parts are merged: each part lists a beginning of them.
fn is_the_only_order(shape: &Shape, keys: &[&str]) -> bool {
    shape.each("properties").all(|properties| {
        let present: Vec<_> =
            members(properties).map(|(key, _)| key).filter(|key| keys.contains(key)).collect();
        keys.starts_with(&present)
    })
}

/// Every key, in the order of the text. Equality of values ignores it.
fn key_order(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(key_order).collect(),
        other => members(other).flat_map(|(key, member)| [vec![key], key_order(member)].concat()).collect(),
    }
}
