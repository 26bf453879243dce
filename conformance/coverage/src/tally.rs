//! The combinations that a model asks for, and which of them some cases have.

use std::collections::BTreeMap;

use logitmus_fixtures::Case;
use logitmus_protocol::request::Op;
use rayon::prelude::*;

use crate::model::{Class, Model, Set, members};
use crate::plan::companions;
use crate::reading::Reading;

/// In the order in which cases are made for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A feature with nothing else but what it needs, so that no other bug hides one in it.
    Alone,
    /// Two features and a parent switch, a finished beam, a rejection or a constraint.
    Triple,
    /// Two features, in a request of no special shape.
    Features,
    /// A value or a shape, and a feature.
    AtEdge,
    /// Two of values and shapes.
    Edges,
    /// A feature at a size. Many engines decline a large case, so it meets no other goal.
    AtSize,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Alone, Self::Features, Self::AtEdge, Self::AtSize, Self::Triple, Self::Edges];

    pub fn title(self) -> &'static str {
        match self {
            Self::Alone => "alone",
            Self::Features => "two features",
            Self::AtEdge => "at an edge",
            Self::AtSize => "at a size",
            Self::Triple => "triples",
            Self::Edges => "two edges",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Goal {
    pub kind: Kind,
    pub(crate) points: Set,
}

/// What makes a triple. In `generate`, a constraint does so only beside a draft.
const ANCHORS: &[&str] = &["parent-switch", "finished-beam", "draft-rejected", "rejected", "constraint"];
const DRAFTS: &[&str] = &["draft-accepted", "draft-rejected", "bonus-after-all", "ends-inside-block"];
/// Most engines decline a request that has one of these, so it meets only the goals that have one too.
const UNCOMMON: &[&str] = &[
    "typical_p",
    "min_keep",
    "penalty_window",
    "ignore_eos",
    "diversity_rate",
    "diversity_penalty",
    "beam-sampling",
    "row_constraints",
    "draft_probs",
    "fill",
];
/// These let other features show, or are set in every request.
const ENABLING: &[&str] = &["draws", "heuristic", "eos"];

pub struct Tally {
    pub model: Model,
    /// Whether each is met.
    pub(crate) goals: BTreeMap<Goal, bool>,
    classes: [Set; 3],
    anchors: Set,
    uncommon: Set,
}

impl Tally {
    /// With no goal met.
    pub fn new(op: Op) -> Self {
        let model = Model::of(op);
        let classes = [Class::Feature, Class::Shape, Class::Size].map(|class| model.of_class(class));
        let mut tally = Self {
            anchors: model.set(ANCHORS),
            uncommon: model.set(UNCOMMON),
            model,
            goals: BTreeMap::new(),
            classes,
        };
        let (model, any_kind) = (&tally.model, tally.model.set(&["constraint"]));
        let all = model.those(|_| true);
        let is_asked = |goal: &Goal| match goal.kind {
            Kind::Triple if op == Op::Generate => goal.points & model.set(DRAFTS) != 0,
            Kind::Triple => true,
            _ => goal.points & any_kind == 0,
        };
        let alone = members(classes[0]).map(|index| Goal { kind: Kind::Alone, points: 1 << index });
        let goals = alone.chain(tally.pairs(all, all)).chain(tally.triples(all));
        tally.goals = goals
            .filter(|goal| is_asked(goal) && model.crosses(goal.points))
            .map(|goal| (goal, false))
            .collect();
        tally
    }

    /// For each operation, the goals that these cases meet without `--scale`.
    pub fn of(cases: &[Case]) -> Vec<Self> {
        let ops = logitmus_protocol::Request::OPS.iter().filter_map(|name| Op::named(name));
        let mut tallies = Vec::from_iter(ops.map(Self::new));
        let met = Vec::from_par_iter(cases.par_iter().filter(|case| !case.scale).filter_map(|case| {
            let request = case.request();
            let place = tallies.iter().position(|tally| tally.model.op == request.operation())?;
            Some((place, tallies[place].met_by(&Reading::of(&tallies[place].model, &request, 0)?)))
        }));
        met.into_iter().for_each(|(place, goals)| tallies[place].meet(&goals));
        tallies
    }

    /// How many goals of a kind are met, and how many there are.
    pub fn count(&self, kind: Kind) -> (usize, usize) {
        let of_kind = || self.goals.iter().filter(|(goal, _)| goal.kind == kind);
        (of_kind().filter(|(_, is_met)| **is_met).count(), of_kind().count())
    }

    pub fn missing(&self) -> Vec<Goal> {
        self.goals.iter().filter(|(_, is_met)| !**is_met).map(|(goal, _)| *goal).collect()
    }

    pub fn names(&self, goal: Goal) -> Vec<&'static str> {
        self.model.names(goal.points)
    }

    pub(crate) fn meet(&mut self, goals: &[Goal]) {
        self.goals.extend(goals.iter().map(|&goal| (goal, true)));
    }

    /// The goals, not met so far, that a request meets.
    pub(crate) fn met_by(&self, reading: &Reading) -> Vec<Goal> {
        let (counting, [features, shapes, _]) = (reading.counting, self.classes);
        let is_plain = counting & shapes == 0;
        let small = if reading.sizes.is_empty() { counting } else { 0 };
        let mut goals = Vec::from_iter(self.pairs(small, small).chain(self.triples(small)));
        goals.retain(|goal| is_plain || goal.kind != Kind::Features);
        goals.extend(reading.sizes.iter().flat_map(|&(size, there)| self.pairs(1 << size, there)));
        if is_plain && reading.sizes.is_empty() && counting & !features == 0 {
            let is_alone = |&index: &usize| reading.set & !self.beside_one(index) == 0;
            goals.extend(
                members(counting).filter(is_alone).map(|it| Goal { kind: Kind::Alone, points: 1 << it }),
            );
        }
        let uncommon = reading.set & self.uncommon;
        goals.retain(|goal| uncommon == 0 || self.model.closure(goal.points) & self.uncommon != 0);
        goals.retain(|goal| self.goals.get(goal) == Some(&false));
        goals
    }

    /// The goals, not met so far, that a request would meet if all these points counted in it.
    pub(crate) fn promise(&self, points: Set) -> usize {
        let sizes = points & self.classes[2];
        let counting = points & !sizes;
        let reading =
            Reading { counting, set: points, sizes: members(sizes).map(|it| (it, counting)).collect() };
        self.met_by(&reading).len()
    }

    /// The features that a request may set, for one of them to be alone.
    fn beside_one(&self, index: usize) -> Set {
        let own = self.model.closure(1 << index);
        let companions = self.model.names(own).into_iter().flat_map(|name| companions(self.model.op, name));
        own | self.model.set(ENABLING) | self.model.set(&Vec::from_iter(companions.copied()))
    }

    fn pairs(&self, left: Set, right: Set) -> impl Iterator<Item = Goal> {
        let [features, _, sizes] = self.classes;
        let pairs = members(left).flat_map(move |first| {
            let is_new =
                move |&second: &usize| second != first && (left >> second & 1 == 0 || second > first);
            members(right).filter(is_new).map(move |second| 1 << first | 1 << second)
        });
        pairs.map(move |points: Set| {
            let kind = match ((points & features).count_ones(), points & sizes != 0) {
                (2, _) => Kind::Features,
                (1, true) => Kind::AtSize,
                (1, false) => Kind::AtEdge,
                _ => Kind::Edges,
            };
            Goal { kind, points }
        })
    }

    fn triples(&self, points: Set) -> impl Iterator<Item = Goal> {
        let (features, anchors) = (points & self.classes[0], points & self.anchors);
        members(anchors).flat_map(move |anchor| {
            // A triple with two anchors is given once, by its first.
            let others = features & !(anchors & ((2 << anchor) - 1));
            self.pairs(others, others)
                .map(move |pair| Goal { kind: Kind::Triple, points: pair.points | 1 << anchor })
        })
    }
}
