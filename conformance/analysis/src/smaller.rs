//! A request with fewer rows, with fewer processors, or with a seed in place of its script.

use std::ops::Range;

use logitmus_protocol::request::{Logits, Processor, Random, Row, ScriptedModel};
use logitmus_protocol::{Request, known};

/// The request for some rows of a batch. None if its rows cannot be sent apart.
pub fn with_rows(request: &Request, rows: Range<usize>) -> Option<Request> {
    // An optional list is empty, and stays so.
    fn some<T: Clone>(items: &[T], rows: &Range<usize>) -> Option<Vec<T>> {
        if items.is_empty() { Some(Vec::new()) } else { items.get(rows.clone()).map(Vec::from) }
    }
    let draws = |random: &Option<Random>| match random.as_ref().map(Random::known) {
        Some(known::Random::Draws(draws)) => Some(Some(Random::Draws(some(draws, &rows)?))),
        Some(known::Random::Seed(_)) | None => Some(random.clone()),
    };
    Some(match request.known() {
        known::Request::BeamSearch(whole) => {
            let mut part = whole.clone();
            part.prompts = some(&whole.prompts, &rows)?;
            Request::BeamSearch(part)
        }
        known::Request::Generate(whole) => {
            let mut part = whole.clone();
            (part.prompts, part.random) = (some(&whole.prompts, &rows)?, draws(&whole.random)?);
            part.row_constraints = some(&whole.row_constraints, &rows)?;
            Request::Generate(part)
        }
        known::Request::Verify(whole) => {
            let mut part = whole.clone();
            (part.trees, part.random) = (some(&whole.trees, &rows)?, draws(&whole.random)?);
            part.row_processors = some(&whole.row_processors, &rows)?;
            part.row_constraints = some(&whole.row_constraints, &rows)?;
            Request::Verify(part)
        }
        known::Request::Sample(whole) => {
            let mut part = whole.clone();
            (part.logits, part.random) = (some(&whole.logits, &rows)?, draws(&whole.random)?);
            part.histories = some(&whole.histories, &rows)?;
            part.row_processors = some(&whole.row_processors, &rows)?;
            Request::Sample(part)
        }
        known::Request::Process(whole) => {
            let mut part = whole.clone();
            part.logits = match &whole.logits {
                Logits::Rows(batch) => Logits::Rows(some(batch, &rows)?),
                Logits::Positions(batch) => Logits::Positions(some(batch, &rows)?),
            };
            part.histories = some(&whole.histories, &rows)?;
            part.row_processors = some(&whole.row_processors, &rows)?;
            Request::Process(part)
        }
        known::Request::Hello(_)
        | known::Request::DraftTree(_)
        | known::Request::ApplyMask(_)
        | known::Request::Matcher(_) => return None,
    })
}

/// The shared chain, and then each row's own.
pub fn chains(request: &Request) -> impl Iterator<Item = &[Processor]> {
    let (shared, own): (&[Processor], &[Vec<Processor>]) = match request.known() {
        known::Request::BeamSearch(it) => (&it.processors, &[]),
        known::Request::Generate(it) => (&it.processors, &[]),
        known::Request::Verify(it) => (&it.processors, &it.row_processors),
        known::Request::Sample(it) => (&it.processors, &it.row_processors),
        known::Request::Process(it) => (&it.processors, &it.row_processors),
        known::Request::Hello(_)
        | known::Request::DraftTree(_)
        | known::Request::ApplyMask(_)
        | known::Request::Matcher(_) => (&[], &[]),
    };
    std::iter::once(shared).chain(own.iter().map(Vec::as_slice))
}

/// A chain without one kind. A wrapper of that kind leaves what it wraps, and a wrapper around it goes too.
pub fn without_kind(chain: &[Processor], kind: &str) -> Vec<Processor> {
    let kept = chain.iter().filter(|it| it.unwrapped().kind() != kind);
    kept.map(|it| if it.kind() == kind { it.unwrapped() } else { it }).cloned().collect()
}

/// The request with what `shorten` leaves of each chain.
pub fn with_chains(request: &Request, shorten: impl Fn(&[Processor]) -> Vec<Processor>) -> Request {
    let mut chains = chains(request).map(shorten);
    let (shared, mut own) = (chains.next().unwrap_or_default(), Vec::from_iter(chains));
    if own.iter().all(Vec::is_empty) {
        own.clear();
    }
    match request.known() {
        known::Request::BeamSearch(whole) => {
            let mut part = whole.clone();
            part.processors = shared;
            Request::BeamSearch(part)
        }
        known::Request::Generate(whole) => {
            let mut part = whole.clone();
            part.processors = shared;
            Request::Generate(part)
        }
        known::Request::Verify(whole) => {
            let mut part = whole.clone();
            (part.processors, part.row_processors) = (shared, own);
            Request::Verify(part)
        }
        known::Request::Sample(whole) => {
            let mut part = whole.clone();
            (part.processors, part.row_processors) = (shared, own);
            Request::Sample(part)
        }
        known::Request::Process(whole) => {
            let mut part = whole.clone();
            (part.processors, part.row_processors) = (shared, own);
            Request::Process(part)
        }
        known::Request::Hello(_)
        | known::Request::DraftTree(_)
        | known::Request::ApplyMask(_)
        | known::Request::Matcher(_) => request.clone(),
    }
}

/// The request on a model whose every row is drawn from `seed`. None if it has no model.
pub fn with_seeded_model(request: &Request, seed: u32) -> Option<Request> {
    let model = ScriptedModel::new(request.model()?.vocab_size, Row::Seeded { seed });
    Some(match request.known() {
        known::Request::BeamSearch(scripted) => {
            let mut seeded = scripted.clone();
            seeded.model = model;
            Request::BeamSearch(seeded)
        }
        known::Request::Generate(scripted) => {
            let mut seeded = scripted.clone();
            seeded.model = model;
            Request::Generate(seeded)
        }
        known::Request::Verify(scripted) => {
            let mut seeded = scripted.clone();
            seeded.model = model;
            Request::Verify(seeded)
        }
        known::Request::Hello(_)
        | known::Request::DraftTree(_)
        | known::Request::Process(_)
        | known::Request::Sample(_)
        | known::Request::ApplyMask(_)
        | known::Request::Matcher(_) => return None,
    })
}
