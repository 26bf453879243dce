//! Holds a request against the operations and limits that an engine declares.

use logitmus_analysis::batch::Size;
use logitmus_analysis::texts::Texts;
use logitmus_protocol::constraint::is_left_recursive;
use logitmus_protocol::request::{ConstraintSpec, Processor};
use logitmus_protocol::{Exclusion, Greeting, Request, known};

/// Why a request is not sent at all, going by the handshake.
pub fn beyond_reach(greeting: &Greeting, request: &Request) -> Option<String> {
    if !greeting.ops.iter().any(|op| op == request.op()) {
        return Some(format!("the backend does not drive {}", request.op()));
    }
    let (size, limits) = (Size::of(request), &greeting.limits);
    if size
        .beam_width
        .zip(limits.beam_widths.as_ref())
        .is_some_and(|(width, widths)| !widths.contains(&width))
    {
        return Some("the width is not among the engine's beam_widths".into());
    }
    let sizes = [
        ("vocab_size", size.vocab_size, limits.vocab_size),
        ("beam_width", size.beam_width.unwrap_or(0), limits.beam_width),
        ("batch", size.batch, limits.batch),
        ("tokens", size.tokens, limits.tokens),
        ("nodes", size.nodes, limits.nodes),
    ];
    let too_large = sizes.into_iter().find_map(|(name, size, limit)| {
        limit
            .filter(|&limit| size > limit)
            .map(|limit| format!("{name} is beyond the engine's limit of {limit}"))
    });
    too_large.or_else(|| crate::budget::excess(greeting, request)).or_else(|| {
        let exclusion = limits.excludes.iter().find(|exclusion| covers(**exclusion, request))?;
        Some(format!("the engine's limits exclude {exclusion}"))
    })
}

fn covers(exclusion: Exclusion, request: &Request) -> bool {
    match exclusion.known() {
        known::Exclusion::TopKAboveVocabulary => {
            let vocab_size = Size::of(request).vocab_size;
            processors(request).any(|it| matches!(it, Processor::TopK { k } if *k > vocab_size))
        }
        known::Exclusion::MinimumAboveMaximum => match request {
            Request::BeamSearch(it) => it.min_new_tokens > it.max_new_tokens,
            Request::Generate(it) => it.min_new_tokens > it.max_new_tokens,
            _ => false,
        },
        known::Exclusion::LeftRecursion => request
            .constraints()
            .any(|it| matches!(it.innermost(), ConstraintSpec::Grammar { gbnf } if is_left_recursive(gbnf))),
        known::Exclusion::TokenReferences => request.constraints().any(ConstraintSpec::names_tokens),
        known::Exclusion::LogitsWiderThanMask => {
            matches!(request, Request::ApplyMask(it) if it.view_columns().div_ceil(32) > it.view_words())
        }
        known::Exclusion::EosAsText => Texts::of(request).is_some_and(|texts| texts.eos_completes_one()),
    }
}

fn processors(request: &Request) -> impl Iterator<Item = &Processor> {
    let (shared, by_row): (&[_], &[Vec<_>]) = match request.known() {
        known::Request::BeamSearch(it) => (&it.processors, &[]),
        known::Request::Generate(it) => (&it.processors, &[]),
        known::Request::Process(it) => (&it.processors, &it.row_processors),
        known::Request::Sample(it) => (&it.processors, &it.row_processors),
        known::Request::Verify(it) => (&it.processors, &it.row_processors),
        known::Request::Hello(_)
        | known::Request::DraftTree(_)
        | known::Request::ApplyMask(_)
        | known::Request::Matcher(_) => (&[], &[]),
    };
    shared.iter().chain(by_row.iter().flatten())
}
