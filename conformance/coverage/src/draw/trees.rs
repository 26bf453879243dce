//! Draft trees and matcher scripts, whose tokens mostly follow the generation.

use logitmus_analysis::nodes::Nodes;
use logitmus_oracle::generate::Generation;
use logitmus_oracle::processors::ranked;
use logitmus_oracle::sequence::Sequence;
use logitmus_protocol::request::{Action, DraftTree, Fill, Generate, Matcher, Random, Verify, VerifyTree};
use logitmus_protocol::{Profile, Request, Token};

use super::sketch::Sketch;

impl Sketch<'_> {
    fn whole_twin(&self) -> Generate {
        let Request::Generate(twin) = self.in_full() else { unreachable!("only a search is no generation") };
        twin
    }

    /// An allowed token, at this rank or the lowest. None where nothing but EOS is allowed.
    fn likely(&self, sequence: &Sequence, rank: usize) -> Option<Token> {
        let mut best = ranked(&sequence.row());
        best.retain(|token| !self.twin.eos.contains(token));
        best.get(rank).or(best.last()).copied()
    }

    fn advance(&self, sequence: &mut Sequence, count: usize) -> Vec<Token> {
        let step = |_| self.likely(sequence, 0).inspect(|&token| sequence.push(token));
        (0..count).map_while(step).collect()
    }

    /// An EOS id if one is allowed.
    fn ending(&self, sequence: &Sequence) -> Option<Token> {
        self.twin.eos.last().copied().filter(|&eos| sequence.masked_row()[eos as usize].is_finite())
    }

    fn grow(&mut self, root: Sequence, is_lone: bool) -> Nodes {
        let mut nodes = Nodes::root(root.history[root.history.len() - 1].into());
        let spine = match () {
            () if is_lone => return nodes,
            () if self.has("star") => 1,
            () if self.from > self.prefix => self.twin.max_new_tokens - self.prefix - 1,
            () => self.words.within(if self.has("chain") { 3 } else { 1 }, 5),
        };
        let large = self.plan.size("large-tree", self.words).map(|least| least + 3);
        let others = if self.has("chain") { 0 } else { large.unwrap_or_else(|| self.words.within(3, 6)) };
        let (mut sequences, mut tip, mut left) = (vec![root], 0, (spine, others));
        // The path that the generation takes is mixed in among the other nodes, and in a large tree comes last.
        while left != (0, 0) {
            let is_on_the_path =
                left.1 == 0 || left.0 > 0 && large.is_none() && self.words.below(left.0 + left.1) < left.0;
            let parent = match () {
                () if is_on_the_path => tip,
                () if self.has("star") => 0,
                () if self.words.one_in(2) && large.is_none() => tip,
                () => self.words.below(sequences.len()),
            };
            let mut sequence = sequences[parent].clone();
            let token = match is_on_the_path {
                true => {
                    let best = ranked(&sequence.row()).first().copied();
                    let may_end = left.0 < 4;
                    let right = if may_end { best } else { self.likely(&sequence, 0) };
                    let is_wrong = left.0 == 1
                        && self.plan.has_any(&["draft-rejected", "rejected", "no-token"])
                        && self.words.one_in(2);
                    let wrong =
                        if self.has("no-token") && self.has("chain") { -1 } else { self.token().into() };
                    right.filter(|_| !is_wrong).map_or(wrong, i64::from)
                }
                false => self.stray(&sequence),
            };
            // Below a dead node, tokens are those that would be allowed had it been skipped.
            let row = sequence.masked_row();
            if usize::try_from(token).is_ok_and(|it| row.get(it).is_some_and(|it| it.is_finite())) {
                sequence.push(token as Token);
            }
            let is_cut_loose = !is_on_the_path && self.has("unreachable") && self.words.one_in(4);
            let is_a_twin = nodes.has_child(parent, token) && !self.has("twin-siblings") && large.is_none();
            if is_on_the_path {
                (tip, left.0) = (sequences.len(), left.0 - 1);
            } else {
                left.1 -= 1;
            }
            if is_on_the_path || !is_a_twin {
                nodes.push(Some(parent).filter(|_| !is_cut_loose), token);
                sequences.push(sequence);
            }
        }
        if self.has("child-before-parent") { nodes.reversed() } else { nodes }
    }

    /// A token beside the path.
    fn stray(&mut self, sequence: &Sequence) -> i64 {
        let (vocab_size, rank) = (self.vocab_size() as i64, self.words.within(1, 3));
        let wanted = match self.words.below(6) {
            0 | 1 if self.has("no-token") => return self.words.pick(&[-1, vocab_size]),
            2 if self.has("twin-siblings") => self.likely(sequence, 0),
            0 | 3 if self.has("rejected") || self.plan.is_loose => None,
            1 | 4 => self.ending(sequence).or_else(|| self.likely(sequence, rank)),
            _ => self.likely(sequence, rank),
        };
        wanted.unwrap_or_else(|| self.token()).into()
    }

    pub(super) fn draft_tree(&mut self) -> Option<Request> {
        let (twin, profile) = (self.whole_twin(), Profile::default());
        let generation = Generation::new(&twin, &profile).ok()?;
        let mut tree = DraftTree::new(self.vocab_size(), twin.constraint.clone()?);
        let mut root = generation.start(0);
        tree.prefix = self.advance(&mut root, self.prefix);
        let nodes = self.grow(root.clone(), self.has("lone-root"));
        (tree.next_token, tree.next_sibling, tree.draft_tokens) = nodes.arrays();
        if self.plan.is_loose && self.words.one_in(16) {
            tree.prefix.extend(self.ending(&root));
        } else if self.has("then") {
            tree.then = self.advance(&mut root, 2);
        }
        (tree.eos, tree.vocabulary) = (twin.eos.clone(), twin.vocabulary.clone());
        Some(Request::DraftTree(tree))
    }

    pub(super) fn verify(&mut self) -> Option<Request> {
        let (twin, profile) = (self.whole_twin(), Profile::default());
        let generation = Generation::new(&twin, &profile).ok()?;
        let mut verify = Verify::new(self.twin.model.clone(), Vec::new());
        for (row, prompt) in self.twin.prompts.clone().into_iter().enumerate() {
            let mut root = generation.start(row);
            let prefix = self.advance(&mut root, self.prefix);
            let (first, next, tokens) = self.grow(root, row == 0 && self.has("lone-root")).arrays();
            let mut tree = VerifyTree::new(prompt, first, next, tokens);
            if self.has("draft_probs") {
                tree.draft_probs = tree.draft_tokens[1..].iter().map(|&it| self.chances(it)).collect();
            }
            tree.prefix = prefix;
            verify.trees.push(tree);
        }
        match self.has("row_processors") {
            true => verify.row_processors = self.row_chains(),
            false => verify.processors = twin.processors.clone(),
        }
        verify.random = twin.random.clone();
        if self.has("draws") {
            let mut random = self.draws(&Vec::from_iter(verify.trees.iter().map(VerifyTree::draws_each)));
            // A low first draw accepts the first child, so a long path is followed to its end.
            if let (Random::Draws(rows), true) = (&mut random, self.has("long-draft")) {
                rows.iter_mut()
                    .flat_map(|row| row.iter_mut().step_by(2).take(self.from))
                    .for_each(|it| *it = 0.02);
            }
            verify.random = Some(random);
        }
        (verify.eos, verify.vocabulary, verify.count) =
            (twin.eos.clone(), twin.vocabulary.clone(), twin.count);
        (verify.constraint, verify.row_constraints) = (twin.constraint.clone(), twin.row_constraints.clone());
        Some(Request::Verify(verify))
    }

    /// The probabilities that a drafted token was drawn with.
    fn chances(&mut self, token: i64) -> Vec<f64> {
        let mut chances = vec![0.0; self.vocab_size()];
        if let Some(chance) = usize::try_from(token).ok().and_then(|token| chances.get_mut(token)) {
            *chance = 0.25;
            (0..3).for_each(|_| chances[self.token() as usize] += 0.25);
        }
        chances
    }

    pub(super) fn matcher(&mut self) -> Option<Request> {
        let (twin, profile) = (self.whole_twin(), Profile::default());
        let generation = Generation::new(&twin, &profile).ok()?;
        let (mut states, mut script) = (vec![generation.start(0)], Vec::new());
        for call in 0..self.words.within(4, 8) {
            let is_long = self.from > 8 && call < 2;
            let has_ended = states.last()?.generated().last().is_some_and(|it| twin.eos.contains(it));
            let turns_back = if is_long { call == 1 } else { has_ended || self.words.one_in(3) };
            if self.has("rollback") && turns_back && states.len() > 1 {
                let count =
                    if is_long { states.len() - 2 } else { self.words.within(1, (states.len() - 1).min(3)) };
                states.truncate(states.len() - count);
                script.push(Action::Rollback(count));
                continue;
            } else if has_ended {
                break;
            }
            let mut tokens = Vec::new();
            for _ in 0..if is_long { twin.max_new_tokens } else { self.words.within(1, 3) } {
                let (mut sequence, rank) =
                    (states.last()?.clone(), if is_long { 0 } else { self.words.below(2) });
                let wanted = match self.words.below(6) {
                    0 if !is_long && (self.has("token-refused") || self.plan.is_loose) => None,
                    1 | 2 if !is_long => self.ending(&sequence).or_else(|| self.likely(&sequence, rank)),
                    _ => self.likely(&sequence, rank),
                };
                let token = wanted.unwrap_or_else(|| self.token());
                tokens.push(token);
                if !sequence.masked_row()[token as usize].is_finite() {
                    break;
                }
                sequence.push(token);
                states.push(sequence);
                if twin.eos.contains(&token) {
                    break;
                }
            }
            script.push(Action::Accept(tokens));
        }
        let mut matcher = Matcher::new(self.vocab_size(), twin.constraint.clone()?, script);
        (matcher.eos, matcher.vocabulary) = (twin.eos.clone(), twin.vocabulary.clone());
        if self.has("fill") {
            // One spare word makes the rows strided.
            let row = vec![0x5555_5555; self.vocab_size().div_ceil(32) + 1];
            matcher.fill = Some(Fill::new(vec![row; 3], self.words.within(1, 2)));
        }
        Some(Request::Matcher(matcher))
    }
}
