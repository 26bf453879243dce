//! Draft trees and matcher scripts, whose tokens mostly follow the constraint and the model.

use logitmus_analysis::nodes::Nodes;
use logitmus_common::model::Script;
use logitmus_oracle::processors::{keep_only, ranked};
use logitmus_protocol::constraint::State;
use logitmus_protocol::request::{Action, ConstraintSpec, Hex, ScriptedModel};
use logitmus_protocol::{Constraint, Token};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde::Deserialize;
use serde_json::{Value, json};

use super::decoding::model;
use super::language::{constraint, vocabulary};
use super::rows::{chains, randomness};
use super::world::World;
use super::{Part, field, fixed, merged, one_of, sometimes};

/// How to pick a token, once it is known what came before it.
#[derive(Clone, Copy, Debug)]
enum Pick {
    /// One that is allowed, and is no EOS; where there is a model, one of its best.
    Likely(Index),
    Eos(Index),
    Exactly(i64),
}

fn pick(world: &World, may_be_no_token: bool) -> BoxedStrategy<Pick> {
    let vocab = world.sizes.vocab as i64;
    // A long chain would otherwise always die early.
    let likely = 12.max(2 * world.sizes.steps as u32);
    prop_oneof![
        2 * likely => any::<Index>().no_shrink().prop_map(Pick::Likely),
        3 => any::<Index>().no_shrink().prop_map(Pick::Eos),
        6 => world.token().prop_map(|token| Pick::Exactly(token.into())),
        u32::from(may_be_no_token) => one_of([vocab, -1, vocab + 32]).prop_map(Pick::Exactly),
    ]
    .boxed()
}

/// The fields of a request that say which tokens are likely.
#[derive(Deserialize)]
struct Language {
    constraint: Option<ConstraintSpec>,
    vocabulary: Option<Vec<Hex>>,
    model: Option<ScriptedModel>,
}

struct Guide<'a> {
    world: &'a World,
    constraint: Option<Constraint>,
    model: Option<ScriptedModel>,
}

#[derive(Clone)]
struct Cursor {
    history: Vec<Token>,
    state: Option<State>,
}

impl<'a> Guide<'a> {
    fn new(world: &'a World, request: &Value) -> Self {
        let Language { constraint, vocabulary, model } =
            Language::deserialize(request).expect("these fields were written from the same types");
        let compile =
            |spec| Constraint::compile(&spec, world.sizes.vocab, &world.eos, vocabulary.as_deref()).ok();
        Self { world, constraint: constraint.and_then(compile), model }
    }

    fn start(&self, prompt: &[Token]) -> Cursor {
        Cursor { history: prompt.to_vec(), state: self.constraint.as_ref().map(Constraint::start) }
    }

    fn token(&self, cursor: &Cursor, pick: Pick) -> i64 {
        let (mut options, index) = match pick {
            Pick::Exactly(token) => return token,
            Pick::Eos(index) => (self.world.eos.clone(), index),
            Pick::Likely(index) => (self.likely(cursor), index),
        };
        if options.is_empty() {
            options.clone_from(&self.world.palette);
        }
        (*index.get(&options)).into()
    }

    fn likely(&self, cursor: &Cursor) -> Vec<Token> {
        let allowed =
            self.constraint.as_ref().zip(cursor.state.as_ref()).map(|(it, state)| it.allowed(state));
        let Some(model) = &self.model else {
            return allowed.into_iter().flatten().filter(|token| !self.world.eos.contains(token)).collect();
        };
        let mut row = Script::new(model).logits(&cursor.history);
        allowed.iter().for_each(|allowed| keep_only(&mut row, allowed));
        let best = ranked(&row);
        let runner_up = best.get(1).filter(|_| self.world.sizes.steps < 16);
        [best.first(), best.first(), runner_up].into_iter().flatten().copied().collect()
    }

    /// None if the token is not allowed.
    fn after(&self, cursor: &Cursor, token: i64) -> Option<Cursor> {
        let token = Token::try_from(token).ok().filter(|&token| (token as usize) < self.world.sizes.vocab)?;
        let state = match self.constraint.as_ref().zip(cursor.state.as_ref()) {
            Some((constraint, state)) => Some(constraint.advance(state, token)?),
            None => None,
        };
        Some(Cursor { history: [&cursor.history[..], &[token]].concat(), state })
    }

    /// Moves the cursor over those picks that are allowed, and gives their tokens.
    fn accept(&self, cursor: &mut Cursor, picks: &[Pick], may_end: bool) -> Vec<Token> {
        let start = cursor.history.len();
        for &pick in picks {
            let token = self.token(cursor, pick);
            let ends = self.world.eos.iter().any(|&eos| i64::from(eos) == token);
            if let Some(next) = self.after(cursor, token).filter(|_| may_end || !ends) {
                *cursor = next;
            }
        }
        cursor.history[start..].to_vec()
    }

    /// Writes the three arrays of a tree into `fields`.
    fn grow(&self, root: Cursor, sketch: &Sketch, fields: &mut Value) {
        let mut nodes = Nodes::root(root.history.last().copied().unwrap_or(0).into());
        let mut cursors = vec![root];
        for &(parent, pick) in &sketch.nodes {
            let count = cursors.len();
            let parent = match sketch.shape {
                Shape::Chain => Some(count - 1),
                Shape::Deep => Some(count - 1 - parent.index(count.min(2))),
                Shape::Star => Some(0),
                Shape::Bush => Some(parent.index(count)),
                Shape::Forest => Some(parent.index(count + 1)).filter(|&parent| parent < count),
            };
            let cursor = &cursors[parent.unwrap_or(0)];
            let token = self.token(cursor, pick);
            // Below a dead node, tokens are those that would be allowed had it been skipped.
            cursors.push(self.after(cursor, token).unwrap_or_else(|| cursor.clone()));
            nodes.push(parent, token);
        }
        let (first, next, tokens) = if sketch.is_reversed { nodes.reversed() } else { nodes }.arrays();
        (fields["next_token"], fields["next_sibling"], fields["draft_tokens"]) =
            (first.into(), next.into(), tokens.into());
    }
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Chain,
    Deep,
    Bush,
    Star,
    /// Some nodes are unreachable.
    Forest,
}

/// A tree, before the constraint is known.
#[derive(Clone, Debug)]
struct Sketch {
    shape: Shape,
    /// Children have lower indices than their parents.
    is_reversed: bool,
    nodes: Vec<(Index, Pick)>,
    prefix: Vec<Pick>,
}

fn sketch(world: &World, least_nodes: usize) -> BoxedStrategy<Sketch> {
    use Shape::{Bush, Chain, Deep, Forest, Star};
    let shape = one_of([Chain, Chain, Chain, Deep, Deep, Bush, Bush, Bush, Star, Forest]);
    let nodes = vec((any::<Index>().no_shrink(), pick(world, true)), least_nodes - 1..world.sizes.steps);
    let prefix = prop_oneof![Just(vec![]), vec(pick(world, false), 1..=world.sizes.prompt.min(40))];
    (shape, prop::bool::weighted(0.2), nodes, prefix)
        .prop_map(|(shape, is_reversed, nodes, prefix)| Sketch { shape, is_reversed, nodes, prefix })
        .boxed()
}

fn grammar_parts(world: &World) -> Part {
    let sizes = fixed(json!({"vocab_size": world.sizes.vocab, "eos": world.eos}));
    merged(vec![sizes, constraint(world), vocabulary(world)])
}

pub(crate) fn draft_tree(world: &World) -> Part {
    let then = prop_oneof![Just(vec![]), vec(pick(world, false), 1..4)];
    let (parts, world) = ((sketch(world, world.sizes.steps), then, grammar_parts(world)), world.clone());
    let assemble = move |(sketch, then, mut request): (Sketch, Vec<Pick>, Value)| {
        let guide = Guide::new(&world, &request);
        let mut cursor = guide.start(&[]);
        request["prefix"] = guide.accept(&mut cursor, &sketch.prefix, true).into();
        guide.grow(cursor.clone(), &sketch, &mut request);
        request["then"] = guide.accept(&mut cursor, &then, true).into();
        request
    };
    parts.prop_map(assemble).boxed()
}

pub(crate) fn verify(world: &World) -> Part {
    let settings = merged(vec![
        sometimes(0.45, randomness(world, 2 * world.sizes.steps, 2000)),
        sometimes(0.35, chains(world)),
        sometimes(0.35, constraint(world)),
        field("model", model(world)),
        fixed(json!({"eos": world.eos})),
        vocabulary(world),
    ]);
    let tree = prop_oneof![sketch(world, 1), sketch(world, world.sizes.steps)];
    let (parts, world) = ((settings, vec(tree, world.sizes.batch)), world.clone());
    let assemble = move |(mut request, sketches): (Value, Vec<Sketch>)| {
        let guide = Guide::new(&world, &request);
        let tree = |(prompt, sketch): (&Vec<Token>, &Sketch)| {
            let mut cursor = guide.start(prompt);
            let mut tree =
                json!({"prompt": prompt, "prefix": guide.accept(&mut cursor, &sketch.prefix, false)});
            guide.grow(cursor, sketch, &mut tree);
            tree
        };
        request["trees"] = world.prompts.iter().zip(&sketches).map(tree).collect();
        request
    };
    parts.prop_map(assemble).boxed()
}

#[derive(Clone, Debug)]
enum Call {
    Accept(Vec<Pick>),
    Rollback(Index),
}

pub(crate) fn matcher(world: &World) -> Part {
    let call = prop_oneof![
        2 => vec(pick(world, false), 1..4).prop_map(Call::Accept),
        1 => any::<Index>().no_shrink().prop_map(Call::Rollback),
    ];
    let calls = vec(call, world.sizes.steps.div_ceil(2)..=world.sizes.steps);
    let (parts, world) = ((calls, grammar_parts(world)), world.clone());
    let assemble = move |(calls, mut request): (Vec<Call>, Value)| {
        let guide = Guide::new(&world, &request);
        let mut cursors = vec![guide.start(&[])];
        let action = |call| match call {
            Call::Rollback(index) => {
                let count = index.index(cursors.len());
                cursors.truncate(cursors.len() - count);
                Action::Rollback(count)
            }
            Call::Accept(picks) => {
                let (mut tokens, mut was_refused) = (Vec::new(), false);
                for pick in picks {
                    let cursor = &cursors[cursors.len() - 1];
                    let token = guide.token(cursor, pick);
                    let next = guide.after(cursor, token).filter(|_| !was_refused);
                    was_refused = next.is_none();
                    cursors.extend(next);
                    tokens.push(token as Token);
                }
                Action::Accept(tokens)
            }
        };
        request["script"] = json!(Vec::from_iter(calls.into_iter().map(action)));
        request
    };
    parts.prop_map(assemble).boxed()
}
