//! `process` and `sample`: a batch of rows, each with its own history and chain.

use logitmus_protocol::reply::{LogitsAnswer, SampleAnswer};
use logitmus_protocol::request::{Logits, Process, Processor, Sample};
use logitmus_protocol::{Real, Token};

use crate::Engine;
use crate::declined::Declined;
use crate::draw::Draws;
use crate::faults::*;
use crate::numbers::{is_empty, rounded, support};

impl Engine {
    pub(crate) fn process(&self, request: &Process) -> Result<LogitsAnswer, Declined> {
        request.validate()?;
        let mut logits = request.logits.clone();
        let batch: Vec<&mut [Vec<Real>]> = match &mut logits {
            Logits::Rows(rows) => rows.chunks_mut(1).collect(),
            Logits::Positions(rows) => rows.iter_mut().map(Vec::as_mut_slice).collect(),
        };
        let chains = self.chains(batch.len(), |index| request.chain(index));
        for (index, positions) in batch.into_iter().enumerate() {
            let last = positions.len() - 1;
            let changed = if self.has(&EVERY_POSITION_IS_PROCESSED) {
                0..=last
            } else if self.has(&FIRST_POSITION_IS_PROCESSED) {
                0..=0
            } else {
                last..=last
            };
            let is_mixed_up = last > 0 && self.has(&RANK_3_TAKES_THE_FIRST_CHAIN);
            let chain = &chains[if is_mixed_up { 0 } else { index }];
            for position in &mut positions[changed] {
                let mut row = self.load(position);
                self.apply_chain(chain, &request.histories[self.history_row(index)], 0, &mut row)?;
                *position =
                    row.into_iter().map(|value| Real(rounded(self.habits.dtypes.logits, value))).collect();
            }
        }
        Ok(LogitsAnswer::new(logits))
    }

    pub(crate) fn sample(&self, request: &Sample) -> Result<SampleAnswer, Declined> {
        request.validate()?;
        let chains = self.chains(request.logits.len(), |index| request.chain(index));
        let (mut answer, mut supports) = (SampleAnswer::default(), Vec::new());
        for (index, logits) in request.logits.iter().enumerate() {
            let mut row = self.load(logits);
            self.apply_chain(&chains[index], request.history(self.history_row(index)), 0, &mut row)?;
            if is_empty(&row) && self.has(&EMPTY_ROW_IS_SAMPLED_EVENLY) {
                row.fill(0.0);
            }
            if self.has(&SAMPLER_DROPS_RARE_TOKENS) {
                self.min_p(1e-4, &mut row);
            }
            let mut tokens = self.tokens_of_row(request, index, &row)?;
            if self.has(&SHARED_ROW_TAKES_WRONG_CUT) && request.count > 1 {
                self.redraw_with_other_cuts(request, index, &mut tokens)?;
            }
            answer.tokens.push(tokens);
            supports.push(support(&row).collect());
        }
        answer.support = Some(supports).filter(|_| !self.habits.is_closed);
        Ok(answer)
    }

    fn tokens_of_row(&self, request: &Sample, index: usize, row: &[f32]) -> Result<Vec<Token>, Declined> {
        let Some(random) = &request.random else { return Ok(vec![self.greedy(row)?; request.count]) };
        let draws =
            Draws { random, row: if self.has(&ROWS_SHARE_THEIR_DRAWS) { 0 } else { index }, first: 0 };
        let shares = self.shares(row)?;
        (0..request.count).map(|repeat| Ok(self.select(row, &shares, self.draw(draws, repeat)?))).collect()
    }

    /// Draw n of a row takes the cuts of row n.
    fn redraw_with_other_cuts(
        &self,
        request: &Sample,
        index: usize,
        tokens: &mut [Token],
    ) -> Result<(), Declined> {
        let is_a_cut = |it: &&Processor| matches!(it, Processor::TopK { .. } | Processor::MinP { .. });
        let batch = request.row_processors.len();
        for other in (0..batch.min(tokens.len())).filter(|&other| other != index) {
            let own = request.chain(index).iter().filter(|it| !is_a_cut(it));
            let chain = Vec::from_iter(own.chain(request.chain(other).iter().filter(is_a_cut)).cloned());
            let mut row = self.load(&request.logits[index]);
            self.apply_chain(&chain, request.history(index), 0, &mut row)?;
            let drawn = self.tokens_of_row(request, index, &row)?;
            (other..tokens.len()).step_by(batch).for_each(|repeat| tokens[repeat] = drawn[repeat]);
        }
        Ok(())
    }

    fn history_row(&self, index: usize) -> usize {
        if self.has(&ROWS_SHARE_THE_FIRST_HISTORY) {
            0
        } else if self.has(&HISTORIES_WRAP_AT_EIGHT_ROWS) {
            index % 8
        } else {
            index
        }
    }

    /// Each batch row's own copy of its chain.
    pub(crate) fn chains<'a>(
        &self,
        batch: usize,
        chain: impl Fn(usize) -> &'a [Processor],
    ) -> Vec<Vec<Processor>> {
        let mut chains: Vec<Vec<Processor>> = (0..batch).map(|index| chain(index).to_vec()).collect();
        if self.has(&PROCESSORS_REACH_32_ROWS) {
            chains.iter_mut().skip(32).for_each(Vec::clear);
        }
        if self.has(&ROW_SWAP_ALIASES_MASK) && batch > 1 {
            // The first and the last row trade places and trade back, and one list is left for both.
            let is_list = |processor: &&Processor| matches!(processor, Processor::AllowedTokens { .. });
            let place = chain(0).iter().position(|processor| is_list(&processor));
            if let (Some(place), Some(list)) = (place, chain(batch - 1).iter().find(is_list)) {
                chains[0][place] = list.clone();
            }
        }
        chains
    }
}
