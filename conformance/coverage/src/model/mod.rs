//! The model of coverage: for each operation, the points that a case can have, and which of them can meet.

mod apart;
mod edges;
mod features;
mod sizes;

use logitmus_analysis::features::Feature;
use logitmus_protocol::request::Op;
use logitmus_protocol::{Profile, Request, Rule};

use crate::view::View;

pub(crate) use edges::LEVELS;
pub(crate) use features::CONSTRAINTS;
pub(crate) use sizes::{DISTANT, Reach, SIZES};

/// Some points of one model, a bit for each.
pub(crate) type Set = u128;

pub(crate) fn members(set: Set) -> impl Iterator<Item = usize> {
    let rest = |set: &Set| Some(set & (set - 1)).filter(|rest| *rest != 0);
    std::iter::successors(Some(set).filter(|set| *set != 0), rest).map(|set| set.trailing_zeros() as usize)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A setting, or something that happens.
    Feature,
    /// A setting at or near an end of its range.
    Value,
    /// A special form of the input.
    Shape,
    Size,
}

/// How to tell that a request has a point, given that it has the points which that one needs.
#[derive(Clone, Copy)]
pub(crate) enum Test {
    /// The answer changes when the feature is taken away.
    Without(Feature),
    /// The request that this gives has another answer.
    Beside(fn(&View) -> Option<Request>),
    /// The answer changes under this choice.
    Under(fn(&mut Profile)),
    /// A claim of that name holds.
    Event(&'static str),
    Is(fn(&View) -> bool),
    /// A processor of the kind that it needs has a number in this range.
    Within(f64, f64),
    /// One of these points is had.
    AnyOf(&'static [&'static str]),
}

#[derive(Clone)]
pub struct Point {
    pub name: &'static str,
    pub class: Class,
    pub(crate) test: Test,
    ops: &'static [Op],
    needs: Vec<&'static str>,
    /// Where only a few points can bear on it, those.
    meets_only: Option<&'static [&'static str]>,
    /// It acts on a few tokens, so in a long output it counts only if it acts late.
    pub(crate) is_local: bool,
    pub(crate) rules: Vec<Rule>,
}

impl Point {
    fn new(name: &'static str, class: Class, ops: &'static [Op], test: Test) -> Self {
        Self {
            name,
            class,
            test,
            ops,
            needs: Vec::new(),
            meets_only: None,
            is_local: false,
            rules: Vec::new(),
        }
    }

    fn needs(mut self, name: &'static str) -> Self {
        self.needs.push(name);
        self
    }

    fn meets_only(self, names: &'static [&'static str]) -> Self {
        Self { meets_only: Some(names), ..self }
    }

    fn local(self) -> Self {
        Self { is_local: true, ..self }
    }

    fn cites(self, rules: &[Rule]) -> Self {
        Self { rules: rules.into(), ..self }
    }

    /// The point that it is a value of.
    pub(crate) fn parent(&self) -> &'static str {
        self.needs[0]
    }
}

/// The points of one operation. Each comes after those that it needs.
pub struct Model {
    pub op: Op,
    pub points: Vec<Point>,
    /// For each point, itself and all that it needs.
    closures: Vec<Set>,
    /// For each point, those with which it cannot be in one request.
    clashes: Vec<Set>,
    /// For each point, those with which it can be, though neither then bears on the other or changes the answer.
    strangers: Vec<Set>,
}

impl Model {
    pub fn of(op: Op) -> Self {
        let mut points = Vec::<Point>::new();
        for point in [features::all(), edges::values(), edges::shapes(), sizes::all()].concat() {
            let is_known = |name: &&str| points.iter().any(|known| known.name == *name);
            if point.ops.contains(&op) && point.needs.iter().all(is_known) {
                points.push(point);
            }
        }
        assert!(points.len() <= Set::BITS as usize);
        let none = vec![0; points.len()];
        let mut model = Self { op, points, closures: Vec::new(), clashes: none.clone(), strangers: none };
        for index in 0..model.points.len() {
            let closure = model.closure(model.set(&model.points[index].needs)) | 1 << index;
            model.closures.push(closure);
            if let Some(names) = model.points[index].meets_only {
                let related = |other: &usize| model.set(names) >> other & 1 == 1;
                let others =
                    (0..model.points.len()).filter(|other| !related(other)).fold(0, |set, it| set | 1 << it);
                model.strangers[index] |= others;
            }
        }
        apart::enter(&mut model);
        model
    }

    /// Those of these points that the operation has.
    pub(crate) fn set(&self, names: &[&str]) -> Set {
        self.those(|point| names.contains(&point.name))
    }

    pub(crate) fn those(&self, test: impl Fn(&Point) -> bool) -> Set {
        self.points
            .iter()
            .enumerate()
            .filter(|(_, point)| test(point))
            .fold(0, |set, (index, _)| set | 1 << index)
    }

    pub(crate) fn of_class(&self, class: Class) -> Set {
        self.those(|point| point.class == class)
    }

    pub(crate) fn names(&self, set: Set) -> Vec<&'static str> {
        members(set).map(|index| self.points[index].name).collect()
    }

    pub(crate) fn closure(&self, set: Set) -> Set {
        members(set).fold(0, |all, index| all | self.closures[index])
    }

    /// Whether one request can have all these points.
    pub(crate) fn allows(&self, set: Set) -> bool {
        let set = self.closure(set);
        members(set).all(|index| self.clashes[index] & set == 0)
    }

    /// Whether these points should meet in some case: they can, each bears on the others, and none implies another.
    pub(crate) fn crosses(&self, set: Set) -> bool {
        let is_apart =
            |index: usize| (self.closures[index] | self.strangers[index]) & set & !(1 << index) == 0;
        self.allows(set) && members(set).all(is_apart)
    }
}
