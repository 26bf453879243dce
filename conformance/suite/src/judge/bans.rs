//! Why a token that an engine generated was not available.

use logitmus_oracle::processors::{self, BANNED, Past};
use logitmus_protocol::profile::ProcessChoices;
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Rule, Token};

use super::Finding;
use crate::show;

/// All that shapes one row.
pub(crate) struct Origin<'a> {
    /// The model's logits.
    pub logits: Vec<f32>,
    /// What the constraint allows, if there is one.
    pub allowed: Option<Vec<Token>>,
    pub eos: &'a [Token],
    /// What the minimum length bans.
    pub too_early: Vec<Token>,
    pub chain: &'a [Processor],
    pub past: Past<'a>,
    pub choices: ProcessChoices,
}

impl Origin<'_> {
    /// The finding for a banned token at `place`, under the rule that bans it.
    pub(crate) fn blame(self, place: &str, token: Token) -> Finding {
        let finding =
            |rule, expected: &str| Finding::new(rule, place, expected, format_args!("token {token}"));
        let (mut row, is_eos) = (self.logits, self.eos.contains(&token));
        let Some(&logit) = row.get(token as usize) else {
            return finding(Rule::ProtocolReplyShape, &format!("a token below {}", row.len()));
        };
        if let Some(allowed) = self.allowed.as_ref().filter(|allowed| !allowed.contains(&token)) {
            let expected = format!("one of {}", show::set(allowed.iter().copied()));
            return match (is_eos, allowed.is_empty()) {
                (_, true) => {
                    finding(Rule::ConstraintOutputObeys, "no token").because("it goes on from a dead end")
                }
                (true, _) => finding(Rule::ConstraintEosAtMembers, &expected)
                    .because("EOS is let through before a member is complete"),
                _ => finding(Rule::ConstraintOutputObeys, &expected)
                    .because("the constraint does not allow it there"),
            };
        }
        if self.too_early.contains(&token) {
            return finding(Rule::StopMinLength, if is_eos { "no EOS yet" } else { "no stop token yet" })
                .because("fewer than min_new_tokens tokens precede it");
        }
        if logit != BANNED {
            self.allowed.iter().for_each(|allowed| processors::keep_only(&mut row, allowed));
            processors::ban(&mut row, self.too_early);
            for processor in self.chain {
                self.past.apply(processor, &mut row, self.choices);
                if row[token as usize] == BANNED {
                    return finding(processor.rule(), &format!("a token that {} leaves", processor.kind()));
                }
            }
        }
        finding(Rule::ProcessBanHolds, "a token whose value is finite").because("the model gives it -inf")
    }
}
