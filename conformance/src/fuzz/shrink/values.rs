//! Edits that make a request's numbers plain to read.

use std::collections::BTreeSet;

use logitmus_analysis::batch::Size;
use logitmus_analysis::renumber::{mentioned, renumber};
use logitmus_analysis::{leaves, walk};
use logitmus_protocol::request::{Parameter, Part};
use logitmus_protocol::{Profile, Real, Reply, Request};

use super::Failure;
use super::edits::{Edit, Pass, edit};

pub(crate) const PASSES: &[Pass] = &[write_rows_out, round_logits, lower_numbers];

/// A model with more logits than this is easier to read as a seed.
const MOST_WRITTEN: usize = 400;
/// How many logits are made before the unused tokens are taken out, and how many numbers are tried singly.
const MOST_MADE: usize = 1 << 18;
const MOST_NUMBERS: usize = 60;

/// Replaces a seed by the rows that the oracle or the engine reads, with or without the tokens they skip.
fn write_rows_out(failure: &Failure, profile: &Profile) -> Vec<Edit> {
    let mut request = failure.trial.request.clone();
    let (mut histories, size) = (walk::histories(&request, profile), Size::of(&request).vocab_size);
    let mut taken = BTreeSet::new();
    if let Some(Reply::Result(answer)) = &failure.outcome.reply {
        for path in walk::paths(&request, answer) {
            let known = &path[..path.iter().take_while(|&&token| (token as usize) < size).count()];
            let start = (1..known.len()).find(|&length| histories.contains(&known[..length]));
            histories
                .extend((start.unwrap_or(known.len())..known.len()).map(|length| known[..length].to_vec()));
            taken.extend(known.iter().copied());
        }
    }
    let rows = histories.len();
    let Some(model) = request.model_mut().filter(|_| (1..=MOST_MADE).contains(&(rows * size))) else {
        return Vec::new();
    };
    *model = walk::written_out(model, histories);
    model.default = model.rows[rows - 1].logits.clone();
    model.rows.pop();

    taken.extend(mentioned(&request));
    let mut narrow = request.clone();
    renumber(&mut narrow, &Vec::from_iter(taken.iter().copied()));
    let readable =
        [(request, size), (narrow, taken.len())].into_iter().filter(|(_, size)| rows * size <= MOST_WRITTEN);
    readable.map(|(written, _)| edit(move |request| request.clone_from(&written))).collect()
}

fn logit_rows(request: &mut Request) -> impl Iterator<Item = &mut Vec<Real>> {
    let parameters = request.parts_mut().into_iter().flat_map(leaves::of);
    parameters.filter_map(|parameter| if let Parameter::Logits(row) = parameter { Some(row) } else { None })
}

/// Rounds all rows at once, and then each, as coarsely as the failure allows.
fn round_logits(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let count = logit_rows(&mut failure.trial.request.clone()).count();
    let rounded = |(first, rows): (usize, usize), step: f32| {
        edit(move |request| {
            for logit in logit_rows(request).skip(first).take(rows).flatten() {
                // Adding zero turns -0 into 0.
                logit.0 = (logit.0 / step).round() * step + 0.0;
            }
        })
    };
    let groups = [(0, count)].into_iter().chain((0..count.min(MOST_NUMBERS)).map(|row| (row, 1)));
    groups.flat_map(|rows| [1.0, 0.5, 0.125].map(|step| rounded(rows, step))).collect()
}

/// A number, or a list of them, that reads better nearer to zero.
enum Number<'a> {
    Size(&'a mut usize),
    Id(&'a mut u32),
    Seed(&'a mut u32),
    Words(&'a mut [u32]),
    Draws(&'a mut [f64]),
    Logits(&'a mut [Real]),
}

impl Number<'_> {
    /// Smaller values; or for a list what is made zero: all of it at 0, and otherwise that entry, from 1.
    fn steps(&self) -> Vec<usize> {
        let below = |size: usize, near: &[usize]| {
            BTreeSet::from_iter([&[0, 1, 2], near].concat()).range(..size).copied().collect()
        };
        let nearby = |size: usize| below(size, &[size / 2, size.saturating_sub(1)]);
        let entries = |length: usize| (0..=length.min(MOST_NUMBERS)).collect();
        match self {
            Self::Size(size) => nearby(**size),
            Self::Id(id) => nearby(**id as usize),
            Self::Seed(seed) => below(**seed as usize, &[]),
            Self::Words(list) => entries(list.len()),
            Self::Draws(list) => entries(list.len()),
            Self::Logits(list) => entries(list.len()),
        }
    }

    fn lower(self, step: usize) {
        fn zero<T: Default>(list: &mut [T], step: usize) {
            let chosen = list.iter_mut().zip(1..).filter(|(_, place)| step == 0 || step == *place);
            chosen.for_each(|(entry, _)| *entry = T::default());
        }
        match self {
            Self::Size(size) => *size = step,
            Self::Id(number) | Self::Seed(number) => *number = step as u32,
            Self::Words(list) => zero(list, step),
            Self::Draws(list) => zero(list, step),
            Self::Logits(list) => zero(list, step),
        }
    }
}

/// Draws and the request's own logits are many, so they come last.
fn numbers(request: &mut Request) -> Vec<Number<'_>> {
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for part in request.parts_mut() {
        match part {
            Part::MinNewTokens(size)
            | Part::Count(size)
            | Part::NumReturn(Some(size))
            | Part::Columns(Some(size)) => first.push(Number::Size(size)),
            Part::Pad(Some(id)) => first.push(Number::Id(id)),
            Part::Masks(masks) => first.extend(masks.iter_mut().map(|mask| Number::Words(mask))),
            Part::Draft(Some(draft)) => {
                first.extend(
                    draft.model.default.parameters_mut().into_iter().flat_map(|it| numbers_of(it, false)),
                );
                first.push(Number::Size(&mut draft.length));
            }
            Part::Logits(_) | Part::LogitRows(_) | Part::Random(_) => {
                last.extend(leaves::of(part).into_iter().flat_map(|it| numbers_of(it, true)));
            }
            _ => first.extend(leaves::of(part).into_iter().flat_map(|it| numbers_of(it, false))),
        }
    }
    first.into_iter().chain(last).collect()
}

fn numbers_of(parameter: Parameter<'_>, with_logits: bool) -> Vec<Number<'_>> {
    use Parameter::*;
    match parameter {
        Length(size) | Rank(size) => vec![Number::Size(size)],
        State(state) => vec![Number::Id(state)],
        Seed(seed) => vec![Number::Seed(seed)],
        Draws(rows) => rows.iter_mut().map(|row| Number::Draws(row)).collect(),
        Logits(row) if with_logits => vec![Number::Logits(row)],
        Amount(_) | Mass(_) | Ratio(_) | Tokens(_) | Sequences(_) | TokenValues(_) | Logits(_) | Fill(_)
        | States(_) | Edges(_) | Text(_) | Gbnf(_) => Vec::new(),
    }
}

/// Moves counts, parameters, mask words and single logits towards 0 or 1.
fn lower_numbers(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let lowered = |index: usize, step: usize| {
        edit(move |request| numbers(request).into_iter().nth(index).into_iter().for_each(|it| it.lower(step)))
    };
    let mut request = failure.trial.request.clone();
    let all = numbers(&mut request).into_iter().enumerate();
    all.flat_map(|(index, it)| it.steps().into_iter().map(move |step| lowered(index, step)))
        .take(MOST_NUMBERS)
        .collect()
}
