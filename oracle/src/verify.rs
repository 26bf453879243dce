//! The acceptance of draft trees, as in `docs/spec/verification.md`.

use logitmus_common::model::Script;
use logitmus_protocol::constraint::RowConstraints;
use logitmus_protocol::reply::{Accepted, VerifyAnswer};
use logitmus_protocol::request::{Verify, VerifyTree, children};
use logitmus_protocol::{Profile, Refusal, Token};
use logitmus_text::Budget;

use crate::rejection::{Outcomes, Proposal};
use crate::sample::{Distribution, greedy};
use crate::sequence::{Decoder, Sequence};

/// A valid request under a profile.
pub struct Verification<'a> {
    /// The request.
    pub request: &'a Verify,
    profile: &'a Profile,
    constraints: RowConstraints,
    script: Script<'a>,
}

/// The children of `node` whose token is an id at all, with that token.
pub fn drafts(tree: &VerifyTree, node: usize) -> impl Iterator<Item = (usize, Token)> {
    children(&tree.next_token, &tree.next_sibling, node)
        .filter_map(|child| Some((child, Token::try_from(tree.draft_tokens[child]).ok()?)))
}

/// Those of them that are in the vocabulary, each with its row of `draft_probs`. None if the tree has no rows.
pub fn proposals(tree: &VerifyTree, node: usize) -> Vec<Proposal<'_>> {
    let with_row = |(child, token): (usize, Token)| Some((token, &tree.draft_probs.get(child - 1)?[..]));
    drafts(tree, node).filter_map(with_row).filter(|(token, q)| (*token as usize) < q.len()).collect()
}

impl<'a> Verification<'a> {
    /// Validates a request.
    pub fn new(request: &'a Verify, profile: &'a Profile) -> Result<Self, Refusal> {
        Ok(Self {
            constraints: request.validate_rows()?,
            script: Script::new(&request.model),
            request,
            profile,
        })
    }

    /// The sequence at the root of one tree.
    pub fn start(&self, index: usize) -> Sequence<'_> {
        let decoder = Decoder {
            script: &self.script,
            constraint: self.constraints.of(index),
            chain: self.request.chain(index),
            eos: &self.request.eos,
            bans_eos: false,
            stop_sequences: &[],
            min_new_tokens: 0,
            profile: self.profile,
            row: index,
        };
        let tree = &self.request.trees[index];
        let mut sequence = Sequence::new(decoder, &tree.prompt);
        tree.prefix.iter().for_each(|&token| sequence.push(token));
        sequence
    }

    /// Verifies every tree.
    pub fn answer(&self) -> Result<VerifyAnswer, Refusal> {
        let (request, budget) = (self.request, Budget::default());
        let outputs = request.trees.iter().enumerate().map(|(index, tree)| {
            let (root, each) = (self.start(index), tree.draws_each());
            let draws = request.random.as_ref().map(|random| random.draws(index, request.count * each));
            let draws_of = |repeat: usize| draws.as_ref().map(|draws| &draws[repeat * each..][..each]);
            (0..request.count)
                .map(|repeat| self.accept(tree, root.clone(), draws_of(repeat), &budget))
                .collect()
        });
        outputs.collect::<Result<_, _>>().map(VerifyAnswer::new)
    }

    /// Chooses a token at each node, and descends into the first child that drafted it. A token that no
    /// child drafted is the bonus, and the last. Nothing follows EOS.
    fn accept(
        &self,
        tree: &VerifyTree,
        mut sequence: Sequence,
        draws: Option<&[f64]>,
        budget: &Budget,
    ) -> Result<Accepted, Refusal> {
        let (mut node, mut tokens, mut nodes) = (0, Vec::new(), Vec::new());
        loop {
            let (row, depth) = (sequence.row_within(budget)?, tokens.len());
            let proposals = proposals(tree, node);
            let token = match draws {
                None => greedy(&row)?,
                Some(draws) if !proposals.is_empty() => {
                    let outcomes = Outcomes::new(Distribution::new(&row)?.probabilities(), &proposals);
                    outcomes.draw([draws[2 * depth], draws[2 * depth + 1]])
                }
                Some(draws) => {
                    let drafted: Vec<Token> = drafts(tree, node).map(|(_, token)| token).collect();
                    Distribution::new(&row)?
                        .draw_among_drafts(&drafted, [draws[2 * depth], draws[2 * depth + 1]])
                }
            };
            tokens.push(token);
            let child = drafts(tree, node).find(|&(_, drafted)| drafted == token).map(|(child, _)| child);
            nodes.extend(child);
            match child {
                Some(child) if !self.request.eos.contains(&token) => node = child,
                _ => return Ok(Accepted::new(tokens, Some(nodes))),
            }
            sequence.push(token);
        }
    }
}
