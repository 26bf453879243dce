//! Takes a feature away: to make a request smaller, or to see whether its answer turns on the feature.

use std::collections::BTreeSet;

use logitmus_protocol::request::{Action, ConstraintSpec, EarlyStopping, Logits, Part, Processor};
use logitmus_protocol::{Real, Request, Token};

use super::feature::{Feature, NARROW, ONE_WORD, SHORT};
use crate::batch::{self, Size};
use crate::leaves;
use crate::nodes::Nodes;
use crate::renumber::{mentioned, renumber};
use crate::smaller::without_kind;

/// Runs a statement on each part of a request that matches a pattern.
macro_rules! with {
    ($request:expr, $($pattern:pat => $change:expr),+ $(,)?) => {
        for part in $request.parts_mut() {
            match part {
                $($pattern => $change,)+
                _ => {}
            }
        }
    };
}

/// The outcome may be invalid, or still have the feature: some operations cannot do without a constraint.
pub fn remove(request: &mut Request, feature: Feature) {
    let size = Size::of(request);
    match feature {
        Feature::Processor(kind) => {
            request.chains_mut().into_iter().for_each(|chain| *chain = without_kind(chain, kind));
        }
        Feature::Constraint(kind) => {
            with!(request, Part::Constraint(it) => _ = it.take_if(|it| it.kind() == kind))
        }
        Feature::Eos => with!(request, Part::Eos(eos) => eos.clear()),
        Feature::SeveralEos => with!(request, Part::Eos(eos) => eos.truncate(1)),
        Feature::Pad => with!(request, Part::Pad(pad) => *pad = None),
        Feature::NumReturn => with!(request, Part::NumReturn(count) => *count = None),
        Feature::MinNewTokens => with!(request, Part::MinNewTokens(least) => *least = 0),
        Feature::IgnoreEos => with!(request, Part::IgnoreEos(ignores) => *ignores = false),
        Feature::LengthPenalty => with!(request, Part::LengthPenalty(exponent) => *exponent = 1.0),
        Feature::Immediate => replace_stop_test(request, EarlyStopping::Immediate, EarlyStopping::Heuristic),
        Feature::Never => replace_stop_test(request, EarlyStopping::Never, EarlyStopping::Heuristic),
        Feature::Heuristic => {
            // Without a positive penalty, `never` is the same test.
            let is_positive = matches!(request, Request::BeamSearch(it) if it.length_penalty > 0.0);
            let other = if is_positive { EarlyStopping::Never } else { EarlyStopping::Immediate };
            replace_stop_test(request, EarlyStopping::Heuristic, other);
        }
        Feature::DiversityRate => with!(request, Part::DiversityRate(rate) => *rate = 0.0),
        Feature::DiversityPenalty => {
            with!(request, Part::BeamGroups(groups) => *groups = 1, Part::DiversityPenalty(it) => *it = 0.0)
        }
        Feature::RowProcessors => {
            let mut first = None;
            with!(request, Part::RowProcessors(chains) => first = chains.drain(..).next());
            first.into_iter().for_each(|first| with!(request, Part::Processors(it) => it.clone_from(&first)));
        }
        Feature::RowConstraints => with!(request, Part::RowConstraints(rows) => rows.clear()),
        Feature::StopSequences => with!(request, Part::StopSequences(stops) => stops.clear()),
        Feature::StopStrings => with!(request, Part::StopStrings(stops) => stops.clear()),
        Feature::Random => {
            with!(request, Part::Random(random) => *random = None);
            // Only a sampled search may truncate.
            if let Request::BeamSearch(search) = request {
                search.processors.retain(|it| !it.truncates());
            }
        }
        Feature::Count => with!(request, Part::Count(count) => *count = 1),
        Feature::Seed | Feature::Draws => {
            remove(request, Feature::Random);
            remove(request, Feature::Count);
        }
        Feature::Draft => with!(request, Part::Draft(draft) => *draft = None),
        Feature::DraftProbs => {
            with!(request, Part::Trees(all) => all.iter_mut().for_each(|it| it.draft_probs.clear()))
        }
        Feature::Text => with!(request, Part::Text(text) => *text = None),
        Feature::Special => with!(request, Part::Text(Some(text)) => text.special.clear()),
        Feature::Stream => with!(request, Part::Text(Some(text)) => text.stream = false),
        Feature::Logprobs => with!(request, Part::Logprobs(top) => *top = None),
        Feature::Prefix => with!(request, Part::Prefix(prefix) => prefix.clear()),
        Feature::TreePrefix => {
            with!(request, Part::Trees(all) => all.iter_mut().for_each(|it| it.prefix.clear()))
        }
        Feature::Then => with!(request, Part::Then(tokens) => tokens.clear()),
        Feature::Columns => with!(request, Part::Columns(columns) => *columns = None),
        Feature::MaskWords => with!(request, Part::MaskWords(words) => *words = None),
        Feature::Indices => with!(request, Part::Indices(rows) => *rows = None),
        Feature::Fill => with!(request, Part::Fill(fill) => *fill = None),
        Feature::Rollback => {
            with!(request, Part::Script(all) => all.retain(|it| !matches!(it, Action::Rollback(_))))
        }
        Feature::Batch => batch::remove_rows(request, 1..size.batch),
        Feature::LargeBatch => batch::remove_rows(request, 3..size.batch),
        Feature::UnequalPrompts => with!(request, Part::Prompts(prompts) => {
            let shortest = prompts.iter().map(Vec::len).min();
            keep_last(prompts, shortest.unwrap_or(1));
        }),
        Feature::Rank3 => with!(request, Part::Logits(logits) => {
            *logits = Logits::Rows(logits.last_positions_mut().into_iter().map(std::mem::take).collect());
        }),
        Feature::BannedLogits => {
            with!(request, part @ (Part::Model(_) | Part::Logits(_) | Part::LogitRows(_)) => lift_bans(part));
        }
        Feature::Branching => prune_trees(request, |nodes| {
            let path = BTreeSet::from_iter(nodes.lineage(nodes.deepest()));
            nodes.pruned(|node| path.contains(&node))
        }),
        Feature::LargeTree => prune_trees(request, |nodes| nodes.pruned(|node| node < NARROW)),
        Feature::NoToken => {
            let drafted = request.trees_mut().into_iter().flat_map(|tree| tree.draft_tokens);
            drafted.filter(|token| !size.has_token(**token)).for_each(|token| *token = 0);
        }
        Feature::Wide => limit_width(request, NARROW / 2),
        Feature::Long => {
            with!(request, Part::Prompts(lists) | Part::Histories(lists) => keep_last(lists, SHORT / 4));
            limit_steps(request, SHORT / 2);
        }
        Feature::LargeVocabulary => {
            let mut kept = mentioned(request);
            kept.extend(0..4);
            renumber(request, &Vec::from_iter(kept.into_iter().take(ONE_WORD)));
        }
    }
}

/// The request whose answer shows whether this one's turns on a feature; None if it lacks the feature. Mostly
/// that is the request without it. Where removing it would show nothing, it is what a wrong engine would see.
pub fn contrast(request: &Request, feature: Feature) -> Option<Request> {
    let mut other = request.clone();
    let (mut pad, mut eos) = (None, Vec::new());
    with!(other, Part::Pad(it) => pad = *it, Part::Eos(it) => eos.clone_from(it));
    match feature {
        // The pad id must change nothing, so it tells where treating it as special would.
        Feature::Pad => with!(other, Part::Processors(chain) => {
            chain.insert(0, Processor::ForbiddenTokens { tokens: vec![pad?] });
        }),
        Feature::UnequalPrompts => with!(other,
            Part::Prompts(lists) | Part::Histories(lists) => pad_on_the_left(lists.iter_mut().collect(), pad),
            Part::Trees(trees) => pad_on_the_left(trees.iter_mut().map(|it| &mut it.prompt).collect(), pad),
        ),
        Feature::Rank3 => {
            with!(other, Part::Logits(Logits::Positions(rows)) => rows.iter_mut().for_each(|it| it.reverse()));
        }
        Feature::RowProcessors => with!(other, Part::RowProcessors(chains) => {
            *chains = vec![chains.first()?.clone(); chains.len()];
        }),
        Feature::Constraint(kind) if request.constraint()?.kind() == kind => {
            remove(&mut other, feature);
            with!(other, Part::NeededConstraint(it) => *it = allowing_all(Size::of(request).vocab_size, &eos));
        }
        _ => remove(&mut other, feature),
    }
    (other != *request).then_some(other)
}

/// Lowers the beam width to `most`, and `num_return` and the groups with it.
pub fn limit_width(request: &mut Request, most: usize) {
    with!(request, Part::BeamWidth(it) | Part::NumReturn(Some(it)) => *it = most.min(*it));
    if let Request::BeamSearch(search) = request {
        let divisor = (1..=search.beam_groups.min(most)).rfind(|&it| search.beam_width.is_multiple_of(it));
        search.beam_groups = divisor.unwrap_or(1);
    }
}

/// Lowers `max_new_tokens` to `most`.
pub fn limit_steps(request: &mut Request, most: usize) {
    with!(request, Part::MaxNewTokens(it) => *it = most.min(*it));
}

fn replace_stop_test(request: &mut Request, old: EarlyStopping, new: EarlyStopping) {
    with!(request, Part::EarlyStopping(when) => *when = if *when == old { new } else { *when });
}

fn prune_trees(request: &mut Request, pruned: impl Fn(Nodes) -> Nodes) {
    request.trees_mut().into_iter().for_each(|tree| pruned(Nodes::read(&tree)).write(tree));
}

fn keep_last(lists: &mut [Vec<Token>], length: usize) {
    for tokens in lists {
        tokens.drain(..tokens.len().saturating_sub(length));
    }
}

/// Makes each -inf a low value, and not the same one.
fn lift_bans(part: Part) {
    let banned = leaves::logits(part).into_iter().filter(|logit| logit.0 == f32::NEG_INFINITY);
    banned.zip((0..32_u8).cycle()).for_each(|(logit, step)| *logit = Real(-12.0 - f32::from(step) / 2.0));
}

fn pad_on_the_left(lists: Vec<&mut Vec<Token>>, pad: Option<Token>) {
    let longest = lists.iter().map(|tokens| tokens.len()).max().unwrap_or(0);
    for tokens in lists {
        tokens.splice(..0, vec![pad.unwrap_or(0); longest - tokens.len()]);
    }
}

fn allowing_all(vocab_size: usize, eos: &[Token]) -> ConstraintSpec {
    let ordinary = (0..vocab_size as Token).filter(|token| !eos.contains(token));
    ConstraintSpec::Automaton { start: 0, accepting: vec![0], edges: ordinary.map(|it| (0, it, 0)).collect() }
}
