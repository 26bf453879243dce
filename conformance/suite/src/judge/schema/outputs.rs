//! `generate`, `verify` and `beam_search` under a schema.
//!
//! A reply that is right under the oracle's grammar passes. Any other must hold only valid texts; and a greedy
//! generation must also be right if the engine allows just its own texts, and those of the oracle's that are plain.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_instances::JsonPrefix;
use logitmus_oracle::Oracle;
use logitmus_protocol::profile::{ForcedText, ShortList};
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::request::{ConstraintSpec, Generate};
use logitmus_protocol::{Answer, Real, Refusal, Request, Rule, Token};

use super::{Bounds, Finding, Hearing, shown, space};
use crate::judge::{Examination, FILLER_SUM};

/// The part of an output that the schema binds.
struct Bound {
    place: String,
    text: Vec<u8>,
    /// Without EOS. None if the engine hides them.
    tokens: Option<Vec<Token>>,
    is_finished: bool,
    score: Option<Real>,
}

impl Hearing<'_> {
    pub(super) fn outputs_by_bounds(
        &mut self,
        bounds: &Bounds,
        request: &Request,
        answer: &Answer,
    ) -> Result<(), Refusal> {
        let mut outputs = bounds.outputs(request, answer);
        if self.profile.beam.short_list == ShortList::Filler {
            outputs.retain(|output| output.score.is_none_or(|score| f64::from(score.0) > FILLER_SUM / 10.0));
        }
        // A text that lacks its skipped tokens is not what the schema binds.
        if let Request::Generate(Generate { text: Some(text), .. }) = request
            && text.skipped(self.profile).iter().any(|&token| !bounds.bytes(token).is_empty())
            && outputs.iter().any(|output| output.tokens.is_none())
        {
            outputs.clear();
        }
        for Bound { place, text, is_finished, .. } in &outputs {
            self.exam.check(Rule::SchemaNoDeadEnd);
            if *is_finished {
                self.may_finish(bounds, place, text);
            } else if JsonPrefix::of(text.strip_suffix("\u{FFFD}".as_bytes()).unwrap_or(text)).is_none() {
                self.exam.find(Finding::new(
                    Rule::SchemaNoDeadEnd,
                    place,
                    "the start of a JSON text",
                    shown(text),
                ));
            }
        }
        if !self.exam.findings.is_empty() {
            return Ok(());
        }
        let is_plain = |output: &Bound| output.is_finished && bounds.schema.is_plain(&output.text);
        let exact = self.tried(request, answer);
        match (exact, request) {
            (Ok(exam), _) if exam.is_clean() => {
                self.exam.absorb(exam);
                outputs
                    .iter()
                    .filter(|it| is_plain(it))
                    .for_each(|_| self.exam.check(Rule::SchemaPlainIsPossible));
            }
            (_, Request::Generate(generate)) if depends_only_on_its_own_tokens(generate, &outputs) => {
                self.exactly(&bounds.allowing(request, outputs.iter()), answer)?;
                let due = Oracle::new(self.profile.clone()).answer(request);
                let due = due.map(|due| bounds.outputs(request, &due)).unwrap_or_default();
                for plain in due.iter().filter(|it| is_plain(it)) {
                    let Some(own) = outputs.iter().find(|it| it.place == plain.place) else { continue };
                    if !self.exam.is_clean() {
                        break;
                    }
                    self.exam.check(Rule::SchemaPlainIsPossible);
                    let wider =
                        self.tried(&bounds.allowing(request, outputs.iter().chain([plain])), answer)?;
                    let is_another_split =
                        own.text == plain.text && self.profile.tree.forced_text == ForcedText::OneSplit;
                    if wider.findings.is_empty() || is_another_split {
                        continue;
                    }
                    if space::leads_away(&plain.text, &own.text) {
                        self.exam.undecided = Some(space::IS_REQUIRED.into());
                    } else {
                        let (due, saw) = (shown(&plain.text), shown(&own.text));
                        let finding = Finding::new(Rule::SchemaPlainIsPossible, &own.place, due, saw);
                        self.exam.find(
                            finding
                                .because("the model prefers the first, which is valid and plainly spelled"),
                        );
                    }
                }
            }
            (exact, _) => {
                let findings = exact.map(|exam| exam.findings).unwrap_or_default().into_iter();
                self.exam.find_any(findings.into_iter().find(|it| it.rule == Rule::ProtocolReplyShape.id()));
                self.exam.undecided = Some(
                    "its texts are valid, but its masks are not the oracle's, and the rest of the reply depends on them".into(),
                );
            }
        }
        Ok(())
    }

    fn tried(&self, request: &Request, answer: &Answer) -> Result<Examination, Refusal> {
        let mut hearing = self.aside();
        hearing.exactly(request, answer).map(|()| hearing.exam)
    }
}

/// Whether the tokens that a mask allows, other than the one that is taken, leave no trace in the reply.
fn depends_only_on_its_own_tokens(request: &Generate, outputs: &[Bound]) -> bool {
    let has_stops = !(request.stop_strings.is_empty() && request.stop_sequences.is_empty());
    let is_whole =
        |it: &Bound| it.tokens.is_some() || !(has_stops || it.text.ends_with("\u{FFFD}".as_bytes()));
    request.random.is_none()
        && request.logprobs.is_none()
        && !(outputs.is_empty() && request.text.is_some())
        && outputs.iter().all(is_whole)
}

impl Bounds<'_> {
    /// Those that get past the markers.
    fn outputs(&self, request: &Request, answer: &Answer) -> Vec<Bound> {
        let rows = match (request, answer) {
            (_, Answer::BeamSearch(answer)) => answer.outputs.clone(),
            (_, Answer::Generate(answer)) => answer.outputs.clone(),
            (Request::Verify(request), Answer::Verify(answer)) => {
                let whole =
                    |prefix: &[Token], tokens: &[Token]| Output::new([prefix, tokens].concat(), None, None);
                let rows = request.trees.iter().zip(&answer.outputs);
                rows.map(|(tree, row)| row.iter().map(|it| whole(&tree.prefix, &it.tokens)).collect())
                    .collect()
            }
            _ => Vec::new(),
        };
        // Where nothing else stops a sequence, that is a server's word for EOS.
        let stop_is_eos = matches!(request, Request::Generate(it) if it.stop_strings.is_empty() && it.stop_sequences.is_empty());
        let numbered =
            rows.iter().enumerate().flat_map(|(row, it)| it.iter().enumerate().map(move |it| (row, it)));
        let bound = |(row, (index, output)): (usize, (usize, &Output))| {
            let place = format!("{}output {index}", crate::show::within("row", row, rows.len()));
            let chunks = || output.stream.iter().flatten();
            let finish = output.finish.or_else(|| chunks().find_map(|chunk| chunk.finish));
            let is_finished = self.has_ended(&output.tokens)
                || finish == Some(Finish::Eos)
                || (finish == Some(Finish::Stop) && stop_is_eos);
            if output.hides_tokens {
                let text = output.text.clone().unwrap_or_else(|| chunks().map(|it| &*it.text).collect());
                return Some(Bound {
                    place,
                    text: self.past_markers(text.as_bytes())?.into(),
                    tokens: None,
                    score: output.score,
                    is_finished,
                });
            }
            let tokens = output.tokens[self.constraint.start_in(&output.tokens)?..].iter().copied();
            let tokens =
                tokens.take_while(|it| !self.eos.contains(it) && (*it as usize) < self.vocabulary.len());
            Some(Bound {
                place,
                text: self.text(&output.tokens)?,
                tokens: Some(tokens.collect()),
                score: output.score,
                is_finished,
            })
        };
        numbered.filter_map(bound).collect()
    }

    fn past_markers<'t>(&self, text: &'t [u8]) -> Option<&'t [u8]> {
        self.constraint.markers().try_fold(text, |text, marker| {
            let marker = Vec::from_iter(marker.iter().flat_map(|&token| self.bytes(token)).copied());
            (0..=text.len()).find(|&end| text[..end].ends_with(&marker)).map(|end| &text[end..])
        })
    }

    /// The request with a constraint that allows just these outputs in place of the schema.
    fn allowing<'o>(&self, request: &Request, outputs: impl Iterator<Item = &'o Bound> + Clone) -> Request {
        let inner = if outputs.clone().any(|it| it.tokens.is_none()) {
            let escaped = |text: &[u8]| {
                String::from_utf8_lossy(text)
                    .chars()
                    .map(|it| format!("\\x{{{:x}}}", it as u32))
                    .collect::<String>()
            };
            ConstraintSpec::Regex { pattern: Vec::from_iter(outputs.map(|it| escaped(&it.text))).join("|") }
        } else {
            let mut allowed: BTreeMap<Vec<Token>, BTreeSet<Token>> = BTreeMap::new();
            for output in outputs {
                let end = self.eos.iter().filter(|_| output.is_finished).take(1);
                let tokens = Vec::from_iter(output.tokens.iter().flatten().chain(end).copied());
                for (count, &token) in tokens.iter().enumerate() {
                    allowed.entry(tokens[..count].into()).or_default().insert(token);
                }
            }
            self.automaton(&allowed)
        };
        let mut request = request.clone();
        if let Some(constraint) = request.constraint_mut() {
            *constraint.innermost_mut() = inner;
        }
        request
    }
}
