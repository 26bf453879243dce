//! Choosing a token from a processed row, as in `docs/spec/sampling.md`.

use logitmus_protocol::profile::ProcessChoices;
use logitmus_protocol::reply::SampleAnswer;
use logitmus_protocol::request::Sample;
use logitmus_protocol::{Code, Refusal, Token};

use crate::arithmetic::{maximum, weight};
use crate::processors::{apply_chain, support};

/// A row in which some token is allowed.
pub struct Distribution {
    /// The best token; of equals, the lowest id.
    pub best: Token,
    weights: Vec<u64>,
}

impl Distribution {
    /// Refuses a row in which every token is banned.
    pub fn new(row: &[f32]) -> Result<Self, Refusal> {
        let best = greedy(row)?;
        Ok(Self { best, weights: row.iter().map(|&logit| weight(logit, row[best as usize])).collect() })
    }

    /// The token in whose share of [0, 1) the draw lies, with the shares in the order of token ids.
    pub fn draw(&self, draw: f64) -> Token {
        first_beyond(point(draw, self.weights.iter().sum()), (0..).zip(self.weights.iter().copied()))
            .unwrap_or(self.best)
    }

    pub(crate) fn probabilities(&self) -> Vec<f64> {
        let total = self.weights.iter().sum::<u64>() as f64;
        self.weights.iter().map(|&weight| weight as f64 / total).collect()
    }

    /// Speculative sampling: the drafted tokens, in order, take their shares of the first draw; if it lies
    /// beyond them all, the second draws from what remains. Every token keeps its probability.
    pub fn draw_among_drafts(mut self, drafted: &[Token], draws: [f64; 2]) -> Token {
        let point = point(draws[0], self.weights.iter().sum());
        // Taking a weight out also keeps a token that was drafted twice from counting twice.
        let shares = drafted
            .iter()
            .filter_map(|&token| Some((token, std::mem::take(self.weights.get_mut(token as usize)?))));
        first_beyond(point, shares).unwrap_or_else(|| self.draw(draws[1]))
    }
}

/// The best token; of equals, the lowest id. Refuses a row in which every token is banned.
pub fn greedy(row: &[f32]) -> Result<Token, Refusal> {
    let top = maximum(row);
    let best = support(row).find(|&token| row[token as usize] == top);
    best.ok_or_else(|| Refusal::new(Code::NoAllowedToken, "every token is banned"))
}

/// A draw as a whole number below `total`: the draw is below 1, so even the rounded product is.
fn point(draw: f64, total: u64) -> u64 {
    (draw * total as f64) as u64
}

/// The first token whose running total exceeds `point`: never one that weighs nothing.
fn first_beyond(point: u64, mut shares: impl Iterator<Item = (Token, u64)>) -> Option<Token> {
    let mut reached = 0;
    shares.find_map(|(token, share)| {
        reached += share;
        (reached > point).then_some(token)
    })
}

/// Validates and answers a request.
pub fn run(request: &Sample, choices: ProcessChoices) -> Result<SampleAnswer, Refusal> {
    request.validate()?;
    let mut answer = SampleAnswer::default();
    for (index, logits) in request.logits.iter().enumerate() {
        let mut row: Vec<f32> = logits.iter().map(|logit| logit.0).collect();
        apply_chain(request.chain(index), request.history(index), &mut row, choices);
        let distribution = Distribution::new(&row)?;
        answer.tokens.push(match &request.random {
            None => vec![distribution.best; request.count],
            Some(random) => {
                random.draws(index, request.count).iter().map(|&draw| distribution.draw(draw)).collect()
            }
        });
        answer.support.get_or_insert_default().push(support(&row).collect());
    }
    Ok(answer)
}
