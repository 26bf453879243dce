//! The requests that must have the same answer as a given one.

use logitmus_analysis::{batch, renumber, walk};
use logitmus_fixtures::Relation;
use logitmus_protocol::profile::{MaskStage, Scope};
use logitmus_protocol::request::{Generate, Op, Random, Row, Verify};
use logitmus_protocol::{Answer, Profile, Real, Request, Token};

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
    match (relation, request, answer) {
        (Relation::Again, ..) => {
            matches!(request.random(), Some(Random::Seed(_))).then(|| vec![request.clone()])
        }
        // What an engine does with its draws is its own affair.
        _ if request.random().is_some() => None,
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
        (Relation::Whole, Request::Generate(streamed), _) => {
            let mut whole = streamed.clone();
            whole.logprobs = None;
            std::mem::take(&mut whole.text.as_mut()?.stream).then(|| vec![Request::Generate(whole)])
        }
        (Relation::Plain | Relation::Whole, ..) => None,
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
    if let Some(model) = twin.model_mut() {
        let histories = walk::histories(request, profile);
        if histories.iter().map(|history| history.len() + model.vocab_size).sum::<usize>() > MOST_WRITTEN {
            return None;
        }
        *model = walk::written_out(model, histories);
    }
    Some(twin)
}

fn relabelled(profile: &Profile, request: &Request, pivot: Token) -> Option<Request> {
    let (mut twin, size) = (written_out(profile, request)?, batch::Size::of(request).vocab_size);
    let order = Vec::from_iter((0..size as Token).map(|token| mirror(pivot, size, token)));
    renumber::renumber(&mut twin, &order);
    Some(twin)
}

/// Only every other row moves, so that beams compete across the change.
fn shifted(profile: &Profile, request: &Request, constant: f32) -> Option<Request> {
    let processes_logits = match request.operation() {
        Op::BeamSearch => {
            let width = batch::Size::of(request).beam_width?;
            profile.beam.at_width(width).mask_stage != MaskStage::AfterSoftmax
        }
        Op::Generate | Op::Verify | Op::Sample => true,
        Op::Hello | Op::DraftTree | Op::Process | Op::ApplyMask | Op::Matcher => return None,
    };
    let mut twin = written_out(profile, request)?;
    if processes_logits && twin.chains_mut().into_iter().flatten().any(|it| it.depends_on_zero()) {
        return None;
    }
    let shift = |row: &mut Vec<Real>| row.iter_mut().for_each(|logit| logit.0 += constant);
    if let Request::Sample(sample) = &mut twin {
        sample.logits.iter_mut().step_by(2).for_each(shift);
    }
    for row in twin.model_mut().into_iter().flat_map(|model| &mut model.rows).step_by(2) {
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
    let needs_its_prefix = verify.constraint_of(index).is_some()
        || profile.process.shared_scope(verify.chain(index)) != Some(Scope::WithPrompt);
    if needs_its_prefix && !tree.prefix.is_empty() {
        return None;
    }
    let mut plain =
        Generate::new(verify.model.clone(), vec![[&tree.prompt[..], &tree.prefix].concat()], length);
    (plain.eos, plain.processors) = (verify.eos.clone(), verify.chain(index).to_vec());
    (plain.constraint, plain.vocabulary) = (verify.constraint_of(index).cloned(), verify.vocabulary.clone());
    Some(Request::Generate(plain))
}
