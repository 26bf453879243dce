//! A model's files, from a folder or from the Hugging Face Hub.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};
use serde::de::DeserializeOwned;

pub struct ModelFiles {
    name: String,
    /// Absent if `name` is a folder.
    hub: Option<HFRepositorySync<RepoTypeModel>>,
}

impl ModelFiles {
    pub fn open(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self { name: name.into(), hub: None });
        }
        let (owner, model) = split_hub_name(name).with_context(|| {
            format!("the model {name:?} is neither a folder nor a name such as owner/model")
        })?;
        let hub = HFClientSync::new().context("cannot start the hub client")?;
        Ok(Self { name: name.into(), hub: Some(hub.model(owner, model)) })
    }

    /// The local path of a file that the model may lack.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let Some(hub) = &self.hub else {
            return Ok(Some(Path::new(&self.name).join(file)).filter(|path| path.is_file()));
        };
        match hub.download_file().filename(file).send() {
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            found => found.map(Some).with_context(|| format!("cannot download {file} of {}", self.name)),
        }
    }

    pub fn get(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("the model {} has no {file}", self.name))
    }
}

fn split_hub_name(name: &str) -> Option<(&str, &str)> {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    name.split_once('/').filter(|(owner, model)| is_part(owner) && is_part(model))
}

/// A UTF-8 file, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).into())
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).with_context(|| format!("cannot use {}", path.display()))
}
