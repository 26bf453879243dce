//! Which beams may be live after a step, and which must be, however its close calls go.

use logitmus_oracle::beam::ties::Standing;
use logitmus_oracle::beam::{Beam, Rules};
use logitmus_protocol::Token;
use logitmus_protocol::profile::AtCap;
use logitmus_protocol::reply::Finish;

/// A beam that is live in some conforming search.
pub struct Held {
    pub beam: Beam,
    /// It is live in every one.
    pub is_sure: bool,
}

#[derive(Clone, Copy)]
pub struct Candidate {
    /// The index of its beam among those held.
    pub parent: usize,
    pub token: Token,
    pub standing: Standing,
    pub finish: Option<Finish>,
    /// Every search has it.
    pub is_sure: bool,
}

impl Held {
    pub fn root(rules: &Rules) -> Self {
        Self { beam: rules.root(), is_sure: true }
    }

    /// Its candidates, given its index and its values.
    pub fn candidates(
        &self,
        rules: &Rules,
        prompt: &[Token],
        parent: usize,
        values: Vec<f32>,
    ) -> Vec<Candidate> {
        let (history, steps) = ([prompt, &self.beam.tokens].concat(), self.beam.tokens.len() + 1);
        let is_capped = steps == rules.settings.max_new_tokens && rules.choices.at_cap == AtCap::Candidates;
        let candidate = |(token, value): (Token, f32)| Candidate {
            parent,
            token,
            standing: Standing::of_sum(self.beam.sum + value, steps),
            finish: rules
                .stop_rules
                .finish(&history, prompt.len(), token)
                .or(is_capped.then_some(Finish::Length)),
            is_sure: self.is_sure,
        };
        (0..).zip(values).filter(|(_, value)| value.is_finite()).map(candidate).collect()
    }
}

impl Candidate {
    /// Neither EOS nor a stop rule ends it.
    pub fn is_ordinary(&self) -> bool {
        matches!(self.finish, None | Some(Finish::Length))
    }

    pub fn held(&self, rules: &Rules, parents: &[Held], is_sure: bool) -> Held {
        Held {
            beam: rules.child(&parents[self.parent].beam, self.parent, self.token, self.standing.value),
            is_sure,
        }
    }
}

/// Candidates, best first, with the counts that bound a rank.
pub struct Ranking<'a> {
    pub all: Vec<Candidate>,
    /// Whether one standing is ahead of another by more than any rounding.
    beats: &'a dyn Fn(Standing, Standing) -> bool,
}

impl<'a> Ranking<'a> {
    pub fn new(mut all: Vec<Candidate>, beats: &'a dyn Fn(Standing, Standing) -> bool) -> Self {
        all.sort_unstable_by(|left, right| right.standing.value.total_cmp(&left.standing.value));
        Self { all, beats }
    }

    /// The standing of the `rank`-th best that `counts`.
    fn nth(&self, rank: usize, counts: impl Fn(&Candidate) -> bool) -> Option<Standing> {
        self.all.iter().filter(|it| counts(it)).nth(rank - 1).map(|it| it.standing)
    }

    /// Tells whether a candidate is among the first `places` that `count`, whatever the rounding.
    pub fn surely_within(
        &self,
        places: usize,
        counts: fn(&Candidate) -> bool,
    ) -> impl Fn(&Candidate) -> bool {
        let first_out = self.nth(places.saturating_add(1), counts);
        move |it| first_out.is_none_or(|first_out| (self.beats)(it.standing, first_out))
    }

    /// Tells whether `places` of those that `count` are ahead of a candidate, whatever the rounding.
    pub fn surely_beyond(
        &self,
        places: usize,
        counts: fn(&Candidate) -> bool,
    ) -> impl Fn(&Candidate) -> bool {
        let last_in = self.nth(places, counts);
        move |it| last_in.is_some_and(|last_in| (self.beats)(last_in, it.standing))
    }

    /// Tells whether every search of this width has enough better candidates to fill its beams.
    pub fn cannot_live(&self, width: usize) -> impl Fn(&Candidate) -> bool {
        self.surely_beyond(width, |it| it.is_sure && it.is_ordinary())
    }

    /// Tells whether a candidate that goes on is kept by every search that looks at `considered` or more.
    pub fn must_live(&self, width: usize, considered: usize) -> impl Fn(&Candidate) -> bool {
        let is_considered = self.surely_within(considered, |_| true);
        let has_a_slot = self.surely_within(width, |it| it.finish.is_none());
        move |it| it.is_sure && is_considered(it) && has_a_slot(it)
    }
}
