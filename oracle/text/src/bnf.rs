//! Parsed grammars and patterns as plain data, for the fast matcher.

use logitmus_bnf::{Bnf, Symbol};

use crate::grammar::{Slot, rules};
use crate::{Grammar, Recogniser, Regex, TokenSet};

#[doc(hidden)]
impl Grammar {
    pub fn bnf(&self) -> Bnf {
        let symbol = |slot: &Slot| match *slot {
            Slot::Expect(rules::Symbol::Byte(low, high)) => Some(Symbol::Byte(low, high)),
            Slot::Expect(rules::Symbol::Token(TokenSet::Only(token))) => Some(Symbol::Token(token)),
            Slot::Expect(rules::Symbol::Token(TokenSet::AllBut(token))) => Some(Symbol::AnyTokenBut(token)),
            Slot::Expect(rules::Symbol::Rule(rule)) => Some(Symbol::Rule(rule as u32)),
            Slot::EndOf(_) | Slot::Accept => None,
        };
        let Some(Symbol::Rule(root)) = symbol(&self.slots[0]) else { unreachable!("`root` comes first") };
        let mut bnf = Bnf::new(self.alternatives.len(), root);
        for (rule, firsts) in (0..).zip(&self.alternatives) {
            firsts.iter().for_each(|&first| bnf.push(rule, self.slots[first..].iter().map_while(symbol)));
        }
        bnf
    }
}

#[doc(hidden)]
impl Regex {
    /// A rule for each state.
    pub fn bnf(&self) -> Bnf {
        let mut bnf = Bnf::new(self.state_count().max(1), 0);
        for state in 0..self.state_count() as u32 {
            let edges: [_; 256] = std::array::from_fn(|byte| (byte as u8, self.step(&state, byte as u8)));
            for run in edges.chunk_by(|one, other| one.1 == other.1) {
                if let (low, Some(next)) = run[0] {
                    bnf.push(state, [Symbol::Byte(low, run[run.len() - 1].0), Symbol::Rule(next)]);
                }
            }
            if self.is_match(&state) {
                bnf.push(state, []);
            }
        }
        bnf
    }
}
