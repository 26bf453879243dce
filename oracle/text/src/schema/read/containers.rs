//! The keywords of arrays and objects.

use serde_json::Value;

use super::{Keyword, Reader};
use crate::schema::Result;
use crate::schema::document::{Draft, Place};
use crate::schema::nodes::{ANYTHING, Atom, ENDLESS, Kind, Language, NOTHING, Node, NodeId, Source};

/// The keywords through which other subschemas can evaluate the same items or keys.
const IN_PLACE: [&str; 9] = [
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "dependencies",
    "dependentSchemas",
];

impl<'s> Reader<'s> {
    /// `None` if it is no such keyword.
    pub(super) fn container_keyword(&mut self, keyword: Keyword<'s, '_>) -> Result<Option<NodeId>> {
        Ok(match keyword.name {
            "contains" => Some(self.contains(keyword)?),
            "uniqueItems" if self.flag(keyword.argument)? => {
                let refused = Atom::Refused(Place(keyword.argument), "a grammar cannot compare items");
                let short = self.atom(Kind::Array, Atom::Within(0, 1, None));
                let long = self.only(Kind::Array, vec![Atom::Within(2, ENDLESS, None), refused]);
                Some(self.any(vec![short, long]))
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => Some(self.dependencies(keyword)?),
            _ => match self.array_atoms(keyword)? {
                Some(atoms) => Some(self.atoms(Kind::Array, atoms)),
                None => self.object_atoms(keyword)?.map(|atoms| self.atoms(Kind::Object, atoms)),
            },
        })
    }

    fn array_atoms(&mut self, keyword: Keyword<'s, '_>) -> Result<Option<Vec<Atom<'s>>>> {
        let Keyword { name, argument, base, .. } = keyword;
        let is_2020 = self.document.draft == Draft::V2020;
        let (first, rest) = if is_2020 { ("prefixItems", "items") } else { ("items", "additionalItems") };
        let prefix = keyword.schema[first].as_array().map(Vec::len);
        Ok(Some(match name {
            "minItems" => vec![Atom::Within(self.count(argument)?, ENDLESS, None)],
            "maxItems" => vec![Atom::Within(0, self.count(argument)?, None)],
            _ if name == first && (is_2020 || prefix.is_some()) => {
                let nodes = self.subschemas(argument, base)?;
                nodes.into_iter().enumerate().map(|(index, node)| Atom::Item(index, node)).collect()
            }
            "items" => vec![Atom::Items(prefix.unwrap_or(0), self.subschema(argument, base)?)],
            _ if name == rest => {
                let node = self.additional(keyword)?;
                Vec::from_iter(prefix.map(|from| Atom::Items(from, node)))
            }
            "unevaluatedItems" => {
                let node = self.subschema(argument, base)?;
                let covers_the_rest = if prefix.is_some() { rest } else { "items" };
                if node == ANYTHING || keyword.schema.get(covers_the_rest).is_some() {
                    Vec::new()
                } else if keyword.schema.get("contains").is_some() || self.has_in_place_siblings(keyword) {
                    vec![Atom::Refused(Place(argument), "other subschemas may evaluate items")]
                } else {
                    vec![Atom::Items(prefix.unwrap_or(0), node)]
                }
            }
            _ => return Ok(None),
        }))
    }

    fn contains(&mut self, keyword: Keyword<'s, '_>) -> Result<NodeId> {
        let wanted = self.subschema(keyword.argument, keyword.base)?;
        let (least, most) = (self.sibling(keyword, "minContains"), self.sibling(keyword, "maxContains"));
        most.map(|most| self.count(most)).transpose()?;
        let count = least.map_or(Ok(1), |least| self.count(least))?;
        if let Some(counted) = most.or(least.filter(|_| count > 1)) {
            return Ok(
                self.atom(Kind::Array, Atom::Refused(Place(counted), "matching items are not counted"))
            );
        }
        if count == 0 {
            return Ok(ANYTHING);
        }
        let unwanted = self.not(wanted, keyword.argument);
        let lacking = self.only(Kind::Array, vec![Atom::Items(0, unwanted)]);
        Ok(self.not(lacking, keyword.argument))
    }

    fn object_atoms(&mut self, keyword: Keyword<'s, '_>) -> Result<Option<Vec<Atom<'s>>>> {
        let Keyword { name, argument, base, .. } = keyword;
        let mut atoms = Vec::new();
        match name {
            "minProperties" => {
                atoms.push(Atom::Within(self.count(argument)?, ENDLESS, Some(Place(argument))))
            }
            "maxProperties" => atoms.push(Atom::Within(0, self.count(argument)?, None)),
            "required" => {
                let keys = self.keys(argument)?;
                atoms.extend(keys.iter().map(|key| Atom::Has(key)));
                atoms.push(Atom::Order(Source::Required, keys));
            }
            "properties" => {
                let members = self.table(argument)?;
                atoms.push(Atom::Order(Source::Properties, members.keys().map(String::as_str).collect()));
                for (key, schema) in members {
                    atoms.push(Atom::Member(key, self.subschema(schema, base)?));
                }
            }
            "patternProperties" => {
                for (pattern, schema) in self.table(argument)? {
                    atoms
                        .push(Atom::Members(self.pattern(pattern, argument)?, self.subschema(schema, base)?));
                }
            }
            "propertyNames" => {
                let misfits = Language::Misfits(self.subschema(argument, base)?, Place(argument));
                atoms.push(Atom::Members(self.formula.languages.number(misfits), NOTHING));
            }
            "additionalProperties" | "unevaluatedProperties" => {
                let node = self.additional(keyword)?;
                let is_unevaluated = name == "unevaluatedProperties";
                if node == ANYTHING || is_unevaluated && keyword.schema.get("additionalProperties").is_some()
                {
                } else if is_unevaluated && self.has_in_place_siblings(keyword) {
                    atoms.push(Atom::Refused(Place(argument), "other subschemas may evaluate keys"));
                } else {
                    let undescribed = self.undescribed_keys(keyword.schema)?;
                    atoms.push(Atom::Members(self.formula.languages.number(undescribed), node));
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(atoms))
    }

    fn undescribed_keys(&mut self, schema: &'s Value) -> Result<Language<'s>> {
        let keys = |keyword| schema[keyword].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let mut described =
            vec![self.formula.languages.number(Language::Words(keys("properties").collect()))];
        for pattern in keys("patternProperties") {
            described.push(self.pattern(pattern, &schema["patternProperties"])?);
        }
        Ok(Language::Outside(described))
    }

    fn dependencies(&mut self, Keyword { name, argument, base, .. }: Keyword<'s, '_>) -> Result<NodeId> {
        let mut parts = Vec::new();
        for (key, dependent) in self.table(argument)? {
            let consequence = if name == "dependentRequired" || name == "dependencies" && dependent.is_array()
            {
                self.atoms(Kind::Object, self.keys(dependent)?.into_iter().map(Atom::Has).collect())
            } else {
                self.subschema(dependent, base)?
            };
            let present = vec![self.only(Kind::Object, vec![Atom::Has(key)]), consequence];
            let branches = vec![self.atom(Kind::Object, Atom::Member(key, NOTHING)), self.all(present)];
            parts.push(self.node(Node::Any(branches)));
        }
        Ok(self.all(parts))
    }

    /// Even draft 4 takes `true` and `false` for additional items and properties.
    fn additional(&mut self, keyword: Keyword<'s, '_>) -> Result<NodeId> {
        match keyword.argument {
            Value::Bool(holds) => Ok(if *holds { ANYTHING } else { NOTHING }),
            schema => self.subschema(schema, keyword.base),
        }
    }

    fn has_in_place_siblings(&self, keyword: Keyword<'s, '_>) -> bool {
        IN_PLACE.iter().any(|name| self.sibling(keyword, name).is_some())
    }

    fn keys(&self, argument: &'s Value) -> Result<Vec<&'s str>> {
        self.list(argument)?.iter().map(|key| self.text(key)).collect()
    }
}
