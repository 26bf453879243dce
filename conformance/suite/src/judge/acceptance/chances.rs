//! Bounds on the chances of rejection sampling in an engine that rounds.
//!
//! Where p is near q, their difference has no relative error to speak of, so both ends are carried through.

use logitmus_analysis::tolerance::Tolerance;
use logitmus_oracle::rejection::Proposal;
use logitmus_protocol::Token;

/// The least and the most that a probability can be.
type Bounds = (f64, f64);

/// The oracle's own probabilities are no finer than this.
const RESOLUTION: f64 = 1e-9;

pub(super) struct Chances {
    /// Each draft, and the chance that it is the one accepted.
    accepted: Vec<(Token, Bounds)>,
    /// The chance that none is.
    rejected: Bounds,
    /// The distribution of the token then.
    residual: Vec<Bounds>,
}

impl Chances {
    /// Without a tolerance, nothing is rounded.
    pub(super) fn new(target: &[f64], proposals: &[Proposal], tolerance: Option<&Tolerance>) -> Self {
        let factor = tolerance.map_or(1.0, |it| it.log_probability.exp());
        let slack = tolerance.map_or(0.0, |it| f64::from(it.least_log_probability).exp().max(RESOLUTION));
        let rounded = |&it: &f64| match it > 0.0 {
            true => ((it / factor - slack).max(0.0), it * factor + slack),
            false => (0.0, 0.0),
        };
        let mut p = Vec::from_iter(target.iter().map(rounded));
        let (mut accepted, mut rejected) = (Vec::new(), (1.0, 1.0));
        for &(token, q) in proposals {
            let q = Vec::from_iter(q.iter().map(rounded));
            let difference = |(p, q): (&Bounds, &Bounds)| ((p.0 - q.1).max(0.0), (p.1 - q.0).max(0.0));
            let surplus = Vec::from_iter(p.iter().zip(&q).map(difference));
            // An engine that finds no surplus takes p for q.
            let may_be_equal = surplus.iter().all(|it| it.0 == 0.0);
            let (own, drafted) = (p[token as usize], q[token as usize]);
            let chance = (ratio(own.0, drafted.1), ratio(own.1, if may_be_equal { 0.0 } else { drafted.0 }));
            accepted.push((token, (rejected.0 * chance.0, rejected.1 * chance.1)));
            rejected = (rejected.0 * (1.0 - chance.1), rejected.1 * (1.0 - chance.0));
            for (old, new) in p.iter_mut().zip(normalised(&surplus)) {
                *old = if may_be_equal { (0.0, old.1.max(new.1)) } else { new };
            }
        }
        Self { accepted, rejected, residual: p }
    }

    /// The chance that each token is emitted.
    pub(super) fn by_token(&self) -> Vec<Bounds> {
        let drawn = |share: &Bounds| (self.rejected.0 * share.0, self.rejected.1 * share.1);
        let mut chances = Vec::from_iter(self.residual.iter().map(drawn));
        for &(token, chance) in &self.accepted {
            chances[token as usize] = sum([chances[token as usize], chance]);
        }
        chances.into_iter().map(|(least, most)| (least.min(1.0), most.min(1.0))).collect()
    }

    /// Whether the draws may lie in the token's share.
    pub(super) fn may_select(&self, draws: [f64; 2], token: Token) -> bool {
        let lies_in = |draw, before: Bounds, share: Bounds| {
            share.1 > 0.0 && before.0 <= draw && draw < before.1 + share.1
        };
        let mut taken = (0.0, 0.0);
        for &(drafted, chance) in &self.accepted {
            if drafted == token && lies_in(draws[0], taken, chance) {
                return true;
            }
            taken = sum([taken, chance]);
        }
        let (before, rest) = self.residual.split_at(token as usize);
        draws[0] >= taken.0 && lies_in(draws[1], sum(before.iter().copied()), rest[0])
    }
}

/// At most 1, and 0 for a part of 0.
fn ratio(part: f64, whole: f64) -> f64 {
    if part > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}

fn sum(terms: impl IntoIterator<Item = Bounds>) -> Bounds {
    terms.into_iter().fold((0.0, 0.0), |total, term| (total.0 + term.0, total.1 + term.1))
}

/// A share is least where all the others are at their most.
fn normalised(weights: &[Bounds]) -> impl Iterator<Item = Bounds> {
    let total = sum(weights.iter().copied());
    weights.iter().map(move |it| (ratio(it.0, it.0 + (total.1 - it.1)), ratio(it.1, it.1 + (total.0 - it.0))))
}
