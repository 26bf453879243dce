//! Keeps the smallest failure of each kind, each in a file of cases.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use logitmus_analysis::features::Features;
use logitmus_fixtures::CaseFile;
use logitmus_protocol::Rule;
use logitmus_protocol::request::Op;
use logitmus_suite::files;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::shrink::Failure;

/// What tells one failure from another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    op: &'static str,
    fault: String,
    features: Features,
}

impl Kind {
    pub(crate) fn of(failure: &Failure) -> Self {
        Self {
            op: failure.trial.request.op(),
            fault: failure.fault.clone(),
            features: failure.trial.features(),
        }
    }

    fn area(&self) -> &'static str {
        match Op::named(self.op) {
            Some(Op::BeamSearch) => "beam",
            Some(Op::DraftTree) => "tree",
            Some(Op::Generate) => "stop",
            Some(Op::ApplyMask | Op::Matcher) => "mask",
            Some(Op::Hello | Op::Process | Op::Sample | Op::Verify) | None => self.op,
        }
    }

    fn name(&self) -> String {
        const LONGEST: usize = 120;
        let words = [self.op, &self.fault].into_iter().chain(self.features.iter().map(|it| it.name()));
        Vec::from_iter(words).join("-").chars().take(LONGEST).collect()
    }
}

pub(crate) struct Kept {
    /// Its report bears the id of the case in the file.
    pub failure: Failure,
    pub file: PathBuf,
    /// What a person should know before trusting the file.
    pub caveat: Option<&'static str>,
    /// The file's text, unless the same file was there before this run.
    written: Option<String>,
}

pub(crate) struct Store {
    folder: PathBuf,
    engine: String,
    pub kept: BTreeMap<Kind, Kept>,
}

impl Store {
    pub(crate) fn new(folder: &Path, engine: String) -> Self {
        Self { folder: folder.into(), engine, kept: BTreeMap::new() }
    }

    /// Fails now where the first failure could not be written. The folder is not made before then.
    pub(crate) fn check_writable(folder: &Path) -> anyhow::Result<()> {
        let existing = folder.ancestors().find(|above| above.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing)
            .map(drop)
            .with_context(|| format!("cannot write in {}", folder.display()))
    }

    /// Whether a kept failure has the same fault, and needs no feature that this kind lacks.
    pub(crate) fn may_explain(&self, kind: &Kind) -> bool {
        let explains = |kept: &Kind| {
            (kept.op, &kept.fault) == (kind.op, &kind.fault) && kept.features.is_subset(&kind.features)
        };
        self.kept.keys().any(explains)
    }

    pub(crate) fn would_keep(&self, failure: &Failure) -> bool {
        self.kept
            .get(&Kind::of(failure))
            .is_none_or(|kept| failure.trial.weight() < kept.failure.trial.weight())
    }

    /// Writes a failure, and removes the file that this run wrote for a larger one of its kind.
    pub(crate) fn keep(
        &mut self,
        mut failure: Failure,
        caveat: Option<&'static str>,
    ) -> anyhow::Result<&Kept> {
        let kind = Kind::of(&failure);
        let rule = Rule::from_id(&failure.fault).unwrap_or(Rule::RequestValidIsAnswered);
        let purpose = format!("Fuzzing found that {} fails this request, by {}.", self.engine, failure.fault);
        // A name that depends on the content lets runs share a folder, in which no two cases may have one id.
        let content = json!([purpose, failure.trial.request, failure.trial.relation]).to_string();
        let mut digest = Sha256::digest(content);
        let (id, file, written) = loop {
            let name = format!("{}-{}", kind.name(), hex::encode(&digest[..4]));
            let area = if failure.trial.endpoint.is_some() { "server" } else { kind.area() };
            let (id, file) = (format!("{area}/fuzz/{name}"), self.folder.join(format!("{name}.json")));
            let cases = vec![failure.trial.case(id.clone(), purpose.clone(), rule)];
            let text = layout(&json!(CaseFile { format: CaseFile::FORMAT, cases }), 0) + "\n";
            if files::create(&file, &text)? {
                break (id, file, Some(text));
            } else if holds(&file, &text) {
                break (id, file, None);
            }
            digest = Sha256::digest(digest);
        };
        failure.outcome.report.id = id;
        let larger = self.kept.insert(kind.clone(), Kept { failure, file, caveat, written });
        if let Some(Kept { file, written: Some(text), .. }) = larger
            && holds(&file, &text)
        {
            std::fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
        }
        Ok(&self.kept[&kind])
    }
}

fn holds(file: &Path, text: &str) -> bool {
    file.is_file() && std::fs::read(file).is_ok_and(|content| content == text.as_bytes())
}

/// JSON with each short value, and each list of scalars, on one line.
fn layout(value: &Value, depth: usize) -> String {
    const SHORT: usize = 90;
    let (line, indent) = (value.to_string(), "  ".repeat(depth));
    let (brackets, entries): (_, Vec<String>) = match value {
        _ if line.len() <= SHORT => return line,
        Value::Object(fields) => (
            ['{', '}'],
            fields.iter().map(|(key, it)| format!("{}: {}", json!(key), layout(it, depth + 1))).collect(),
        ),
        Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
            (['[', ']'], items.iter().map(|item| layout(item, depth + 1)).collect())
        }
        _ => return line,
    };
    format!("{}\n{indent}  {}\n{indent}{}", brackets[0], entries.join(&format!(",\n{indent}  ")), brackets[1])
}
