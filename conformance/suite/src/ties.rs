//! Whether a request has one right answer for an engine, so that the engine can be held to it.

use logitmus_analysis::closeness::{Closeness, SAFETY};
use logitmus_analysis::cuts::Edge;
use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_analysis::walk;
use logitmus_oracle::Oracle;
use logitmus_oracle::beam::Search;
use logitmus_oracle::processors::{Past, support};
use logitmus_protocol::profile::{DeadEnd, ProcessChoices};
use logitmus_protocol::request::{BeamSearch, Processor};
use logitmus_protocol::{Backend, Code, Real, Reply, Request, Token, known};

use crate::judge::{Judge, Judgement};

/// The error of a logit that nothing has rounded, for the sake of engines that compare probabilities.
const LEAST_ERROR: f64 = 1e-4;
/// How many rows are searched for one that allows nothing.
const MOST_SEARCHED: usize = 2000;

/// Whether a request is valid, and no comparison on the way to its answer is within the engine's rounding.
pub fn is_clear(judge: &Judge, request: &Request) -> bool {
    let (profile, dtypes) = (&judge.profile, judge.greeting.dtype);
    if let Request::BeamSearch(search) = request {
        return search_is_clear(judge, search);
    }
    let reply = Oracle::new(profile.clone()).call(request);
    if matches!(&reply, Reply::Rejected(refusal) if refusal.code != Code::NoAllowedToken) {
        return false;
    }
    let row_is_clear = |row: &[Real], chain: &[Processor], history: &[Token], is_greedy| {
        let tolerance = Tolerance::new(dtypes, Rows::of_row(row, dtypes), chain);
        let values = row.iter().map(|value| value.0).collect();
        cuts_are_clear(values, (chain, Past::whole(history), profile.process), is_greedy, &tolerance)
    };
    let path_is_clear = |model, is_greedy| {
        let (rows, mut is_clear) = (Rows::of_model(model, dtypes), true);
        walk::along_the_answer(request, profile, |sequence| {
            let (chain, mut row) = (sequence.decoder.chain, sequence.masked_row());
            let tolerance = Tolerance::new(dtypes, rows, chain);
            is_clear &= cuts_are_clear(row, (chain, sequence.past(), profile.process), is_greedy, &tolerance);
            // Where the constraint wins a conflict, all that it allows is tied.
            row = sequence.row();
            is_clear &= !is_greedy || gap_is_clear(Edge::after_best(&row, 1), &tolerance);
        });
        is_clear
    };
    let has_no_tie = match request.known() {
        known::Request::Process(it) => it.logits.batch().into_iter().enumerate().all(|(index, positions)| {
            row_is_clear(&positions[positions.len() - 1], it.chain(index), &it.histories[index], false)
        }),
        known::Request::Sample(it) => (it.logits.iter().enumerate())
            .all(|(index, row)| row_is_clear(row, it.chain(index), it.history(index), it.random.is_none())),
        known::Request::Generate(it) => path_is_clear(&it.model, it.random.is_none()),
        known::Request::Verify(it) => path_is_clear(&it.model, it.random.is_none()),
        known::Request::Hello(_)
        | known::Request::BeamSearch(_)
        | known::Request::DraftTree(_)
        | known::Request::ApplyMask(_)
        | known::Request::Matcher(_) => return true,
    };
    // The judge knows when a threshold on probabilities is too close to call.
    let lenient = Judge { greeting: judge.greeting.clone(), profile: profile.clone(), is_bit_exact: false };
    has_no_tie && matches!(lenient.judge(request, false, &reply), Judgement::Examined(_))
}

fn gap_is_clear(edge: Option<Edge>, tolerance: &Tolerance) -> bool {
    edge.is_none_or(|edge| edge.gap() > SAFETY * 2.0 * tolerance.near(edge.last_kept).max(LEAST_ERROR))
}

fn cuts_are_clear(
    mut row: Vec<f32>,
    (chain, past, choices): (&[Processor], Past, ProcessChoices),
    is_greedy: bool,
    tolerance: &Tolerance,
) -> bool {
    for processor in choices.in_order(chain).iter() {
        if !gap_is_clear(Edge::of(processor, &row), tolerance) {
            return false;
        }
        past.apply(processor, &mut row, choices);
    }
    !is_greedy || gap_is_clear(Edge::after_best(&row, 1), tolerance)
}

fn search_is_clear(judge: &Judge, request: &BeamSearch) -> bool {
    let Ok(search) = Search::new(request, &judge.profile) else { return false };
    let dtypes = judge.greeting.dtype;
    let tolerance = Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), &request.processors);
    let mut referee = Closeness { tolerance: tolerance.of_ranks(request), is_clear: true };
    request.prompts.iter().all(|prompt| {
        // A refusal is an answer like any other.
        _ = search.run_with(prompt, &mut referee, |_, _| {});
        referee.is_clear
    })
}

/// Whether an engine's own draws might lead it to a row that allows nothing, where it would rightly refuse
/// though the oracle, with other draws, did not.
pub fn may_run_dry(judge: &Judge, request: &Request) -> bool {
    if let Request::BeamSearch(search) = request {
        let may_refuse = search.constraint.is_some() && judge.profile.beam.dead_end == DeadEnd::Refused;
        return search.random.is_some() && may_refuse;
    }
    let (mut reached, mut may) = (0, false);
    if request.random().is_some() {
        walk::explore(request, &judge.profile, |_, sequence| {
            let allowed = if may { Vec::new() } else { Vec::from_iter(support(&sequence.row())) };
            reached += allowed.len();
            may |= allowed.is_empty() || reached > MOST_SEARCHED;
            if may { Vec::new() } else { allowed }
        });
    }
    may
}
