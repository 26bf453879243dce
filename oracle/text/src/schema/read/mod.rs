//! Reads subschemas into a formula, and checks that they are well formed. This file has the keywords that
//! apply to values of any kind.

mod chains;
mod containers;
mod scalars;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use super::document::{Base, Document, Draft, Place};
use super::nodes::{
    ANYTHING, Atom, ENDLESS, Formula, Kind, Language, LanguageId, NOTHING, Node, NodeId, Source,
};
use super::numbers::{self, Divisor};
use super::{Result, Steps};

/// The formula, and its node for the whole schema.
pub(super) fn read<'s>(document: &'s Document<'s>, steps: &'s Steps) -> Result<(Formula<'s>, NodeId)> {
    let (formula, targets, mentions, definitions, patterns) = Default::default();
    let mut reader =
        Reader { document, steps, formula, is_used: true, targets, mentions, definitions, patterns };
    assert_eq!([reader.node(Node::All(Vec::new())), reader.node(Node::Any(Vec::new()))], [ANYTHING, NOTHING]);
    let root = reader.subschema(document.root, &document.root_base())?;
    while let Some((target, base)) = reader.targets.pop() {
        reader.subschema(target, &base)?;
    }
    chains::check(&reader)?;
    // Unused definitions must be well formed too, but their references are not followed.
    reader.is_used = false;
    while let Some((definition, base)) = reader.definitions.pop() {
        reader.subschema(definition, &base)?;
    }
    Ok((reader.formula, root))
}

struct Reader<'s> {
    document: &'s Document<'s>,
    steps: &'s Steps,
    formula: Formula<'s>,
    is_used: bool,
    /// The subschemas that are referred to, and still to be read.
    targets: Vec<(&'s Value, Base)>,
    /// For each subschema that is referred to, the argument of one `$ref` that does so.
    mentions: FxHashMap<Place<'s>, &'s Value>,
    definitions: Vec<(&'s Value, Base)>,
    patterns: FxHashMap<&'s str, LanguageId>,
}

/// One keyword of a subschema.
#[derive(Clone, Copy)]
struct Keyword<'s, 'b> {
    name: &'s str,
    argument: &'s Value,
    schema: &'s Value,
    base: &'b Base,
}

impl<'s> Reader<'s> {
    fn subschema(&mut self, schema: &'s Value, outer: &Base) -> Result<NodeId> {
        if let Some(&node) = self.formula.subschemas.get(&Place(schema)) {
            return Ok(node);
        }
        let node = match schema {
            Value::Bool(holds) if self.document.draft > Draft::V4 => {
                if *holds {
                    ANYTHING
                } else {
                    NOTHING
                }
            }
            Value::Object(keywords) => {
                let base = &self.document.enter(schema, outer)?;
                let hides_siblings = self.document.draft <= Draft::V7 && keywords.contains_key("$ref");
                let mut parts = Vec::new();
                if let Some(members) = schema["properties"].as_object().filter(|_| !hides_siblings) {
                    let keys = members.keys().map(String::as_str).collect();
                    parts.push(self.atom(Kind::Object, Atom::Order(Source::PropertiesFirst, keys)));
                }
                for (name, argument) in keywords {
                    if self.knows(name) && (!hides_siblings || name == "$ref" || name == "definitions") {
                        parts.push(self.keyword(Keyword { name, argument, schema, base })?);
                    }
                }
                self.all(parts)
            }
            _ => return Err(self.document.malformed(schema, "a schema")),
        };
        self.formula.subschemas.insert(Place(schema), node);
        Ok(node)
    }

    /// False for the keywords that belong to other drafts only.
    fn knows(&self, keyword: &str) -> bool {
        let draft = self.document.draft;
        match keyword {
            "const" | "contains" | "propertyNames" => draft >= Draft::V6,
            "if" | "then" | "else" => draft >= Draft::V7,
            "contentEncoding" | "contentMediaType" => draft == Draft::V7,
            "$defs"
            | "dependentRequired"
            | "dependentSchemas"
            | "minContains"
            | "maxContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => draft >= Draft::V2019,
            "$recursiveRef" => draft == Draft::V2019,
            "$dynamicRef" | "prefixItems" => draft == Draft::V2020,
            _ => true,
        }
    }

    fn sibling(&self, keyword: Keyword<'s, '_>, name: &str) -> Option<&'s Value> {
        keyword.schema.get(name).filter(|_| self.knows(name))
    }

    fn keyword(&mut self, keyword: Keyword<'s, '_>) -> Result<NodeId> {
        let Keyword { name, argument, base, .. } = keyword;
        Ok(match name {
            "type" => self.types(argument)?,
            "const" => self.constants(std::slice::from_ref(argument)),
            "enum" => self.constants(self.list(argument)?),
            "allOf" => self.subschemas(argument, base).map(|parts| self.all(parts))?,
            "anyOf" => self.subschemas(argument, base).map(|branches| self.any(branches))?,
            "oneOf" => self.subschemas(argument, base).map(|it| self.node(Node::One(it, Place(argument))))?,
            "not" => self.subschema(argument, base).map(|inner| self.not(inner, argument))?,
            "if" => self.conditional(keyword)?,
            "then" | "else" => {
                self.definitions.push((argument, base.clone()));
                ANYTHING
            }
            "$defs" | "definitions" => {
                self.definitions.extend(self.table(argument)?.values().map(|it| (it, base.clone())));
                ANYTHING
            }
            "$ref" if !self.is_used => self.text(argument).map(|_| NOTHING)?,
            "$ref" => {
                let (target, base) = self.document.resolve(argument, base)?;
                self.targets.push((target, base));
                self.mentions.insert(Place(target), argument);
                self.node(Node::Reference(Place(target)))
            }
            "$dynamicRef" | "$recursiveRef" => {
                let refusal = Atom::Refused(Place(argument), "its target depends on the way to it");
                let parts = Kind::ALL.map(|kind| self.atom(kind, refusal.clone()));
                self.all(parts.into())
            }
            _ => match self.scalar_keyword(keyword)? {
                Some(node) => node,
                None => self.container_keyword(keyword)?.unwrap_or(ANYTHING),
            },
        })
    }

    fn types(&mut self, argument: &'s Value) -> Result<NodeId> {
        let names = argument.as_array().filter(|names| !names.is_empty());
        let mut kinds = Vec::new();
        let mut has_fractions = false;
        for name in names.map_or(std::slice::from_ref(argument), Vec::as_slice) {
            has_fractions |= name == "number";
            kinds.extend_from_slice(match name.as_str() {
                Some("null") => &[Kind::Null],
                Some("boolean") => &[Kind::True, Kind::False],

                Some("integer" | "number") => &[Kind::Integer, Kind::Float],
                Some("string") => &[Kind::String],
                Some("array") => &[Kind::Array],
                Some("object") => &[Kind::Object],
                _ => return Err(self.document.malformed(name, "the name of a type")),
            });
        }
        let whole = (kinds.contains(&Kind::Float) && !has_fractions).then(|| self.whole_floats());
        let kinds = self.node(Node::Kinds(Kind::ALL.into_iter().filter(|it| kinds.contains(it)).collect()));
        Ok(self.all([kinds].into_iter().chain(whole).collect()))
    }

    /// The floats that are integers. Draft 4 goes by the spelling, which a reader loses beyond 64 bits.
    fn whole_floats(&mut self) -> NodeId {
        if self.document.draft > Draft::V4 {
            return self.atom(Kind::Float, Atom::Multiple(Divisor::ONE));
        }
        let least = numbers::rank(-(i64::MIN as f64));
        let ranges = [(-ENDLESS, -least), (least, ENDLESS)];
        let branches = ranges.map(|(low, high)| self.atom(Kind::Float, Atom::Within(low, high, None)));
        self.any(branches.into())
    }

    /// Any one of the values.
    fn constants(&mut self, values: &'s [Value]) -> NodeId {
        let mut branches = Vec::new();
        let words = Vec::from_iter(values.iter().filter_map(Value::as_str));
        if !words.is_empty() {
            let words = self.formula.languages.number(Language::Words(words));
            branches.push(self.only(Kind::String, vec![Atom::Matches(words)]));
        }
        for value in values {
            match value {
                Value::String(_) => {}
                Value::Null => branches.push(self.only(Kind::Null, Vec::new())),
                Value::Bool(true) => branches.push(self.only(Kind::True, Vec::new())),
                Value::Bool(false) => branches.push(self.only(Kind::False, Vec::new())),
                Value::Number(number) => {
                    for (kind, floor, ceiling) in numbers::neighbours(number) {
                        branches.push(self.only(kind, vec![Atom::Within(ceiling, floor, None)]));
                    }
                }
                Value::Array(items) => {
                    let mut atoms = vec![Atom::Within(items.len() as i128, items.len() as i128, None)];
                    for (index, item) in items.iter().enumerate() {
                        atoms.push(Atom::Item(index, self.constants(std::slice::from_ref(item))));
                    }
                    branches.push(self.only(Kind::Array, atoms));
                }
                Value::Object(members) => {
                    let keys = Vec::from_iter(members.keys().map(String::as_str));
                    let words = self.formula.languages.number(Language::Words(keys.clone()));
                    let others = self.formula.languages.number(Language::Outside(vec![words]));
                    let mut atoms = vec![Atom::Order(Source::Constant, keys), Atom::Members(others, NOTHING)];
                    for (key, member) in members {
                        let member = self.constants(std::slice::from_ref(member));
                        atoms.extend([Atom::Has(key), Atom::Member(key, member)]);
                    }
                    branches.push(self.only(Kind::Object, atoms));
                }
            }
        }
        self.any(branches)
    }

    fn conditional(&mut self, keyword: Keyword<'s, '_>) -> Result<NodeId> {
        let holds = self.subschema(keyword.argument, keyword.base)?;
        let mut outcome =
            |name| keyword.schema.get(name).map_or(Ok(ANYTHING), |it| self.subschema(it, keyword.base));
        let (then, otherwise) = (outcome("then")?, outcome("else")?);
        if then == ANYTHING && otherwise == ANYTHING {
            return Ok(ANYTHING);
        }
        let fails = self.not(holds, keyword.argument);
        let branches = vec![self.all(vec![holds, then]), self.all(vec![fails, otherwise])];
        Ok(self.any(branches))
    }

    fn subschemas(&mut self, argument: &'s Value, base: &Base) -> Result<Vec<NodeId>> {
        let schemas = argument.as_array().filter(|schemas| !schemas.is_empty());
        let schemas =
            schemas.ok_or_else(|| self.document.malformed(argument, "a list of one schema or more"))?;
        schemas.iter().map(|schema| self.subschema(schema, base)).collect()
    }

    fn list(&self, argument: &'s Value) -> Result<&'s [Value]> {
        Ok(argument.as_array().ok_or_else(|| self.document.malformed(argument, "a list"))?)
    }

    fn table(&self, argument: &'s Value) -> Result<&'s Map<String, Value>> {
        argument.as_object().ok_or_else(|| self.document.malformed(argument, "an object"))
    }

    fn text(&self, argument: &'s Value) -> Result<&'s str> {
        argument.as_str().ok_or_else(|| self.document.malformed(argument, "a string"))
    }

    fn flag(&self, argument: &'s Value) -> Result<bool> {
        argument.as_bool().ok_or_else(|| self.document.malformed(argument, "true or false"))
    }

    fn count(&self, argument: &'s Value) -> Result<i128> {
        let whole = argument.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0);
        let count = argument.as_u64().or(whole.map(|count| count as u64));
        Ok(count.ok_or_else(|| self.document.malformed(argument, "a whole number from 0"))?.into())
    }

    fn node(&mut self, node: Node<'s>) -> NodeId {
        self.formula.nodes.number(node)
    }

    fn atom(&mut self, kind: Kind, atom: Atom<'s>) -> NodeId {
        self.node(Node::For(kind, atom))
    }

    fn atoms(&mut self, kind: Kind, atoms: Vec<Atom<'s>>) -> NodeId {
        let parts = atoms.into_iter().map(|atom| self.atom(kind, atom)).collect();
        self.all(parts)
    }

    /// The values of one kind of which all the atoms are true.
    fn only(&mut self, kind: Kind, atoms: Vec<Atom<'s>>) -> NodeId {
        let parts = vec![self.node(Node::Kinds(vec![kind])), self.atoms(kind, atoms)];
        self.all(parts)
    }

    fn all(&mut self, mut parts: Vec<NodeId>) -> NodeId {
        parts.retain(|&part| part != ANYTHING);
        if let [only] = parts[..] { only } else { self.node(Node::All(parts)) }
    }

    fn any(&mut self, mut branches: Vec<NodeId>) -> NodeId {
        branches.retain(|&branch| branch != NOTHING);
        if let [only] = branches[..] { only } else { self.node(Node::Any(branches)) }
    }

    fn not(&mut self, inner: NodeId, argument: &'s Value) -> NodeId {
        self.node(Node::Not(inner, Place(argument)))
    }
}
