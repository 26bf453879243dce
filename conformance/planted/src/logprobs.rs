//! The log-probabilities of one step.

use logitmus_protocol::Token;
use logitmus_protocol::profile::LogprobsStage;
use logitmus_protocol::reply::{Logprob, LogprobEntry};
use logitmus_protocol::request::{Generate, Hex, Processor};

use crate::declined::Declined;
use crate::decoder::{Decoder, Sequence};
use crate::faults::*;
use crate::precision::Stage;

impl Decoder<'_> {
    /// The entry of a token that follows `sequence`, if the request asks for entries.
    pub(crate) fn entry(
        &self,
        request: &Generate,
        sequence: &Sequence,
        chosen: Token,
    ) -> Result<Option<LogprobEntry>, Declined> {
        let (engine, Some(count)) = (self.engine, request.logprobs) else { return Ok(None) };
        let mut row = self.reported_row(sequence)?;
        engine.log_softmax(&mut row);
        engine.narrow(Stage::Logprobs, &mut row);
        let mut top = engine.ranked(&row);
        if engine.has(&CHOSEN_TOKEN_TAKES_A_TOP_PLACE) {
            top.retain(|&token| token != chosen);
            top.insert(0, chosen);
        }
        top.truncate(count);
        let log_total = match engine.has(&TOP_IS_RENORMALISED) {
            true => top.iter().map(|&token| row[token as usize].exp()).sum::<f32>().ln(),
            false => 0.0,
        };
        let named = |token: Token, shift: f32| {
            let mut logprob = Logprob::new(row[token as usize] - shift);
            logprob.token = Some(token);
            logprob.bytes = request.vocabulary.as_ref().map(|all| all[token as usize].clone());
            logprob.text = logprob.bytes.as_ref().map(|bytes| String::from_utf8_lossy(&bytes.0).into());
            if engine.has(&ENTRY_BYTES_ARE_THOSE_OF_ITS_TEXT) {
                logprob.bytes = logprob.text.clone().map(|text| Hex(text.into()));
            }
            logprob
        };
        Ok(Some(LogprobEntry::new(
            named(chosen, 0.0),
            top.into_iter().map(|it| named(it, log_total)).collect(),
        )))
    }

    fn reported_row(&self, sequence: &Sequence) -> Result<Vec<f32>, Declined> {
        let engine = self.engine;
        let mut chain = self.chain.to_vec();
        match engine.profile.output.logprobs {
            _ if engine.has(&RAW_ROW_IS_PROCESSED_IN_PLACE) => {}
            LogprobsStage::Processed => {}
            LogprobsStage::Untruncated => chain.retain(|it| !it.truncates()),
            LogprobsStage::Penalised => {
                chain.retain(|it| !it.truncates() && !matches!(it, Processor::Temperature { .. }))
            }
            _ => return Ok(engine.loaded(self.model.logits(&sequence.cache))),
        }
        Decoder { chain: &chain, ..*self }.row(sequence)
    }
}
