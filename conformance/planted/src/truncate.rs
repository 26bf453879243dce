//! Top-k, top-p, min-p and typical-p.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{TopKTies, TopPEdge, TopPTies, TypicalPTies};
use logitmus_protocol::request::Processor;

use crate::Engine;
use crate::faults::*;
use crate::numbers::{BANNED, is_empty, peak, support};
use crate::precision::Stage;

/// What one truncation can leave behind for a later one.
#[derive(Default)]
pub(crate) struct Leftovers {
    order: Option<Vec<Token>>,
    mass: Option<f64>,
}

impl Engine {
    /// The support, best first.
    pub(crate) fn ranked(&self, row: &[f32]) -> Vec<Token> {
        // Adding zero turns -0 into 0.
        let entry = |token: Token| (row[token as usize] + 0.0, self.habits.ties.key(token.into()), token);
        let mut entries: Vec<_> = support(row).map(entry).collect();
        entries.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(&right.1)));
        entries.into_iter().map(|(.., token)| token).collect()
    }

    pub(crate) fn top_k(&self, k: usize, row: &mut [f32]) {
        self.narrow(Stage::TopK, row);
        let count = if self.has(&TOP_K_STOPS_AT_1024) { k.min(1024) } else { k };
        let keeps_ties = match self.profile.process.top_k_ties {
            TopKTies::Kept => !self.has(&TOP_K_CUTS_TIES),
            _ => self.has(&TOP_K_TIE_OVER_ACCEPTS),
        };
        let mut order = self.ranked(row);
        if self.has(&TOP_K_TAKES_EIGHT_A_BLOCK) && row.len() > 1024 {
            let mut taken = vec![0; row.len().div_ceil(1024)];
            order.retain(|&token| {
                taken[token as usize / 1024] += 1;
                let fits = taken[token as usize / 1024] <= 8;
                if !fits {
                    row[token as usize] = BANNED;
                }
                fits
            });
        }
        cut(row, &order, count.saturating_add(self.one_if(&TOP_K_KEEPS_ONE_MORE)), keeps_ties);
    }

    pub(crate) fn top_p(&self, p: f64, row: &mut [f32]) {
        if is_empty(row) && self.has(&TOP_P_OF_AN_EMPTY_ROW_IS_NAN) {
            row.fill(f32::NAN);
        } else if self.has(&TINY_TOP_P_MASKS_ALL) && self.as_sum(1.0 - p as f32) == 1.0 {
            // What is kept must lie above 1 - p of the mass, counted from the worst token up.
            row.fill(BANNED);
        } else if p < 1.0 || self.has(&TOP_P_OF_ONE_TRUNCATES) {
            let (order, probabilities) = (self.ranked(row), self.softmax(row));
            let must_pass =
                self.profile.process.top_p_edge == TopPEdge::Passed || self.has(&TOP_P_EXACT_BOUNDARY_EXTRA);
            let mut mass = 0.0;
            let last = order.iter().position(|&token| {
                mass = self.narrowed_probability(Stage::TopP, mass + probabilities[token as usize]);
                let mass = if self.has(&TOP_P_OF_ONE_TRUNCATES) { f64::from(mass as f32) } else { mass };
                if must_pass { mass > p } else { mass >= p }
            });
            let count =
                last.map_or(order.len(), |last| last + 1 - self.one_if(&TOP_P_DROPS_THE_CROSSING_TOKEN));
            let count = if self.has(&TOP_P_SORTS_1024) { count.min(1024) } else { count };
            cut(row, &order, count.max(1), self.profile.process.top_p_ties == TopPTies::Kept);
        }
    }

    pub(crate) fn min_p(&self, p: f64, row: &mut [f32]) {
        let best = peak(row);
        for logit in row {
            let ratio = f64::from(self.narrowed(Stage::MinP, self.as_sum((*logit - best).exp())));
            if ratio < p || (ratio == p && self.has(&MIN_P_IS_STRICT)) {
                *logit = BANNED;
            }
        }
    }

    /// The support, most typical first, with each token's distance from the entropy.
    fn by_typicality(&self, row: &[f32]) -> Vec<(Token, f32)> {
        let mut logs = row.to_vec();
        self.log_softmax(&mut logs);
        let term =
            |token: Token| self.as_sum(-logs[token as usize] * self.as_sum(logs[token as usize].exp()));
        let nats = self.habits.summation.total(&Vec::from_iter(support(row).map(term))) as f32;
        let entropy =
            self.as_sum(if self.has(&TYPICAL_ENTROPY_IS_IN_BITS) { nats / 2_f32.ln() } else { nats });
        let entry = |token: Token| (token, self.as_sum(logs[token as usize] + entropy).abs());
        let mut entries = Vec::from_iter(self.ranked(row).into_iter().map(entry));
        entries.sort_by(|left, right| left.1.total_cmp(&right.1));
        entries
    }

    pub(crate) fn typical_p(&self, p: f64, row: &mut [f32]) {
        let (order, probabilities, best) = (self.by_typicality(row), self.softmax(row), peak(row));
        let mut mass = 0.0;
        let crossing = order.iter().position(|&(token, _)| {
            mass += probabilities[token as usize];
            p < 1.0 && mass >= p
        });
        let Some(crossing) = crossing else { return };
        let last = crossing.saturating_sub(self.one_if(&TYPICAL_DROPS_THE_CROSSING_TOKEN));
        let keeps_ties = self.profile.process.typical_p_ties == TypicalPTies::Kept;
        for &(token, distance) in &order[last + 1..] {
            let is_spared = row[token as usize] == best && self.has(&TYPICAL_ALWAYS_KEEPS_THE_BEST);
            if !(is_spared || (keeps_ties && distance == order[last].1)) {
                row[token as usize] = BANNED;
            }
        }
    }

    /// `row` is what the truncation made of `before`.
    pub(crate) fn keep_at_least(
        &self,
        count: usize,
        truncation: &Processor,
        before: &[f32],
        row: &mut [f32],
    ) {
        let order = match truncation {
            Processor::TypicalP { .. } if !self.has(&MIN_KEEP_TAKES_THE_BEST) => self.typical_order(before),
            _ => self.ranked(before),
        };
        if self.has(&MIN_KEEP_CAPS) {
            row.fill(BANNED);
        }
        for token in order.into_iter().take(count.saturating_add(self.one_if(&MIN_KEEP_IS_ONE_MORE))) {
            row[token as usize] = before[token as usize];
        }
    }

    fn typical_order(&self, row: &[f32]) -> Vec<Token> {
        self.by_typicality(row).into_iter().map(|(token, _)| token).collect()
    }

    /// Applies a truncation, if a bug lets an earlier one mislead it. Otherwise it notes what this one leaves.
    pub(crate) fn cut_with_leftovers(
        &self,
        processor: &Processor,
        left: &mut Leftovers,
        row: &mut [f32],
    ) -> bool {
        match (processor, &mut left.order, left.mass) {
            (&Processor::TopK { k }, Some(order), _) => {
                order.retain(|&token| row[token as usize] != BANNED);
                cut(row, order, k, false);
                return true;
            }
            (&Processor::TopP { p }, _, Some(mass)) => {
                // A token stays if it and the worse ones have more than 1 - p.
                if mass > 1.0 - p {
                    self.top_p(1.0 - (1.0 - p) / mass, row)
                } else {
                    row.fill(BANNED)
                }
                return true;
            }
            (Processor::TypicalP { .. }, ..) if self.has(&STALE_SORTED_FLAG) => {
                left.order = Some(self.typical_order(row));
            }
            (&Processor::TopK { k }, ..) if self.has(&TOP_P_AFTER_TOP_K_UNNORMALISED) => {
                let (probabilities, mut kept) = (self.softmax(row), row.to_vec());
                self.top_k(k, &mut kept);
                left.mass = Some(support(&kept).map(|token| probabilities[token as usize]).sum());
            }
            _ => {}
        }
        false
    }
}

/// Bans all that follows the first `count` tokens of `order`.
fn cut(row: &mut [f32], order: &[Token], count: usize, keeps_ties: bool) {
    let Some(&last) = order.get(count - 1) else { return };
    let edge = row[last as usize];
    for &token in &order[count..] {
        if !(keeps_ties && row[token as usize] == edge) {
            row[token as usize] = BANNED;
        }
    }
}
