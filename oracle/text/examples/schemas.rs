//! Measures the JSON Schema compiler on labelled instances: `schemas FILE...`.
//!
//! A file is a list of groups, as in the JSON Schema Test Suite, or has one group a line. A group is
//! `{"schema": …, "tests": [{"data": …, "valid": …}]}`. Each instance is offered in its compact spelling twice: with
//! its keys as the file has them, and in the schema's order. The status is 1 if an invalid one is accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::process::ExitCode;

use jsonschema::ValidatorMap;
use logitmus_text::{Grammar, Recogniser};
use serde_json::{Deserializer, Value, json};

const UNSOUND: &str = "invalid, ACCEPTED";
const INCOMPLETE: &str = "valid, REJECTED";
const REORDERED: &str = "valid, accepted in the schema's order only";

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut groups = Vec::new();
    for path in std::env::args().skip(1) {
        for value in Deserializer::from_slice(&std::fs::read(&path)?).into_iter() {
            match value? {
                Value::Array(list) => groups.extend(list),
                group => groups.push(group),
            }
        }
    }
    if groups.is_empty() {
        return Err("usage: schemas FILE...".into());
    }
    let (mut schemas, mut instances) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for group in &groups {
        let (name, schema) = (group.get("name").unwrap_or(&group["description"]), &group["schema"]);
        let compiled = Grammar::from_json_schema(schema).inspect_err(|error| println!("{name}: {error}"));
        let Ok(grammar) = compiled else {
            *schemas.entry("refused").or_default() += 1;
            continue;
        };
        let order = Order { schema, validators: jsonschema::options().offline().build_map(schema).ok() };
        let mut verdicts = BTreeSet::new();
        for test in group["tests"].as_array().ok_or("a group has no `tests`")? {
            let (data, ordered) = (&test["data"], order.sorted(&["#".into()], &test["data"]));
            let verdict = match (test["valid"] == true, accepts(&grammar, data), accepts(&grammar, &ordered))
            {
                (true, true, _) => "valid, accepted as written",
                (true, false, true) => REORDERED,
                (true, false, false) => INCOMPLETE,
                (false, false, false) => "invalid, rejected",
                (false, ..) => UNSOUND,
            };
            if [UNSOUND, INCOMPLETE].contains(&verdict) {
                println!("{name}: {verdict}: {ordered}");
            }
            verdicts.insert(verdict);
            *instances.entry(verdict).or_default() += 1;
        }
        let worst = [UNSOUND, INCOMPLETE, REORDERED].into_iter().find(|it| verdicts.contains(it));
        *schemas.entry(worst.unwrap_or("right as written")).or_default() += 1;
    }
    println!("{} schemas, by their worst instance: {schemas:#?}\ninstances: {instances:#?}", groups.len());
    Ok(ExitCode::from(u8::from(instances.contains_key(UNSOUND))))
}

fn accepts(grammar: &Grammar, value: &Value) -> bool {
    let read = |start| value.to_string().bytes().try_fold(start, |state, byte| grammar.step(&state, byte));
    grammar.start().and_then(read).is_some_and(|state| grammar.is_match(&state))
}

/// Sorts keys without any help from the compiler. A subschema is known by its JSON pointer.
struct Order<'s> {
    schema: &'s Value,
    validators: Option<ValidatorMap>,
}

impl Order<'_> {
    fn sorted(&self, pointers: &[String], value: &Value) -> Value {
        let mut parts = Vec::new();
        pointers.iter().for_each(|pointer| self.gather(pointer, value, &mut parts));
        let inner = |of_part: &dyn Fn(&str) -> Vec<String>, value| {
            self.sorted(&Vec::from_iter(parts.iter().flat_map(|part| of_part(part))), value)
        };
        match value {
            Value::Array(items) => Value::from_iter(items.iter().enumerate().map(|(index, item)| {
                let ways = [format!("prefixItems/{index}"), format!("items/{index}"), "items".into()];
                inner(&|part| ways.iter().map(|way| format!("{part}/{way}")).collect(), item)
            })),
            Value::Object(members) => {
                let lists =
                    parts.iter().flat_map(|part| ["const", "properties"].map(|it| self.keys(part, it)));
                let named = Vec::from_iter(lists.flatten());
                let mut members = Vec::from_iter(members);
                members.sort_by_key(|(key, _)| named.iter().position(|it| it == key).unwrap_or(usize::MAX));
                let sorted =
                    members.into_iter().map(|(key, it)| (key, inner(&|part| self.of_key(part, key), it)));
                sorted.collect()
            }
            scalar => scalar.clone(),
        }
    }

    /// A subschema, and then those that it applies to the same value.
    fn gather(&self, pointer: &str, value: &Value, parts: &mut Vec<String>) {
        let Some(keywords) = self.at(pointer).as_object() else { return };
        if parts.iter().any(|part| part == pointer) {
            return;
        }
        parts.push(pointer.into());
        let fits = |pointer: &String| {
            self.validators.as_ref().and_then(|all| all.get(pointer)).is_some_and(|it| it.is_valid(value))
        };
        for (keyword, argument) in keywords {
            let below = format!("{pointer}/{keyword}");
            let listed = (0..argument.as_array().map_or(0, Vec::len)).map(|index| format!("{below}/{index}"));
            let applied: Vec<String> = match keyword.as_str() {
                "$ref" => argument.as_str().map(String::from).into_iter().collect(),
                "allOf" => listed.collect(),
                "anyOf" | "oneOf" => listed.filter(fits).take(1).collect(),
                "if" | "then" | "else" if fits(&format!("{pointer}/if")) != (keyword == "else") => {
                    vec![below]
                }
                _ => Vec::new(),
            };
            applied.iter().for_each(|inner| self.gather(inner, value, parts));
        }
    }

    fn of_key(&self, part: &str, key: &String) -> Vec<String> {
        let below =
            |keyword, key: &str| format!("{part}/{keyword}/{}", key.replace('~', "~0").replace('/', "~1"));
        let matches = |pattern: &&String| jsonschema::is_valid(&json!({"pattern": pattern}), &json!(key));
        let patterns = self.keys(part, "patternProperties").into_iter().filter(matches);
        let mut found = Vec::from_iter(patterns.map(|pattern| below("patternProperties", pattern)));
        found.extend(self.keys(part, "properties").contains(&key).then(|| below("properties", key)));
        if found.is_empty() { vec![format!("{part}/additionalProperties")] } else { found }
    }

    fn keys(&self, part: &str, keyword: &str) -> Vec<&String> {
        self.at(part)[keyword].as_object().into_iter().flat_map(|members| members.keys()).collect()
    }

    fn at(&self, pointer: &str) -> &Value {
        pointer.strip_prefix('#').and_then(|pointer| self.schema.pointer(pointer)).unwrap_or(&Value::Null)
    }
}
