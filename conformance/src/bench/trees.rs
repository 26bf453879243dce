//! Draft trees whose nodes are all live, and the masks that the oracle gives them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use logitmus_protocol::constraint::State;
use logitmus_protocol::reply::Mask;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Constraint, Refusal, Token, bitmask};
use logitmus_text::Vocabulary;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use serde_json::json;

use super::beams::write_array;
use super::schemas::split;

pub(crate) const NODES: usize = 64;
/// The first tree's prefix. Each later tree's is a token longer, so that the roots differ.
const PREFIX_LENGTH: usize = 6;
/// The oracle takes seconds for a tree under a grammar, so a batch repeats this many.
const GRAMMAR_TREES: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct TreeShape {
    pub trees: usize,
    pub language: Language,
    pub tokens: Tokens,
}

#[derive(Clone, Copy)]
pub(crate) enum Language {
    Pattern(&'static str),
    /// Every prefix begins with `opening`.
    Grammar {
        gbnf: &'static str,
        opening: &'static str,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum Tokens {
    /// This many made-up words.
    Seeded(usize),
    OfTokenizer,
}

pub(crate) struct TreeWorkload {
    pub spec: ConstraintSpec,
    pub vocabulary: Vec<Hex>,
    pub eos: Vec<Token>,
    /// `[trees]`: the tokens accepted before each tree.
    pub prefixes: Vec<Vec<Token>>,
    /// `[trees][NODES]`, like the next two.
    pub next_token: Vec<i64>,
    pub next_sibling: Vec<i64>,
    pub draft_tokens: Vec<i64>,
    /// `[trees × NODES][words]`.
    pub expected: Vec<u32>,
}

impl TreeWorkload {
    pub(crate) fn new(shape: TreeShape, tokenizer: Option<&Vocabulary>) -> Result<Self> {
        let mut random = ChaCha8Rng::seed_from_u64(3);
        let vocabulary: Vec<Hex> = match shape.tokens {
            Tokens::Seeded(size) => (0..size).map(|token| Hex(made_up_word(token, &mut random))).collect(),
            Tokens::OfTokenizer => spellings(tokenizer.context("this row needs --tokenizer")?),
        };
        let (spec, opening) = match shape.language {
            Language::Pattern(pattern) => (ConstraintSpec::Regex { pattern: pattern.into() }, Vec::new()),
            Language::Grammar { gbnf, opening } => {
                let ids = HashMap::from_iter(vocabulary.iter().map(|token| &token.0[..]).zip(0..));
                (
                    ConstraintSpec::Grammar { gbnf: gbnf.into() },
                    split(opening.as_bytes(), &ids, opening.len())?,
                )
            }
        };
        let mut workload = Self {
            spec,
            eos: first_special(&vocabulary),
            vocabulary,
            prefixes: Vec::new(),
            next_token: vec![-1; shape.trees * NODES],
            next_sibling: vec![-1; shape.trees * NODES],
            draft_tokens: vec![0; shape.trees * NODES],
            expected: Vec::new(),
        };
        let mut drafter = Drafter { constraint: workload.compile()?, random, known: HashMap::new() };
        for tree in 0..shape.trees {
            match (shape.language, tree.checked_sub(GRAMMAR_TREES)) {
                (Language::Grammar { .. }, Some(earlier)) => workload.repeat(earlier, tree),
                _ => workload.grow(tree, &opening, &mut drafter)?,
            }
        }
        Ok(workload)
    }

    pub(crate) fn compile(&self) -> Result<Constraint, Refusal> {
        Constraint::compile(&self.spec, self.vocabulary.len(), &self.eos, Some(&self.vocabulary))
    }

    pub(crate) fn words(&self) -> usize {
        bitmask::words(self.vocabulary.len())
    }

    /// Writes `stem` with the extensions `json` and `masks`, a little-endian array.
    pub(crate) fn save(&self, stem: &Path) -> Result<()> {
        write_array(stem, "masks", &self.expected, u32::to_le_bytes)?;
        let description = json!({
            "constraint": self.spec, "vocabulary": self.vocabulary, "eos": self.eos, "prefixes": self.prefixes,
            "next_token": self.next_token, "next_sibling": self.next_sibling, "draft_tokens": self.draft_tokens,
        });
        Ok(std::fs::write(stem.with_extension("json"), description.to_string())?)
    }

    fn repeat(&mut self, earlier: usize, tree: usize) {
        self.prefixes.push(self.prefixes[earlier].clone());
        for array in [&mut self.next_token, &mut self.next_sibling, &mut self.draft_tokens] {
            array.copy_within(earlier * NODES..(earlier + 1) * NODES, tree * NODES);
        }
        let words = NODES * self.words();
        self.expected.extend_from_within(earlier * words..(earlier + 1) * words);
    }

    /// Hangs each node from any earlier one, which makes a tree about 8 deep.
    fn grow(&mut self, tree: usize, opening: &[Token], drafter: &mut Drafter) -> Result<()> {
        let mut prefix = opening.to_vec();
        let mut root = drafter.constraint.accept(drafter.constraint.start(), "opening", opening)?;
        for _ in 0..PREFIX_LENGTH + tree {
            let token;
            (token, root) = drafter.draft(&root)?;
            prefix.push(token);
        }
        self.prefixes.push(prefix);
        let (first, mut states) = (tree * NODES, vec![root]);
        for node in 1..NODES {
            let parent = drafter.random.next_u32() as usize % node;
            let (token, state) = drafter.draft(&states[parent])?;
            self.draft_tokens[first + node] = token.into();
            self.next_sibling[first + node] =
                std::mem::replace(&mut self.next_token[first + parent], node as i64);
            states.push(state);
        }
        states.iter().for_each(|state| self.expected.extend(&drafter.look_up(state).mask));
        Ok(())
    }
}

/// Draws allowed tokens. It asks the oracle about each state of a pattern once.
struct Drafter {
    constraint: Constraint,
    random: ChaCha8Rng,
    known: HashMap<Option<u32>, Known>,
}

struct Known {
    mask: Mask,
    /// The allowed tokens other than EOS, grouped by the state that they lead to, or under a grammar by kind.
    groups: Vec<Vec<Token>>,
}

impl Drafter {
    fn look_up(&mut self, state: &State) -> &Known {
        // A grammar's states have no numbers.
        self.known.remove(&None);
        self.known.entry(state.number()).or_insert_with(|| {
            let (allowed, mut groups) = (self.constraint.allowed(state), BTreeMap::<u32, Vec<Token>>::new());
            for &token in &allowed {
                let group = match state.number() {
                    Some(_) => self.constraint.advance(state, token).and_then(|next| next.number()),
                    None => self.constraint.vocabulary().and_then(|tokens| kind(tokens.bytes(token))),
                };
                if let Some(group) = group {
                    groups.entry(group).or_default().push(token);
                }
            }
            Known {
                mask: bitmask::from_tokens(self.constraint.vocab_size(), allowed),
                groups: groups.into_values().collect(),
            }
        })
    }

    /// Every next state is as likely as any other. Were every token, a draft would never leave free text.
    fn draft(&mut self, state: &State) -> Result<(Token, State)> {
        let [group, member] = [(); 2].map(|()| self.random.next_u32() as usize);
        let groups = &self.look_up(state).groups;
        let group =
            &groups[group.checked_rem(groups.len()).context("the vocabulary cannot spell the pattern")?];
        let token = group[member % group.len()];
        let next = self.constraint.accept(state.clone(), "draft", &[token])?;
        // Nothing can follow a whole JSON value.
        if next.number().is_none() && self.constraint.is_member(&next) {
            self.draft(state)
        } else {
            Ok((token, next))
        }
    }
}

/// Tokens with a quote, with other marks of JSON, and the rest.
fn kind(bytes: &[u8]) -> Option<u32> {
    let has = |marks: &[u8]| bytes.iter().any(|byte| marks.contains(byte));
    (!bytes.is_empty()).then(|| if has(b"\"") { 0 } else { 1 + u32::from(has(b"{}[],:")) })
}

pub(super) fn spellings(tokenizer: &Vocabulary) -> Vec<Hex> {
    (0..tokenizer.len() as Token).map(|token| Hex(tokenizer.bytes(token).to_vec())).collect()
}

/// The first token of no bytes, as the list of EOS ids.
pub(super) fn first_special(tokens: &[Hex]) -> Vec<Token> {
    Vec::from_iter(tokens.iter().position(|spelling| spelling.0.is_empty()).map(|token| token as Token))
}

/// Every byte, then EOS, then mostly lower-case words, half of them after a space.
fn made_up_word(token: usize, random: &mut ChaCha8Rng) -> Vec<u8> {
    if token <= 256 {
        return Vec::from_iter(u8::try_from(token));
    }
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let (alphabet, longest): (&[u8], _) = match below(100) {
        0..2 => (br#"{}":,.@-_()"#, 3),
        2..5 => (b"0123456789", 4),
        _ => (b"abcdefghijklmnopqrstuvwxyz", 10),
    };
    let mut word = Vec::from_iter((0..2 + below(longest - 1)).map(|_| alphabet[below(alphabet.len())]));
    if below(4) == 0 {
        word[0].make_ascii_uppercase();
    }
    if below(2) == 0 {
        word.insert(0, b' ');
    }
    word
}
