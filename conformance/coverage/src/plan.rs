//! The points that a request is drawn to have.

use logitmus_fixtures::generate::words::Words;
use logitmus_protocol::request::Op;

use crate::model::{CONSTRAINTS, Class, Model, SIZES, Set, members};

const HISTORY: &[&str] = &["repetition_penalty", "frequency_penalty", "presence_penalty", "no_repeat_ngram"];
const TEXT: &[&str] = &["regex", "grammar", "stop_strings", "text"];
const CUTS: &[&str] = &["top_k", "top_p", "min_p", "typical_p"];
const DRAWN: &[&str] = &["draws", "seed"];

/// A point can count only beside one of these.
pub(crate) fn companions(op: Op, point: &str) -> &'static [&'static str] {
    match (op, point) {
        (_, "constraint" | "buried-ids") => &CONSTRAINTS[..5],
        (Op::DraftTree | Op::Matcher, _) => CONSTRAINTS,
        (_, "prompt-as-history" | "distant-history") => HISTORY,
        (Op::Process | Op::Sample, "unequal_batch") => HISTORY,
        (_, "processor-twice" | "row_processors" | "penalty_window") => &HISTORY[..3],
        (_, "split-character" | "long-token" | "twin-tokens" | "zero-byte" | "white-space") => TEXT,
        (_, "cut-first") => CUTS,
        (_, "min_keep") => &CUTS[1..],
        (_, "long-phrase") => &["stop_sequences", "stop_strings", "bad_words"],
        (_, "count" | "draft_probs") => DRAWN,
        (_, "seed") => &["count"],
        (Op::Generate | Op::Verify | Op::Sample, "temperature") => DRAWN,
        (Op::Generate | Op::Verify, _) if CUTS.contains(&point) => DRAWN,
        (_, "finished-beam" | "eviction" | "ends-at-cap") => &["eos", "stop_sequences", "stop_strings"],
        (Op::Verify, "ends-inside-block") => &["eos"],
        _ => &[],
    }
}

#[derive(Clone)]
pub struct Plan<'a> {
    pub(crate) model: &'a Model,
    pub(crate) points: Set,
    /// Sizes vary, up to their thresholds, and need not be so small that a file holds the request well.
    pub(crate) is_loose: bool,
    pub(crate) has_idle_draws: bool,
    /// The only widths that the engine takes, if it lists any.
    pub(crate) widths: &'a [usize],
}

impl<'a> Plan<'a> {
    pub(crate) fn new(model: &'a Model, points: Set) -> Self {
        Self { model, points: model.closure(points), is_loose: false, has_idle_draws: false, widths: &[] }
    }

    /// A few points at random, and one time in eight a size.
    pub fn random(model: &'a Model, widths: &'a [usize], may_be_large: bool, words: &mut Words) -> Self {
        let mut plan = Self { is_loose: true, widths, ..Self::new(model, 0) };
        let counts = [
            (Class::Size, (may_be_large && words.one_in(8)).into()),
            (Class::Feature, words.pick(&[0, 1, 1, 2, 2, 3, 3, 4, 6])),
            (Class::Value, words.pick(&[0, 0, 1, 2])),
            (Class::Shape, words.pick(&[0, 0, 1, 2])),
        ];
        for (class, count) in counts {
            (0..count).for_each(|_| plan.add_one_of(model.of_class(class), words));
        }
        if !words.one_in(4) {
            plan.add_one_of(model.set(&["eos"]), words);
        }
        plan.complete(words);
        plan
    }

    pub(crate) fn options(&self, among: Set) -> Vec<usize> {
        members(among & !self.points).filter(|index| self.model.allows(self.points | 1 << index)).collect()
    }

    pub(crate) fn add_one_of(&mut self, among: Set, words: &mut Words) {
        let options = self.options(among);
        if !options.is_empty() {
            self.points |= self.model.closure(1 << words.pick(&options));
        }
    }

    /// Adds what its points cannot count without.
    pub(crate) fn complete(&mut self, words: &mut Words) {
        let mut seen = 0;
        while let Some(name) =
            self.model.names(self.points & !seen).first().copied().or((seen == 0).then_some(""))
        {
            let mut companions = self.model.set(companions(self.model.op, name));
            // A seed needs many repeats, which a large request cannot afford.
            if self.points & self.model.of_class(Class::Size) != 0 && !self.has("seed") {
                companions &= !self.model.set(&["seed"]);
            }
            // Draws do not count beside a cut that leaves one token, but the cut does not count without them.
            if companions & self.model.set(DRAWN) != 0
                && self.options(companions).is_empty()
                && self.points & companions == 0
            {
                self.has_idle_draws = true;
            } else if self.points & companions == 0 {
                self.add_one_of(companions, words);
            }
            seen |= self.model.set(&[name]) | 1 << (Set::BITS - 1);
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        members(self.points).any(|index| self.model.points[index].name == name)
            || self.has_idle_draws && name == "draws"
    }

    pub(crate) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// The number that a size of the plan must exceed. None if it lacks that size.
    pub(crate) fn size(&self, name: &str, words: &mut Words) -> Option<usize> {
        let &(_, threshold, _) = SIZES.iter().find(|size| size.0 == name && self.has(name))?;
        let halvings = if self.is_loose { words.below(threshold.ilog2() as usize - 2) } else { 0 };
        Some(threshold >> halvings)
    }
}
