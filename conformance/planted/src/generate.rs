//! `generate`: a batch that is decoded in step, and closes up as its sequences end.

use logitmus_common::model::Script;
use logitmus_protocol::Token;
use logitmus_protocol::reply::{Finish, GenerateAnswer, LogprobEntry, Output};
use logitmus_protocol::request::{Generate, Processor};

use crate::Engine;
use crate::declined::Declined;
use crate::decoder::{Decoder, Sequence};
use crate::draw::Draws;
use crate::faults::*;
use crate::numbers::is_empty;
use crate::report::Produced;
use crate::row_languages::RowLanguages;
use crate::stopping::{Stopping, stopping_of};

struct Slot<'a> {
    /// The prompt's index, and which of its `count` sequences this is.
    owner: (usize, usize),
    decoder: Decoder<'a>,
    sequence: Sequence<'a>,
    tokens: Vec<Token>,
    draws: Option<Draws<'a>>,
    request: &'a Generate,
    /// One for each token that was chosen, if log-probabilities are asked for.
    entries: Vec<LogprobEntry>,
    /// How many tokens were chosen. A block may run past the sequence's end.
    chosen: usize,
}

impl Engine {
    pub(crate) fn generate(&self, request: &Generate) -> Result<GenerateAnswer, Declined> {
        let specs = (&request.constraint, &request.row_constraints[..]);
        let languages =
            RowLanguages::new(self, specs, &request.validate_rows()?, request.vocabulary.as_deref());
        let mut chain = request.processors.clone();
        if request.draft.is_some() && self.has(&SPECULATION_SKIPS_THE_TEMPERATURE) {
            chain.retain(|processor| !matches!(processor, Processor::Temperature { .. }));
        }
        request.draft.iter().for_each(|_| self.lose_with_a_draft(&mut chain));
        let ignores_eos =
            request.ignore_eos && !(request.draft.is_some() && self.has(&SPECULATION_HEEDS_IGNORED_EOS));
        let (model, spellings) = (Script::new(&request.model), self.spellings(request));
        let stopping = Stopping { spellings: &spellings, ignores_eos, ..stopping_of!(self, request) };
        let decoder = |row| Decoder {
            engine: self,
            model: &model,
            language: languages.of(row),
            chain: &chain,
            stopping: Stopping { constraint: request.constraint_of(row), ..stopping },
        };
        let drafter = request.draft.as_ref().map(|draft| (Script::new(&draft.model), draft.length));

        let mut slots = self.admit(request, decoder);
        let mut outputs = vec![vec![Output::default(); request.count]; request.prompts.len()];
        let mut produced = Vec::new();
        while !slots.is_empty() {
            let mut ended = Vec::new();
            for (index, slot) in slots.iter_mut().enumerate() {
                let decoder = slot.decoder;
                let block = match &drafter {
                    Some((drafter, length)) => decoder.speculate(slot, drafter, *length)?,
                    None => vec![decoder.step(slot)?],
                };
                slot.chosen += block.len();
                ended.extend(decoder.commit(slot, &block).map(|finish| (index, finish)));
            }
            for (index, finish) in ended.into_iter().rev() {
                let Slot { owner, tokens, entries, chosen, .. } = self.close_up(&mut slots, index);
                outputs[owner.0][owner.1] = Output::new(tokens.clone(), None, Some(finish));
                produced.push(Produced { owner, tokens, finish, entries, chosen });
            }
        }
        stopping.hand_back(&mut outputs, 1);
        self.report(request, &stopping, produced, &mut outputs);
        Ok(GenerateAnswer::new(outputs))
    }

    fn admit<'a>(&self, request: &'a Generate, decoder: impl Fn(usize) -> Decoder<'a>) -> Vec<Slot<'a>> {
        let owners =
            (0..request.prompts.len()).flat_map(|row| (0..request.count).map(move |repeat| (row, repeat)));
        let slot = |(row, repeat): (usize, usize)| {
            let first = if self.has(&REPEATS_SHARE_THEIR_DRAWS) { 0 } else { repeat * request.draws_each() };
            let draws = request.random.as_ref().map(|random| Draws { random, row, first });
            let mut sequence = decoder(row).start(&request.prompts[row]);
            sequence.seen.extend(self.left_history(sequence.prompt, request.model.vocab_size));
            Slot {
                owner: (row, repeat),
                decoder: decoder(row),
                sequence: self.in_a_batch(request, sequence),
                tokens: Vec::new(),
                draws,
                request,
                entries: Vec::new(),
                chosen: 0,
            }
        };
        owners.map(slot).collect()
    }

    /// A new sequence, once its prompt has been padded and read.
    fn in_a_batch<'a>(&self, request: &Generate, mut sequence: Sequence<'a>) -> Sequence<'a> {
        if self.has(&MIN_LENGTH_RAGGED_BATCH) {
            sequence.length = sequence.prompt.len() - request.prompts.iter().map(Vec::len).min().unwrap_or(0);
        }
        if self.has(&PREFILL_CHUNKS_COUNT_AS_STEPS) {
            sequence.length = sequence.prompt.len() / 8192;
        }
        let remembered = match request.draft {
            Some(_) if self.has(&DRAFT_HIDES_THE_PROMPT) => 1,
            _ if self.has(&GENERATION_FORGETS_A_LONG_PROMPT) => 16_384,
            _ => usize::MAX,
        };
        sequence.seen.drain(..sequence.seen.len().saturating_sub(remembered));
        if self.has(&PROMPT_EOS_TAKEN_FOR_PAD) {
            sequence.cache.retain(|token| Some(*token) != request.pad || !request.eos.contains(token));
        }
        sequence
    }

    /// Takes a sequence out of the batch, and moves the last one into its slot.
    fn close_up<'a>(&self, slots: &mut Vec<Slot<'a>>, index: usize) -> Slot<'a> {
        let left = slots.swap_remove(index);
        if let Some(moved) = slots.get_mut(index) {
            if self.has(&PENALTIES_STAY_WITH_A_FREED_SLOT) {
                moved.sequence.seen.clone_from(&left.sequence.seen);
            }
            if self.has(&CACHE_STAYS_WITH_A_FREED_SLOT) {
                moved.sequence.cache.clone_from(&left.sequence.cache);
            }
            if self.has(&DRAWS_STAY_WITH_A_FREED_SLOT) {
                moved.draws = left.draws;
            }
            let has_one_constraint = moved.request.row_constraints.is_empty();
            if self.has(if has_one_constraint {
                &GRAMMAR_STATE_SHARED_ACROSS_ROWS
            } else {
                &CONSTRAINT_STAYS_WITH_A_FREED_SLOT
            }) {
                moved.decoder = left.decoder;
                // The state from before the token that ended the other sequence.
                moved.sequence.place.clone_from(&left.sequence.place);
            }
        }
        left
    }
}

impl Decoder<'_> {
    fn step(&self, slot: &mut Slot) -> Result<Token, Declined> {
        let engine = self.engine;
        let lags =
            engine.has(&BATCH_HISTORY_LAGS) && slot.request.prompts.len() > 1 && !slot.tokens.is_empty();
        let newest = slot.sequence.seen.pop_if(|_| lags);
        let row = self.row(&slot.sequence)?;
        slot.sequence.seen.extend(newest);
        let token = match slot.draws {
            Some(draws) => engine.select(&row, &engine.shares(&row)?, engine.draw(draws, slot.tokens.len())?),
            None => engine.greedy(&row)?,
        };
        slot.entries.extend(self.entry(slot.request, &slot.sequence, token)?);
        let place = slot.sequence.place.clone();
        self.push(&mut slot.sequence, token);
        // Nothing needs the matcher after EOS.
        if self.stopping.is_eos(token) {
            slot.sequence.place = place;
        }
        Ok(token)
    }

    /// The accepted part of a drafted chain, and one token more. It may run past the sequence's end.
    fn speculate(&self, slot: &mut Slot, drafter: &Script, length: usize) -> Result<Vec<Token>, Declined> {
        let (engine, start) = (self.engine, slot.sequence.clone());
        let mut block = Vec::new();
        loop {
            let proposals = drafter.logits(&slot.sequence.cache);
            let draft = (block.len() < length).then(|| engine.greedy(&proposals).unwrap_or(0));
            let row = self.row(&self.within_block(&start, &slot.sequence, block.len(), draft.is_none()))?;
            // If the sequence gets this far, the next block begins with the refusal.
            if is_empty(&row) && !block.is_empty() {
                return Ok(block);
            }
            let position = slot.tokens.len() + block.len();
            let token = match (draft, slot.draws) {
                (Some(draft), Some(draws))
                    if engine.has(&GREEDY_DRAFT_SOFT_Q)
                        && engine.draw(draws, 2 * position)? * engine.softmax(&proposals)[draft as usize]
                            < engine.softmax(&row)[draft as usize] =>
                {
                    draft
                }
                _ => self.verified(&row, draft.as_slice(), slot.draws, position)?,
            };
            let mut entry = self.entry(slot.request, &slot.sequence, token)?;
            if draft == Some(token) && engine.has(&DRAFT_LOGPROBS_ZERO) {
                entry.iter_mut().for_each(|entry| entry.chosen.value.0 = 0.0);
            }
            slot.entries.extend(entry);
            if let Some(rejected) = draft.filter(|&draft| draft != token) {
                slot.sequence
                    .cache
                    .extend(Some(rejected).filter(|_| engine.has(&REJECTED_DRAFT_STAYS_IN_THE_CACHE)));
                slot.sequence
                    .seen
                    .extend(Some(rejected).filter(|_| engine.has(&REJECTED_DRAFT_STAYS_PENALISED)));
                slot.sequence.length += engine.one_if(&REJECTED_DRAFT_COUNTS_AS_LENGTH);
            }
            let before = slot.sequence.clone();
            self.push(&mut slot.sequence, token);
            block.push(token);
            if draft != Some(token) {
                self.settle_marker(&start, &before, draft.filter(|&it| it != token), &mut slot.sequence);
                return Ok(block);
            }
        }
    }

    /// Where the matcher is left after a block from `start`, whose last token followed `before`.
    fn settle_marker(
        &self,
        start: &Sequence,
        before: &Sequence,
        rejected: Option<Token>,
        now: &mut Sequence,
    ) {
        let (engine, Some(language)) = (self.engine, self.language) else { return };
        let would_begin = |token| before.place.iter().any(|it| !language.follow(it, token).is_waiting());
        if start.is_waiting() && !before.is_waiting() {
            if engine.has(&MARKER_INSIDE_A_BLOCK_IS_MISSED) {
                now.place.clone_from(&start.place);
            }
            if engine.has(&TOKENS_AFTER_THE_MARKER_SKIP_THE_MATCHER) {
                now.place = Some(language.inner_start());
            }
        } else if now.is_waiting() && engine.has(&REJECTED_MARKER_COUNTS) && rejected.is_some_and(would_begin)
        {
            now.place = Some(language.inner_start());
        }
    }

    /// The sequence as the row at `offset` in a block sees it.
    fn within_block<'s>(
        &self,
        start: &Sequence,
        now: &Sequence<'s>,
        offset: usize,
        is_bonus: bool,
    ) -> Sequence<'s> {
        let (engine, mut view) = (self.engine, now.clone());
        if engine.has(&BLOCK_SHARES_ONE_HISTORY) {
            view.seen.clone_from(&start.seen);
        }
        if engine.has(&BLOCK_SHARES_ONE_MASK) {
            view.place.clone_from(&start.place);
        }
        if engine.has(&BLOCK_SHARES_ONE_LENGTH) {
            view.length = start.length;
        }
        if (engine.has(&BLOCK_HAS_EIGHT_MASKS) && offset >= 8) || self.overlooks_marker(start, now, is_bonus)
        {
            view.place = None;
        }
        view
    }

    /// Appends a block's tokens up to the one that ends the sequence, if one does.
    fn commit(&self, slot: &mut Slot, block: &[Token]) -> Option<Finish> {
        let (engine, stopping, prompt) = (self.engine, &self.stopping, slot.sequence.prompt);
        let cap = stopping.cap(prompt);
        let skips_checks =
            engine.has(&LENGTH_CAP_BEATS_EARLIER_STOP) && slot.tokens.len() + block.len() >= cap;
        for (index, &token) in block.iter().enumerate() {
            let (tail, from_end) = (stopping.tail(prompt, &slot.tokens), block.len() - 1 - index);
            let is_overlooked = |finish: &Finish| match finish {
                Finish::Eos => from_end > 0 && engine.has(&EOS_INSIDE_ACCEPTED_BLOCK),
                _ if stopping.completes_sequence(&tail, token) => {
                    from_end > 0 && engine.has(&STOP_SEQUENCE_ONLY_AT_BLOCK_END)
                }
                _ => from_end > 2 && engine.has(&STOP_STRING_WINDOW_TOO_SHORT),
            };
            let finish =
                stopping.finish(&tail, token).filter(|finish| !skips_checks && !is_overlooked(finish));
            slot.tokens.push(token);
            if prompt.iter().any(|&token| stopping.is_eos(token)) && engine.has(&EOS_IN_THE_PROMPT_ENDS) {
                return Some(Finish::Eos);
            }
            let is_at_cap =
                slot.tokens.len() >= cap && (from_end == 0 || !engine.has(&BLOCK_OVERRUNS_THE_CAP));
            if let Some(finish) = finish.or(is_at_cap.then_some(Finish::Length)) {
                return Some(finish);
            }
        }
        None
    }
}
