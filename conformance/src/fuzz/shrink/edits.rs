//! Edits that take something out of a request. One that leaves no valid request is simply not sent.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use logitmus_analysis::batch::{self, Size};
use logitmus_analysis::features;
use logitmus_analysis::nodes::Nodes;
use logitmus_analysis::renumber::{mentioned, renumber};
use logitmus_protocol::request::{Part, Row};
use logitmus_protocol::{Profile, Request, Token};

use super::{Failure, lists, scripts, text};

pub(crate) type Edit = Box<dyn Fn(&mut Request)>;
pub(crate) type Pass = fn(&Failure, &Profile) -> Vec<Edit>;

pub(crate) const STRUCTURE: &[Pass] = &[
    drop_features,
    batch_rows,
    sizes,
    scripts::shorten,
    prune_trees,
    shorten_lists,
    prompts,
    text::shorten,
    vocabulary,
];

/// A smaller search takes another course, so it gets this many other models in which to fail.
const OTHER_SEEDS: u32 = 4;

pub(crate) fn edit(change: impl Fn(&mut Request) + 'static) -> Edit {
    Box::new(change)
}

/// Halves, quarters and so on of a list, each from the end, so that removing one leaves the next in place.
/// Of many small pieces, only those at the ends are given.
fn pieces(length: usize) -> Vec<Range<usize>> {
    const AT_EACH_END: usize = 6;
    let halved = |&size: &usize| (size > 1).then(|| size.div_ceil(2));
    let of_size = |size: usize| {
        let count = length.div_ceil(size);
        let places =
            (0..count).rev().filter(move |&place| place < AT_EACH_END || place + AT_EACH_END >= count);
        places.map(move |place| place * size..length.min((place + 1) * size))
    };
    std::iter::successors(Some(length.div_ceil(2).max(1)), halved).flat_map(of_size).collect()
}

pub(crate) fn drop_features(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let mut all = Vec::from_iter(failure.trial.features());
    // Sizes go first, which makes every later request quicker.
    all.sort_by_key(|feature| !feature.is_a_size());
    all.into_iter().map(|feature| edit(move |request| features::remove(request, feature))).collect()
}

fn batch_rows(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let without = |rows: Range<usize>| edit(move |request| batch::remove_rows(request, rows.clone()));
    pieces(Size::of(&failure.trial.request).batch).into_iter().map(without).collect()
}

fn sizes(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let (size, mut edits) = (Size::of(&failure.trial.request), Vec::new());
    let with_other_seeds = |change: Edit| {
        let change = Rc::new(change);
        let seeds = (0..OTHER_SEEDS).filter(|_| failure.trial.request.model().is_some()).map(Some);
        Vec::from_iter([None].into_iter().chain(seeds).map(|seed| {
            let change = change.clone();
            edit(move |request| {
                let before = request.clone();
                change(request);
                if let Some((seed, model)) = seed.filter(|_| *request != before).zip(request.model_mut()) {
                    (model.rows, model.default) = (Vec::new(), Row::Seeded { seed });
                }
            })
        }))
    };
    let limits: [fn(&mut Request, usize); 2] = [features::limit_width, features::limit_steps];
    for (size, limit) in [size.beam_width.unwrap_or(0), size.steps].into_iter().zip(limits) {
        let smaller = BTreeSet::from([1, 2, 3, size / 2, size * 3 / 4, size.saturating_sub(1)]);
        for smaller in smaller.into_iter().filter(|smaller| (1..size).contains(smaller)) {
            edits.extend(with_other_seeds(edit(move |request| limit(request, smaller))));
        }
    }
    // So does a search without a feature that only steered it to the fault.
    for feature in failure.trial.features().into_iter().filter(|feature| !feature.is_a_size()) {
        edits.extend(with_other_seeds(edit(move |request| features::remove(request, feature))));
    }
    edits
}

fn prune_trees(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (index, tree) in failure.trial.request.clone().trees_mut().into_iter().enumerate() {
        for (gone, takes_subtrees) in
            pieces(tree.draft_tokens.len()).into_iter().flat_map(|it| [(it.clone(), true), (it, false)])
        {
            edits.push(edit(move |request| {
                let Some(tree) = request.trees_mut().into_iter().nth(index) else { return };
                let nodes = Nodes::read(&tree);
                let depth = if takes_subtrees { usize::MAX } else { 1 };
                let stays = |node| nodes.lineage(node).take(depth).all(|it| it == 0 || !gone.contains(&it));
                nodes.pruned(stays).write(tree);
            }));
        }
    }
    edits
}

/// Removes pieces of every list whose length is free.
fn shorten_lists(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let mut edits = Vec::new();
    lists::visit_all(&mut failure.trial.request.clone(), |wanted, list| {
        edits.extend(pieces(list.length()).into_iter().map(|piece| {
            edit(move |request| {
                lists::visit_all(request, |place, list| {
                    if place == wanted {
                        list.remove_piece(piece.clone())
                    }
                });
            })
        }));
    });
    // The guard rows of a buffer.
    edits.push(edit(|request| {
        if let Request::ApplyMask(request) = request {
            request.logits.pop();
        }
    }));
    edits
}

fn prompts_of(request: &mut Request) -> Vec<&mut Vec<Token>> {
    let all = request
        .parts_mut()
        .into_iter()
        .filter_map(|it| if let Part::Prompts(all) = it { Some(all) } else { None });
    all.flatten().collect()
}

/// Shortens each prompt, and with it the histories of the rows that follow it.
fn prompts(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (index, prompt) in prompts_of(&mut failure.trial.request.clone()).into_iter().enumerate() {
        for piece in pieces(prompt.len()) {
            edits.push(edit(move |request| {
                let Some(prompt) = prompts_of(request).into_iter().nth(index) else { return };
                let old = prompt.clone();
                let shorten = |tokens: &mut Vec<Token>| {
                    if tokens.starts_with(&old) && piece.end <= old.len() {
                        tokens.drain(piece.clone());
                    }
                };
                shorten(prompt);
                let rows = request.model_mut().into_iter().flat_map(|model| &mut model.rows);
                rows.for_each(|row| shorten(&mut row.history));
            }));
        }
    }
    edits
}

/// Whether a token stays, given those that the request names.
type Stays = Box<dyn Fn(&BTreeSet<Token>, usize) -> bool>;

fn vocabulary(failure: &Failure, _: &Profile) -> Vec<Edit> {
    let keeping = |stays: Stays| {
        edit(move |request| {
            let size = Size::of(request).vocab_size;
            let named = mentioned(request);
            let order =
                Vec::from_iter((0..size).filter(|&token| stays(&named, token)).map(|token| token as Token));
            // With one token there is no choice, and engines fail for reasons of their own.
            if order.len() == size || order.len() < 2 {
                return;
            }
            renumber(request, &order);
            // Masks lose as many words as the rows do.
            let lost_words = size.div_ceil(32) - order.len().div_ceil(32);
            if let Request::ApplyMask(request) = request {
                request.masks.iter_mut().for_each(|it| it.truncate(it.len().saturating_sub(lost_words)));
            }
        })
    };
    let named_only = keeping(Box::new(|named, token| token < 2 || named.contains(&(token as Token))));
    let without = |piece: Range<usize>| keeping(Box::new(move |_, token| !piece.contains(&token)));
    [named_only]
        .into_iter()
        .chain(pieces(Size::of(&failure.trial.request).vocab_size).into_iter().map(without))
        .collect()
}
