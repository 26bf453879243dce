//! Judges `draft_tree`.

use logitmus_oracle::tree::{self, Node, Status};
use logitmus_protocol::profile::{DeadRow, PaddingBits};
use logitmus_protocol::reply::{Mask, TreeAnswer};
use logitmus_protocol::request::DraftTree;
use logitmus_protocol::{Refusal, Rule, Token, bitmask};

use super::{Finding, Hearing};
use crate::show;

/// The size of a vocabulary, and its EOS ids.
type Vocabulary<'a> = (usize, &'a [Token]);

impl Hearing<'_> {
    pub(super) fn draft_tree(&mut self, request: &DraftTree, answer: &TreeAnswer) -> Result<(), Refusal> {
        let (expected, nodes) = tree::run(request, self.profile.tree)?;
        if nodes.is_empty() {
            self.exam.check(Rule::TreeEmpty);
        }
        if nodes.is_empty() && !answer.masks.is_empty() {
            self.exam.find(Finding::new(
                Rule::TreeEmpty,
                "masks",
                "no rows",
                format_args!("{} rows", answer.masks.len()),
            ));
        } else if self.exam.has_length("masks", answer.masks.len(), nodes.len()) {
            self.rows(request, &nodes, &expected, answer);
        }

        let vocabulary = (request.vocab_size, request.eos.as_slice());
        let restored = Rule::TreeMatcherRestored;
        let findings_before = self.exam.findings.len();
        if let (Some(due), Some(seen)) = (&expected.mask_after, &answer.mask_after) {
            // A matcher that gets this mask wrong at the root too has not been disturbed.
            let repeats_root = seen.is_some() && answer.masks.first() == Some(seen);
            let rule = if repeats_root { Rule::TreeLiveRow } else { restored };
            self.exam.check(restored);
            self.compare_masks(rule, "after the traversal", vocabulary, due.as_ref(), seen.as_ref());
            let is_left_at = |node: &Node| seen.is_some() && seen != due && node.mask == *seen;
            if let Some(node) = nodes.iter().position(is_left_at).filter(|_| !repeats_root)
                && let Some(Finding { cause: Some(cause), .. }) = self.exam.findings.get_mut(findings_before)
            {
                *cause +=
                    &format!(": that is the mask of node {node}, as if its drafts were not rolled back");
            }
        }
        // A traversal that had no draft and left the right mask is not to blame for what later tokens do.
        let is_undisturbed = nodes.len() < 2 && answer.mask_after == expected.mask_after;
        let later = if is_undisturbed { Rule::MaskAllowedNext } else { restored };
        match (&expected.masks_then, &answer.masks_then) {
            (Some(due), Some(seen)) if self.exam.has_length("masks_then", seen.len(), due.len()) => {
                self.exam.check(restored);
                for (index, (due, seen)) in due.iter().zip(seen).enumerate() {
                    let place = format!("after the traversal and {}", show::path(&request.then[..=index]));
                    self.compare_masks(later, &place, vocabulary, due.as_ref(), seen.as_ref());
                }
            }
            (Some(_), None) => self.exam.leave_untested(restored, "the engine does not report masks_then"),
            (None, _) if answer.mask_after.is_none() => {
                self.exam.leave_untested(restored, "the engine does not report mask_after")
            }
            _ => {}
        }
        self.name_eos_first_if_alone();
        Ok(())
    }

    /// Where the masks are wrong about nothing but EOS, that rule says the most.
    pub(super) fn name_eos_first_if_alone(&mut self) {
        let findings = &mut self.exam.findings;
        if findings.get(1).is_some_and(|it| it.rule == Rule::ConstraintEosAtMembers.id())
            && !self.has_wrong_mask
        {
            findings.swap(0, 1);
        }
    }

    fn rows(&mut self, request: &DraftTree, nodes: &[Node], expected: &TreeAnswer, answer: &TreeAnswer) {
        let mut judged_a_dead_row = false;
        for (index, node) in nodes.iter().enumerate() {
            let (due, seen) = (expected.masks[index].as_ref(), answer.masks[index].as_ref());
            let is_live = node.status == Status::Live;
            if !is_live && tree::dead_row(node.status, self.profile.tree) == DeadRow::Any {
                continue;
            }
            judged_a_dead_row |= !is_live;
            let rule = if is_live { Rule::TreeLiveRow } else { Rule::TreeDeadRow };
            if due == seen {
                self.note_mask(rule, request.vocab_size, due);
                continue;
            }
            // A path is as long as the tree is deep, so only the first finding of a rule spells it out.
            let is_first = self.exam.findings.iter().all(|finding| finding.rule != rule.id())
                && !self.differ_in_free_padding(request.vocab_size, due, seen);
            let place = match (is_first, is_live) {
                (true, true) => format!("node {index}, path {}", show::list(&path(request, nodes, index))),
                (true, false) => format!("node {index}, {}", describe(node.status)),
                _ => format!("node {index}"),
            };
            self.compare_masks(rule, &place, (request.vocab_size, &request.eos), due, seen);
        }
        if !judged_a_dead_row {
            self.exam.leave_untested(Rule::TreeDeadRow, "the profile promises nothing about these dead rows");
        }
    }

    /// Whether two masks differ only in padding bits that the profile leaves to the engine.
    fn differ_in_free_padding(&self, vocab_size: usize, due: Option<&Mask>, seen: Option<&Mask>) -> bool {
        let allowed = |mask| bitmask::tokens(mask).take_while(move |&token| (token as usize) < vocab_size);
        self.profile.tree.padding_bits != PaddingBits::Zeros
            && due
                .zip(seen)
                .is_some_and(|(due, seen)| due.len() == seen.len() && allowed(due).eq(allowed(seen)))
    }

    fn note_mask(&mut self, rule: Rule, vocab_size: usize, due: Option<&Mask>) {
        self.exam.check(rule);
        let judges_padding = self.profile.tree.padding_bits == PaddingBits::Zeros;
        if judges_padding && due.is_some() && !vocab_size.is_multiple_of(32) {
            self.exam.check(Rule::TreePaddingBits);
        }
    }

    /// Compares one mask. None is a row left unwritten, or a matcher that has ended.
    pub(super) fn compare_masks(
        &mut self,
        rule: Rule,
        place: &str,
        vocabulary: Vocabulary,
        due: Option<&Mask>,
        seen: Option<&Mask>,
    ) {
        let (vocab_size, eos) = vocabulary;
        self.note_mask(rule, vocab_size, due);
        let is_row = matches!(rule, Rule::TreeLiveRow | Rule::TreeDeadRow);
        let absent = if is_row { "an unwritten row" } else { "a matcher that has ended" };
        let spell = |mask: Option<&Mask>| {
            mask.map_or(absent.into(), |mask| {
                show::set(bitmask::tokens(mask).filter(|&token| (token as usize) < vocab_size))
            })
        };
        let judges_padding = self.profile.tree.padding_bits == PaddingBits::Zeros;
        if !judges_padding {
            self.exam
                .leave_untested(Rule::TreePaddingBits, "the profile promises nothing about padding bits");
        }
        let (Some(due_words), Some(words)) = (due, seen) else {
            if due != seen {
                self.has_wrong_mask = true;
                self.exam.find(Finding::new(rule, place, spell(due), spell(seen)));
            }
            return;
        };
        if due == seen || !self.exam.has_length(format_args!("{place}, words"), words.len(), due_words.len())
        {
            return;
        }

        let (surplus, padding): (Vec<Token>, Vec<Token>) = bitmask::tokens(words)
            .filter(|&token| !bitmask::contains(due_words, token))
            .partition(|&token| (token as usize) < vocab_size);
        let missing: Vec<Token> =
            bitmask::tokens(due_words).filter(|&token| !bitmask::contains(words, token)).collect();
        if !(surplus.is_empty() && missing.is_empty()) {
            let parts = [("lacks", &missing), ("wrongly allows", &surplus)]
                .into_iter()
                .filter(|(_, tokens)| !tokens.is_empty());
            let difference =
                parts.map(|(verb, tokens)| format!("{verb} {}", show::set(tokens.iter().copied())));
            let difference = difference.collect::<Vec<_>>().join(" and ");
            let is_about_eos = surplus.iter().chain(&missing).all(|token| eos.contains(token));
            self.has_wrong_mask |= !is_about_eos;
            let hint = match rule {
                Rule::TreeDeadRow => ": if that is its policy, declare it in the profile",
                _ if is_about_eos && rule != Rule::TreeMatcherRestored => ": EOS belongs exactly at members",
                _ => "",
            };
            let finding = Finding::new(rule, place, spell(due), spell(seen))
                .because(format_args!("it {difference}{hint}"));
            self.exam.find_with(finding, [format!("{place}: {difference}")]);
            if is_about_eos && matches!(rule, Rule::TreeLiveRow | Rule::MaskAllowedNext) {
                let (due, seen) =
                    if missing.is_empty() { ("no EOS", "one") } else { ("every EOS id", "fewer") };
                self.exam.find_with(Finding::new(Rule::ConstraintEosAtMembers, place, due, seen), []);
            }
        }
        // A row that allows everything may well be written as whole words of ones.
        let is_all_ones = rule == Rule::TreeDeadRow && words.iter().all(|&word| word == u32::MAX);
        if judges_padding && !padding.is_empty() && !is_all_ones {
            self.exam.find(Finding::new(
                Rule::TreePaddingBits,
                place,
                "padding bits of 0",
                format_args!("bits {}", show::set(padding)),
            ));
        }
    }
}

fn path(request: &DraftTree, nodes: &[Node], node: usize) -> Vec<i64> {
    let upwards = std::iter::successors(Some(node), |&node| nodes[node].parent).take_while(|&node| node != 0);
    let mut tokens: Vec<i64> = upwards.map(|node| request.draft_tokens[node]).collect();
    tokens.reverse();
    tokens
}

fn describe(status: Status) -> &'static str {
    match status {
        Status::Live => "live",
        Status::Rejected => "rejected",
        Status::Eos => "EOS",
        Status::CutOff => "below a dead node",
        Status::Unreachable => "unreachable",
    }
}
