//! Learns which features an engine lacks from the requests that it declines.

use std::collections::BTreeMap;

use logitmus_analysis::features::{Feature, Features};
use logitmus_protocol::Reply;
use serde_json::{Value, json};

use super::trial::Trial;

#[derive(Clone, Copy, Default)]
struct Record {
    answered: u32,
    /// The blame for one request is shared among its suspects.
    blamed: f64,
}

/// By operation and feature.
#[derive(Default)]
pub(crate) struct Repertoire(BTreeMap<(&'static str, Feature), Record>);

impl Repertoire {
    /// How likely a feature should be to stay in a request. It is never 0: an engine may lack a feature only
    /// beside another, and may name the wrong field.
    pub(crate) fn trust(&self, op: &'static str, feature: &Feature) -> f64 {
        let Record { answered, blamed } = self.record(op, feature);
        let (good, bad) = (f64::from(answered + 1).powi(3), blamed.powi(3));
        good / (good + bad)
    }

    fn record(&self, op: &'static str, feature: &Feature) -> Record {
        self.0.get(&(op, *feature)).copied().unwrap_or_default()
    }

    pub(crate) fn note_answer(&mut self, trial: &Trial) {
        for feature in trial.features() {
            self.0.entry((trial.request.op(), feature)).or_default().answered += 1;
        }
    }

    /// Blames the kind that the reply points at, or else the features of its field, or else all the untried.
    pub(crate) fn note_decline(&mut self, trial: &Trial, reply: Option<&Reply>) {
        let (op, features) = (trial.request.op(), trial.features());
        let path = if let Some(Reply::Unsupported { field, .. }) = reply { field.as_str() } else { "" };
        let steps = Vec::from_iter(path.split(['.', '[', ']']).filter(|step| !step.is_empty()));
        let wire = json!(trial.request);
        let kind = (1..=steps.len())
            .filter_map(|depth| wire.pointer(&format!("/{}/kind", steps[..depth].join("/"))))
            .find_map(Value::as_str);
        let suspicions: [&dyn Fn(&Feature) -> bool; 3] = [
            &|feature| Some(feature.name()) == kind.or(steps.last().copied()),
            &|feature| Some(&feature.field()) == steps.first(),
            &|feature| self.record(op, feature).answered == 0,
        ];
        let suspects = |suspicion: &dyn Fn(&Feature) -> bool| {
            Features::from_iter(features.iter().filter(|feature| suspicion(feature)).copied())
        };
        let blamed = suspicions.into_iter().map(suspects).find(|suspects| !suspects.is_empty());
        let share = 1.0 / blamed.as_ref().map_or(1, Features::len) as f64;
        for feature in blamed.into_iter().flatten() {
            self.0.entry((op, feature)).or_default().blamed += share;
        }
    }

    /// The features of an operation that were blamed twice or more, and never answered.
    pub(crate) fn lacking(&self, op: &str) -> Vec<&str> {
        let lacks = self
            .0
            .iter()
            .filter(|((of, _), record)| *of == op && record.answered == 0 && record.blamed >= 2.0);
        lacks.map(|((_, feature), _)| feature.name()).collect()
    }
}
