//! Rejection sampling of drafts that have a distribution of their own, as in `docs/spec/verification.md`.

use logitmus_protocol::Token;

/// A drafted token of the vocabulary, and the distribution q that it was drawn from.
pub type Proposal<'a> = (Token, &'a [f64]);

/// How likely each way to choose a token is, given the drafts.
pub struct Outcomes {
    /// Each draft, and the probability that it is the one accepted.
    pub accepted: Vec<(Token, f64)>,
    /// The distribution of the token if none is.
    pub residual: Vec<f64>,
}

impl Outcomes {
    /// Tries the drafts in order, each against what the rejections before it have left of the target.
    pub fn new(target: Vec<f64>, proposals: &[Proposal]) -> Self {
        let (mut p, mut accepted, mut unaccepted) = (target, Vec::new(), 1.0);
        for &(token, q) in proposals {
            let ratio = p[token as usize] / q[token as usize];
            let surplus = Vec::from_iter(p.iter().zip(q).map(|(p, q)| (p - q).max(0.0)));
            let total: f64 = surplus.iter().sum();
            // Without a surplus, p is q but for rounding.
            let chance = if total == 0.0 && ratio > 0.0 { 1.0 } else { ratio.min(1.0) };
            accepted.push((token, unaccepted * chance));
            unaccepted *= 1.0 - chance;
            if total > 0.0 {
                p = surplus.iter().map(|share| share / total).collect();
            }
        }
        Self { accepted, residual: p }
    }

    /// The probability that `token` is emitted.
    pub fn chance_of(&self, token: Token) -> f64 {
        let rejected = self.accepted.iter().fold(1.0, |rest, (_, share)| rest - share).max(0.0);
        let as_draft: f64 = self.accepted.iter().filter(|it| it.0 == token).map(|it| it.1).sum();
        as_draft + rejected * self.residual[token as usize]
    }

    /// The drafts take their shares of the first draw. If it lies beyond them all, the second draws from the residual.
    pub fn draw(&self, draws: [f64; 2]) -> Token {
        let residual = || (0..).zip(self.residual.iter().copied()).filter(|&(_, share)| share > 0.0);
        first_beyond(draws[0], self.accepted.iter().copied())
            .or_else(|| first_beyond(draws[1], residual()))
            // The shares may add up to a little less than 1.
            .or_else(|| residual().last().map(|(token, _)| token))
            .expect("a distribution has a token")
    }
}

fn first_beyond(draw: f64, mut shares: impl Iterator<Item = (Token, f64)>) -> Option<Token> {
    let mut reached = 0.0;
    shares.find_map(|(token, share)| {
        reached += share;
        (reached > draw).then_some(token)
    })
}
