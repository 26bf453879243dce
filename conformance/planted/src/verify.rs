//! `verify`: which path of each draft tree the target accepts.

use logitmus_common::model::Script;
use logitmus_protocol::Token;
use logitmus_protocol::reply::{Accepted, VerifyAnswer};
use logitmus_protocol::request::{Processor, Verify, VerifyTree};

use crate::Engine;
use crate::declined::Declined;
use crate::decoder::Decoder;
use crate::draw::Draws;
use crate::faults::*;
use crate::row_languages::RowLanguages;
use crate::stopping::Stopping;

fn children(tree: &VerifyTree, node: usize) -> Vec<usize> {
    let link = |link: i64| usize::try_from(link).ok();
    std::iter::successors(link(tree.next_token[node]), |&child| link(tree.next_sibling[child])).collect()
}

/// The nodes on the longest path.
fn height(tree: &VerifyTree) -> usize {
    let (mut pending, mut height) = (vec![(0, 1)], 0);
    while let Some((node, depth)) = pending.pop() {
        height = height.max(depth);
        pending.extend(children(tree, node).into_iter().map(|child| (child, depth + 1)));
    }
    height
}

impl Engine {
    pub(crate) fn verify(&self, request: &Verify) -> Result<VerifyAnswer, Declined> {
        let specs = (&request.constraint, &request.row_constraints[..]);
        let languages =
            RowLanguages::new(self, specs, &request.validate_rows()?, request.vocabulary.as_deref());
        let stopping = Stopping {
            engine: self,
            eos: &request.eos,
            ignores_eos: false,
            pad: None,
            min_new_tokens: 0,
            max_new_tokens: usize::MAX,
            sequences: &[],
            strings: &[],
            spellings: &[],
            constraint: None,
        };
        let (model, chains) = (Script::new(&request.model), self.chains_of_trees(request));

        // The scheduler takes the largest trees first.
        let mut schedule = Vec::from_iter(0..request.trees.len());
        schedule.sort_by_key(|&row| std::cmp::Reverse(request.trees[row].draft_tokens.len()));
        let mut outputs = vec![Vec::new(); schedule.len()];
        for (turn, row) in schedule.into_iter().enumerate() {
            let decoder = Decoder {
                engine: self,
                model: &model,
                language: languages.of(row),
                chain: &chains[row],
                stopping,
            };
            let (tree, draws_each) = (&request.trees[row], 2 * height(&request.trees[row]));
            let verification = |repeat: usize| {
                let draws =
                    request.random.as_ref().map(|random| Draws { random, row, first: repeat * draws_each });
                decoder.accept_path(tree, draws)
            };
            let place = if self.has(&VERIFY_ROWS_IN_WRONG_ORDER) { turn } else { row };
            outputs[place] = (0..request.count).map(verification).collect::<Result<_, _>>()?;
        }
        Ok(VerifyAnswer::new(outputs))
    }

    /// The tokens of the `children` of a node at `depth`, each with its q, if the tree has those.
    fn weighed_drafts<'a>(
        &self,
        tree: &'a VerifyTree,
        children: &[usize],
        depth: usize,
    ) -> Vec<(Token, &'a [f64])> {
        let weighed = |&child: &usize| {
            let q =
                tree.draft_probs.get(if self.has(&DRAFT_PROBS_GO_BY_DEPTH) { depth } else { child - 1 })?;
            let token = Token::try_from(tree.draft_tokens[child]).ok()?;
            ((token as usize) < q.len() && !self.has(&DRAFT_DISTRIBUTION_DROPPED)).then_some((token, &q[..]))
        };
        children.iter().filter_map(weighed).collect()
    }

    fn chains_of_trees(&self, request: &Verify) -> Vec<Vec<Processor>> {
        let mut chains = self.chains(request.trees.len(), |row| request.chain(row));
        chains.iter_mut().for_each(|chain| self.lose_with_a_draft(chain));
        if self.has(&BAD_WORDS_WRONG_REQUEST_ROWS) {
            let is_bad_words = |processor: &mut Processor| matches!(processor, Processor::BadWords { .. });
            let lists: Vec<Vec<Processor>> =
                chains.iter_mut().map(|chain| chain.extract_if(.., is_bad_words).collect()).collect();
            for (chain, list) in chains.iter_mut().zip(lists.into_iter().filter(|list| !list.is_empty())) {
                chain.splice(..0, list);
            }
        }
        chains
    }
}

impl<'a> Decoder<'a> {
    fn accept_path(&self, tree: &'a VerifyTree, draws: Option<Draws>) -> Result<Accepted, Declined> {
        let engine = self.engine;
        let mut sequence = self.start(&tree.prompt);
        tree.prefix.iter().for_each(|&token| self.push(&mut sequence, token));
        if engine.has(&MATCHER_MISSES_THE_PREFIX) {
            sequence.place = self.start(&tree.prompt).place;
        }
        let (mut tokens, mut nodes) = (Vec::new(), Vec::<usize>::new());
        let root = sequence.clone();
        loop {
            let children = children(tree, nodes.last().copied().unwrap_or(0));
            let children = engine.fitted(&ONLY_THE_FIRST_CHILD_IS_TRIED, 1, &children);
            let children = engine.fitted(&VERIFIER_TRIES_16_SIBLINGS, 16, children);
            let padding = children.iter().copied().find(|&child| tree.draft_tokens[child] == -1);
            if (padding.is_some() && engine.has(&BONUS_ROW_UNCONSTRAINED))
                || self.overlooks_marker(&root, &sequence, children.is_empty())
            {
                sequence.place = None;
            }
            if children.is_empty() && !nodes.is_empty() && engine.has(&NO_BONUS_AFTER_A_LEAF) {
                break;
            }
            let row = self.row(&sequence)?;
            let drafted = children.iter().filter_map(|&child| Token::try_from(tree.draft_tokens[child]).ok());
            let drafted: Vec<Token> = drafted.filter(|&token| (token as usize) < row.len()).collect();
            let (depth, weighed) = (tokens.len(), engine.weighed_drafts(tree, children, nodes.len()));
            let token = match draws.filter(|_| !weighed.is_empty()) {
                Some(draws) => {
                    let draws = [engine.draw(draws, 2 * depth)?, engine.draw(draws, 2 * depth + 1)?];
                    engine.accept_or_resample(&row, &weighed, draws)?
                }
                None => self.verified(&row, &drafted, draws, depth)?,
            };
            tokens.push(token);

            let mut matching =
                children.iter().copied().filter(|&child| tree.draft_tokens[child] == i64::from(token));
            let child =
                if engine.has(&LAST_TWIN_IS_ACCEPTED) { matching.next_back() } else { matching.next() };
            let is_too_deep = nodes.len() == 16 && engine.has(&VERIFIER_GOES_16_DEEP);
            let Some(child) = child.filter(|_| !is_too_deep) else {
                nodes.extend(padding.filter(|_| engine.has(&PADDED_DRAFT_COUNTED)));
                break;
            };
            nodes.push(child);
            if self.stopping.is_eos(token) && !engine.has(&BONUS_FOLLOWS_A_DRAFTED_EOS) {
                break;
            }
            if engine.has(&NODE_ATTENDS_TO_ITS_SIBLINGS) {
                sequence.cache.extend(drafted.iter().take_while(|&&sibling| sibling != token));
            }
            self.push(&mut sequence, token);
        }
        Ok(Accepted::new(tokens, Some(nodes).filter(|_| !engine.habits.is_closed)))
    }
}
