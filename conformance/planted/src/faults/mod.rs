//! The catalogue. Each fault is a switch that the engine tests at the place where the fault would happen.

/// Declares switches, and the list of them. A fault's name is its switch's, in lower case and with hyphens.
macro_rules! faults {
    ($list:ident from $source:ident: $(
        $switch:ident: $kind:ident, $ops:ident, $rule:literal, $description:literal $(.$option:ident($value:expr))*;
    )*) => {
        $(pub(crate) static $switch: Fault = Fault {
            switch: stringify!($switch),
            kind: Kind::$kind,
            source: Source::$source,
            ops: ops::$ops,
            rule: $rule,
            description: $description,
            link: None,
            declares: |_| {},
            narrows: None,
        }$(.$option($value))*;)*

        pub(super) static $list: &[&Fault] = &[$(&$switch),*];
    };
}

mod boundaries;
mod chance;
mod crossings;
mod grammars;
mod more_reported;
mod observed;
mod options;
mod paths;
mod precision;
mod reported;
mod reuse;
mod shown;
mod speculation;
mod state;
mod structured;
mod variety;

pub(crate) use boundaries::*;
pub(crate) use chance::*;
pub(crate) use crossings::*;
pub(crate) use grammars::*;
pub(crate) use more_reported::*;
pub(crate) use observed::*;
pub(crate) use options::*;
pub(crate) use paths::*;
pub(crate) use reported::*;
pub(crate) use reuse::*;
pub(crate) use shown::*;
pub(crate) use speculation::*;
pub(crate) use state::*;
pub(crate) use structured::*;
pub(crate) use variety::*;

use crate::Engine;
use crate::precision::{Format, Stage};

#[derive(Debug)]
pub struct Fault {
    switch: &'static str,
    pub kind: Kind,
    pub source: Source,
    /// The operations in which it can show.
    pub ops: &'static [&'static str],
    /// The id of the rule that it breaks.
    pub rule: &'static str,
    pub description: &'static str,
    pub link: Option<&'static str>,
    /// Makes the lawful choices without which it could not arise.
    pub(crate) declares: fn(&mut Engine),
    /// The stage that it computes in a narrower format, if that is all that it does.
    pub(crate) narrows: Option<(Stage, Format)>,
}

impl Fault {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [
            REPORTED,
            REPORTED_AT_MARKERS,
            MORE_REPORTED,
            VARIETY_REPORTED,
            OBSERVED,
            STATE,
            REUSE_REPORTED,
            REUSE,
            BOUNDARIES,
            PATHS,
            CROSSINGS_OBSERVED,
            CROSSINGS,
            VARIETY,
            CHANCE,
            precision::PRECISION,
            GRAMMARS_OBSERVED,
            GRAMMARS,
            SPECULATION,
            STRUCTURED,
            OPTIONS,
            SHOWN_BY_SERVERS,
            SHOWN,
        ]
        .into_iter()
        .flatten()
        .copied()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|fault| fault.name() == name)
    }

    pub fn name(&self) -> String {
        self.switch.to_lowercase().replace('_', "-")
    }

    const fn at(self, link: &'static str) -> Self {
        Self { link: Some(link), ..self }
    }

    const fn narrowing(self, narrows: (Stage, Format)) -> Self {
        Self { narrows: Some(narrows), ..self }
    }

    const fn declaring(self, declares: fn(&mut Engine)) -> Self {
        Self { declares, ..self }
    }
}

/// The kinds of fault that recur in engines' trackers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Slot,
    Reuse,
    Block,
    NoToken,
    Length,
    SpecialId,
    Rollback,
    Boundary,
    Path,
    Text,
}

impl Kind {
    pub fn description(self) -> &'static str {
        match self {
            Self::Slot => "state follows the slot",
            Self::Reuse => "state outlives its request",
            Self::Block => "one token a step is assumed",
            Self::NoToken => "no token is left",
            Self::Length => "a length is miscounted",
            Self::SpecialId => "special ids collide",
            Self::Rollback => "a rollback is incomplete",
            Self::Boundary => "a numeric boundary",
            Self::Path => "a second code path diverges",
            Self::Text => "tokens and text do not line up",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Reported,
    Observed,
    Invented,
}

impl Source {
    pub fn description(self) -> &'static str {
        match self {
            Self::Reported => "a public report",
            Self::Observed => "seen in a real engine",
            Self::Invented => "invented",
        }
    }
}

mod ops {
    type Ops = &'static [&'static str];

    pub(crate) const BEAM: Ops = &["beam_search"];
    pub(crate) const TREE: Ops = &["draft_tree"];
    pub(crate) const PROCESS: Ops = &["process"];
    pub(crate) const SAMPLE: Ops = &["sample"];
    pub(crate) const GENERATE: Ops = &["generate"];
    pub(crate) const VERIFY: Ops = &["verify"];
    pub(crate) const APPLY: Ops = &["apply_mask"];
    pub(crate) const MATCHER: Ops = &["matcher"];
    pub(crate) const ROWS: Ops = &["process", "sample"];
    pub(crate) const MASKS: Ops = &["matcher", "draft_tree"];
    pub(crate) const STOPS: Ops = &["generate", "beam_search"];
    pub(crate) const DECODING: Ops = &["generate", "verify"];
    pub(crate) const ENDINGS: Ops = &["generate", "verify", "beam_search"];
    pub(crate) const DRAWS: Ops = &["sample", "generate", "verify"];
    pub(crate) const ROW_CHAINS: Ops = &["process", "sample", "verify"];
    pub(crate) const CUTS: Ops = &["process", "sample", "generate", "verify"];
    pub(crate) const CHAINS: Ops = &["process", "sample", "generate", "verify", "beam_search"];
    pub(crate) const CONSTRAINTS: Ops = &["matcher", "draft_tree", "generate", "verify", "beam_search"];
}
