//! `draft_tree`: a depth-first walk with one matcher.

use std::borrow::Cow;

use logitmus_protocol::profile::{DeadRow, EmptyTree};
use logitmus_protocol::reply::{Mask, TreeAnswer};
use logitmus_protocol::request::DraftTree;
use logitmus_protocol::{Code, Refusal, Token};

use crate::Engine;
use crate::faults::*;
use crate::language::Language;
use crate::matcher::Matcher;

enum Visit {
    /// A node and its depth, and then its siblings.
    Enter(usize, usize),
    /// Undoes the token of a node whose children are done.
    Leave { was_forced: bool },
}

struct Walk<'a> {
    engine: &'a Engine,
    request: &'a DraftTree,
    matcher: Matcher<'a>,
    masks: Vec<Option<Mask>>,
    visited: usize,
}

impl Engine {
    pub(crate) fn draft_tree(&self, request: &DraftTree) -> Result<TreeAnswer, Refusal> {
        let request = &*self.as_checked(request);
        let language =
            Language::new(self, &request.constraint, request.validate()?, request.vocabulary.as_deref());
        let nodes = request.draft_tokens.len().max(self.one_if(&EMPTY_TREE_GIVES_A_ROW));
        if nodes == 0 && self.profile.tree.empty_tree == EmptyTree::Refused {
            return Err(Refusal::new(Code::InvalidTree, "the tree has no root"));
        }
        let matcher = Matcher::new(self, &language);
        let mut walk = Walk { engine: self, request, matcher, masks: Vec::new(), visited: 0 };
        request.prefix.iter().for_each(|&token| _ = walk.matcher.accept(token));
        walk.masks = vec![walk.dead_row(self.profile.tree.cut_off_row); nodes];
        if nodes > 0 {
            walk.descend_from_root()?;
        }

        let Walk { mut matcher, masks, .. } = walk;
        let mut answer = TreeAnswer::new(masks);
        if !self.habits.is_closed {
            answer.mask_after = Some(matcher.mask());
            let then =
                request.then.iter().map(|&token| matcher.accept(token).then(|| matcher.mask()).flatten());
            answer.masks_then = Some(then.collect()).filter(|_| !request.then.is_empty());
        }
        Ok(answer)
    }

    /// The tree without whatever the engine never looks at.
    fn as_checked<'a>(&self, request: &'a DraftTree) -> Cow<'a, DraftTree> {
        let (mut request, nodes) = (Cow::Borrowed(request), request.draft_tokens.len() as i64);
        if self.has(&LINKS_ARE_NOT_CHECKED) {
            request.to_mut().next_token.iter_mut().filter(|link| **link >= nodes).for_each(|link| *link = -1);
        }
        if self.has(&ROOT_SIBLING_IS_IGNORED) {
            request.to_mut().next_sibling.iter_mut().take(1).for_each(|link| *link = -1);
        }
        request
    }
}

impl Walk<'_> {
    fn descend_from_root(&mut self) -> Result<(), Refusal> {
        let (engine, request) = (self.engine, self.request);
        let link = |links: &[i64], node: usize| usize::try_from(*links.get(node)?).ok();
        let root_token = request.draft_tokens.first().and_then(|&token| Token::try_from(token).ok());
        let took_root =
            engine.has(&ROOT_TOKEN_IS_CONSUMED) && root_token.is_some_and(|it| self.matcher.accept(it));
        self.write(0);
        let first = link(&request.next_token, 0).filter(|_| !self.matcher.has_ended());
        let mut pending = Vec::from_iter(took_root.then_some(Visit::Leave { was_forced: false }));
        pending.extend(first.map(|child| Visit::Enter(child, 1)));
        // The number of siblings that have been entered at each depth.
        let mut breadths = vec![0; request.draft_tokens.len() + 2];

        while let Some(visit) = pending.pop() {
            let (node, depth) = match visit {
                Visit::Enter(node, depth) => (node, depth),
                Visit::Leave { was_forced } => {
                    let is_last = || pending.iter().rev().all(|visit| matches!(visit, Visit::Leave { .. }));
                    let is_kept = (was_forced && engine.has(&FORCED_TOKEN_IS_NOT_ROLLED_BACK))
                        || (engine.has(&LAST_PATH_IS_NOT_ROLLED_BACK) && is_last())
                        || (engine.has(&DRAFTED_EOS_IS_NOT_ROLLED_BACK) && self.matcher.has_ended());
                    if !is_kept {
                        self.matcher.roll_back(1);
                    }
                    continue;
                }
            };
            if depth > 10_000 && engine.has(&DEEP_CHAIN_EXHAUSTS_THE_STACK) {
                return Err(Refusal::new(Code::EngineRefused, "the recursion is too deep"));
            }
            (breadths[depth], breadths[depth + 1]) = (breadths[depth] + 1, 0);
            let was_forced =
                engine.has(&FORCED_TOKEN_IS_NOT_ROLLED_BACK) && self.matcher.allowed().len() == 1;
            let is_accepted = self.accept(node);
            let skips_siblings = (!is_accepted && engine.has(&REJECTION_ENDS_THE_SIBLINGS))
                || (breadths[depth] == 32 && engine.has(&WALK_TAKES_32_SIBLINGS));
            let sibling = link(&request.next_sibling, node).filter(|_| !skips_siblings);
            pending.extend(sibling.map(|sibling| Visit::Enter(sibling, depth)));
            if is_accepted || engine.has(&REJECTED_TOKEN_IS_ROLLED_BACK) {
                pending.push(Visit::Leave { was_forced });
            }
            if !is_accepted {
                self.masks[node] = self.dead_row(engine.profile.tree.rejected_row);
            } else if self.matcher.has_ended()
                && request.constraint.starts_late()
                && engine.has(&MASK_FILLED_AFTER_TERMINATION)
            {
                return Err(Refusal::new(Code::EngineRefused, "a matcher that has ended has no mask"));
            } else {
                self.write(node);
            }
            let is_live = is_accepted && !self.matcher.has_ended();
            let descends = (is_live || (!is_accepted && engine.has(&WALK_GOES_BELOW_A_REJECTION)))
                && !(depth == 64 && engine.has(&WALK_GOES_64_DEEP));
            let child = link(&request.next_token, node)
                .filter(|&child| descends && (child > node || !engine.has(&CHILD_MUST_FOLLOW_ITS_PARENT)));
            pending.extend(child.map(|child| Visit::Enter(child, depth + 1)));
        }
        Ok(())
    }

    fn accept(&mut self, node: usize) -> bool {
        let vocab_size = self.request.vocab_size as i64;
        let token = match self.request.draft_tokens[node] {
            token if self.engine.has(&DRAFT_TOKEN_IN_32_BITS) => i64::from(token as i32),
            token if token < 0 && self.engine.has(&NEGATIVE_DRAFT_COUNTS_FROM_THE_END) => token + vocab_size,
            token => token,
        };
        if token == vocab_size && self.engine.has(&TOKEN_AT_VOCAB_SIZE_BREAKS_THE_MATCHER) {
            self.matcher.break_down();
        }
        (0..vocab_size).contains(&token) && self.matcher.accept(token as Token)
    }

    /// Fills the row of the node at which the matcher stands.
    fn write(&mut self, node: usize) {
        let engine = self.engine;
        let row = if engine.has(&ROWS_GO_IN_THE_ORDER_OF_VISITS) {
            self.visited
        } else if engine.has(&ROW_INDEX_IN_EIGHT_BITS) {
            node % 256
        } else {
            node
        };
        self.visited += 1;
        self.masks[row] = match self.matcher.mask() {
            Some(_) if engine.has(&DEAD_END_ROW_ALLOWS_ALL) && self.matcher.allowed().is_empty() => {
                self.dead_row(DeadRow::Ones)
            }
            None => self.dead_row(engine.profile.tree.eos_row),
            mask => mask,
        };
    }

    fn dead_row(&self, content: DeadRow) -> Option<Mask> {
        let tokens = match content {
            DeadRow::Unwritten => return None,
            DeadRow::Zeros => Vec::new(),
            DeadRow::EosOnly => self.request.eos.clone(),
            _ => (0..self.request.vocab_size as Token).collect(),
        };
        Some(self.engine.bitmask(self.request.vocab_size, tokens))
    }
}
