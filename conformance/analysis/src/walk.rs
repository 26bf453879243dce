//! The histories that a request leads to.

use std::collections::BTreeSet;

use logitmus_common::model::Script;
use logitmus_oracle::Oracle;
use logitmus_oracle::beam::Search;
use logitmus_oracle::generate::Generation;
use logitmus_oracle::sample::Distribution;
use logitmus_oracle::sequence::Sequence;
use logitmus_oracle::verify::{Verification, drafts};
use logitmus_protocol::request::{Row, ScriptedModel};
use logitmus_protocol::{Answer, Profile, Request, Token, known};

/// Shows `choose` each sequence of a `generate` or a `verify` after which a token is chosen, with its place in
/// the batch, and goes on with the tokens that it gives.
pub fn explore(request: &Request, profile: &Profile, mut choose: impl FnMut(usize, &Sequence) -> Vec<Token>) {
    // `follow` gives the tree's node after a token, unless the sequence ends there.
    let mut from = |index, start: Sequence, follow: &dyn Fn(&Sequence, usize, Token) -> Option<usize>| {
        let mut pending = vec![(start, 0)];
        while let Some((sequence, node)) = pending.pop() {
            for token in choose(index, &sequence) {
                if let Some(next) = follow(&sequence, node, token) {
                    let mut longer = sequence.clone();
                    longer.push(token);
                    pending.push((longer, next));
                }
            }
        }
    };
    match request.known() {
        known::Request::Generate(request) => {
            let Ok(generation) = Generation::new(request, profile) else { return };
            let follow =
                |sequence: &Sequence, _, token| generation.finish(sequence, token).is_none().then_some(0);
            for index in 0..request.prompts.len() {
                from(index, generation.start(index), &follow);
            }
        }
        known::Request::Verify(request) => {
            let Ok(verification) = Verification::new(request, profile) else { return };
            for (index, tree) in request.trees.iter().enumerate() {
                from(index, verification.start(index), &|_, node, token| {
                    let child = drafts(tree, node).find(|&(_, drafted)| drafted == token);
                    child.filter(|_| !request.eos.contains(&token)).map(|(child, _)| child)
                });
            }
        }
        known::Request::Hello(_)
        | known::Request::BeamSearch(_)
        | known::Request::DraftTree(_)
        | known::Request::Process(_)
        | known::Request::Sample(_)
        | known::Request::ApplyMask(_)
        | known::Request::Matcher(_) => {}
    }
}

/// Shows `visit` each sequence after which the oracle chooses a token. Where it refuses, the best is followed.
pub fn along_the_answer(request: &Request, profile: &Profile, mut visit: impl FnMut(&Sequence)) {
    let paths = Oracle::new(profile.clone()).answer(request).ok().map(|answer| paths(request, &answer));
    explore(request, profile, |_, sequence| {
        visit(sequence);
        let Some(paths) = &paths else {
            return Vec::from_iter(Distribution::new(&sequence.row()).map(|row| row.best));
        };
        let history = &sequence.history;
        let onwards = paths.range(history.clone()..).map_while(|path| path.strip_prefix(history.as_slice()));
        BTreeSet::from_iter(onwards.filter_map(|rest| rest.first().copied())).into_iter().collect()
    });
}

/// The whole histories, prompts included, that an answer holds or was seen to hold.
pub fn paths(request: &Request, answer: &Answer) -> BTreeSet<Vec<Token>> {
    let mut paths = BTreeSet::new();
    let mut add = |start: &[Token], rest: &[Token]| _ = paths.insert([start, rest].concat());
    match (request.known(), answer) {
        (known::Request::BeamSearch(request), Answer::BeamSearch(answer)) => {
            for (prompt, outputs) in request.prompts.iter().zip(&answer.outputs) {
                outputs.iter().for_each(|output| add(prompt, &output.tokens));
            }
            for (prompt, steps) in request.prompts.iter().zip(answer.observed.iter().flatten()) {
                let rows = steps.iter().flat_map(|step| &step.rows);
                rows.flat_map(|row| [&row.hook, &row.cache]).flatten().for_each(|seen| add(prompt, seen));
            }
        }
        (known::Request::Generate(request), Answer::Generate(answer)) => {
            for (prompt, outputs) in request.prompts.iter().zip(&answer.outputs) {
                outputs.iter().for_each(|output| add(prompt, &output.tokens));
            }
        }
        (known::Request::Verify(request), Answer::Verify(answer)) => {
            for (tree, outputs) in request.trees.iter().zip(&answer.outputs) {
                let start = [&tree.prompt[..], &tree.prefix].concat();
                outputs.iter().for_each(|output| add(&start, &output.tokens));
            }
        }
        // An answer to another operation.
        (known::Request::BeamSearch(_) | known::Request::Generate(_) | known::Request::Verify(_), _) => {}
        (
            known::Request::Hello(_)
            | known::Request::DraftTree(_)
            | known::Request::Process(_)
            | known::Request::Sample(_)
            | known::Request::ApplyMask(_)
            | known::Request::Matcher(_),
            _,
        ) => {}
    }
    paths
}

/// The histories whose rows the oracle reads.
pub fn histories(request: &Request, profile: &Profile) -> BTreeSet<Vec<Token>> {
    let mut histories = BTreeSet::new();
    if let Request::BeamSearch(request) = request {
        let Ok(search) = Search::new(request, profile) else { return histories };
        for prompt in &request.prompts {
            histories.insert(prompt.clone());
            // A refusal ends the search, and what was read before it still counts.
            _ = search.run(prompt, |step| {
                let going_on = step.live.iter().filter(|_| step.stop.is_none());
                histories.extend(going_on.map(|beam| [&prompt[..], &beam.tokens].concat()));
            });
        }
    } else {
        along_the_answer(request, profile, |sequence| _ = histories.insert(sequence.history.clone()));
    }
    histories
}

/// The same model at these histories, with each of their rows as a list. It has no other rows of its own.
pub fn written_out(model: &ScriptedModel, histories: BTreeSet<Vec<Token>>) -> ScriptedModel {
    let script = Script::new(model);
    histories.into_iter().fold(
        ScriptedModel::new(model.vocab_size, model.default.clone()),
        |model, history| {
            let row = Row::list(script.logits(&history));
            model.with_row(history, row)
        },
    )
}
