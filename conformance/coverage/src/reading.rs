//! Which points of the model a request has.

use std::cell::OnceCell;

use logitmus_analysis::batch;
use logitmus_analysis::features::contrast;
use logitmus_fixtures::claims;
use logitmus_protocol::{Profile, Request};

use crate::model::{Class, Model, Reach, SIZES, Set, Test, members};
use crate::view::{Difference, View};

#[derive(Clone, Default)]
pub(crate) struct Reading {
    /// The points, other than sizes, that count.
    pub counting: Set,
    /// The features that it sets, whether or not they count.
    pub set: Set,
    /// Each size that it has, with the points that count at that size.
    pub sizes: Vec<(usize, Set)>,
}

struct Reader<'a> {
    model: &'a Model,
    view: View<'a>,
    events: OnceCell<Vec<&'static str>>,
    reading: Reading,
    /// For each point that counts, the latest position at which it acts.
    positions: Vec<usize>,
}

impl Reading {
    pub(crate) fn all(&self) -> Set {
        self.sizes.iter().fold(self.counting, |set, (size, _)| set | 1 << size)
    }

    /// None if the request is refused, or lacks one of the points in `wanted`. Those are tried first, which is quick.
    pub(crate) fn of(model: &Model, request: &Request, wanted: Set) -> Option<Self> {
        let (view, positions) = (View::of(request)?, vec![0; model.points.len()]);
        let mut reader = Reader { model, view, events: OnceCell::new(), reading: Self::default(), positions };
        let is_derived = model.those(|point| matches!(point.test, Test::AnyOf(_)));
        let first = model.closure(wanted) & !is_derived;
        if !members(first).all(|index| reader.read(index)) {
            return None;
        }
        (0..model.points.len())
            .filter(|index| first >> index & 1 == 0)
            .for_each(|index| _ = reader.read(index));
        let sizes = reader.reading.counting & model.of_class(Class::Size);
        reader.reading.counting &= !sizes;
        reader.reading.sizes = members(sizes).map(|size| (size, reader.at_size(size))).collect();
        Some(reader.reading)
    }
}

impl Reader<'_> {
    fn read(&mut self, index: usize) -> bool {
        let (model, view, bit) = (self.model, &self.view, 1 << index);
        let point = &model.points[index];
        let beside = |other: Option<Request>| other.map(|other| view.difference(&other, Profile::default()));
        let found = |holds: bool| holds.then_some(Some(Difference { position: 0 }));
        let lacks_a_need = model.closure(bit) & !bit & !self.reading.counting != 0;
        // The outer option says whether it is there at all.
        let outcome = match point.test {
            _ if lacks_a_need && point.class != Class::Feature => None,
            Test::Without(feature) => beside(contrast(view.request, feature)),
            Test::Beside(other) => beside(other(view)),
            Test::Under(choose) => {
                let mut profile = Profile::default();
                choose(&mut profile);
                let has_processors = view.fields.processors().next().is_some();
                has_processors.then(|| view.difference(view.request, profile)).flatten().map(Some)
            }
            Test::Event(name) => {
                found(self.events.get_or_init(|| claims::events(view.request, 0)).contains(&name))
            }
            Test::Is(test) => found(test(view)),
            Test::Within(least, most) => {
                found(view.fields.numbers(point.parent()).iter().any(|it| (least..=most).contains(it)))
            }
            Test::AnyOf(names) => found(self.reading.counting & model.set(names) != 0),
        };
        if outcome.is_some()
            && point.class == Class::Feature
            && matches!(point.test, Test::Without(_) | Test::Beside(_))
        {
            self.reading.set |= bit;
        }
        let Some(difference) = outcome.flatten().filter(|_| !lacks_a_need) else { return false };
        self.positions[index] = difference.position;
        self.reading.counting |= bit;
        true
    }

    fn at_size(&self, size: usize) -> Set {
        let (model, mut counting) = (self.model, self.reading.counting);
        // A large case has few repeats, so an engine's own draws need not meet the few tokens that a feature acts on.
        if counting & model.set(&["seed", "beam-sampling"]) != 0 {
            counting &= !model.those(|point| point.is_local);
        }
        let &(_, least, reach) =
            SIZES.iter().find(|it| it.0 == model.points[size].name).expect("it is a size");
        match reach {
            Reach::Anywhere => counting,
            Reach::LateRows => {
                let mut late = self.view.request.clone();
                batch::remove_rows(&mut late, 0..least);
                Reading::of(model, &late, 0).map_or(0, |late| late.counting & counting)
            }
            Reach::LateTokens => {
                let is_early = |&index: &usize| model.points[index].is_local && self.positions[index] < least;
                members(counting).filter(is_early).fold(counting, |set, index| set & !(1 << index))
            }
        }
    }
}
