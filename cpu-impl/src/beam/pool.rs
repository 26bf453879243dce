//! The finished sequences of one prompt.

use std::cmp::Ordering;

use logitmus_protocol::Token;
use logitmus_protocol::reply::Finish;

use super::shortlist::Candidate;

#[derive(Debug)]
pub(super) struct Finished {
    pub tokens: Vec<Token>,
    pub sum: f32,
    pub score: f32,
    pub finish: Finish,
    /// Its place before a sort. The standard stable sort allocates.
    place: usize,
}

/// The best k by score. Of equal scores, the earlier entry wins.
#[derive(Debug)]
pub(super) struct Pool {
    pub entries: Vec<Finished>,
    /// Room for the tokens of each entry that the pool lacks.
    spare: Vec<Vec<Token>>,
}

impl Pool {
    pub(crate) fn new(width: usize, max_new_tokens: usize) -> Self {
        let spare = (0..width).map(|_| Vec::with_capacity(max_new_tokens)).collect();
        Self { entries: Vec::with_capacity(width), spare }
    }

    pub(crate) fn truncate(&mut self, count: usize) {
        self.spare.extend(self.entries.drain(count..).map(|entry| entry.tokens));
    }

    /// The last score of a full pool.
    pub(crate) fn worst(&self) -> Option<f32> {
        self.entries.last().filter(|_| self.spare.is_empty()).map(|entry| entry.score)
    }

    /// Offers the sequence of `tokens` and then `last`.
    pub(crate) fn admit(
        &mut self,
        tokens: &[Token],
        last: Option<Token>,
        sum: f32,
        score: f32,
        finish: Finish,
    ) {
        match self.worst() {
            Some(worst) if worst >= score => return,
            Some(_) => self.truncate(self.entries.len() - 1),
            None => {}
        }
        let mut room = self.spare.pop().unwrap_or_default();
        room.clear();
        room.extend_from_slice(tokens);
        room.extend(last);
        let place = self.entries.partition_point(|entry| entry.score >= score);
        self.entries.insert(place, Finished { tokens: room, sum, score, finish, place });
    }

    /// Where a finished beam keeps its slot: keeps the best `width` by S of the entries and the ranked
    /// candidates together, and says how many of those are candidates. Of equal sums, an entry comes first.
    pub(crate) fn share_slots(&mut self, candidates: &[Candidate], width: usize) -> usize {
        self.sort_by(|entry| entry.sum);
        let ahead_of =
            |entry: &Finished| candidates.partition_point(|candidate| candidate.key.sum() > entry.sum);
        let kept = self
            .entries
            .iter()
            .enumerate()
            .take_while(|(rank, entry)| rank + ahead_of(entry) < width)
            .count();
        self.truncate(kept);
        self.sort_by(|entry| entry.score);
        candidates.len().min(width - kept)
    }

    /// Highest first, and stable.
    fn sort_by(&mut self, value: impl Fn(&Finished) -> f32) {
        self.entries.iter_mut().enumerate().for_each(|(place, entry)| entry.place = place);
        self.entries.sort_unstable_by(|left, right| {
            value(right)
                .partial_cmp(&value(left))
                .unwrap_or(Ordering::Equal)
                .then(left.place.cmp(&right.place))
        });
    }
}
