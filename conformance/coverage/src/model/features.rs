//! The settings of each operation, and what can happen in it.

use logitmus_analysis::features::{Feature, contrast};
use logitmus_protocol::profile::Scope;
use logitmus_protocol::request::Op::{self, *};
use logitmus_protocol::request::{ConstraintSpec, Processor};
use logitmus_protocol::{Request, Rule};

use super::Test::{self, AnyOf, Beside, Event, Under, Without};
use super::{Class, Point};
use crate::view::View;

pub(super) const WITH_CHAINS: &[Op] = &[BeamSearch, Generate, Verify, Process, Sample];
pub(super) const WITH_CUTS: &[Op] = &[Generate, Verify, Process, Sample];
pub(super) const WITH_CONSTRAINTS: &[Op] = &[BeamSearch, Generate, Verify, DraftTree, Matcher];
pub(super) const WITH_MODELS: &[Op] = &[BeamSearch, Generate, Verify];
pub(super) const WITH_STOPS: &[Op] = &[BeamSearch, Generate];
pub(super) const WITH_DRAWS: &[Op] = &[Generate, Verify, Sample];
pub(crate) const CONSTRAINTS: &[&str] = &["trie", "automaton", "regex", "grammar", "json_schema", "after"];

/// What shows in the tokens or the scores of a sampled search, whichever candidates an engine draws.
const SEEN_UNDER_ANY_DRAWS: &[&str] = &[
    "temperature",
    "repetition_penalty",
    "no_repeat_ngram",
    "bad_words",
    "logit_bias",
    "trie",
    "automaton",
    "eos",
    "min_new_tokens",
    "stop_sequences",
    "other_length_penalty",
    "unequal_batch",
];

fn feature(name: &'static str, ops: &'static [Op], test: Test) -> Point {
    Point::new(name, Class::Feature, ops, test)
}

fn field(field: Feature, ops: &'static [Op]) -> Point {
    feature(field.name(), ops, Without(field))
}

fn event(name: &'static str, ops: &'static [Op]) -> Point {
    feature(name, ops, Event(name))
}

pub(super) fn all() -> Vec<Point> {
    [processors(), constraints(), endings(), searches(), batches_and_draws(), drafts(), outputs(), masks()]
        .concat()
}

fn processors() -> Vec<Point> {
    let point = |processor: Processor| {
        let ops = if processor.truncates() { WITH_CUTS } else { WITH_CHAINS };
        let point = field(Feature::Processor(processor.kind()), ops).cites(&[processor.rule()]);
        let names_tokens = ["logit_bias", "bad_words", "forbidden_tokens"].contains(&processor.kind());
        if names_tokens { point.local() } else { point }
    };
    let from_the_prompt = Under(|profile| profile.process.history = Scope::Generated);
    let mut points = Vec::from_iter(Processor::of_each_kind().into_iter().map(point));
    points.push(feature("prompt-as-history", WITH_MODELS, from_the_prompt));
    points
}

fn constraints() -> Vec<Point> {
    let point = |constraint: ConstraintSpec| match constraint.kind() {
        "after" => feature("after", WITH_CONSTRAINTS, Beside(never_starting)),
        kind => field(Feature::Constraint(kind), WITH_CONSTRAINTS),
    };
    let mut points = Vec::from_iter(ConstraintSpec::of_each_kind().into_iter().map(point));
    points.push(feature("constraint", WITH_MODELS, AnyOf(CONSTRAINTS)));
    points.push(field(Feature::RowConstraints, &[Generate, Verify]));
    points.into_iter().map(|point| point.cites(&[Rule::ConstraintOutputObeys])).collect()
}

/// Without the constraint, EOS would be free before the marker, and that alone would change the answer.
fn never_starting(view: &View) -> Option<Request> {
    let mut other = view.request.clone();
    let ConstraintSpec::After { marker, .. } = other.constraint_mut()? else { return None };
    *marker = vec![marker[0]; 64];
    Some(other)
}

fn endings() -> Vec<Point> {
    vec![
        field(Feature::Eos, WITH_CONSTRAINTS).cites(&[Rule::StopNothingAfterEos]).local(),
        field(Feature::SeveralEos, WITH_CONSTRAINTS).needs("eos").local(),
        field(Feature::MinNewTokens, WITH_STOPS).needs("eos").cites(&[Rule::StopMinLength]),
        field(Feature::StopSequences, WITH_STOPS).cites(&[Rule::StopSequences]).local(),
        field(Feature::StopStrings, WITH_STOPS).cites(&[Rule::StopStrings]).local(),
        field(Feature::Pad, WITH_STOPS).local(),
        field(Feature::IgnoreEos, &[Generate]).cites(&[Rule::StopIgnoreEos]),
    ]
}

fn searches() -> Vec<Point> {
    fn plain_penalty(view: &View, is_meant: fn(f64) -> bool) -> Option<Request> {
        contrast(view.request, Feature::LengthPenalty).filter(|_| is_meant(view.fields.length_penalty))
    }
    let ops = &[BeamSearch];
    let penalty = |name, test| feature(name, ops, Beside(test)).cites(&[Rule::BeamScoreIsFrozen]);
    let stop_test = |test| field(test, ops).needs("eos").cites(&[Rule::BeamStopTest]);
    vec![
        penalty("negative_length_penalty", |view| plain_penalty(view, |exponent| exponent < 0.0)),
        penalty("zero_length_penalty", |view| plain_penalty(view, |exponent| exponent == 0.0)),
        penalty("other_length_penalty", |view| plain_penalty(view, |exponent| exponent > 0.0)),
        stop_test(Feature::Immediate),
        stop_test(Feature::Heuristic),
        stop_test(Feature::Never),
        field(Feature::NumReturn, ops).cites(&[Rule::BeamPoolKeepsBest]),
        feature("parent-switch", ops, Event("ancestry-matters")).cites(&[Rule::BeamHookSeesAncestry]),
        feature("finished-beam", ops, Event("frozen")).cites(&[Rule::BeamFinishers, Rule::BeamScoreIsFrozen]),
        field(Feature::DiversityRate, ops).cites(&[Rule::BeamDiversityRate]),
        field(Feature::DiversityPenalty, ops).cites(&[Rule::BeamDiversityPenalty]),
        feature("beam-sampling", ops, Without(Feature::Random))
            .cites(&[Rule::BeamDrawnCandidates])
            .meets_only(SEEN_UNDER_ANY_DRAWS),
        event("eviction", ops).cites(&[Rule::BeamPoolKeepsBest]),
    ]
}

fn batches_and_draws() -> Vec<Point> {
    let independent = &[Rule::BatchIndependent];
    vec![
        feature("unequal_batch", WITH_CHAINS, Without(Feature::UnequalPrompts)).cites(independent),
        field(Feature::RowProcessors, &[Verify, Process, Sample]).cites(independent),
        feature("positions", &[Process], Without(Feature::Rank3)).cites(&[Rule::ProcessLastPositionOnly]),
        feature("draws", WITH_DRAWS, Beside(|view| greedy(view, true))).cites(&[Rule::SampleDraw]),
        feature("seed", WITH_DRAWS, Beside(|view| greedy(view, false))).cites(&[Rule::SampleSupport]),
        field(Feature::Count, WITH_DRAWS),
    ]
}

fn greedy(view: &View, has_draws: bool) -> Option<Request> {
    contrast(view.request, Feature::Random).filter(|_| view.fields.draws.is_empty() != has_draws)
}

fn drafts() -> Vec<Point> {
    let (speculative, rules) = (&[Generate, Verify], &[Rule::VerifyGreedy, Rule::VerifyDistribution]);
    let tree = |name, rule| event(name, &[DraftTree]).cites(&[rule]);
    vec![
        event("draft-accepted", speculative).cites(rules),
        event("draft-rejected", speculative).cites(rules),
        event("bonus-after-all", speculative).needs("draft-accepted").cites(&[Rule::VerifyBonus]),
        event("ends-inside-block", speculative).needs("draft-accepted"),
        event("later-sibling", &[Verify]).needs("draft-accepted").cites(&[Rule::VerifyDraftedPath]),
        field(Feature::DraftProbs, &[Verify]).cites(&[Rule::VerifyAcceptance]),
        field(Feature::TreePrefix, &[Verify]),
        field(Feature::Prefix, &[DraftTree]),
        field(Feature::Then, &[DraftTree]).cites(&[Rule::TreeMatcherRestored]),
        tree("rejected", Rule::TreeDeadRow),
        tree("eos-accepted", Rule::TreeDeadRow).needs("eos"),
        tree("unreachable", Rule::TreeDeadRow),
        tree("dead-end", Rule::TreeLiveRow),
        tree("child-before-parent", Rule::TreeLiveRow),
    ]
}

fn outputs() -> Vec<Point> {
    let ops = &[Generate];
    vec![
        field(Feature::Text, ops).cites(&[Rule::TextSpelling, Rule::TextStopCut]),
        field(Feature::Special, ops).needs("text").cites(&[Rule::TextSpecialTokens]),
        field(Feature::Stream, ops).needs("text").cites(&[Rule::StreamJoins, Rule::StreamHoldsBack]),
        field(Feature::Logprobs, ops).cites(&[Rule::LogprobsChosen, Rule::LogprobsTop]),
    ]
}

fn masks() -> Vec<Point> {
    let view = |it| field(it, &[ApplyMask]).cites(&[Rule::MaskTouchesNothingElse]);
    vec![
        event("token-refused", &[Matcher]).cites(&[Rule::MaskAccept]),
        field(Feature::Fill, &[Matcher]).cites(&[Rule::MaskFillsItsRow]),
        field(Feature::Rollback, &[Matcher]).cites(&[Rule::MaskRollback]),
        event("rollback-over-eos", &[Matcher]).needs("rollback").needs("eos"),
        view(Feature::Columns),
        feature("mask_words", &[ApplyMask], Beside(with_packed_masks)).cites(&[Rule::MaskBansUnsetBits]),
        view(Feature::Indices),
    ]
}

/// What an engine sees that ignores the stride of masks.
fn with_packed_masks(view: &View) -> Option<Request> {
    let Request::ApplyMask(mut other) = view.request.clone() else { return None };
    let (words, rows) = (other.mask_words.take()?, other.masks.len());
    other.masks = other.masks.concat().chunks(words).take(rows).map(Vec::from).collect();
    Some(Request::ApplyMask(other))
}
