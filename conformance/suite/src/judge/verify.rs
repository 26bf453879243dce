//! Judges `verify`: each token against the target's row, and the path against the tree.

use std::collections::BTreeMap;
use std::iter;

use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_oracle::verify::{Verification, drafts, proposals};
use logitmus_protocol::reply::{Accepted, VerifyAnswer};
use logitmus_protocol::request::Verify;
use logitmus_protocol::{Refusal, Rule, Token};

use super::frequencies::Doubts;
use super::tokens::{Choosing, Pick};
use super::{Finding, Hearing};
use crate::show;

impl Hearing<'_> {
    pub(super) fn verify(&mut self, request: &Verify, answer: &VerifyAnswer) -> Result<(), Refusal> {
        let verification = Verification::new(request, self.profile)?;
        if !self.exam.has_length("outputs", answer.outputs.len(), request.trees.len()) {
            return Ok(());
        }
        for (index, outputs) in answer.outputs.iter().enumerate() {
            if self.exam.has_length(format_args!("outputs[{index}]"), outputs.len(), request.count) {
                self.verified(&verification, index, outputs)?;
            }
        }
        self.pooled_draws(Some(answer.outputs.iter().flatten().flat_map(|it| it.tokens.iter().copied())));
        Ok(())
    }

    fn verified(
        &mut self,
        verification: &Verification,
        index: usize,
        outputs: &[Accepted],
    ) -> Result<(), Refusal> {
        let (request, dtypes) = (verification.request, self.greeting.dtype);
        let tree = &request.trees[index];
        let choosing = Choosing {
            doubts: &Doubts::default(),
            proposals: &[],
            previous: None,
            random: request.random.as_ref(),
            tolerance: Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), request.chain(index)),
            rows: request.trees.len() * tree.draft_tokens.len(),
            greedy_rule: Rule::VerifyGreedy,
            frequency_rule: Rule::VerifyDistribution,
        };
        let (within, draws_each) = (show::within("tree", index, request.trees.len()), tree.draws_each());

        // The accepted nodes so far, the sequence after them, and the repeats that came this way.
        let mut pending = vec![(Vec::new(), verification.start(index), Vec::from_iter(0..outputs.len()))];
        while let Some((path, sequence, repeats)) = pending.pop() {
            let (depth, node) = (path.len(), path.last().copied().unwrap_or(0));
            let place = format!("{within}node {node}");
            let mut picks = Vec::new();
            let mut by_token: BTreeMap<Token, Vec<usize>> = BTreeMap::new();
            for repeat in repeats {
                let tokens = &outputs[repeat].tokens;
                let Some(&token) = tokens.get(depth) else {
                    let finding = Finding::new(
                        Rule::VerifyBonus,
                        &place,
                        format_args!("a token after {}", show::list(tokens)),
                        "none",
                    );
                    self.exam.find(
                        finding.because("the bonus token is missing, or a drafted token was not accepted"),
                    );
                    continue;
                };
                let draws = choosing
                    .draws(index, repeat, draws_each)
                    .get(2 * depth..2 * depth + 2)
                    .unwrap_or_default();
                picks.push(Pick { token, draws });
                by_token.entry(token).or_default().push(repeat);
            }
            let drafted: Vec<Token> = drafts(tree, node).map(|(_, token)| token).collect();
            let choosing = Choosing { proposals: &proposals(tree, node), ..choosing };
            if picks.is_empty() || !self.picks_after(&choosing, &place, &sequence, &drafted, &picks)? {
                continue;
            }

            // The last branch takes the original, so that a chain is never copied.
            let copies = iter::repeat_n((path, sequence), by_token.len());
            for ((token, repeats), (mut path, mut longer)) in by_token.into_iter().zip(copies) {
                let child = drafts(tree, node).find(|&(_, drafted)| drafted == token).map(|(child, _)| child);
                let is_eos = request.eos.contains(&token);
                path.extend(child);
                if child.is_some() && !is_eos {
                    longer.push(token);
                    pending.push((path, longer, repeats));
                    continue;
                }
                self.exam.check(Rule::VerifyBonus);
                self.exam.check(Rule::VerifyDraftedPath);
                for Accepted { tokens, nodes, .. } in repeats.into_iter().map(|repeat| &outputs[repeat]) {
                    if tokens.len() > depth + 1 {
                        let (rule, cause) = match is_eos {
                            true => (Rule::StopNothingAfterEos, "it goes on after EOS"),
                            false => {
                                (Rule::VerifyDraftedPath, "it goes on after a token that no child drafted")
                            }
                        };
                        self.exam.find(
                            Finding::new(rule, &place, show::list(&tokens[..=depth]), show::list(tokens))
                                .because(cause),
                        );
                    } else if let Some(nodes) = nodes.as_ref().filter(|nodes| **nodes != path) {
                        let spell = |nodes: &[usize]| format!("nodes {}", show::list(nodes));
                        self.exam.find(Finding::new(
                            Rule::VerifyDraftedPath,
                            &place,
                            spell(&path),
                            spell(nodes),
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}
