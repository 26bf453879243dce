//! Searches for cases that meet the goals which a tally lacks.

use logitmus_analysis::features::{self, Feature};
use logitmus_fixtures::Case;
use logitmus_fixtures::generate::enlarged::Enlarged;
use logitmus_fixtures::generate::words::Words;
use logitmus_protocol::request::Op;

use crate::model::{Class, Set, Test, members};
use crate::reading::Reading;
use crate::{Goal, Kind, Plan, Tally, draw, fair};

/// An engine that lacks one feature of a case is tested on none, so a case has no more points than this.
const MOST_POINTS: u32 = 13;
/// How many more requests are drawn after the first that meets a goal, for one that meets more.
const RIVALS: usize = 250;
/// These sizes cannot wait until a request is chosen. Such a request counts as many small ones, the first two most.
const DRAWN_AT_SIZE: &[&str] = &[
    "long-output",
    "long-search",
    "long-prompt",
    "distant-history",
    "long-phrase",
    "wide-beam",
    "long-draft",
    "large-tree",
    "deep-tree",
    "long-prefix",
    "long-rollback",
];
/// How many requests are made whole for one goal.
const MOST_TRIED: usize = 8;

struct Candidate {
    drawn: Enlarged,
    counting: Set,
    met: Vec<Goal>,
}

/// For each gap in turn, a case that closes it, if one is found in so many attempts. It is entered in the tally.
pub fn fill(tally: &mut Tally, attempts: usize, seed: u32) -> impl Iterator<Item = (Goal, Option<Case>)> {
    let (mut goals, mut words) = (tally.missing(), Words::new(seed));
    words.shuffle(&mut goals);
    goals.sort_by_key(|goal| goal.kind);
    goals.into_iter().filter_map(move |goal| {
        let found = (!tally.goals[&goal]).then(|| search(tally, goal, attempts, &mut words))?;
        let Some((mut case, met)) = found else { return Some((goal, None)) };
        if goal.kind == Kind::Alone {
            case.id += ".alone";
        }
        tally.meet(&met);
        Some((goal, Some(case)))
    })
}

/// Candidates are weighed while they are small. Only the best are made whole, which takes far longer.
fn search(tally: &Tally, goal: Goal, attempts: usize, words: &mut Words) -> Option<(Case, Vec<Goal>)> {
    let has = |names| goal.points & tally.model.set(names) != 0;
    let cost = if has(&DRAWN_AT_SIZE[..2]) {
        64
    } else if has(DRAWN_AT_SIZE) {
        12
    } else {
        1
    };
    let (mut spent, mut tried) = (0, 0);
    while spent < attempts && tried < MOST_TRIED {
        let (mut found, mut end) = (Vec::<Candidate>::new(), attempts);
        while spent < end {
            spent += cost;
            // Most often, a variation on the best so far.
            let base = found.last().filter(|_| !words.one_in(4)).map_or(goal.points, |best| best.counting);
            let least = found.last().map_or(0, |best| best.met.len());
            let drawn = draw(&plan(tally, goal, base, words), words);
            found.extend(drawn.and_then(|drawn| weigh(tally, goal, drawn, least)));
            if least == 0 && !found.is_empty() {
                end = spent + if goal.kind == Kind::Alone { 0 } else { RIVALS };
            }
        }
        for Candidate { drawn, .. } in found.into_iter().rev().take(3) {
            tried += 1;
            if let Some(case) = confirm(tally, goal, drawn) {
                return Some(case);
            }
        }
    }
    None
}

fn confirm(tally: &Tally, goal: Goal, drawn: Enlarged) -> Option<(Case, Vec<Goal>)> {
    let request = drawn.whole();
    let reading = Reading::of(&tally.model, &request, goal.points)?;
    let met = Some(tally.met_by(&reading)).filter(|met| met.contains(&goal))?;
    // Repeated rows have the same close calls.
    let forces = fair::close_calls(&Enlarged { batch: None, ..drawn.clone() }.whole())?;
    Some((fair::case(&tally.model, drawn, goal.points, reading.all(), &forces)?, met))
}

/// The goal's points, most of `base`, and some others that would meet many more goals.
fn plan<'a>(tally: &'a Tally, goal: Goal, base: Set, words: &mut Words) -> Plan<'a> {
    let model = &tally.model;
    let kept = members(base).filter(|_| !words.one_in(8)).fold(goal.points, |set, index| set | 1 << index);
    let mut plan = Plan::new(model, if model.allows(kept) { kept } else { goal.points });
    plan.complete(words);
    // Each of these multiplies the work of a large case.
    let costly =
        model.set(&["seed", "beam-sampling", "count", "unequal_batch", "row_constraints", "row_processors"]);
    let among = (model.of_class(Class::Feature) & if goal.kind == Kind::AtSize { !costly } else { Set::MAX })
        | match goal.kind {
            Kind::Alone | Kind::AtSize | Kind::Triple | Kind::Features => 0,
            Kind::AtEdge | Kind::Edges => model.of_class(Class::Value) | model.of_class(Class::Shape),
        };
    let added = if base == goal.points { words.within(0, 6) } else { words.within(1, 3) };
    for _ in 0..if goal.kind == Kind::Alone { 0 } else { added } {
        let options = plan.options(among);
        let with = |index: usize| model.closure(plan.points | 1 << index);
        let best = words.distinct(&options, 8).into_iter().max_by_key(|&it| tally.promise(with(it)));
        plan.points = best.map(with).filter(|it| it.count_ones() <= MOST_POINTS).unwrap_or(plan.points);
    }
    plan.complete(words);
    plan
}

/// Reads a request, after taking out the features that do not count in it. None unless it meets the goal, and more
/// than `least` in all.
fn weigh(tally: &Tally, goal: Goal, mut drawn: Enlarged, least: usize) -> Option<Candidate> {
    let model = &tally.model;
    // Only a longer prompt changes the course of a request, so the other enlargements can wait.
    let small = |drawn: &Enlarged| Enlarged { vocabulary: None, batch: None, ..drawn.clone() }.whole();
    let waiting = goal.points & model.of_class(Class::Size) & !model.set(DRAWN_AT_SIZE);
    let read = |drawn: &Enlarged| {
        let mut reading = Reading::of(model, &small(drawn), goal.points & !waiting)?;
        reading.sizes.extend(members(waiting).map(|size| (size, reading.counting)));
        let met = tally.met_by(&reading);
        (met.len() > least && met.contains(&goal)).then_some((reading, met))
    };
    let (mut reading, mut met) = read(&drawn)?;
    let before = drawn.request.clone();
    for index in members(reading.set & !reading.counting) {
        match model.points[index].test {
            // These show only beside a setting that has no effect.
            Test::Without(Feature::MinNewTokens)
                if reading.counting & model.set(&["minimum-without-eos"]) != 0 => {}
            Test::Without(Feature::Processor(_)) if goal.points & model.set(&["cut-first"]) != 0 => {}
            Test::Without(Feature::Heuristic | Feature::UnequalPrompts | Feature::Eos) => {}
            Test::Without(feature) => features::remove(&mut drawn.request, feature),
            _ => {}
        }
    }
    if drawn.request != before {
        draw::tidy(&mut drawn.request);
        (reading, met) = read(&drawn)?;
    }
    if goal.points & model.set(&DRAWN_AT_SIZE[..1]) == 0 {
        fair::close_calls(&small(&drawn))?;
    }
    // A search over a large vocabulary needs a wider margin.
    if drawn.vocabulary.is_some_and(|spread| spread.size > 8192) && model.op == Op::BeamSearch {
        fair::first_close_step(&drawn.request, 0.2).is_none().then_some(())?;
    }
    Some(Candidate { drawn, counting: reading.all(), met })
}
