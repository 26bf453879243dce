//! Cases made from a user's own JSON Schemas.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use logitmus_common::prompted;
use logitmus_fixtures::Case;
use logitmus_instances::{Instance, Schema};
use logitmus_protocol::Rule;
use logitmus_protocol::file::Document;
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
        if instances.iter().all(|it| it.breaks.is_none()) {
            eprintln!(
                "{} is not tested: no text was found that it rules out. If it holds a schema under a key such as \
                 `schema` or `parameters`, give that alone",
                file.display()
            );
            continue;
        }
        let (name, before, all) = (name(path, &file), cases.len(), instances.len());
        if let Some(other) = names.insert(name.clone(), file.clone()) {
            anyhow::bail!(
                "{} and {} would both be schema/{name}; rename one",
                other.display(),
                file.display()
            );
        }
        let (mut counts, mut has_a_valid_one) = (HashMap::new(), false);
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
            has_a_valid_one |= rule == Rule::SchemaPlainIsPossible;
            cases.push(serde_json::from_value(case).with_context(|| file.display().to_string())?);
        }
        let kept = cases.len() - before;
        // A server would pass on the few that are left, such as `null`, with hardly a look at the schema.
        if is_for_a_server && !has_a_valid_one {
            cases.truncate(before);
            eprintln!("{} is not tested: the test model can say no valid instance of it", file.display());
        } else if kept < all {
            eprintln!("{}: the test model can say {kept} of its {all} instances", file.display());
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

/// The names of the tokens that spell a text and end it, if they fit a track. They are the tokenizer's own split,
/// which a server may force.
fn script(text: &str) -> Option<Vec<String>> {
    let tokens = prompted::encode(text);
    let is_ordinary = |token| prompted::speakable().contains(token) && !prompted::SPECIAL.contains(token);
    let fits = tokens.len() < prompted::STEPS && tokens.iter().all(is_ordinary);
    fits.then(|| tokens.iter().chain(&prompted::EOS[..1]).copied().map(prompted::name).collect())
}
