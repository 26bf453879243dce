//! Constraints on the bytes that tokens spell.

use std::collections::HashMap;

use logitmus_text::{Recogniser, Regex, TextError, Vocabulary};

use super::Table;
use crate::request::Hex;
use crate::{Code, Refusal, Token, limits};

/// A recogniser of bytes, lifted to tokens.
#[derive(Clone, Debug)]
pub(super) struct Text<R> {
    pub recogniser: R,
    pub vocabulary: Vocabulary,
}

impl<R: Recogniser> Text<R> {
    pub fn new(
        field: &str,
        parsed: Result<R, TextError>,
        spellings: &[Hex],
        eos: &[Token],
    ) -> Result<Self, Refusal> {
        let recogniser = parsed.map_err(|error| {
            Refusal::at(
                if error.is_over_limit() { Code::OverLimit } else { Code::InvalidRequest },
                field,
                error,
            )
        })?;
        let mut bytes: Vec<_> = spellings.iter().map(|spelling| spelling.0.clone()).collect();
        // A token of no bytes is never allowed, and neither is an EOS id as ordinary text.
        eos.iter().for_each(|&token| bytes[token as usize].clear());
        Ok(Self { recogniser, vocabulary: Vocabulary::new(bytes) })
    }

    pub fn advance(&self, state: &R::State, token: Token) -> Option<R::State> {
        self.vocabulary.advance(&self.recogniser, state, token)
    }

    pub fn allowed(&self, state: &R::State) -> Vec<Token> {
        self.vocabulary.successors(&self.recogniser, state).into_iter().map(|(token, _)| token).collect()
    }

    pub fn for_each_allowed(&self, state: &R::State, mut visit: impl FnMut(Token)) {
        self.vocabulary.for_each_successor(&self.recogniser, state, |token, _| visit(token));
    }
}

impl Text<Regex> {
    /// The states that whole tokens reach, with an edge for every allowed token.
    pub fn table(&self) -> Result<Table, Refusal> {
        let mut table = Table::without_states();
        let Some(start) = self.recogniser.start() else {
            table.push_state(false, []);
            return Ok(table);
        };
        let (mut states, mut numbers) = (vec![start], HashMap::from([(start, 0)]));
        while let Some(&state) = states.get(table.accepting.len()) {
            let successors = self.vocabulary.successors(&self.recogniser, &state);
            limits::check("constraint.pattern", &[table.tokens.len() + successors.len()], limits::EDGES)?;
            let edges = successors.into_iter().map(|(token, next)| {
                let number = numbers.entry(next).or_insert_with(|| {
                    states.push(next);
                    states.len() as u32 - 1
                });
                (token, *number)
            });
            table.push_state(self.recogniser.is_match(&state), edges);
        }
        Ok(table)
    }
}
