//! Top-k, top-p and min-p.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{TopKTies, TopPEdge, TopPTies};

use crate::Engine;
use crate::faults::*;
use crate::numbers::{BANNED, is_empty, peak, support};
use crate::precision::Stage;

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
