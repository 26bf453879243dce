//! The texts at which a `matcher` or a `draft_tree` asks for masks, under a regular expression or a grammar.

use logitmus_oracle::Oracle;
use logitmus_protocol::constraint::State;
use logitmus_protocol::reply::Mask;
use logitmus_protocol::request::{ConstraintSpec, DraftTree, Hex, Matcher, children};
use logitmus_protocol::{Answer, Constraint, Request, Token, bitmask, known};

/// The EOS id of a vocabulary whose other tokens are the 256 bytes.
const END: Token = 256;

#[derive(Clone)]
enum Place {
    /// The tokens so far, among which a marker is still missing.
    Before(Vec<Token>),
    Text(State),
}

pub struct Texts<'a> {
    /// The request's constraint, over that vocabulary.
    bytes: Constraint,
    spec: &'a ConstraintSpec,
    vocabulary: &'a [Hex],
    eos: &'a [Token],
    /// Where each text stands in `bytes`, and the tokens allowed there; in the order of [`masks`].
    places: Vec<Option<(State, Mask)>>,
}

impl<'a> Texts<'a> {
    /// None for any other request, for a grammar that names tokens, and for one that the oracle refuses.
    pub fn of(request: &'a Request) -> Option<Self> {
        let (spec, vocabulary, eos) = match request {
            Request::Matcher(it) => (&it.constraint, it.vocabulary.as_deref()?, &it.eos),
            Request::DraftTree(it) => (&it.constraint, it.vocabulary.as_deref()?, &it.eos),
            _ => return None,
        };
        let bytes = over_bytes(Some(spec).filter(|it| !it.names_tokens())?)?;
        // What the oracle can answer within its budget needs none here.
        let mut answer = Oracle::default().answer(request).ok()?;
        let texts = Self { bytes, spec, vocabulary, eos, places: Vec::new() };
        let states = match request {
            Request::Matcher(matcher) => texts.along_script(matcher),
            Request::DraftTree(tree) => texts.across_tree(tree)?,
            _ => return None,
        };
        let place = |(place, mask): (Option<Place>, Option<&mut Mask>)| match place? {
            Place::Text(state) => Some((state, std::mem::take(mask?))),
            Place::Before(_) => None,
        };
        Some(Self { places: states.into_iter().zip(masks(&mut answer)).map(place).collect(), ..texts })
    }

    /// The tokens allowed at the text of mask number `index`, if all bytes of `token` are forced there: each is
    /// the only byte that can follow, and the text cannot end before it.
    pub fn allowed_beside_forced(&self, index: usize, token: Token) -> Option<&Mask> {
        let (state, allowed) = self.places.get(index)?.as_ref()?;
        if !bitmask::contains(allowed, token) || self.eos.contains(&token) {
            return None;
        }
        let force = |state: State, &byte: &u8| {
            self.bytes.advance(&state, byte.into()).filter(|_| self.bytes.allowed(&state).len() == 1)
        };
        self.vocabulary[token as usize].0.iter().try_fold(state.clone(), force).map(|_| allowed)
    }

    /// Whether some text is no member, and would be one with the bytes of an EOS id after it.
    pub fn eos_completes_one(&self) -> bool {
        let completes = |state: &State, eos: Token| {
            self.spell(state, &self.vocabulary[eos as usize]).is_some_and(|end| self.bytes.is_member(&end))
        };
        let mut unfinished = self.places.iter().flatten().filter(|(state, _)| !self.bytes.is_member(state));
        unfinished.any(|(state, _)| self.eos.iter().any(|&eos| completes(state, eos)))
    }

    fn spell(&self, state: &State, text: &Hex) -> Option<State> {
        text.0.iter().try_fold(state.clone(), |state, &byte| self.bytes.advance(&state, byte.into()))
    }

    fn after_free(&self, tokens: Vec<Token>) -> Place {
        if self.spec.start_in(&tokens).is_some() {
            Place::Text(self.bytes.start())
        } else {
            Place::Before(tokens)
        }
    }

    fn advance(&self, place: &Place, token: Token) -> Option<Place> {
        let (spelling, is_eos) = (self.vocabulary.get(token as usize)?, self.eos.contains(&token));
        match place {
            Place::Before(tokens) => (!is_eos).then(|| self.after_free([tokens, &[token][..]].concat())),
            Place::Text(state) if is_eos => self.bytes.advance(state, END).map(Place::Text),
            Place::Text(state) => {
                self.spell(state, spelling).filter(|_| !spelling.0.is_empty()).map(Place::Text)
            }
        }
    }

    fn along_script(&self, matcher: &Matcher) -> Vec<Option<Place>> {
        let mut trail = vec![self.after_free(Vec::new())];
        let mut states = vec![trail.last().cloned()];
        for action in &matcher.script {
            match action.known() {
                known::Action::Accept(tokens) => {
                    for &token in tokens {
                        let Some(next) = self.advance(&trail[trail.len() - 1], token) else { break };
                        trail.push(next);
                    }
                }
                known::Action::Rollback(count) => trail.truncate(trail.len() - count),
            }
            states.push(trail.last().cloned());
        }
        states
    }

    fn across_tree(&self, tree: &DraftTree) -> Option<Vec<Option<Place>>> {
        let root = tree
            .prefix
            .iter()
            .try_fold(self.after_free(Vec::new()), |state, &it| self.advance(&state, it))?;
        let mut states = vec![None; tree.draft_tokens.len()];
        let mut pending = Vec::from_iter((!states.is_empty()).then(|| (0, root.clone())));
        while let Some((node, state)) = pending.pop() {
            pending.extend(children(&tree.next_token, &tree.next_sibling, node).filter_map(|child| {
                Some((child, self.advance(&state, tree.draft_tokens[child].try_into().ok()?)?))
            }));
            states[node] = Some(state);
        }
        let mut state = root;
        states.push(Some(state.clone()));
        for &token in &tree.then {
            state = self.advance(&state, token)?;
            states.push(Some(state.clone()));
        }
        Some(states)
    }
}

fn over_bytes(spec: &ConstraintSpec) -> Option<Constraint> {
    match spec.known() {
        known::ConstraintSpec::Trie { .. } | known::ConstraintSpec::Automaton { .. } => None,
        // An engine's own texts need not be the oracle's.
        known::ConstraintSpec::JsonSchema { .. } => None,
        known::ConstraintSpec::After { .. } => over_bytes(spec.innermost()),
        known::ConstraintSpec::Regex { .. } | known::ConstraintSpec::Grammar { .. } => {
            let bytes = Vec::from_iter((0..=u8::MAX).map(|byte| Hex(vec![byte])).chain([Hex::default()]));
            Constraint::compile(spec, bytes.len(), &[END], Some(&bytes)).ok()
        }
    }
}

/// Every place for a mask in an answer, in the order of the wire.
pub fn masks(answer: &mut Answer) -> Vec<Option<&mut Mask>> {
    match answer {
        Answer::Matcher(it) => {
            let steps = it.steps.iter_mut().map(|step| step.mask.as_mut());
            [Some(&mut it.mask)].into_iter().chain(steps).collect()
        }
        Answer::DraftTree(it) => {
            let after = it.mask_after.as_mut().and_then(Option::as_mut);
            let then = it.masks_then.iter_mut().flatten().map(Option::as_mut);
            it.masks.iter_mut().map(Option::as_mut).chain([after]).chain(then).collect()
        }
        _ => Vec::new(),
    }
}
