//! Settings by name. Each has the name and the JSON form that it has in a request.

use std::path::Path;

use include_dir::{Dir, include_dir};
use logitmus_common::step::BeamConfig;
use logitmus_protocol::file::{self, Document};
use logitmus_protocol::json::{self, Field, Misfit, convert};
use logitmus_protocol::profile::FORMAT;
use logitmus_protocol::{Profile, spelling};
use serde_json::Value;

use crate::constraint::Constraint;
use crate::error::{Error, Kind, Result};
use crate::vocabulary::Vocabulary;

/// A link to the suite's own, whose crate would bring in the oracle.
static PROFILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/profiles");

pub(crate) fn misfit(name: &str) -> impl Fn(Misfit) -> Error {
    move |misfit| Error::new(Kind::Invalid, misfit.within(Field::named(name)))
}

pub fn parse_json(name: &str, text: &str) -> Result<Value> {
    json::parse(text).map_err(|error| Error::invalid(name, error))
}

/// A shipped profile by its name, a file by its path, or an object of choices.
pub fn profile(given: &Value) -> Result<Profile> {
    let Some(name) = given.as_str() else {
        let mut choices = given.clone();
        if let Some(fields) = choices.as_object_mut() {
            fields.entry("name").or_insert("custom".into());
        }
        file::check_format(&choices, FORMAT).map_err(misfit("profile"))?;
        return convert(&choices).map_err(misfit("profile"));
    };
    let path = Path::new(name);
    let text = match PROFILES.get_file(format!("{name}.json")) {
        Some(shipped) => String::from_utf8_lossy(shipped.contents()).into_owned(),
        None if path.extension().is_some() => file::read(path)?,
        None => {
            let names = Vec::from_iter(PROFILES.files().filter_map(|it| it.path().file_stem()?.to_str()));
            return Err(Error::invalid(
                "profile",
                format_args!("{name:?} is not one of {}", names.join(", ")),
            ));
        }
    };
    Ok(Document::json(path, &text)?.convert(FORMAT)?)
}

#[derive(Clone, Debug)]
pub struct BeamSettings {
    config: BeamConfig<()>,
    has_own_eos: bool,
    pub(crate) threads: usize,
    pub constraint: Option<Constraint>,
    /// Only stop strings need it.
    pub vocabulary: Option<Vocabulary>,
}

impl BeamSettings {
    pub const NAMES: [&str; 10] = [
        "num_return",
        "min_new_tokens",
        "length_penalty",
        "early_stopping",
        "eos",
        "stop_sequences",
        "stop_strings",
        "processors",
        "profile",
        "threads",
    ];

    pub fn new(vocab_size: usize, beam_width: usize, max_new_tokens: usize) -> Self {
        let config = BeamConfig::new(vocab_size, beam_width, max_new_tokens);
        Self { config, has_own_eos: false, threads: 1, constraint: None, vocabulary: None }
    }

    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let config = &mut self.config;
        let converted = match name {
            "num_return" => convert(value).map(|it| config.num_return = it),
            "min_new_tokens" => convert(value).map(|it| config.min_new_tokens = it),
            "length_penalty" => convert(value).map(|it| config.length_penalty = it),
            "early_stopping" => convert(value).map(|it| config.early_stopping = it),
            "eos" => {
                let ids = if value.is_number() { convert(value).map(|id| vec![id]) } else { convert(value) };
                ids.map(|ids| (config.eos, self.has_own_eos) = (ids, true))
            }
            "stop_sequences" => convert(value).map(|it| config.stop_sequences = it),
            "stop_strings" => convert(value).map(|it| config.stop_strings = it),
            "processors" => convert(value).map(|it| config.processors = it),
            "profile" => return profile(value).map(|it| config.profile = it),
            "threads" => convert(value).map(|it| self.threads = it),
            _ => {
                let hint = spelling::hint(name, Self::NAMES);
                return Err(Error::invalid(name, format_args!("there is no such setting{hint}")));
            }
        };
        converted.map_err(misfit(name))
    }

    /// Unless they were set, the EOS ids are the constraint's, or else the vocabulary's.
    pub(crate) fn config<C>(&self, constraint: Option<C>) -> BeamConfig<C> {
        let mut config = self.config.with_constraint(constraint);
        let vocabulary = self.vocabulary.as_ref();
        let known_eos = self.constraint.as_ref().map(Constraint::eos).or(vocabulary.map(Vocabulary::eos));
        if let Some(eos) = known_eos.filter(|_| !self.has_own_eos) {
            config.eos = eos.into();
        }
        if !config.stop_strings.is_empty() {
            config.vocabulary = vocabulary.and_then(Vocabulary::tokens).map(Vec::from);
        }
        config
    }
}
