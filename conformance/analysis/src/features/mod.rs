//! The features that a request uses, and the request without one of them.

mod feature;
mod remove;

use std::collections::BTreeSet;

use logitmus_protocol::request::{EarlyStopping, Logits, Part};
use logitmus_protocol::{Request, known};

use crate::batch::Size;
use crate::leaves;
use crate::nodes::Nodes;
use feature::{NARROW, ONE_WORD, SHORT};

pub use feature::Feature;
pub use remove::{contrast, limit_steps, limit_width, remove};

pub type Features = BTreeSet<Feature>;

pub fn of(request: &Request) -> Features {
    let (size, mut request) = (Size::of(request), request.clone());
    let trees = request.trees_mut();
    let mut drafted = trees.iter().flat_map(|tree| tree.draft_tokens.iter());
    let mut used = vec![
        (Feature::Branching, trees.iter().any(|tree| !Nodes::read(tree).is_chain())),
        (Feature::NoToken, drafted.any(|&token| !size.has_token(token))),
        (Feature::Batch, size.batch > 1),
        (Feature::Wide, size.beam_width.is_some_and(|width| width > NARROW)),
        (Feature::LargeBatch, size.batch > NARROW),
        (Feature::Long, size.tokens > SHORT),
        (Feature::LargeTree, size.nodes > SHORT),
        (Feature::LargeVocabulary, size.vocab_size > ONE_WORD),
    ];
    used.extend(request.constraint().map(|it| (Feature::Constraint(it.kind()), true)));
    let processors = request.chains_mut().into_iter().flatten().flat_map(|it| it.layers());
    used.extend(processors.map(|it| (Feature::Processor(it.kind()), true)));
    used.extend(request.parts_mut().into_iter().flat_map(of_part));
    used.into_iter().filter_map(|(feature, is_used)| is_used.then_some(feature)).collect()
}

/// The features that show in one part, and whether each is used.
fn of_part(part: Part) -> Vec<(Feature, bool)> {
    let has_bans = |part| leaves::logits(part).iter().any(|logit| logit.0 == f32::NEG_INFINITY);
    match part {
        Part::Logits(Logits::Positions(_)) => {
            vec![(Feature::Rank3, true), (Feature::BannedLogits, has_bans(part))]
        }
        Part::Model(_) | Part::Logits(_) | Part::LogitRows(_) => {
            vec![(Feature::BannedLogits, has_bans(part))]
        }
        Part::Prompts(prompts) => {
            vec![(Feature::UnequalPrompts, prompts.iter().any(|it| it.len() != prompts[0].len()))]
        }
        Part::Eos(eos) => vec![(Feature::Eos, !eos.is_empty()), (Feature::SeveralEos, eos.len() > 1)],
        Part::Pad(pad) => vec![(Feature::Pad, pad.is_some())],
        Part::NumReturn(count) => vec![(Feature::NumReturn, count.is_some())],
        Part::MinNewTokens(least) => vec![(Feature::MinNewTokens, *least > 0)],
        Part::IgnoreEos(ignores) => vec![(Feature::IgnoreEos, *ignores)],
        Part::LengthPenalty(exponent) => vec![(Feature::LengthPenalty, *exponent != 1.0)],
        Part::EarlyStopping(when) => {
            vec![
                (Feature::Immediate, *when == EarlyStopping::Immediate),
                (Feature::Never, *when == EarlyStopping::Never),
            ]
        }
        Part::DiversityRate(rate) => vec![(Feature::DiversityRate, *rate != 0.0)],
        Part::BeamGroups(groups) => vec![(Feature::DiversityPenalty, *groups != 1)],
        Part::DiversityPenalty(penalty) => vec![(Feature::DiversityPenalty, *penalty != 0.0)],
        Part::RowProcessors(chains) => vec![(Feature::RowProcessors, !chains.is_empty())],
        Part::RowConstraints(rows) => vec![(Feature::RowConstraints, !rows.is_empty())],
        Part::StopSequences(stops) => vec![(Feature::StopSequences, !stops.is_empty())],
        Part::StopStrings(stops) => vec![(Feature::StopStrings, !stops.is_empty())],
        Part::Random(random) => Vec::from_iter(random.iter().map(|random| match random.known() {
            known::Random::Seed(_) => (Feature::Seed, true),
            known::Random::Draws(_) => (Feature::Draws, true),
        })),
        Part::Count(count) => vec![(Feature::Count, *count != 1)],
        Part::Draft(draft) => vec![(Feature::Draft, draft.is_some())],
        Part::Text(None) => Vec::new(),
        Part::Text(Some(text)) => {
            vec![
                (Feature::Text, true),
                (Feature::Special, !text.special.is_empty()),
                (Feature::Stream, text.stream),
            ]
        }
        Part::Logprobs(top) => vec![(Feature::Logprobs, top.is_some())],
        Part::Prefix(prefix) => vec![(Feature::Prefix, !prefix.is_empty())],
        Part::Trees(trees) => vec![
            (Feature::TreePrefix, trees.iter().any(|tree| !tree.prefix.is_empty())),
            (Feature::DraftProbs, trees.iter().any(|tree| !tree.draft_probs.is_empty())),
        ],
        Part::Then(tokens) => vec![(Feature::Then, !tokens.is_empty())],
        Part::Columns(columns) => vec![(Feature::Columns, columns.is_some())],
        Part::MaskWords(words) => vec![(Feature::MaskWords, words.is_some())],
        Part::Indices(rows) => vec![(Feature::Indices, rows.is_some())],
        Part::Fill(fill) => vec![(Feature::Fill, fill.is_some())],
        Part::Script(calls) => Vec::from_iter(calls.iter().filter_map(|call| match call.known() {
            known::Action::Accept(_) => None,
            known::Action::Rollback(_) => Some((Feature::Rollback, true)),
        })),
        Part::VocabSize(_)
        | Part::Histories(_)
        | Part::BeamWidth(_)
        | Part::MaxNewTokens(_)
        | Part::Processors(_)
        | Part::Constraint(_)
        | Part::NeededConstraint(_)
        | Part::Vocabulary(_)
        | Part::Tree(_)
        | Part::Masks(_) => Vec::new(),
    }
}
