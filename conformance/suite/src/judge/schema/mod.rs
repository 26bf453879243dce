//! Judges a request under a JSON Schema. Engines may restrict how a value is spelled, so no mask is compared with
//! the oracle's. What an engine allows must lie between the plain spellings and the valid texts.

mod masks;
mod outputs;
mod rows;
pub(crate) mod space;

use std::collections::{BTreeMap, BTreeSet};

use logitmus_instances::Schema;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Answer, Code, Refusal, Request, Rule, Token};
use serde_json::Value;

use super::{Finding, Hearing};
use crate::show;

/// A request's schema, and what is needed to spell its tokens.
struct Bounds<'a> {
    schema: Schema,
    constraint: &'a ConstraintSpec,
    vocabulary: &'a [Hex],
    eos: &'a [Token],
}

impl Bounds<'_> {
    fn bytes(&self, token: Token) -> &[u8] {
        let spelling = self.vocabulary.get(token as usize).filter(|_| !self.eos.contains(&token));
        spelling.map_or(&[], |it| &it.0)
    }

    /// The part of a sequence that the schema binds. None while a marker is awaited.
    fn text(&self, tokens: &[Token]) -> Option<Vec<u8>> {
        let bound = &tokens[self.constraint.start_in(tokens)?..];
        Some(bound.iter().flat_map(|&token| self.bytes(token)).copied().collect())
    }

    fn has_ended(&self, tokens: &[Token]) -> bool {
        tokens.last().is_some_and(|last| self.eos.contains(last))
    }

    /// The automaton that allows these tokens after each history, and nothing after any other.
    fn automaton(&self, allowed: &BTreeMap<Vec<Token>, BTreeSet<Token>>) -> ConstraintSpec {
        let states: BTreeMap<&[Token], u32> = allowed.keys().map(Vec::as_slice).zip(1..).collect();
        let state = |history: &[Token]| states.get(history).copied().unwrap_or(0);
        let (mut accepting, mut edges) = (BTreeSet::new(), Vec::new());
        for (history, tokens) in allowed {
            let (from, mut next) = (state(history), [history, &[0][..]].concat());
            for &token in tokens {
                next[history.len()] = token;
                match self.eos.contains(&token) {
                    true => _ = accepting.insert(from),
                    false => edges.push((from, token, state(&next))),
                }
            }
        }
        ConstraintSpec::Automaton { start: state(&[]), accepting: accepting.into_iter().collect(), edges }
    }
}

/// An engine may refuse a schema rather than enforce it.
pub(super) fn may_be_refused(request: &Request, due: Option<&Refusal>) -> bool {
    request.constraints().any(|it| it.schema().is_some())
        && due.is_none_or(|due| due.code != Code::NoAllowedToken)
        && request.without_schemas().validate().is_ok()
}

impl Hearing<'_> {
    pub(super) fn by_bounds(
        &mut self,
        schema: &Value,
        request: &Request,
        answer: &Answer,
    ) -> Result<(), Refusal> {
        // How far a script may roll back depends on what the schema refused.
        request.without_schemas().validate().or_else(|_| request.validate())?;
        let (vocabulary, eos) = match request {
            Request::BeamSearch(it) => (&it.vocabulary, &it.eos),
            Request::Generate(it) => (&it.vocabulary, &it.eos),
            Request::Verify(it) => (&it.vocabulary, &it.eos),
            Request::DraftTree(it) => (&it.vocabulary, &it.eos),
            Request::Matcher(it) => (&it.vocabulary, &it.eos),
            _ => return self.exactly(request, answer),
        };
        let (Some(constraint), Some(vocabulary)) = (request.constraint(), vocabulary) else {
            return self.exactly(request, answer);
        };
        match Schema::new(schema) {
            Ok(schema) => {
                let bounds = &Bounds { schema, constraint, vocabulary, eos };
                match answer {
                    Answer::Matcher(_) | Answer::DraftTree(_) => {
                        self.masks_by_bounds(bounds, request, answer)?
                    }
                    _ => self.outputs_by_bounds(bounds, request, answer)?,
                }
            }
            Err(why) => {
                self.exam.undecided = Some(format!("no text can be checked against this schema: {why}"))
            }
        }
        Ok(())
    }

    /// Holds a text that the engine lets end to the schema.
    fn may_finish(&mut self, bounds: &Bounds, place: &str, text: &[u8]) {
        self.exam.check(Rule::SchemaFinishedIsValid);
        if let Err(flaw) = bounds.schema.check(text) {
            let cause = match (flaw.keyword, flaw.at.as_str()) {
                (None, _) => flaw.message,
                (Some(keyword), "") => format!("it breaks `{keyword}`: {}", flaw.message),
                (Some(keyword), at) => format!("it breaks `{keyword}` at {at}: {}", flaw.message),
            };
            let finding = Finding::new(Rule::SchemaFinishedIsValid, place, "a valid instance", shown(text));
            self.exam.find(finding.because(show::line(&cause)));
        }
    }
}

/// JSON is easier to read without another layer of quotes.
fn shown(text: &[u8]) -> String {
    match str::from_utf8(text) {
        Ok(text) if !text.is_empty() && !text.contains(char::is_control) => format!("`{}`", show::line(text)),
        _ => show::bytes(text),
    }
}
