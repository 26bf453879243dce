//! `matcher` and `draft_tree` under a schema.
//!
//! Each mask is held to the bounds. Then the engine's own masks are made into an automaton, and the reply is judged
//! exactly under that: so it must accept what it allows, roll back, and write its dead rows as it says.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_instances::JsonPrefix;
use logitmus_protocol::profile::{EosBeforeMarker, ForcedText};
use logitmus_protocol::reply::{Mask, MatcherAnswer, TreeAnswer};
use logitmus_protocol::request::{Action, DraftTree, Matcher, children};
use logitmus_protocol::{Answer, Profile, Refusal, Request, Rule, Token, bitmask, known, limits};

use super::{Bounds, Finding, Hearing, shown, space};
use crate::show;

/// The tokens of a script or a tree. Each one's text is spelled out and checked by itself.
const MOST_TOKENS: usize = 1 << 13;
/// Those tokens × the vocabulary.
const MOST_BITS: usize = 1 << 24;

/// What an engine showed that it allows.
struct Survey<'a> {
    bounds: &'a Bounds<'a>,
    profile: &'a Profile,
    /// The plain instances that the request spells.
    plain: BTreeSet<Vec<u8>>,
    /// The first mask that it gave after each history.
    masks: BTreeMap<Vec<Token>, BTreeSet<Token>>,
    /// The tokens that it took after each history.
    taken: BTreeMap<Vec<Token>, BTreeSet<Token>>,
}

impl Hearing<'_> {
    pub(super) fn masks_by_bounds(
        &mut self,
        bounds: &Bounds,
        request: &Request,
        answer: &Answer,
    ) -> Result<(), Refusal> {
        let plain = offered(request, bounds.vocabulary.len())?.into_iter().filter_map(|it| bounds.text(&it));
        let plain = plain.filter(|text| bounds.schema.is_plain(text)).collect();
        let (masks, taken) = Default::default();
        let mut survey = Survey { bounds, profile: self.profile, plain, masks, taken };
        let (mut own, mut answer) = (request.clone(), answer.clone());
        let is_whole = match (&mut own, &mut answer) {
            (Request::Matcher(request), Answer::Matcher(answer)) => survey.script(request, answer).is_some(),
            (Request::DraftTree(request), Answer::DraftTree(answer)) => {
                survey.tree(request, answer).is_some()
            }
            _ => return self.exactly(request, &answer),
        };
        let requires_space = survey.requires_space();
        if requires_space {
            survey.plain.clear();
        }
        for (history, allowed) in &survey.masks {
            bounds.text(history).inspect(|text| self.within_bounds(&survey, text, allowed));
        }

        own.constraint_mut().into_iter().for_each(|it| *it = bounds.automaton(&survey.allowed()));
        if !is_whole || self.exactly(&own, &answer).is_err() {
            self.exam.undecided = Some("the request goes on from a text that the engine did not take".into());
        }
        if requires_space {
            self.exam.undecided = Some(space::IS_REQUIRED.into());
        }
        // Those masks were compared with themselves.
        self.exam.withdraw(&[Rule::MaskAllowedNext, Rule::TreeLiveRow]);
        Ok(())
    }

    fn within_bounds(&mut self, survey: &Survey, text: &[u8], allowed: &BTreeSet<Token>) {
        let bounds = survey.bounds;
        let place = if text.is_empty() { "at the start".into() } else { format!("after {}", shown(text)) };
        let (eos, ordinary): (Vec<Token>, Vec<Token>) =
            allowed.iter().partition(|it| bounds.eos.contains(it));
        self.exam.check(Rule::SchemaFinishedIsValid);
        if !eos.is_empty() {
            self.may_finish(bounds, "a text that may end", text);
        }

        for plain in survey.plain.iter().filter(|plain| plain.starts_with(text)) {
            let missing = Vec::from_iter(survey.towards(plain, text).filter(|it| !allowed.contains(it)));
            self.exam.check(Rule::SchemaPlainIsPossible);
            if !missing.is_empty() {
                let (due, saw) = (shown(plain), format!("a mask without {}", survey.named(&missing)));
                let finding =
                    Finding::new(Rule::SchemaPlainIsPossible, &place, format!("a way to {due}"), saw);
                self.exam.find(finding.because("that instance is valid, and plainly spelled"));
            }
        }

        // The token that left JSON has been named already.
        let Some(prefix) = JsonPrefix::of(text) else { return };
        self.exam.check(Rule::SchemaNoDeadEnd);
        let strays =
            |token: &&Token| bounds.bytes(**token).is_empty() || prefix.then(bounds.bytes(**token)).is_none();
        let strays = Vec::from_iter(ordinary.iter().filter(strays).copied());
        let spells_any_text = || (0..=u8::MAX).all(|byte| bounds.vocabulary.iter().any(|it| it.0 == [byte]));
        if !strays.is_empty() {
            let saw = format!("a mask with {}", survey.named(&strays));
            let finding =
                Finding::new(Rule::SchemaNoDeadEnd, &place, "only tokens that JSON allows here", saw);
            self.exam.find(finding.because("no JSON text goes on so"));
        } else if allowed.is_empty() && !text.is_empty() && !bounds.eos.is_empty() && spells_any_text() {
            self.exam.find(Finding::new(Rule::SchemaNoDeadEnd, &place, "a token or EOS", "an empty mask"));
        } else if eos.is_empty()
            && !ordinary.is_empty()
            && ordinary.iter().all(|&token| survey.is_space(token))
            && bounds.schema.check(text).is_err_and(|flaw| flaw.keyword.is_some())
        {
            let finding = Finding::new(Rule::SchemaNoDeadEnd, &place, "a way to an end", "only white space");
            self.exam.find(finding.because("the value is whole and invalid, and white space cannot fix it"));
        }
    }
}

/// Each history that a request would lead to, if every token were taken.
fn offered(request: &Request, vocab_size: usize) -> Result<Vec<Vec<Token>>, Refusal> {
    let mut histories = Vec::new();
    let mut add = |history: &[Token]| {
        histories.push(history.to_vec());
        let field = "the tokens that are offered under a schema";
        limits::check(field, &[histories.len().max(history.len())], MOST_TOKENS)?;
        limits::check(format_args!("{field} × vocab_size"), &[histories.len(), vocab_size], MOST_BITS)
    };
    if let Request::Matcher(matcher) = request {
        let mut history = Vec::new();
        for action in &matcher.script {
            match action.known() {
                known::Action::Accept(tokens) => history.extend(tokens),
                known::Action::Rollback(count) => history.truncate(history.len().saturating_sub(*count)),
            }
            add(&history)?;
        }
    }
    if let Request::DraftTree(tree) = request {
        add(&[&tree.prefix[..], &tree.then].concat())?;
        let mut pending = Vec::from_iter(tree.draft_tokens.first().map(|_| (0, tree.prefix.clone())));
        while let Some((node, history)) = pending.pop() {
            add(&history)?;
            pending
                .extend(drafts(tree, node).map(|(child, token)| (child, [&history[..], &[token]].concat())));
        }
    }
    Ok(histories)
}

fn drafts(tree: &DraftTree, node: usize) -> impl Iterator<Item = (usize, Token)> {
    let children = children(&tree.next_token, &tree.next_sibling, node);
    children.filter_map(|child| Some((child, tree.draft_tokens[child].try_into().ok()?)))
}

impl Survey<'_> {
    /// None if the script cannot be followed to its end. A rollback is cut to the tokens that the engine took.
    fn script(&mut self, request: &mut Matcher, answer: &mut MatcherAnswer) -> Option<()> {
        let mut history = Vec::new();
        self.see(&history, Some(&mut answer.mask));
        for (action, step) in request.script.iter_mut().zip(&mut answer.steps) {
            match action.known() {
                known::Action::Accept(tokens) => {
                    let count = step.accepted.or_else(|| self.would_accept(&history, tokens))?;
                    self.take(&mut history, &tokens[..count.min(tokens.len())]);
                }
                known::Action::Rollback(&count) => {
                    let count = count.min(history.len());
                    history.truncate(history.len() - count);
                    *action = Action::Rollback(count);
                }
            }
            self.see(&history, step.mask.as_mut());
        }
        Some(())
    }

    /// For an engine that does not say how many tokens it took.
    fn would_accept(&self, history: &[Token], tokens: &[Token]) -> Option<usize> {
        if tokens.first().is_none_or(|&first| !self.allows(history, first)) {
            return Some(0);
        }
        let text = self.bounds.text(&[history, tokens].concat()).unwrap_or_default();
        (tokens.len() == 1 || self.plain.iter().any(|it| it.starts_with(&text))).then_some(tokens.len())
    }

    fn tree(&mut self, request: &DraftTree, answer: &mut TreeAnswer) -> Option<()> {
        let mut root = Vec::new();
        self.take(&mut root, &request.prefix);
        let mut pending = Vec::from_iter(request.draft_tokens.first().map(|_| (0, root.clone())));
        while let Some((node, history)) = pending.pop() {
            self.see(&history, answer.masks.get_mut(node).and_then(Option::as_mut));
            for (child, token) in drafts(request, node).filter(|(_, token)| !self.bounds.eos.contains(token))
            {
                pending
                    .extend(self.allows(&history, token).then(|| (child, [&history[..], &[token]].concat())));
            }
        }
        self.see(&root, answer.mask_after.as_mut().and_then(Option::as_mut));
        for (index, &token) in request.then.iter().enumerate() {
            if self.masks.contains_key(&root) && !self.allows(&root, token) {
                return None;
            }
            self.take(&mut root, &[token]);
            self.see(&root, answer.masks_then.as_mut().and_then(|masks| masks.get_mut(index)?.as_mut()));
        }
        Some(())
    }

    fn take(&mut self, history: &mut Vec<Token>, tokens: &[Token]) {
        for &token in tokens {
            self.taken.entry(history.clone()).or_default().insert(token);
            history.push(token);
        }
    }

    fn see(&mut self, history: &[Token], mask: Option<&mut Mask>) {
        let Some(mask) = mask.filter(|_| !self.bounds.has_ended(history)) else { return };
        let tokens = |mask: &Mask| {
            BTreeSet::from_iter(
                bitmask::tokens(mask).filter(|&it| (it as usize) < self.bounds.vocabulary.len()),
            )
        };
        if let ([only], Some(text)) = (&Vec::from_iter(tokens(mask))[..], self.bounds.text(history)) {
            for token in self.other_splits(&text, *only) {
                mask.get_mut(token as usize / 32).into_iter().for_each(|word| *word |= 1 << (token % 32));
            }
        }
        self.masks.entry(history.to_vec()).or_insert_with(|| tokens(mask));
    }

    /// What an engine that allows only its tokenizer's split of a forced text may have left out beside `only`.
    fn other_splits(&self, text: &[u8], only: Token) -> Vec<Token> {
        if self.profile.tree.forced_text != ForcedText::OneSplit {
            return Vec::new();
        }
        let forced = [text, self.bounds.bytes(only)].concat();
        let plain = self.plain.iter().filter(|plain| plain.starts_with(&forced));
        let ways = plain.chain([&forced]).filter(|_| forced.len() > text.len());
        ways.flat_map(|way| self.towards(way, text)).collect()
    }

    /// The tokens that lead from `text` towards `whole`, which begins with it.
    fn towards(&self, whole: &[u8], text: &[u8]) -> impl Iterator<Item = Token> {
        let (bounds, rest) = (self.bounds, &whole[text.len()..]);
        (0..bounds.vocabulary.len() as Token).filter(move |token| match bounds.bytes(*token) {
            [] => rest.is_empty() && bounds.eos.contains(token),
            bytes => rest.starts_with(bytes),
        })
    }

    fn is_space(&self, token: Token) -> bool {
        self.bounds.bytes(token).first().is_some_and(u8::is_ascii_whitespace)
    }

    fn requires_space(&self) -> bool {
        self.masks.iter().any(|(history, allowed)| {
            !allowed.is_empty()
                && allowed.iter().all(|&token| self.is_space(token))
                && self.bounds.text(history).is_some_and(|text| space::may_be_required_after(&text))
        })
    }

    fn allows(&self, history: &[Token], token: Token) -> bool {
        match self.bounds.constraint.start_in(history) {
            _ if self.bounds.has_ended(history) => false,
            Some(_) => self.masks.get(history).is_some_and(|mask| mask.contains(&token)),
            None if self.bounds.eos.contains(&token) => {
                self.profile.stop.eos_before_marker == EosBeforeMarker::Allowed
            }
            None => (token as usize) < self.bounds.vocabulary.len(),
        }
    }

    /// What may follow each history: before a marker, what the specification says, and then what the engine says.
    fn allowed(&self) -> BTreeMap<Vec<Token>, BTreeSet<Token>> {
        let mut allowed = self.taken.clone();
        allowed.extend(self.masks.clone());
        allowed.retain(|history, _| !self.bounds.has_ended(history));
        for (history, tokens) in allowed.iter_mut().filter(|it| self.bounds.text(it.0).is_none()) {
            *tokens =
                (0..self.bounds.vocabulary.len() as Token).filter(|&it| self.allows(history, it)).collect();
        }
        allowed
    }

    fn named(&self, tokens: &[Token]) -> String {
        let name = |token: &Token| match self.bounds.eos.contains(token) {
            true => "EOS".into(),
            false => show::bytes(self.bounds.bytes(*token)),
        };
        let names = Vec::from_iter(tokens.iter().take(4).map(name)).join(", ");
        if tokens.len() > 4 { format!("{names} and {} more", tokens.len() - 4) } else { names }
    }
}
