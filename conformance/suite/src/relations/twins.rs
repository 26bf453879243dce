//! The requests that must have the same answer as a given one.

use logitmus_analysis::{batch, renumber, walk};
use logitmus_fixtures::Relation;
use logitmus_protocol::profile::{MaskStage, Scope};
use logitmus_protocol::request::{Generate, Processor, Row, Verify};
use logitmus_protocol::{Answer, Profile, Real, Request, Token};
use serde_json::json;

/// The most logits that a twin writes out.
const MOST_WRITTEN: usize = 1 << 18;

/// One request for the whole batch, or one for each row. None where the specification does not make the
/// answers equal.
pub(crate) fn of(
    profile: &Profile,
    relation: Relation,
    request: &Request,
    answer: &Answer,
) -> Option<Vec<Request>> {
    // What an engine does with its draws is its own affair.
    let is_sampled = match request {
        Request::Sample(it) => it.random.is_some(),
        Request::Generate(it) => it.random.is_some(),
        Request::Verify(it) => it.random.is_some(),
        _ => false,
    };
    match (relation, request, answer) {
        _ if is_sampled => None,
        (_, Request::ApplyMask(_), _) => None,
        (Relation::Alone, ..) => Some(batch::split(request)),
        (Relation::Relabelled { pivot }, ..) => Some(vec![relabelled(profile, request, pivot)?]),
        (Relation::Shifted { constant }, ..) => Some(vec![shifted(profile, request, constant)?]),
        (Relation::Plain, Request::Generate(speculative), _) => {
            let mut plain = speculative.clone();
            plain.draft.take().map(|_| vec![Request::Generate(plain)])
        }
        (Relation::Plain, Request::Verify(verify), Answer::Verify(answer)) => {
            let lengths = answer.outputs.iter().map(|repeats| repeats.first().map(|it| it.tokens.len()));
            lengths.enumerate().map(|(index, length)| plain(profile, verify, index, length?)).collect()
        }
        (Relation::Plain, ..) => None,
    }
}

/// A token's other name. Applied twice, it gives the first again.
pub(crate) fn mirror(pivot: Token, vocab_size: usize, token: Token) -> Token {
    let size = vocab_size as Token;
    if token < size { (pivot % size + size - token) % size } else { token }
}

/// The request with every row that decides its answer written out, since a seeded row depends on ids.
fn written_out(profile: &Profile, request: &Request) -> Option<Request> {
    let mut twin = request.clone();
    if let Some(model) = walk::model_of(&mut twin) {
        let histories = walk::histories(request, profile);
        if histories.iter().map(|history| history.len() + model.vocab_size).sum::<usize>() > MOST_WRITTEN {
            return None;
        }
        *model = walk::written_out(model, histories);
    }
    Some(twin)
}

fn relabelled(profile: &Profile, request: &Request, pivot: Token) -> Option<Request> {
    let (mut twin, size) = (json!(written_out(profile, request)?), batch::Size::of(request).vocab_size);
    let order = Vec::from_iter((0..size as Token).map(|token| mirror(pivot, size, token)));
    renumber::renumber(&mut twin, size, &order);
    serde_json::from_value(twin).ok()
}

/// Only every other row moves, so that beams compete across the change.
fn shifted(profile: &Profile, request: &Request, constant: f32) -> Option<Request> {
    let chains = |shared: &[Processor], own: &[Vec<Processor>]| [shared, &own.concat()].concat();
    let on_logits = match request {
        Request::BeamSearch(it) => match profile.beam.at_width(it.beam_width).mask_stage {
            MaskStage::AfterSoftmax => Vec::new(),
            _ => it.processors.clone(),
        },
        Request::Generate(it) => it.processors.clone(),
        Request::Verify(it) => chains(&it.processors, &it.row_processors),
        Request::Sample(it) => chains(&it.processors, &it.row_processors),
        _ => return None,
    };
    // It scales a logit, so it depends on where zero is.
    if on_logits.iter().any(|processor| matches!(processor, Processor::RepetitionPenalty { .. })) {
        return None;
    }
    let shift = |row: &mut Vec<Real>| row.iter_mut().for_each(|logit| logit.0 += constant);
    let mut twin = written_out(profile, request)?;
    if let Request::Sample(sample) = &mut twin {
        sample.logits.iter_mut().step_by(2).for_each(shift);
    }
    for row in walk::model_of(&mut twin).into_iter().flat_map(|model| &mut model.rows).step_by(2) {
        if let Row::List(values) = &mut row.logits {
            shift(values);
        }
    }
    Some(twin)
}

/// The generation of `length` tokens from the root of one tree.
fn plain(profile: &Profile, verify: &Verify, index: usize, length: usize) -> Option<Request> {
    let tree = verify.trees.get(index)?;
    // `generate` has no prefix. A longer prompt does as well only if nothing tells the two apart.
    let needs_its_prefix = verify.constraint.is_some() || profile.process.history == Scope::Generated;
    if needs_its_prefix && !tree.prefix.is_empty() {
        return None;
    }
    let mut plain =
        Generate::new(verify.model.clone(), vec![[&tree.prompt[..], &tree.prefix].concat()], length);
    (plain.eos, plain.processors) = (verify.eos.clone(), verify.chain(index).to_vec());
    (plain.constraint, plain.vocabulary) = (verify.constraint.clone(), verify.vocabulary.clone());
    Some(Request::Generate(plain))
}
