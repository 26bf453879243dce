//! The sequences of one prompt that have finished.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{Length, Score, ShortList};
use logitmus_protocol::reply::{Finish, Output};

use super::Batch;
use super::candidates::Candidate;
use crate::Ties;
use crate::faults::*;
use crate::precision::Stage;

const FILLER_SUM: f32 = -1e9;

#[derive(Clone)]
pub(super) struct Finished {
    tokens: Vec<Token>,
    sum: f32,
    score: f32,
    finish: Finish,
}

pub(crate) struct Pool<'a> {
    batch: &'a Batch<'a>,
    prompt: &'a [Token],
    /// Best first.
    entries: Vec<Finished>,
}

impl<'a> Pool<'a> {
    pub(super) fn new(batch: &'a Batch<'a>, prompt: &'a [Token]) -> Self {
        Self { batch, prompt, entries: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn score_at(&self, rank: usize) -> Option<f32> {
        self.entries.get(rank).map(|entry| entry.score)
    }

    pub(crate) fn grew_at(&self, number: usize) -> bool {
        self.entries.iter().any(|entry| entry.tokens.len() == number)
    }

    fn divisor(&self, generated: usize, finish: Finish) -> f64 {
        let (engine, request) = (self.batch.engine, self.batch.request);
        let without_eos = generated - usize::from(finish == Finish::Eos);
        let length = if self.batch.choices.length == Length::WithPromptWithoutEos {
            self.prompt.len() + without_eos
        } else if engine.has(&LENGTH_PENALTY_COUNTS_PROMPT) {
            self.prompt.len() + generated
        } else if engine.has(&LONGER_PROMPT_COUNTS_AS_GENERATED) {
            self.prompt.len() + generated - request.prompts.iter().map(Vec::len).min().unwrap_or(0)
        } else if engine.has(&LENGTH_LEAVES_OUT_THE_EOS) {
            without_eos.max(1)
        } else if engine.has(&LENGTH_TABLE_ENDS_AT_64) {
            generated.min(64)
        } else {
            generated
        };
        (length as f64).powf(request.length_penalty)
    }

    pub(crate) fn score(&self, sum: f32, generated: usize, finish: Finish) -> f32 {
        let engine = self.batch.engine;
        engine.narrowed(
            Stage::BeamScore,
            engine.as_sum((f64::from(sum) / self.divisor(generated, finish)) as f32),
        )
    }

    pub(crate) fn admit(&mut self, tokens: Vec<Token>, sum: f32, finish: Finish) {
        let engine = self.batch.engine;
        let room = if engine.has(&POOL_HOLDS_64) { self.batch.width.min(64) } else { self.batch.width };
        if self.entries.len() == room && engine.has(&FULL_POOL_ADMITS_NOBODY) {
            return;
        }
        let entry = Finished { score: self.score(sum, tokens.len(), finish), tokens, sum, finish };
        let yields_to_equals = engine.habits.ties == Ties::LowestIndex;
        let rank = self.entries.partition_point(|held| {
            held.score > entry.score || (held.score == entry.score && yields_to_equals)
        });
        self.entries.insert(rank, entry);
        self.entries.truncate(room);
    }

    /// Cuts the finished sequences and the candidates together to the best k sums.
    pub(crate) fn share_slots_with(&mut self, ranked: &mut Vec<Candidate>) {
        let mut sums: Vec<(f32, Option<usize>)> =
            self.entries.iter().zip(0..).map(|(entry, rank)| (entry.sum, Some(rank))).collect();
        sums.extend(ranked.iter().take(self.batch.width).map(|candidate| (candidate.key, None)));
        sums.sort_by(|left, right| right.0.total_cmp(&left.0));
        sums.truncate(self.batch.width);
        let mut kept: Vec<usize> = sums.iter().filter_map(|(_, rank)| *rank).collect();
        kept.sort_unstable();
        ranked.truncate(sums.len() - kept.len());
        self.entries = kept.into_iter().map(|rank| self.entries[rank].clone()).collect();
    }

    pub(super) fn last_tokens_at_the_cap(&self) -> impl Iterator<Item = Token> {
        self.entries
            .iter()
            .filter(|it| it.finish == Finish::Length)
            .filter_map(|it| it.tokens.last().copied())
    }

    pub(super) fn take(&mut self) -> Vec<Finished> {
        std::mem::take(&mut self.entries)
    }

    /// Adds the sequences of another group, beyond its own room.
    pub(super) fn absorb(&mut self, entries: Vec<Finished>) {
        self.entries.extend(entries);
        self.entries.sort_by(|left, right| right.score.total_cmp(&left.score));
    }

    pub(crate) fn outputs(&self) -> Vec<Output> {
        let (engine, request) = (self.batch.engine, self.batch.request);
        let mut entries = Vec::from_iter(self.entries.iter().take(request.returned()).cloned());
        if engine.has(&RESULT_IS_SORTED_BY_SUM) {
            entries.sort_by(|left, right| right.sum.total_cmp(&left.sum));
        }
        if engine.has(&SCORES_TAKE_THE_LONGEST_LENGTH) {
            let longest = entries.iter().map(|entry| entry.tokens.len()).max().unwrap_or(0);
            entries.iter_mut().for_each(|entry| entry.score = self.score(entry.sum, longest, entry.finish));
        }
        if let Some(last) = entries.last().filter(|_| engine.has(&SHORT_LIST_REPEATS_A_SEQUENCE)) {
            entries.resize(request.returned(), last.clone());
        }
        if self.batch.choices.short_list == ShortList::Filler || engine.has(&FILLER_IS_UNDECLARED) {
            let (tokens, score) = (vec![request.pad.unwrap_or(0)], self.score(FILLER_SUM, 1, Finish::Length));
            let real = entries.len();
            entries.resize(
                request.returned(),
                Finished { tokens, sum: FILLER_SUM, score, finish: Finish::Length },
            );
            entries.rotate_left(real * engine.one_if(&FILLER_COMES_FIRST));
        }
        let output = |entry: Finished| {
            let score = if self.batch.choices.score == Score::Sum { entry.sum } else { entry.score };
            Output::new(entry.tokens, Some(score), Some(entry.finish))
        };
        entries.into_iter().map(output).collect()
    }
}
