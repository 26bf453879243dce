use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Profile, is_default};

/// The version of the wire protocol.
pub const PROTOCOL: u32 = 1;

/// What a backend says of itself, in answer to `hello`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Greeting {
    /// The version of the protocol that it speaks.
    pub protocol: u32,
    /// The engine under test.
    pub engine: Engine,
    /// What really runs, such as `the whole engine, on the CPU`. Reports show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// The operations that it answers. No other is sent.
    pub ops: Vec<String>,
    /// Its choices. `reference` if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<ProfileSource>,
    /// The precision that it works in. f32 if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dtype: Dtypes,
    /// Cases beyond these are skipped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// For each slow operation, the most tokens that one request with a seed may draw. A case that would draw
    /// more is sent with a lower `count`, and the report gives the power that it reached.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub draw_budget: BTreeMap<String, usize>,
    /// Where scripted logits enter the engine. If absent, only an observed cache tests the cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logits_via: Option<LogitsVia>,
    /// Ids of the rules that the adapter implements itself. They are shown as untested.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adapter_applies: Vec<String>,
}

impl Greeting {
    /// An f32 engine with the reference profile and no limits.
    pub fn new(name: impl Into<String>, version: impl Into<String>, ops: &[&str]) -> Self {
        Self {
            protocol: PROTOCOL,
            engine: Engine { name: name.into(), version: version.into() },
            ops: ops.iter().map(ToString::to_string).collect(),
            setup: None,
            profile: None,
            dtype: Dtypes::default(),
            limits: Limits::default(),
            draw_budget: BTreeMap::new(),
            logits_via: None,
            adapter_applies: Vec::new(),
        }
    }
}

/// An engine's identity, as reports show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Engine {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// A profile, by name or in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "the name of a profile, or a whole profile")]
#[non_exhaustive]
pub enum ProfileSource {
    /// One of the profiles that ship with the suite.
    Named(String),
    /// Any other.
    Inline(Profile),
}

impl ProfileSource {
    /// The reference profile by name, and any other in full.
    pub fn of(profile: &Profile) -> Self {
        let plain = Profile { description: String::new(), ..profile.clone() };
        if plain == Profile::default() { Self::Named(plain.name) } else { Self::Inline(plain) }
    }
}

/// A floating-point format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE binary32.
    #[default]
    F32,
    /// IEEE binary16.
    F16,
    /// bfloat16.
    Bf16,
}

impl fmt::Display for Dtype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The formats of logits and of sums. One name on the wire stands for both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "DtypeSpelling")]
#[non_exhaustive]
pub struct Dtypes {
    /// The format in which logits are stored and processed.
    pub logits: Dtype,
    /// The format of probabilities, log-probabilities and their sums.
    pub sums: Dtype,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#""f32", "f16", "bf16", or an object with one each for `logits` and `sums`"#)]
enum DtypeSpelling {
    Both(Dtype),
    Each {
        #[serde(default)]
        logits: Dtype,
        #[serde(default)]
        sums: Dtype,
    },
}

impl From<DtypeSpelling> for Dtypes {
    fn from(spelling: DtypeSpelling) -> Self {
        match spelling {
            DtypeSpelling::Both(dtype) => Self { logits: dtype, sums: dtype },
            DtypeSpelling::Each { logits, sums } => Self { logits, sums },
        }
    }
}

/// The requests that an engine takes. An absent limit is no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// The largest vocabulary.
    #[serde(alias = "vocabulary", skip_serializing_if = "Option::is_none")]
    pub vocab_size: Option<usize>,
    /// The widest beam.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beam_width: Option<usize>,
    /// The only widths, for an engine that is built for a few.
    #[serde(alias = "widths", skip_serializing_if = "Option::is_none")]
    pub beam_widths: Option<Vec<usize>>,
    /// The most prompts, rows or trees in one request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    /// The longest sequence, prompt included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<usize>,
    /// The most nodes in a draft tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<usize>,
    /// The kinds of valid request that it refuses on purpose, or documents as outside its contract.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<Exclusion>,
}

open_enum! {
    /// A kind of valid request that an engine does not take.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
    #[serde(rename_all = "snake_case")]
    pub enum Exclusion, known as KnownExclusion {
        /// A `top_k` above the size of the vocabulary.
        TopKAboveVocabulary,
        /// A `min_new_tokens` above `max_new_tokens`.
        MinimumAboveMaximum,
        /// A grammar with a rule that can begin with itself.
        LeftRecursion,
        /// Logits with columns beyond the last word of their mask.
        LogitsWiderThanMask,
        /// A mask at a text that is no member, and that the bytes of an EOS id would make one.
        EosAsText,
        /// A grammar that names a token, as in `<[10]>`.
        TokenReferences,
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Where scripted logits enter an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogitsVia {
    /// A model that reads its history from the engine's cache, so a wrong cache changes the output.
    Model,
    /// A hook that overwrites the model's logits, so the output says nothing about the cache.
    Hook,
}
