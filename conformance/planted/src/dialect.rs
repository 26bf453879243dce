//! How the engine reads a grammar or a pattern, and the bytes of tokens under a grammar.

use std::borrow::Cow;

use logitmus_protocol::constraint::with_references;
use logitmus_protocol::request::{ConstraintSpec, Hex, Part};
use logitmus_protocol::{Constraint, Request};

use crate::Engine;
use crate::faults::*;

impl Engine {
    /// The request that the engine answers in place of this one.
    pub(crate) fn as_read<'a>(&self, request: &'a Request) -> Cow<'a, Request> {
        let mut request = Cow::Borrowed(request);
        if self.fault.is_none() || !request.constraints().any(ConstraintSpec::needs_vocabulary) {
            return request;
        }
        let vocabulary = request.to_mut().parts_mut().into_iter().find_map(|part| match part {
            Part::Vocabulary(spellings) => spellings.clone(),
            _ => None,
        });
        for constraint in request.to_mut().constraints_mut() {
            self.misparse(constraint.innermost_mut(), vocabulary.as_deref().unwrap_or_default());
        }
        if let Request::Matcher(matcher) = request.to_mut()
            && matches!(matcher.constraint, ConstraintSpec::Grammar { .. })
        {
            matcher.vocabulary.iter_mut().flatten().for_each(|spelling| self.misspell(&mut spelling.0));
        }
        request
    }

    fn misparse(&self, constraint: &mut ConstraintSpec, spellings: &[Hex]) {
        let is_bad =
            |it: &ConstraintSpec| Constraint::compile(it, spellings.len(), &[], Some(spellings)).is_err();
        let is_ignored = match constraint {
            ConstraintSpec::Grammar { .. } => self.has(&UNPARSABLE_GRAMMAR_IGNORED),
            ConstraintSpec::Regex { .. } => self.has(&BAD_PATTERN_IS_IGNORED),
            _ => false,
        };
        if is_ignored && is_bad(constraint) {
            *constraint = ConstraintSpec::Regex { pattern: "(?s).*".into() };
        }
        while self.has(&GRAMMAR_ENDS_AT_A_BAD_LINE)
            && is_bad(constraint)
            && let ConstraintSpec::Grammar { gbnf } = constraint
            && let Some(last_line) = gbnf.rfind('\n')
        {
            gbnf.truncate(last_line);
        }
        let ConstraintSpec::Grammar { gbnf } = constraint else { return };
        *gbnf = with_references(gbnf, |reference| match (reference.is_negated, reference.id) {
            (true, _) => self.has(&NEGATED_REFERENCE_TAKES_A_CHARACTER).then(|| ".".into()),
            (_, Some(id)) if self.has(&REFERENCE_ID_IN_16_BITS) => Some(format!("<[{}]>", id & 0xFFFF)),
            (_, Some(id)) if self.has(&REFERENCE_MATCHES_A_SPELLING) => {
                Some(format!("{:?}", str::from_utf8(&spellings.get(id as usize)?.0).ok()?))
            }
            _ => None,
        });
    }

    /// What a lax decoder of UTF-8 makes of a token.
    fn misspell(&self, bytes: &mut Vec<u8>) {
        match bytes[..] {
            [lead @ (0xC0 | 0xC1), last] if self.has(&GRAMMAR_READS_OVERLONG_FORMS) => {
                *bytes = vec![lead << 6 | last & 0x3F];
            }
            [0xED, 0xA0..=0xBF, _] if self.has(&GRAMMAR_READS_SURROGATES) => *bytes = "\u{FFFD}".into(),
            [0xC2..=0xDF, last] if self.has(&GRAMMAR_TRUSTS_CONTINUATION_BYTES) => {
                bytes[1] = 0x80 | last & 0x3F
            }
            _ if self.has(&GRAMMAR_CUTS_A_TOKEN_AT_ZERO) => {
                bytes.truncate(bytes.iter().take_while(|&&byte| byte != 0).count());
            }
            _ => {}
        }
    }
}
