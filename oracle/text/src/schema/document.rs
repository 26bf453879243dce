//! A schema as a document: its size, its draft, the places in it, and where its references lead.

use std::fmt::Display;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{Result, Steps};
use crate::{TextError, limits};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

impl Draft {
    fn named(uri: &str) -> Option<Self> {
        let address = uri.strip_prefix("https://").or(uri.strip_prefix("http://"))?;
        match address.strip_prefix("json-schema.org/")?.trim_end_matches('#') {
            "draft-04/schema" => Some(Self::V4),
            "draft-06/schema" => Some(Self::V6),
            "draft-07/schema" => Some(Self::V7),
            "draft/2019-09/schema" => Some(Self::V2019),
            "draft/2020-12/schema" | "schema" => Some(Self::V2020),
            _ => None,
        }
    }
}

/// A value in the document, known by its address. Its pointer is worked out only for a message.
#[derive(Clone, Copy)]
pub(super) struct Place<'s>(pub(super) &'s Value);

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Place<'_> {}

impl Hash for Place<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::ptr::hash(self.0, hasher);
    }
}

/// The URI against which references are resolved.
pub(super) type Base = Rc<str>;

pub(super) struct Document<'s> {
    pub(super) root: &'s Value,
    pub(super) draft: Draft,
    steps: &'s Steps,
    bases: FxHashMap<Place<'s>, Base>,
    /// Subschemas by URI and anchor. `None` if several have the same name.
    named: FxHashMap<(Base, &'s str), Option<&'s Value>>,
}

impl<'s> Document<'s> {
    pub(super) fn new(root: &'s Value, steps: &'s Steps) -> Result<Self> {
        measure(root, 0, &mut 0)?;
        let draft = root["$schema"].as_str().and_then(Draft::named).unwrap_or(Draft::V2020);
        let mut document = Self { root, draft, steps, bases: Default::default(), named: Default::default() };
        document.index(root, &"schema:///".into())?;
        Ok(document)
    }

    pub(super) fn root_base(&self) -> Base {
        self.bases[&Place(self.root)].clone()
    }

    /// `argument` is the value of the keyword to blame.
    pub(super) fn unsupported(&self, argument: &Value, why: impl Display) -> TextError {
        let (keyword, pointer) = self.locate(argument);
        TextError::unsupported(format!("`{keyword}` at {pointer} is not supported: {why}"))
    }

    pub(super) fn malformed(&self, value: &Value, expected: impl Display) -> TextError {
        TextError::invalid(format!("{} must be {expected}", self.locate(value).1))
    }

    /// The last key on the way to a value, and the whole way as a JSON pointer.
    fn locate(&self, value: &Value) -> (String, String) {
        let path = path_back(self.root, value).unwrap_or_default();
        let keys = path.iter().rev().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")));
        (path.first().cloned().unwrap_or_default(), format!("#{}", String::from_iter(keys)))
    }

    /// The base inside a subschema, given the one around it.
    pub(super) fn enter(&self, schema: &'s Value, outer: &Base) -> Result<Base> {
        if let Some(base) = self.bases.get(&Place(schema)) {
            return Ok(base.clone());
        }
        if let Some(dialect) = schema.get("$schema") {
            match Draft::named(dialect.as_str().ok_or_else(|| self.malformed(dialect, "a string"))?) {
                None => return Err(self.unsupported(dialect, "it names no draft from 4 to 2020-12")),
                Some(draft) if draft != self.draft => {
                    return Err(self.unsupported(dialect, "it names another draft than the root has"));
                }
                Some(_) => {}
            }
        }
        self.join(outer, self.id(schema).0)
    }

    /// The URI and the anchor that a subschema's id gives it. Either may be empty.
    fn id(&self, schema: &'s Value) -> (&'s str, &'s str) {
        let is_hidden = self.draft <= Draft::V7 && schema.get("$ref").is_some();
        let id = schema[if self.draft == Draft::V4 { "id" } else { "$id" }].as_str().filter(|_| !is_hidden);
        split_fragment(id.unwrap_or_default())
    }

    fn index(&mut self, schema: &'s Value, outer: &Base) -> Result<()> {
        let base = self.enter(schema, outer)?;
        let (uri, anchor) = self.id(schema);
        let anchors = match self.draft {
            Draft::V2020 => [schema["$anchor"].as_str(), schema["$dynamicAnchor"].as_str()],
            Draft::V2019 => [schema["$anchor"].as_str(), None],
            _ => [Some(anchor), None],
        };
        let is_resource = !uri.is_empty() || self.bases.is_empty();
        for name in anchors.into_iter().flatten().filter(|it| !it.is_empty()).chain(is_resource.then_some(""))
        {
            self.steps.take(base.len())?;
            let entry = self.named.entry((base.clone(), name)).or_insert(Some(schema));
            *entry = entry.filter(|other| std::ptr::eq(*other, schema));
        }
        self.bases.insert(Place(schema), base.clone());
        for (keyword, argument) in schema.as_object().into_iter().flatten() {
            let inner = match (keyword.as_str(), argument) {
                (
                    "$defs" | "definitions" | "properties" | "patternProperties" | "dependencies"
                    | "dependentSchemas",
                    Value::Object(members),
                ) => members.values().collect(),
                ("allOf" | "anyOf" | "oneOf" | "items" | "prefixItems", Value::Array(items)) => {
                    items.iter().collect()
                }
                (
                    "items"
                    | "additionalItems"
                    | "unevaluatedItems"
                    | "contains"
                    | "additionalProperties"
                    | "unevaluatedProperties"
                    | "propertyNames"
                    | "not"
                    | "if"
                    | "then"
                    | "else",
                    _,
                ) => vec![argument],
                _ => Vec::new(),
            };
            inner.into_iter().try_for_each(|inner| self.index(inner, &base))?;
        }
        Ok(())
    }

    /// Where the argument of a `$ref` leads, and the base around that subschema.
    pub(super) fn resolve(&self, reference: &'s Value, base: &Base) -> Result<(&'s Value, Base)> {
        let text = reference.as_str().ok_or_else(|| self.malformed(reference, "a string"))?;
        let (uri, fragment) = split_fragment(text);
        let mut base = self.join(base, uri)?;
        self.steps.take(base.len())?;
        let dangling = || self.malformed(reference, "a reference to something that exists");
        let find = |anchor: &'s str| {
            let found = self.named.get(&(base.clone(), anchor));
            found.map(|it| it.ok_or_else(|| self.unsupported(reference, "several subschemas have that id")))
        };
        let mut target = find("").ok_or_else(|| self.unsupported(reference, "it leaves the document"))??;
        let pointer = percent_decoded(fragment).ok_or_else(dangling)?;
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Ok((find(fragment).ok_or_else(dangling)??, base));
        }
        for key in pointer.split('/').skip(1) {
            target = target.pointer(&format!("/{key}")).ok_or_else(dangling)?;
            base = self.bases.get(&Place(target)).cloned().unwrap_or(base);
        }
        Ok((target, base))
    }

    /// Resolves a URI without a fragment, as RFC 3986 does.
    fn join(&self, base: &Base, uri: &str) -> Result<Base> {
        if uri.is_empty() {
            return Ok(base.clone());
        }
        self.steps.take(base.len() + uri.len())?;
        let scheme_end = |uri: &str| uri.find([':', '/', '?']).filter(|&end| uri[end..].starts_with(':'));
        let path_start = |uri: &str| {
            let Some(host) = uri.find("://").map(|end| end + 3) else { return 0 };
            uri[host..].find('/').map_or(uri.len(), |slash| host + slash)
        };
        let base = base.split('?').next().unwrap_or_default();
        let (origin, path) = base.split_at(path_start(base));
        let whole = match uri.as_bytes() {
            _ if scheme_end(uri).is_some() => uri.to_owned(),
            [b'/', b'/', ..] => format!("{}:{uri}", &base[..scheme_end(base).unwrap_or(0)]),
            [b'/', ..] => format!("{origin}{uri}"),
            [b'?', ..] => format!("{base}{uri}"),
            _ => format!("{origin}{}/{uri}", path.rsplit_once('/').map_or("", |(folder, _)| folder)),
        };
        let (origin, path) = whole.split_at(path_start(&whole));
        let mut segments = Vec::new();
        for segment in path.split('/') {
            match segment {
                "." => {}
                ".." => segments.truncate(segments.len().saturating_sub(1).max(1)),
                _ => segments.push(segment),
            }
        }
        Ok(format!("{origin}{}", segments.join("/")).into())
    }
}

fn split_fragment(uri: &str) -> (&str, &str) {
    uri.split_once('#').unwrap_or((uri, ""))
}

fn percent_decoded(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

/// The keys from `wanted` up to `from`.
fn path_back(from: &Value, wanted: &Value) -> Option<Vec<String>> {
    let below = |key: &dyn Display, child| Some([path_back(child, wanted)?, vec![key.to_string()]].concat());
    match from {
        _ if std::ptr::eq(from, wanted) => Some(Vec::new()),
        Value::Object(members) => members.iter().find_map(|(key, member)| below(key, member)),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| below(&index, item)),
        _ => None,
    }
}

fn measure(value: &Value, depth: usize, size: &mut usize) -> Result<()> {
    *size += 1 + value.as_str().map_or(0, str::len);
    if *size > limits::SCHEMA_SIZE {
        return Err(TextError::over_limit("the schema's size in values and bytes", limits::SCHEMA_SIZE));
    }
    if depth > limits::SCHEMA_NESTING {
        return Err(TextError::over_limit("the schema's nesting", limits::SCHEMA_NESTING));
    }
    match value {
        Value::Object(members) => members.iter().try_for_each(|(key, member)| {
            *size += key.len();
            measure(member, depth + 1, size)
        }),
        Value::Array(items) => items.iter().try_for_each(|item| measure(item, depth + 1, size)),
        _ => Ok(()),
    }
}
