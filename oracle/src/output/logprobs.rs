//! The log-probabilities of the generated tokens, and of the best at each step.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{CutEntries, EosEntry, LogprobsStage, OutputChoices};
use logitmus_protocol::reply::{Finish, Logprob, LogprobEntry};
use logitmus_protocol::request::Processor;

use super::text::Spelled;
use crate::arithmetic::log_softmax;
use crate::generate::Generation;
use crate::processors::ranked;
use crate::sequence::Sequence;

/// The processors that have been applied at a stage.
pub fn applied(chain: &[Processor], stage: LogprobsStage) -> Vec<Processor> {
    let is_applied = |processor: &&Processor| match stage {
        LogprobsStage::Penalised => {
            !processor.truncates() && !matches!(processor, Processor::Temperature { .. })
        }
        LogprobsStage::Untruncated => !processor.truncates(),
        LogprobsStage::Processed => true,
        _ => false,
    };
    chain.iter().filter(is_applied).cloned().collect()
}

/// The log-probability of each token after `sequence`.
pub fn row(sequence: &Sequence, stage: LogprobsStage) -> Vec<f32> {
    let mut row = match stage {
        LogprobsStage::Raw | LogprobsStage::Any => sequence.logits(),
        _ => sequence.row_after(&applied(sequence.decoder.chain, stage)),
    };
    log_softmax(&mut row);
    row
}

/// How many of a sequence's `length` tokens have an entry. They are the first ones.
pub fn entered(length: usize, finish: Finish, spelled: Option<&Spelled>, choices: OutputChoices) -> usize {
    match (finish, spelled, choices.cut_entries) {
        (Finish::Eos, ..) => length - usize::from(choices.eos_entry == EosEntry::Absent),
        (Finish::Stop, Some(spelled), CutEntries::None) => spelled.tokens_shown().0,
        (Finish::Stop, Some(spelled), CutEntries::PartlyShown) => spelled.tokens_shown().1,
        _ => length,
    }
}

/// An entry for each of `tokens`, with the `top` best that are not banned; of equals, the lowest ids.
pub(super) fn entries(
    generation: &Generation,
    prompt_index: usize,
    tokens: &[Token],
    top: usize,
) -> Vec<LogprobEntry> {
    let mut sequence = generation.start(prompt_index);
    let entry = |&chosen: &Token| {
        let row = row(&sequence, generation.profile.output.logprobs);
        sequence.push(chosen);
        let named = |token: Token| {
            let mut logprob = Logprob::new(row[token as usize]);
            logprob.token = Some(token);
            logprob.bytes = generation.request.vocabulary.as_ref().map(|it| it[token as usize].clone());
            logprob.text = logprob.bytes.as_ref().map(|bytes| String::from_utf8_lossy(&bytes.0).into());
            logprob
        };
        LogprobEntry::new(named(chosen), ranked(&row).into_iter().take(top).map(named).collect())
    };
    tokens.iter().map(entry).collect()
}
