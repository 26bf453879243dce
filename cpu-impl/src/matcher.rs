//! Follows one sequence through a constraint, a token at a time.

use logitmus_protocol::{Token, bitmask};

use crate::constraint::{ConstraintState, CpuConstraint, Place, check_work};
use crate::error::{Result, require};

/// One sequence under a constraint. Matchers of one [`CpuConstraint`] share the masks that it keeps.
///
/// ```
/// use logitmus_cpu::{CpuVocabulary, Matcher};
/// use logitmus_protocol::request::{ConstraintSpec, Hex};
///
/// let vocabulary = CpuVocabulary::new(["(", ")", ""].map(|text| Hex(text.into())), &[2])?;
/// let gbnf = r#"root ::= "(" root? ")""#.into();
/// let mut matcher = Matcher::new(&vocabulary.compile(&ConstraintSpec::Grammar { gbnf })?);
/// assert_eq!(matcher.accept(&[0, 1, 1])?, 2);
///
/// let mut mask = [0];
/// matcher.write_mask(&mut mask)?;
/// assert_eq!(mask, [0b100]);
/// matcher.rollback(1)?;
/// matcher.write_mask(&mut mask)?;
/// assert_eq!(mask, [0b011]);
/// # Ok::<(), logitmus_cpu::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Matcher {
    state: ConstraintState,
    /// The place before each accepted token.
    earlier: Vec<Place>,
}

impl Matcher {
    /// A matcher before any token.
    pub fn new(constraint: &CpuConstraint) -> Self {
        Self { state: constraint.start(), earlier: Vec::new() }
    }

    /// Accepts the tokens in order, up to the first that is not allowed, and says how many. A list that passes a
    /// grammar's budget is refused, and changes nothing.
    pub fn accept(&mut self, tokens: &[Token]) -> Result<usize> {
        let (before, mut work) = (self.accepted(), 0);
        for &token in tokens {
            let Some(next) = self.state.constraint.advance(&self.state.place, token, &mut work) else {
                break;
            };
            self.earlier.push(std::mem::replace(&mut self.state.place, next));
            if let Err(refusal) = check_work(work) {
                self.rollback(self.accepted() - before)?;
                return Err(refusal.into());
            }
        }
        Ok(self.accepted() - before)
    }

    /// Undoes this many accepted tokens, of which an EOS is one. More than there are is an error, and changes nothing.
    pub fn rollback(&mut self, count: usize) -> Result<()> {
        let accepted = self.accepted();
        require(count <= accepted, || format!("cannot roll back {count} tokens of {accepted}"))?;
        if let Some(place) = self.earlier.drain(accepted - count..).next() {
            self.state.place = place;
        }
        Ok(())
    }

    /// Writes the tokens that may come next: token t is bit t % 32 of word t / 32. After EOS there are none. Words
    /// past the vocabulary's last are left alone.
    pub fn write_mask(&self, mask: &mut [u32]) -> Result<()> {
        let ConstraintState { constraint, place } = &self.state;
        let words = bitmask::words(constraint.source().vocab_size());
        require(mask.len() >= words, || format!("a mask needs {words} words, not {}", mask.len()))?;
        constraint.write_mask(place, &mut mask[..words], &mut 0);
        Ok(())
    }

    /// A matcher that goes on from here by itself, and can roll back as far. It is a clone.
    pub fn fork(&self) -> Self {
        self.clone()
    }

    /// How many tokens it has accepted and not rolled back.
    pub fn accepted(&self) -> usize {
        self.earlier.len()
    }

    /// Whether the sequence is a member, so that EOS is allowed.
    pub fn may_end(&self) -> bool {
        self.state.constraint.is_member(&self.state.place)
    }

    /// Whether the sequence ended with EOS.
    pub fn has_ended(&self) -> bool {
        self.state.has_ended()
    }

    /// Where it stands, as the root of a draft tree.
    pub fn state(&self) -> &ConstraintState {
        &self.state
    }
}
