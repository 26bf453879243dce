//! What a finding about a beam search points at.

use logitmus_protocol::{Rule, Token};

use super::cited;
use crate::judge::Finding;
use crate::show;

#[derive(Clone, Copy)]
pub(super) struct Claim<'a>(pub &'a Finding);

impl<'a> Claim<'a> {
    /// The first finding that names a step or an output.
    pub(super) fn first_of(findings: &'a [Finding]) -> Option<Self> {
        findings.iter().map(Self).find(|claim| claim.cites("step").or(claim.cites("output")).is_some())
    }

    pub(super) fn cites(self, noun: &str) -> Option<usize> {
        cited(self.0, noun)
    }

    pub(super) fn is_of(self, rule: Rule) -> bool {
        self.0.rule == rule.id()
    }

    /// The step, if it is about the histories that are live there. Other findings are about finished hypotheses.
    pub(super) fn step_of_histories(self) -> Option<usize> {
        let expected = &self.0.expected;
        let is_about_them = expected.ends_with(" live") || expected.ends_with(" histories");
        self.cites("step").filter(|_| is_about_them || self.cites("slot").is_some())
    }

    /// Whether what it expected is a sequence.
    pub(super) fn expects_tokens(self) -> bool {
        self.0.expected.starts_with('[')
    }

    pub(super) fn expects(self, tokens: &[Token]) -> bool {
        self.0.expected.starts_with(&show::list(tokens))
    }

    /// Whether what it saw is this sequence, or the last token of it.
    pub(super) fn saw(self, tokens: &[Token]) -> bool {
        let is_its_end =
            |(last, stem): (&Token, &[Token])| self.0.saw == format!("token {last}") && self.is_after(stem);
        self.0.saw.starts_with(&show::list(tokens)) || tokens.split_last().is_some_and(is_its_end)
    }

    pub(super) fn is_after(self, stem: &[Token]) -> bool {
        self.0.place.ends_with(&format!("after {}", show::list(stem)))
    }

    /// The scores that it quotes: expected, and seen.
    pub(super) fn scores(self) -> [Option<&'a str>; 2] {
        [&self.0.expected, &self.0.saw].map(|text| Some(text.split_once("] at ")?.1))
    }
}
