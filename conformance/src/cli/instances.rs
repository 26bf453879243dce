//! Cases made from a user's own JSON Schemas.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{anyhow, ensure};
use logitmus_common::prompted;
use logitmus_fixtures::Case;
use logitmus_instances::{Instance, Schema};
use logitmus_protocol::file::Document;
use logitmus_protocol::{Rule, Token};
use serde_json::{Value, json};

/// The most instances of one schema.
const INSTANCES: usize = 64;

/// A case for each instance of each schema in a file or below a folder. A server gets those that the test model can say.
pub(crate) fn cases(path: &Path, is_for_a_server: bool) -> anyhow::Result<Vec<Case>> {
    let (mut cases, mut names) = (Vec::new(), HashMap::new());
    for (file, text) in logitmus_fixtures::json_files(path, &[])? {
        let schema = Document::json(&file, &text)?.value;
        let instances =
            Schema::new(&schema).map_err(|why| anyhow!("{}: {why}", file.display()))?.instances(INSTANCES);
        let (name, before) = (name(path, &file), cases.len());
        if let Some(other) = names.insert(name.clone(), file.clone()) {
            anyhow::bail!(
                "{} and {} would both be schema/{name}; rename one",
                other.display(),
                file.display()
            );
        }
        let mut counts = HashMap::new();
        for Instance { text, breaks } in instances {
            let (kind, rule) = match breaks {
                None => ("valid".into(), Rule::SchemaPlainIsPossible),
                Some(keyword) => (format!("breaks-{}", lawful(&keyword)), Rule::SchemaFinishedIsValid),
            };
            let number = *counts.entry(kind.clone()).and_modify(|it| *it += 1).or_insert(1);
            let mut case = json!({
                "id": format!("schema/{name}/{kind}-{number}"), "purpose": format!("It is offered {text}"), "rules": [rule],
                "generate": {"instance": {"schema": schema, "text": text}},
            });
            if is_for_a_server {
                let Some(say) = script(&text) else { continue };
                case["generate"] = json!({"prompted": {
                    "op": "generate", "max_new_tokens": say.len(), "prompts": [{"say": say}], "text": {},
                    "constraint": {"kind": "json_schema", "schema": schema},
                }});
                case["http"] =
                    json!({"endpoint": "chat", "with": {"response_format": response_format(&schema)}});
            }
            cases.push(serde_json::from_value(case)?);
        }
        if cases.len() == before {
            let why = if is_for_a_server { "that the test model can say" } else { "of it" };
            eprintln!("{} is not tested: no instance was found {why}", file.display());
        }
    }
    ensure!(!cases.is_empty(), "{} holds no schema to test", path.display());
    Ok(cases)
}

/// A file's path within the folder, as part of an id.
fn name(folder: &Path, file: &Path) -> String {
    let within = file.strip_prefix(folder).ok().filter(|it| !it.as_os_str().is_empty());
    let within = within.or(file.file_name().map(Path::new)).unwrap_or(file).with_extension("");
    Vec::from_iter(within.iter().map(|part| lawful(&part.to_string_lossy()))).join("/")
}

fn lawful(name: &str) -> String {
    name.replace(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter), "_")
}

fn response_format(schema: &Value) -> Value {
    json!({"type": "json_schema", "json_schema": {"name": "output", "schema": schema}})
}

/// The names of the test model's tokens that spell a text and end it, if they fit a track.
fn script(text: &str) -> Option<Vec<String>> {
    let ordinary = prompted::speakable().iter().copied().filter(|it| !prompted::SPECIAL.contains(it));
    let spellings: Vec<(Token, Vec<u8>)> = ordinary.map(|it| (it, prompted::spelling(it))).collect();
    let (mut rest, mut tokens) = (text.as_bytes(), Vec::new());
    while !rest.is_empty() {
        let (token, bytes) =
            spellings.iter().filter(|it| rest.starts_with(&it.1)).max_by_key(|it| it.1.len())?;
        tokens.push(*token);
        rest = &rest[bytes.len()..];
    }
    tokens.push(prompted::EOS[0]);
    (tokens.len() <= prompted::STEPS).then(|| tokens.into_iter().map(prompted::name).collect())
}
