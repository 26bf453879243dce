//! Gives the tokens of a request other ids, and leaves some out.

use std::collections::{BTreeSet, HashMap, HashSet};

use logitmus_protocol::constraint::with_references;
use logitmus_protocol::request::{Parameter, Part, ScriptedModel};
use logitmus_protocol::{Request, Token};

use crate::batch::Size;
use crate::leaves;

/// Token `order[i]` of the old vocabulary becomes token i. Seeded rows are left as they are, so they change.
pub fn renumber(request: &mut Request, order: &[Token]) {
    let old_size = Size::of(request).vocab_size;
    let new_ids = HashMap::<_, _>::from_iter(order.iter().copied().zip(0..));
    // An id beyond the vocabulary stays as far beyond it.
    let new_id = |old: Token| match (old as usize).checked_sub(old_size) {
        Some(by) => Token::try_from(order.len() + by).ok(),
        None => new_ids.get(&old).copied(),
    };
    Renumbering { order, new_id }.request(request);
}

/// The tokens of the vocabulary that a request names.
pub fn mentioned(request: &Request) -> BTreeSet<Token> {
    let (vocab_size, mut named) = (Size::of(request).vocab_size, BTreeSet::new());
    let note = |token: Token| {
        named.extend(Some(token).filter(|&token| (token as usize) < vocab_size));
        Some(token)
    };
    Renumbering { order: &[], new_id: note }.request(&mut request.clone());
    named
}

struct Renumbering<'a, F> {
    /// The old id of each new one.
    order: &'a [Token],
    /// None for a token that is left out.
    new_id: F,
}

impl<F: FnMut(Token) -> Option<Token>> Renumbering<'_, F> {
    fn request(&mut self, request: &mut Request) {
        for mut part in request.parts_mut() {
            self.beside_parameters(&mut part);
            leaves::of(part).into_iter().for_each(|parameter| self.parameter(parameter));
        }
    }

    fn beside_parameters(&mut self, part: &mut Part) {
        use Part::*;
        let size = self.order.len();
        match part {
            Model(model) => self.model(model),
            Draft(draft) => draft.iter_mut().for_each(|draft| self.model(&mut draft.model)),
            VocabSize(vocab_size) => **vocab_size = size,
            Columns(columns) => **columns = columns.map(|columns| columns.min(size)),
            Pad(pad) => pad.iter_mut().for_each(|pad| _ = self.token(pad)),
            Prompts(lists) | Histories(lists) => lists.iter_mut().for_each(|list| _ = self.tokens(list)),
            Vocabulary(spellings) => spellings.iter_mut().for_each(|spellings| self.reorder(spellings)),
            Tree(tree) => self.drafts(tree.draft_tokens),
            Trees(trees) => {
                for tree in trees.iter_mut() {
                    self.tokens(&mut tree.prompt);
                    self.parameter(Parameter::Tokens(&mut tree.prefix));
                    self.drafts(&mut tree.draft_tokens);
                    tree.draft_probs.iter_mut().for_each(|row| self.reorder(row));
                }
            }
            Eos(_) | BeamWidth(_) | NumReturn(_) | MaxNewTokens(_) | MinNewTokens(_) | LengthPenalty(_)
            | EarlyStopping(_) | Processors(_) | RowProcessors(_) | RowConstraints(_) | Constraint(_)
            | NeededConstraint(_) | StopSequences(_) | StopStrings(_) | Random(_) | Count(_) | Prefix(_)
            | Then(_) | Logits(_) | LogitRows(_) | Masks(_) | MaskWords(_) | Indices(_) | Script(_)
            | Text(_) | Logprobs(_) | IgnoreEos(_) | Fill(_) | DiversityRate(_) | BeamGroups(_)
            | DiversityPenalty(_) => {}
        }
    }

    fn parameter(&mut self, parameter: Parameter) {
        use Parameter::*;
        match parameter {
            Tokens(tokens) => tokens.retain_mut(|token| self.token(token)),
            Sequences(sequences) => sequences.retain_mut(|sequence| self.tokens(sequence)),
            TokenValues(pairs) => pairs.retain_mut(|(token, _)| self.token(token)),
            Edges(edges) => edges.retain_mut(|(_, token, _)| self.token(token)),
            Logits(row) => self.reorder(row),
            Gbnf(gbnf) => {
                *gbnf = with_references(gbnf, |reference| {
                    let token = (self.new_id)(reference.id?).unwrap_or(0);
                    Some(format!("{}<[{token}]>", if reference.is_negated { "!" } else { "" }))
                });
            }
            Amount(_) | Length(_) | Rank(_) | Mass(_) | Ratio(_) | Fill(_) | Seed(_) | Draws(_)
            | State(_) | States(_) | Text(_) => {}
        }
    }

    /// Whether the token stays. One that does not becomes token 0.
    fn token(&mut self, token: &mut Token) -> bool {
        let new = (self.new_id)(*token);
        *token = new.unwrap_or(0);
        new.is_some()
    }

    /// Whether all the tokens stay.
    fn tokens(&mut self, tokens: &mut [Token]) -> bool {
        tokens.iter_mut().map(|token| self.token(token)).filter(|stays| !stays).count() == 0
    }

    fn drafts(&mut self, drafts: &mut [i64]) {
        for draft in drafts {
            if let Ok(token) = Token::try_from(*draft) {
                *draft = (self.new_id)(token).unwrap_or(0).into();
            }
        }
    }

    fn reorder<T: Clone + Default>(&self, by_token: &mut Vec<T>) {
        let entry = |&old: &Token| by_token.get(old as usize).cloned().unwrap_or_default();
        *by_token = self.order.iter().map(entry).collect();
    }

    /// A history that lost a token keeps its row unless another now has the same: a prompt may have lost it too.
    fn model(&mut self, model: &mut ScriptedModel) {
        model.vocab_size = self.order.len();
        let mut rows =
            Vec::from_iter(model.rows.drain(..).map(|mut row| (!self.tokens(&mut row.history), row)));
        rows.sort_by_key(|(has_lost_a_token, _)| *has_lost_a_token);
        let mut seen = HashSet::new();
        model
            .rows
            .extend(rows.into_iter().map(|(_, row)| row).filter(|row| seen.insert(row.history.clone())));
    }
}
